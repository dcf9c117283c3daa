"""Translates a kernel with all that it can call, to one C file and what the engine must know."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyoffload_ptx_cpu._ptx.program import Program
from pyoffload_ptx_cpu._ptx.records import Function, unsupported
from pyoffload_ptx_cpu._translation.function import Translation
from pyoffload_ptx_cpu._translation.layout import Layout, Site, parameter_offsets

# What a thread gets beyond one frame of each function, for recursion and alloca.
_SPARE_STACK = 64 << 10
_CLUSTERS = ("explicitcluster", "reqnctapercluster", "blocksareclusters")


class SharedVariable(NamedTuple):
    name: str
    offset: int
    size: int


class Description(NamedTuple):
    waits: bool
    frame_size: int
    local_size: int
    local_alignment: int
    symbols: list[int]
    """Places in `Program.definitions`."""
    shared: list[SharedVariable]
    """The last is the dynamic memory, whose size a launch gives."""
    sites: list[Site]


def translate(program: Program, kernel: Function, *, checked: bool) -> tuple[str, Description]:
    for directive in filter(kernel.tuning.__contains__, _CLUSTERS):
        raise unsupported(kernel.line, f"a kernel with .{directive}")
    layout = Layout(program, checked)
    translations = [Translation(layout, kernel)]
    # The list grows as calls are found.
    translations += (Translation(layout, function) for function in layout.functions)
    pausing = _pausing(translations)
    heads = [f"FUNCTION({layout.function(function)})" for function in layout.functions]
    dynamic = layout.next_shared(1024)
    lines = ['#include "kernel.h"', f"#define DYNAMIC_SHARED {dynamic}"]
    lines += (f"ROUNDED({name}, {definition})" for definition, name in layout.roundings.items())
    lines += (f"{head};" for head in heads)
    lines += _dispatchers(layout)
    for translation, head in zip(translations, ["KERNEL", *heads], strict=True):
        lines += translation.lines(head, pausing)
    waits = kernel in pausing
    lines.append("RUN_LANES\n" if waits else f"RUN_BLOCK({parameter_offsets(kernel)[-1]})\n")

    frames = sum(each.frame_size for each in translations)
    locals_ = sum(each.local_size for each in translations)
    unbounded = _recursive(translations) or any(each.allocates for each in translations)
    places = {item: place for place, item in enumerate(program.definitions)}
    shared = [SharedVariable(v.name, offset, v.size) for v, offset in layout.shared.items()]
    return "\n".join(lines), Description(
        waits,
        frames + _SPARE_STACK * unbounded,
        locals_ + _SPARE_STACK * unbounded,
        max(each.local_alignment for each in translations),
        [places[item] for item in layout.symbols],
        [*shared, SharedVariable(layout.dynamic_name, dynamic, 0)],
        layout.sites,
    )


def _pausing(translations: list[Translation]) -> set[object]:
    pausing: set[object] = {each.function for each in translations if each.pauses_itself}
    while more := {each.function for each in translations if each.callees & pausing} - pausing:
        pausing |= more
    return pausing


def _recursive(translations: list[Translation]) -> bool:
    """Take away the functions that call none of the rest. Only cycles and their callers stay."""
    left: dict[object, Translation] = {each.function: each for each in translations}
    while leaves := [function for function, each in left.items() if each.callees.isdisjoint(left)]:
        for function in leaves:
            del left[function]
    return bool(left)


def _dispatchers(layout: Layout) -> Iterator[str]:
    """A function's address is only a token, so a wild pointer cannot make the CPU jump."""
    for number, functions in enumerate(layout.indirect.values()):
        yield f"FUNCTION(indirect{number}) {{ const Uniform *u = &b->uniform;"
        for function in functions:
            call = f"{layout.function(function)}(b, t, frame)"
            yield f"if (TARGET(frame) == {layout.symbol(function)}) return {call};"
        yield "FAIL(CALLER_SITE(frame), PTX_BAD_CALL, TARGET(frame)); }"
