"""The device code that a program or shared library has registered."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._binaries.reading import unit_of
from pyoffload._device.resource import InFlight
from pyoffload._engine.items import POINTER_SIZE, MapItem
from pyoffload._native.abis import ABIS, USE_A_KNOWN_COMPILER, Abi, abi_of
from pyoffload._native.ffi import address_of, ffi
from pyoffload._native.loader import NativeLibrary
from pyoffload.errors import NoImageError, SymbolError, UnavailableError
from pyoffload.openmp._abi import text_at

if TYPE_CHECKING:
    from pyoffload._api.runtime_state import RuntimeState
    from pyoffload._device.context import Context
    from pyoffload._device.program import Program
    from pyoffload._device.state import DeviceState

_INDIRECT = 0x8
_REQUIRES = 0x10
_VTABLE = 0x20
_UNIFIED_SHARED_MEMORY = 0x8
_REFERENCE_SUFFIX = "_decl_tgt_ref_ptr"


class _Variable(NamedTuple):
    address: int
    name: str
    size: int
    indirect: bool


class Registered:
    """One descriptor: its images, its target regions and its `declare target` variables."""

    def __init__(self, change: Any, runtime: RuntimeState) -> None:
        self.path = text_at(change.path)
        self.abi = _abi_of(change, self.path)
        self.regions: dict[int, str] = {}
        """The name of each region's kernel, by the address that stands for the region."""
        self.requires_unified_memory = False
        self._variables: list[_Variable] = []
        self._indirect: list[tuple[int, str, int]] = []
        for entry in change.entries[0 : change.entry_count]:
            name, indirect = text_at(entry.name), bool(entry.flags & _INDIRECT)
            if entry.size and entry.flags & (_INDIRECT | _VTABLE):
                slots = range(0, entry.size if entry.flags & _VTABLE else 1, POINTER_SIZE)
                self._indirect += ((entry.address + slot, name, slot) for slot in slots)
            if entry.flags & _REQUIRES:
                self.requires_unified_memory |= bool(entry.data & _UNIFIED_SHARED_MEMORY)
            elif entry.size:
                self._variables.append(_Variable(entry.address, name, entry.size, indirect))
            else:
                self.regions[entry.address] = name
        self._associated: list[tuple[Context, int]] = []

        blobs = [ffi.unpack(i.bytes, i.size) for i in change.images[0 : change.image_count]]
        unit = unit_of(blobs, runtime.plugins)
        self.images = unit.images
        self.program: Program | None = None
        self.refusal: NoImageError | None = None
        """Why there is no program."""
        try:
            self.program = runtime.register([unit], self.path)
        except NoImageError as error:
            self.refusal = error.with_traceback(None)

    def load(self, device: DeviceState, context: Context, number: int, count: int) -> None:
        """Load the image that the device took, if any, and map the variables onto it.

        OpenMP knows the device as `number`, one of `count`.
        """
        if self.program is None or device not in self.program.devices:
            return
        (placement,) = self.program.placements(device)
        if placement.code is None:  # A simulated device says so when a region is launched.
            return
        module = self.program.module(placement)
        if module.openmp:
            InFlight([module]).run(module.openmp.describe_device, number, count, self._indirect)
        for variable in self._variables:
            # Several libraries may define one variable, and the loader gave them one address.
            if context.table.holds(variable.address):
                continue
            if (symbol := module.symbol(variable.name)) is None:
                raise SymbolError(
                    f"the {placement.image} image of {self.path} lacks the `declare target` "
                    f"variable {variable.name} on {context.device}",
                    remedy="compile host and device code from the same source and options",
                )
            address, size = symbol.address, variable.size
            if variable.indirect:
                address, size = _pointer_on_device(context, address), 1
            elif self.requires_unified_memory and variable.name.endswith(_REFERENCE_SUFFIX):
                context.copy(address, variable.address, POINTER_SIZE, "to_device", [module])
            item = MapItem(variable.address, variable.address, size, 0, variable.name)
            context.table.associate(item, address)
            self._associated.append((context, variable.address))

    def close(self) -> None:
        try:
            for context, address in self._associated:
                if not context.closed and context.table.holds(address):
                    context.table.disassociate(address)
        finally:
            if self.program:
                self.program.close()


def _abi_of(change: Any, path: str) -> Abi:
    """Go by the library that the binary needs or, if it names none, by the size of its entries."""
    soname, size = text_at(change.soname), change.entry_size
    rows = [abi_of(soname)] if soname else ABIS
    fitting = [abi for abi in rows if size in (0, abi.entry_size)]
    if change.unknown_version or not fitting:
        form = f"version {change.unknown_version}" if change.unknown_version else f"{size} bytes"
        raise UnavailableError(
            f"{path} has offload entries of {form}, which is not supported",
            remedy=USE_A_KNOWN_COMPILER,
        )
    return fitting[0]


def _pointer_on_device(context: Context, address: int) -> int:
    value = bytearray(POINTER_SIZE)
    context.copy(address_of(ffi.from_buffer(value)), address, POINTER_SIZE, "to_host")
    return int.from_bytes(value, sys.byteorder)


def refuse_llvm_runtime() -> None:
    """Raise if the process holds LLVM's libomptarget, which would have tables of its own."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            lines = [line for line in maps if b"/libomptarget.so" in line]
    except OSError:
        return
    for path in {os.fsdecode(line[line.index(b"/") : -1]) for line in lines}:
        try:
            if _is_our_alias(path):
                continue
        except OSError:  # It is mapped as data.
            continue
        if not os.path.basename(path).startswith(tuple(abi.soname for abi in ABIS)):
            abi_of(path)
        raise UnavailableError(
            f"LLVM's own offload runtime is already in this process, from {path}",
            remedy="load every library that offloads with pyoffload.openmp.load, or start the "
            "process with `pyoffload run`",
        )


@functools.cache
def _is_our_alias(path: str) -> bool:
    return bool(NativeLibrary(path, mode=os.RTLD_NOW | os.RTLD_NOLOAD).address("pyoffload_alias"))
