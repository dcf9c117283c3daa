"""Just enough about the built-in plugins' formats to say which one to install.

An absent plugin cannot speak for itself, so these few vendor facts are in the core. They let its
code be listed as unknown with a remedy, and never make a device take an image.
"""

from __future__ import annotations

import re
from importlib.util import find_spec
from typing import NamedTuple

from pyoffload._environment import chosen_rtls
from pyoffload._images.elf import Elf
from pyoffload._images.records import Image

_BUILT_IN = "host", "level_zero", "cuda_stub", "amdgpu_stub", "cuda", "hip", "ptx_cpu"


class Signature(NamedTuple):
    rtl: str
    specs: str
    """A pattern for the start of its device specs."""
    triples: tuple[str, ...] = ()
    machine: int | None = None
    content: bytes = b"(?!)"
    """A pattern that the start of a file of its formats holds."""
    sections: tuple[str, ...] = ()

    @property
    def remedy(self) -> str:
        return how_to_get(self.rtl)


def how_to_get(rtl: str) -> str:
    """Return the remedy for a plugin that is not in use."""
    if rtl not in _BUILT_IN:
        return "install the package that has it; `pyoffload plugins` lists those that are installed"
    package = f"pyoffload-{rtl.replace('_', '-')}"
    install = f"install the {package} package (plugins/{rtl} in the source tree)"
    if (chosen := chosen_rtls()) and rtl not in chosen:
        return f"add {rtl} to PYOFFLOAD_PLUGINS, which leaves it out; if it is missing, {install}"
    if find_spec(f"pyoffload_{rtl}"):
        return f"add {rtl!r} if Runtime(plugins=...) leaves it out, or else {install} again"
    return install


def how_to_execute(rtl: str) -> str:
    """Return how to get the built-in plugin that executes the code of this one's GPUs, or ""."""
    return how_to_get("ptx_cpu") if rtl == "cuda_stub" else ""


SIGNATURES = (
    Signature(
        "cuda_stub",
        r"sm_?\d|compute_|\d+\.\d|rtx|gtx|[abhltv]\d+$",
        ("nvptx",),
        190,
        rb"\A\x50\xed\x55\xba|\.version \d+\.\d+\s+\.target sm_",
        (".nv_fatbin", "__nv_relfatbin"),
    ),
    Signature(
        "amdgpu_stub",
        r"gfx|mi\d|rx|radeon",
        ("amdgcn", "amdgpu", "spirv64-amd"),
        224,
        sections=(".rocm_kpack_ref",),
    ),
    Signature(
        "level_zero",
        r"pvc|dg\d|arc|bmg|mtl|lnl",
        ("spir",),
        205,
        rb"\A\x03\x02\x23\x07",
        (".tgtimg",),
    ),
    Signature("host", r"x86|aarch64|arm64|host|cpu"),
)


def signature_of_spec(spec: str) -> Signature | None:
    return next((s for s in SIGNATURES if re.match(s.specs, spec.lower())), None)


def signature_of_content(data: memoryview) -> Signature | None:
    return next((s for s in SIGNATURES if re.search(s.content, data[:4096])), None)


def signature_of_image(image: Image) -> Signature | None:
    """Say whose an image is that no plugin identified."""
    elf = Elf(image.data) if image.kind == "elf" else None
    triple = image.triple or image.labels.get("triple", "")
    for signature in SIGNATURES:
        if elf and elf.machine == signature.machine:
            return signature
        if (
            triple.startswith(signature.triples)
            or image.labels.get("section") in signature.sections
        ):
            return signature
    return signature_of_content(image.data)
