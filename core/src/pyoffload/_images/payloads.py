"""What the core can tell about a payload before any plugin has seen it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pyoffload._images.elf import Elf, is_little_endian
from pyoffload._images.records import UNKNOWN, Image

CPU = "cpu"
REGION_PREFIX = "__omp_offloading_"

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_FUNCTION = 2
_PROCESSORS = {
    3: "i386",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    43: "sparcv9",
    62: "x86_64",
    183: "aarch64",
    243: "riscv64",
    258: "loongarch64",
}
_TRIPLE_SPELLINGS = {
    "arm64": "aarch64",
    "i686": "i386",
    "powerpc64": "ppc64",
    "powerpc64le": "ppc64le",
    "ppc64le": "ppc64le",
} | {name: name for name in _PROCESSORS.values()}


def is_bitcode(head: memoryview) -> bool:
    return head[:4] in _BITCODE_MAGICS


def processor_of_elf(elf: Elf) -> str | None:
    """Name the CPU that an ELF file is for, if it is for one."""
    name = _PROCESSORS.get(elf.machine)
    return "ppc64le" if name == "ppc64" and is_little_endian(elf) else name


def processor_of_triple(triple: str) -> str | None:
    return _TRIPLE_SPELLINGS.get(triple.partition("-")[0])


def first_guess(data: memoryview, labels: Mapping[str, str]) -> Image:
    """Describe CPU code fully, and anything else as far as no vendor's knowledge is needed."""
    labelled = labels.get("arch") or UNKNOWN
    if is_bitcode(data):
        return _bitcode(data, labels, labelled)
    elf = Elf.of(data)
    if elf is None:
        return Image(UNKNOWN, UNKNOWN, labelled, data, labels=labels)
    processor = processor_of_elf(elf)
    if processor is None:
        return Image(UNKNOWN, "elf", labelled, data, labels=labels, link_input=elf.relocatable)
    return Image(
        CPU,
        "elf",
        processor,
        data,
        triple=f"{processor}-{'pc' if processor == 'x86_64' else 'unknown'}-linux-gnu",
        kernels=_openmp_regions,
        labels=labels,
        link_input=elf.relocatable,
    )


def machine_name(elf: Elf) -> str:
    from elftools.elf.enums import ENUM_E_MACHINE

    names = (name for name, number in ENUM_E_MACHINE.items() if number == elf.machine)
    return next(names, f"machine {elf.machine}")


def _bitcode(data: memoryview, labels: Mapping[str, str], labelled: str) -> Image:
    from pyoffload._images.bitcode import Bitcode

    module = Bitcode(data)
    processor = processor_of_triple(module.triple)
    return Image(
        CPU if processor else UNKNOWN,
        "bitcode",
        processor or module.attribute("target-cpu") or labelled,
        data,
        triple=module.triple,
        kernels=module.kernels(),
        labels={**labels, "target-features": module.attribute("target-features")},
    )


def _openmp_regions(data: memoryview) -> Iterator[str]:
    for symbol in Elf(data).symbols(dynamic=True):
        is_exported_function = symbol.type == _FUNCTION and symbol.section and symbol.binding
        if is_exported_function and symbol.name.startswith(REGION_PREFIX):
            yield symbol.name
