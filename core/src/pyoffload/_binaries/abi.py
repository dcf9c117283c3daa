"""Refuses OpenMP code whose kernels would be called in a way that we do not know."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from pyoffload._images.elf import Elf
from pyoffload._images.payloads import REGION_PREFIX
from pyoffload._images.records import Image, Unit
from pyoffload._native.abis import ABIS, USE_A_KNOWN_COMPILER, abi_of
from pyoffload.errors import FormatError, UnavailableError


def refuse_unknown_abi(name: str, data: memoryview, units: Iterable[Unit]) -> None:
    """Go by the host file or, for images that were extracted or packed, by each of them."""
    try:
        if _names_its_abi(data):
            return
        # A CUDA library has thousands of compressed images, and they are not worth unpacking.
        for image in (i for unit in units for i in unit.images if i.size == i.stored_size):
            with contextlib.suppress(FormatError):  # A device that takes it will say so.
                _check_image(image)
    except UnavailableError as error:
        raise UnavailableError(f"cannot load {name}: {error.cause}", remedy=error.remedy) from None


def _names_its_abi(data: memoryview) -> bool:
    elf = Elf.of(data)
    sonames = (n for n in (elf.needed if elf else ()) if n.startswith("libomptarget.so"))
    return bool(list(map(abi_of, sonames)))


def _check_image(image: Image) -> None:
    if _names_its_abi(image.data) or not (compilers := _compilers(image)):
        return
    # Libraries that were linked in leave their compilers' names too.
    known = any(abi.compiler in compilers for abi in ABIS)
    if not known and any(kernel.startswith(REGION_PREFIX) for kernel in image.kernels):
        raise UnavailableError(
            f"its {image} image has target regions from {compilers[0]}, whose offload ABI is not "
            "supported",
            remedy=USE_A_KNOWN_COMPILER,
        )


def _compilers(image: Image) -> list[str]:
    elf = Elf.of(image.data)
    comments = b"".join(s.data for s in (elf.sections if elf else ()) if s.name == ".comment")
    return [f"clang {major.decode()}" for major in re.findall(rb"clang version (\d+)", comments)]
