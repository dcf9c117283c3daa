"""Runs device constructors and destructors, for which SPIR-V has no linker support.

The compiler leaves each function's address in a variable that is named for its priority, and a
kernel that walks a table of them: forwards for constructors, backwards for destructors.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection
from typing import Literal

from pyoffload.errors import FormatError
from pyoffload.rtl import Backend, Launch, Module
from pyoffload_level_zero._debug import MODULE
from pyoffload_level_zero._driver.api import address_of, ffi, undone_on_failure

_SLOT = 8
_KEEP_EXPORTS = "link with -Xoffload-linker --create-library, which keeps exported variables"
_ONE_ITEM = Launch("", (), (1, 1, 1), (1, 1, 1))


def run_table(
    phase: Literal["init", "fini"],
    backend: Backend,
    module: Module,
    symbols: Callable[[], Collection[str]],
) -> None:
    kernel = module.kernel(f"spirv$device${phase}")
    if kernel is None:
        return
    prefix = f"__{phase}_array_object_"
    names = sorted((name for name in symbols() if name.startswith(prefix)), key=_priority)
    if not names:
        if f"__{phase}_array_start" in symbols():
            return
        raise FormatError(
            f"the image has spirv$device${phase}, but no symbols that say what it should call",
            remedy=f"do not strip a native binary; {_KEEP_EXPORTS}",
        )
    if MODULE.on:
        MODULE.log(f"running the {phase} table: {', '.join(names)}")
    slots = [_variable(module, name) for name in names]
    bounds = [_variable(module, f"__{phase}_array_{bound}") for bound in ("start", "end")]
    table = backend.allocate(_SLOT * len(slots), "device")
    with undone_on_failure(lambda: backend.free(table, "device")):
        for index, slot in enumerate(slots):
            backend.copy(table + _SLOT * index, slot, _SLOT, "on_device", None)
        for variable, value in zip(bounds, (table, table + _SLOT * len(slots)), strict=True):
            word = ffi.from_buffer(struct.pack("Q", value))
            backend.copy(variable, address_of(word), _SLOT, "to_device", None)
        backend.launch(kernel, _ONE_ITEM, None)
    backend.free(table, "device")


def _priority(name: str) -> int:
    digits = name.rpartition("_")[2]
    if not (digits.isdecimal() and len(digits) <= 5 and int(digits) < 1 << 16):
        raise FormatError(f"{name} does not end in a priority from 0 to 65535")
    return int(digits)


def _variable(module: Module, name: str) -> int:
    symbol = module.symbol(name)
    if symbol is None or symbol.size != _SLOT:
        raise FormatError(
            f"the image has constructors or destructors, but no pointer variable {name}",
            remedy=_KEEP_EXPORTS,
        )
    return symbol.address
