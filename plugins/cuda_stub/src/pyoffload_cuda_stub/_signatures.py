"""What PTX and cubins state of a kernel: its parameters and what it needs of a GPU."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator

from pyoffload.rtl import (
    Elf,
    Image,
    KernelAttributes,
    KernelDescription,
    Parameter,
    bytes_at,
    struct_at,
)
from pyoffload_cuda_stub._code import VENDOR

_COMMENT = re.compile(rb'"[^"\n]{0,4096}"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_PARAMETER = re.compile(rb"\.([bsuf])(8|16|32|64)\b([^\[]*)(?:\[\s*(\d{1,9})\s*\])?\s*\Z")
_THREADS = re.compile(rb"\.(?:max|req)ntid\s+(\d{1,9}(?:\s*,\s*\d{1,9}){0,2})")
_LARGEST_BLOCK = 1024

_SIZED = 4
_MAX_THREADS, _REQUIRED_THREADS, _REGISTERS = 0x05, 0x10, 0x2F
_SMALL_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
# From sm_90 on, the section of a kernel's shared memory starts with the driver's own part.
_RESERVED_SHARED_MEMORY, _FIRST_SM_WITH_RESERVE = 1024, 90


def describe(image: Image, name: str) -> KernelDescription | None:
    if image.vendor != VENDOR:
        return None
    if image.kind == "ptx":
        return _of_ptx(bytes(image.data), name)
    if (elf := Elf.of(image.data)) is None or (stated := _of_cubin(elf, name, image)) is None:
        return None
    # Machine code knows only the sizes. The PTX that a debug flag keeps has the types.
    for section in elf.sections:
        if section.name.startswith(".nv_debug_ptx_txt"):
            kept = _of_ptx(bytes(section.data).replace(b"\0", b"\n"), name)
            if kept and kept.signature is not None:
                return dataclasses.replace(stated, signature=kept.signature)
    return stated


def _of_ptx(text: bytes, name: str) -> KernelDescription | None:
    head = rb"\.entry\s+" + re.escape(name.encode(errors="replace")) + rb"(?![\w$])\s*"
    found = re.search(head + rb"(?:\(([^(){};]*)\))?([^{;]*)", _COMMENT.sub(b" ", text))
    if found is None:
        return None
    parameters = [_parameter(each) for each in (found[1] or b"").split(b",") if each.strip()]
    limit = _THREADS.search(found[2])
    threads = math.prod(map(int, limit[1].split(b","))) if limit else _LARGEST_BLOCK
    attributes = KernelAttributes(largest_group=min(threads, _LARGEST_BLOCK))
    return KernelDescription(signature=parameters, attributes=attributes)


def _parameter(text: bytes) -> Parameter:
    if len(text) > 65536 or (found := _PARAMETER.search(text)) is None or b".v" in text:
        return Parameter()
    letter, size = found[1], int(found[2]) // 8
    if found[4]:
        return Parameter("struct", size * int(found[4]))
    if b".ptr" in found[3]:
        return Parameter("pointer", size)
    if letter in (b"f", b"b"):
        return Parameter("float" if letter == b"f" else "any", size)
    return Parameter("word" if size == 8 else "int", size)


def _of_cubin(elf: Elf, name: str, image: Image) -> KernelDescription | None:
    if elf.section(f".nv.info.{name}") is None:
        return None
    sizes, threads = {}, _LARGEST_BLOCK
    for attribute, value in _attributes(elf, f".nv.info.{name}"):
        if attribute in (_SMALL_PARAMETER, _LARGE_PARAMETER):
            ordinal, word = struct_at(value, 4, "<H2xI", "a parameter")
            sizes[ordinal] = word >> 18 if attribute == _SMALL_PARAMETER else word & 0xFFFF
        elif attribute in (_MAX_THREADS, _REQUIRED_THREADS):
            threads = min(threads, math.prod(struct_at(value, 0, "<3I", "a size of a block")))
    index = next((i for i, symbol in enumerate(elf.symbols()) if symbol.name == name), None)
    counts = (
        struct_at(value, 0, "<2I", "a count of registers")
        for attribute, value in _attributes(elf, ".nv.info")
        if attribute == _REGISTERS
    )
    shared = section.size if (section := elf.section(f".nv.shared.{name}")) else 0
    if shared and image.details.sm >= _FIRST_SM_WITH_RESERVE:
        shared = max(shared - _RESERVED_SHARED_MEMORY, 0)
    attributes = KernelAttributes(
        largest_group=threads,
        static_group_memory=shared,
        registers=next((count for symbol, count in counts if symbol == index), None),
    )
    signature = [Parameter("any", sizes[ordinal]) for ordinal in sorted(sizes)]
    return KernelDescription(signature=signature, attributes=attributes)


def _attributes(elf: Elf, name: str) -> Iterator[tuple[int, memoryview]]:
    section, position = elf.section(name), 0
    while section and position < len(section.data):
        form, attribute, size = struct_at(section.data, position, "<BBH", f"a record of {name}")
        position += 4
        if form == _SIZED:
            yield attribute, bytes_at(section.data, position, size, f"a record of {name}")
            position += size
