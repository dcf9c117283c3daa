"""Native code for Intel GPUs: a zebin, the older OpenCL ELF, and ocloc's archive of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from pyoffload.errors import FormatError
from pyoffload.rtl import Elf, Image, Reader, archive_members, struct_at
from pyoffload_level_zero import _gpus
from pyoffload_level_zero._formats.spirv import Requirements, Spirv

INTEL_GRAPHICS = 205
TRIPLE = "spirv64-intel"

_OPENCL_ELF_TYPES = range(0xFF01, 0xFF05)
_OPENCL_DEVICE_BINARY = 0xFF000005
_SPIRV_SECTION = 0xFF000009
_FAMILY_NOTE, _IP_VERSION_NOTE = 1, 6
# The compiler's holder for functions and variables, which nobody can launch.
_PLACEHOLDER_KERNEL = "Intel_Symbol_Table_Void_Program"
_FUNCTION = 2


class Native(NamedTuple):
    """What a native image was built for. A binary may record any of it, or none."""

    ip_version: _gpus.IpVersion | None
    family: int | None
    source: Requirements | None
    """Those of the SPIR-V inside, from which another GPU can build its own."""
    parts: tuple[str, ...] = ()
    """For an image that is split in modules, the sections that hold them."""

    @property
    def arch(self) -> str:
        if self.ip_version:
            model = _gpus.model_of_ip_version(self.ip_version)
            return model.arch if model else _gpus.dotted(self.ip_version)
        model = _gpus.model_of_family(self.family) if self.family else None
        return model.arch if model else "unknown"


def identify(image: Image, elf: Elf, reader: Reader) -> list[Image] | None:
    is_opencl_elf = not elf.machine and elf.type in _OPENCL_ELF_TYPES
    if elf.machine != INTEL_GRAPHICS and not is_opencl_elf:
        return None
    source = embedded_spirv(elf)
    if is_opencl_elf and all(section.type != _OPENCL_DEVICE_BINARY for section in elf.sections):
        return reader.images(source.data, image.labels) if source else None
    notes = {
        note.type: struct_at(note.data, 0, "<I", "an IntelGT note")[0]
        for note in elf.notes()
        if note.owner == "IntelGT" and note.type in (_FAMILY_NOTE, _IP_VERSION_NOTE)
    }
    ip_version = notes.get(_IP_VERSION_NOTE)
    native = Native(
        _gpus.unpack_ip_version(ip_version) if ip_version else None,
        notes.get(_FAMILY_NOTE),
        source.requirements if source else None,
    )
    return [
        image.replace(
            vendor="intel",
            kind="native",
            arch=native.arch,
            triple=TRIPLE,
            # The older format lists no kernels.
            kernels=source.kernels if source else None if is_opencl_elf else _kernels,
            details=native,
            link_input=False,  # A zebin calls itself relocatable, and the driver loads it so.
        )
    ]


def read_archive(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    """Read ocloc's output for several GPUs, whose members have names such as 64.12.60.7."""
    images = []
    for name, contents in archive_members(data):
        if name.startswith("pad_"):
            continue
        ip_version = _gpus.parse_ip_version(name.partition(".")[2])
        for image in reader.images(contents):
            if isinstance(image.details, Native) and ip_version:
                native = image.details._replace(ip_version=image.details.ip_version or ip_version)
                image = image.replace(arch=native.arch, details=native)
            images.append(image)
    if not images:
        raise FormatError("it holds no image")
    # The older format lists no kernels, and every member was compiled from the portable one.
    if portable := next((image for image in images if image.kind == "spirv"), None):
        images = [image.replace(kernels=portable.kernels) for image in images]
    return len(data), images


def embedded_spirv(elf: Elf) -> Spirv | None:
    found = (section.data for section in elf.sections if section.type == _SPIRV_SECTION)
    data = next(found, None)
    return Spirv(data) if data else None


def local_parameters(elf: Elf, kernel: str) -> set[int]:
    """Return the positions of a kernel's pointers to group memory, which a driver does not tell."""
    arguments = _described_kernels(elf).get(kernel, b"").split(b"- arg_type:")
    local = (text for text in arguments if re.search(rb"addrspace: +local", text))
    return {int(n) for text in local for n in re.findall(rb"arg_index: +([0-9]{1,4})", text)[:1]}


def _kernels(data: memoryview) -> Iterator[str]:
    elf = Elf(data)
    local_functions = (s.name for s in elf.symbols() if s.type == _FUNCTION and not s.binding)
    names = _described_kernels(elf) if elf.section(".ze_info") else local_functions
    return (name for name in names if name != _PLACEHOLDER_KERNEL)


def _described_kernels(elf: Elf) -> dict[str, bytes]:
    """Return each kernel's part of the YAML, which is machine-written and needs no parser."""
    metadata = elf.section(".ze_info")
    text = bytes(metadata.data if metadata else b"").partition(b"\nkernels:")[2]
    block = re.split(rb"\n[^ ]", text, maxsplit=1)[0]
    _, *parts = re.split(rb"\n  - name: +(\S+)", block)
    names = (name.strip(b"'\"").decode(errors="replace") for name in parts[::2])
    return dict(zip(names, parts[1::2], strict=True))
