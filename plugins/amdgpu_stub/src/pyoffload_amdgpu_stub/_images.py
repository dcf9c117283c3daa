"""AMD code objects, and the bitcode and SPIR-V that are AMD's."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pyoffload.errors import FormatError
from pyoffload.rtl import Elf, HostFile, Image, Reader, Unit, bytes_at, struct_at
from pyoffload_amdgpu_stub._target_ids import (
    FEATURES,
    PORTABLE,
    PROCESSORS,
    TargetId,
    features_of,
)

VENDOR = "amd"
UNKNOWN = "unknown"

_MACHINE = 224
_FIRST_ABI_WITH_MODES = 2  # Code object v4.
_MODES = ("", "", "-", "+")  # Unsupported, any, off, on.
_OS_ABI_AT, _HSA = 7, 64
_OBJECT, _FUNCTION, _V2_KERNEL = 1, 2, 10
_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_AMD_GENERATOR = b"\xff\xff\0\0"
_OP_ENTRY_POINT, _OP_FUNCTION = 15, 54
_KPACK_SECTION = ".rocm_kpack_ref"
_KPACK_PE_SECTION = ".kpackrf"


class Code(NamedTuple):
    """The `details` of a code object, or of bitcode that names its processor."""

    target: TargetId
    version: int = 0
    """Of a code object."""
    for_hsa: bool = True
    """False for the code objects of graphics drivers."""


def identify(image: Image, reader: Reader) -> Image | None:
    data = image.data
    if image.kind == "bitcode":
        return _bitcode(image) if image.triple.startswith(("amdgcn", "amdgpu")) else None
    if elf := Elf.of(data, machine=_MACHINE):
        arch, code = _code_of(elf.flags, elf.abi_version, data[_OS_ABI_AT])
        if code is None:
            reader.warn(f"AMD processor number {elf.flags & 0xFF:#x} is unknown")
        return image.replace(
            vendor=VENDOR,
            kind="hsaco",
            arch=arch,
            triple="amdgcn-amd-amdhsa",
            kernels=_code_object_kernels,
            details=code,
        )
    if data[:4] == _SPIRV_MAGIC and (
        data[8:12] == _AMD_GENERATOR or "-amd-" in image.labels.get("triple", "")
    ):
        return image.replace(
            vendor=VENDOR,
            kind="spirv",
            arch=PORTABLE,
            triple="spirv64-amd-amdhsa",
            kernels=_spirv_kernels,
        )
    return None


def moved_by_kpack(host: HostFile, reader: Reader) -> list[Unit]:
    """Stand in for device code that ROCm's packaging has moved to another file."""
    markers = host.claim(_KPACK_SECTION) + host.claim(_KPACK_PE_SECTION)
    if not markers:
        return []
    names = re.findall(rb"[\w@./+-]{1,200}\.kpack", markers[0].data[:4096])
    where = ", ".join(name.decode() for name in names) or "a .kpack file"
    reader.warn(f"kpack moved its AMD device code out, to {where}")
    return [Unit([Image(VENDOR, "kpack", UNKNOWN, markers[0].data, details=where)])]


@functools.lru_cache  # A library's hundreds of code objects have a few headers between them.
def _code_of(flags: int, abi_version: int, os_abi: int) -> tuple[str, Code | None]:
    """Return a code object's `arch` and `details`."""
    target = _target_of(flags, abi_version)
    return str(target or UNKNOWN), target and Code(target, abi_version + 2, os_abi == _HSA)


def _target_of(flags: int, abi_version: int) -> TargetId | None:
    processor = PROCESSORS.get(flags & 0xFF)
    if processor is None:
        return None
    if abi_version >= _FIRST_ABI_WITH_MODES:
        return TargetId(processor, _MODES[flags >> 10 & 3], _MODES[flags >> 8 & 3])
    # Older objects have one bit for each feature, which compilers set for "any" as well as "on".
    bits = {"xnack": 0x100, "sramecc": 0x200}
    off = {name: "-" for name in features_of(processor) if not flags & bits[name]}
    return TargetId(processor, **off)


def _bitcode(image: Image) -> Image:
    processor = image.arch.partition(":")[0]
    # From LLVM 23 on, the triple may be all that names it: amdgpu9.0a is gfx90a.
    if named := re.match(r"amdgpu([0-9]{1,2})(?:\.([0-9a-f]{1,2}))?-", image.triple):
        major, rest = named.groups("")
        generic = "-".join(filter(None, (f"gfx{major}", rest, "generic")))
        in_triple = f"gfx{major}{rest}" if len(rest) == 2 else generic
        if not processor.startswith("gfx") and in_triple in PROCESSORS.values():
            processor = in_triple
    if not processor.startswith("gfx"):
        return image.replace(vendor=VENDOR)
    features = image.labels.get("target-features", "").split(",")
    modes = {word[1:]: word[0] for word in features if word[1:] in FEATURES and word[0] in "+-"}
    target = TargetId(processor, **modes)
    return image.replace(vendor=VENDOR, arch=str(target), details=Code(target))


def _code_object_kernels(data: memoryview) -> dict[str, int]:
    """Return each kernel's size."""
    elf = Elf(data)
    symbols = list(elf.symbols(dynamic=True))
    functions = {symbol.name: symbol.size for symbol in symbols if symbol.type == _FUNCTION}
    kernels = {symbol.name: symbol.size for symbol in symbols if symbol.type == _V2_KERNEL}
    for symbol in symbols:
        if symbol.type == _OBJECT and symbol.name.endswith(".kd"):
            name = symbol.name.removesuffix(".kd")
            kernels[name] = functions.get(name, 0)
    # Outside HSA, a kernel need have no descriptor.
    return kernels if kernels or data[_OS_ABI_AT] == _HSA else functions


def _spirv_kernels(data: memoryview) -> Iterator[str]:
    position = 20
    while position < len(data):
        opcode, words = struct_at(data, position, "<HH", "a SPIR-V instruction")
        if opcode == _OP_FUNCTION:
            return
        if not words:
            raise FormatError(f"the SPIR-V instruction at +{position:#x} is corrupt")
        if opcode == _OP_ENTRY_POINT:
            operands = bytes_at(data, position, 4 * words, "a SPIR-V entry point")[12:]
            yield operands.tobytes().partition(b"\0")[0].decode(errors="backslashreplace")
        position += 4 * words
