"""Tells this plugin's payloads from those of others."""

from __future__ import annotations

from pyoffload.rtl import Elf, Image, Reader
from pyoffload_level_zero._formats import native, note_elf, spirv

_AMD_GENERATOR = b"\xff\xff\0\0"
_TRIPLES = {"spirv64": native.TRIPLE, "spirv32": "spirv32", "logical": "spirv"}


def identify(image: Image, reader: Reader) -> list[Image] | None:
    if image.kind == "bitcode":
        return _bitcode(image)
    data = image.data
    if data[:4] == spirv.MAGIC:
        return _spirv(image)
    if elf := Elf.of(data):
        # Intel's own compilers leave the wrapper's machine at 0.
        is_wrapper = elf.machine in (native.INTEL_GRAPHICS, 0)
        if is_wrapper and (found := note_elf.identify(image, elf, reader)):
            return found
        return native.identify(image, elf, reader)
    return None


def _spirv(image: Image) -> list[Image] | None:
    # AMD's flavour is for its own runtime only.
    if image.data[8:12] == _AMD_GENERATOR or "-amd-" in image.labels.get("triple", ""):
        return None
    module = spirv.Spirv(image.data)
    arch = module.requirements.arch
    return [
        image.replace(
            vendor="spirv",
            kind="spirv",
            arch=arch,
            triple=_TRIPLES[arch],
            kernels=module.kernels,
            details=module.requirements,
        )
    ]


def _bitcode(image: Image) -> list[Image] | None:
    if not image.triple.startswith(("spir64", "spirv64")) or "-amd-" in image.triple:
        return None
    return [image.replace(vendor="spirv", arch="spirv64")]
