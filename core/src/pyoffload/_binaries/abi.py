"""Tells which ABI OpenMP code has, and refuses one that we do not know."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from pyoffload._images.elf import Elf
from pyoffload._images.payloads import REGION_PREFIX
from pyoffload._images.records import Image, Unit
from pyoffload._native.abis import BY_COMPILER, UNMARKED, USE_A_KNOWN_COMPILER, Abi, abi_of
from pyoffload.errors import FormatError, UnavailableError

_COMPILERS = {"icx": rb"oneAPI DPC\+\+/C\+\+ Compiler (\d+)", "clang": rb"clang version (\d+)"}


def abi_of_file(name: str, data: memoryview, units: Iterable[Unit]) -> Abi | None:
    """Go by the host file. With None, each image that was extracted or packed has its own."""
    try:
        abi = _named_by_soname(data)
        # Intel's soname has no version, so the images must tell.
        if abi is None or abi.extensions:
            refuse_unknown_compilers(image for unit in units for image in unit.images)
    except UnavailableError as error:
        raise UnavailableError(f"cannot load {name}: {error.cause}", remedy=error.remedy) from None
    return abi


def refuse_unknown_compilers(images: Iterable[Image]) -> None:
    # A CUDA library has thousands of compressed images, and they are not worth unpacking.
    for image in (image for image in images if image.size == image.stored_size):
        with contextlib.suppress(FormatError):  # A device that takes it will say so.
            abi_of_image(image)


def abi_of_image(image: Image) -> Abi:
    if abi := _named_by_soname(image.data):
        return abi
    compilers = _compilers(image)
    # Libraries that were linked in leave their compilers' names too.
    if known := next(filter(None, map(BY_COMPILER.get, compilers)), None):
        return known
    if compilers and any(kernel.startswith(REGION_PREFIX) for kernel in image.kernels):
        raise UnavailableError(
            f"its {image} image has target regions from {compilers[0]}, whose offload ABI is not "
            "supported",
            remedy=USE_A_KNOWN_COMPILER,
        )
    return UNMARKED


def _named_by_soname(data: memoryview) -> Abi | None:
    elf = Elf.of(data)
    sonames = (n for n in (elf.needed if elf else ()) if n.startswith("libomptarget.so"))
    return next(map(abi_of, sonames), None)


def _compilers(image: Image) -> list[str]:
    elf = Elf.of(image.data)
    comments = b"".join(s.data for s in (elf.sections if elf else ()) if s.name == ".comment")
    return [
        f"{compiler} {major.decode()}"
        for compiler, pattern in _COMPILERS.items()
        for major in re.findall(pattern, comments)
    ]
