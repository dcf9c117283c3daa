"""The device code that a program or shared library has registered."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._binaries.abi import refuse_unknown_compilers
from pyoffload._binaries.reading import unit_of
from pyoffload._device.registration import Origin
from pyoffload._device.resource import InFlight
from pyoffload._engine.items import POINTER_SIZE, MapItem
from pyoffload._native.abis import ABIS, USE_A_KNOWN_COMPILER, Abi, abis_of
from pyoffload._native.ffi import address_of, ffi
from pyoffload._native.loader import NativeLibrary
from pyoffload.errors import NoImageError, SymbolError, UnavailableError
from pyoffload.openmp._abi import standin, text_at

if TYPE_CHECKING:
    from pyoffload._api.runtime_state import RuntimeState
    from pyoffload._device.context import Context
    from pyoffload._device.modules import LoadedModule
    from pyoffload._device.program import Program
    from pyoffload._device.state import DeviceState

_CONSTRUCTOR = 0x2
_DESTRUCTOR = 0x4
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
        self.abis = _abis_of(change, self.path)
        """The rows that it may have, likeliest first."""
        self.regions: dict[int, str] = {}
        """The name of each region's kernel, by the address that stands for the region."""
        self.requires_unified_memory = bool(change.requirements & _UNIFIED_SHARED_MEMORY)
        constructors: list[str] = []
        self._variables: list[_Variable] = []
        self._functions: dict[int, str] = {}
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
            elif entry.flags & (_CONSTRUCTOR | _DESTRUCTOR):
                constructors.append(name)
            elif indirect:  # Only icx gives these no size.
                self._functions[entry.address] = name
            else:
                self.regions[entry.address] = name
        self._origin = Origin(self.abis[0] if text_at(change.soname) else None, constructors)
        self._associated: list[tuple[Context, int]] = []

        blobs = [ffi.unpack(i.bytes, i.size) for i in change.images[0 : change.image_count]]
        unit = unit_of(blobs, runtime.plugins)
        self.images = unit.images
        for image in self.images:  # Bare ones have lost it, and a refusal's remedy depends on it.
            image.labels = {"producer": "openmp", **image.labels}
        if self.abis[0].extensions:  # Intel's soname has no version.
            refuse_unknown_compilers(self.images)
        self.program: Program | None = None
        self.refusal: NoImageError | None = None
        """Why there is no program."""
        try:
            self.program = runtime.register([unit], self.path, self._origin)
        except NoImageError as error:
            self.refusal = error.with_traceback(None)

    def accept_version(self, version: int) -> None:
        """Settle on the row that has this version of the kernel arguments."""
        self.abis = with_argument_version(self.abis, version)
        self._origin.abi = self._origin.abi and self.abis[0]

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
        InFlight([module]).run(module.native.describe_program, number, count, self._functions)
        for variable in self._variables:
            # Several libraries may define one variable, and the loader gave them one address.
            if context.table.holds(variable.address):
                continue
            if (address := _address_on_device(module, variable.name)) is None:
                raise SymbolError(
                    f"the {placement.image} image of {self.path} lacks the `declare target` "
                    f"variable {variable.name} on {context.device}",
                    remedy="compile host and device code from the same source and options",
                )
            size = variable.size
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


def with_argument_version(abis: Sequence[Abi], version: int) -> list[Abi]:
    # The older calls leave out the hidden argument, as every row does but one that has it last.
    is_older_call = version == standin().NO_VERSION
    if fitting := [
        abi
        for abi in abis
        if (abi.hidden_argument != "LAST" if is_older_call else abi.argument_version == version)
    ]:
        return fitting
    raise UnavailableError(
        f"its kernel arguments have version {version}, which is not supported",
        remedy=USE_A_KNOWN_COMPILER,
    )


def _abis_of(change: Any, path: str) -> list[Abi]:
    """Go by the library that the binary needs or, if it names none, by the size of its entries."""
    soname, size = text_at(change.soname), change.entry_size
    rows = abis_of(soname) if soname else ABIS
    fitting = [abi for abi in rows if size in (0, abi.entry_size)]
    if change.unknown_version or not fitting:
        form = f"version {change.unknown_version}" if change.unknown_version else f"{size} bytes"
        raise UnavailableError(
            f"{path} has offload entries of {form}, which is not supported",
            remedy=USE_A_KNOWN_COMPILER,
        )
    return fitting


def _address_on_device(module: LoadedModule, name: str) -> int | None:
    if symbol := module.symbol(name):
        return symbol.address
    # icx does not name a variable's entry after its symbol. The image's own entry leads to it.
    entry = module.symbol(f".omp_offloading.entry.{name}")
    return _pointer_on_device(module.context, entry.address) if entry else None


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
        abis_of(os.path.basename(path))  # An unknown version is the thing to say.
        raise UnavailableError(
            f"LLVM's own offload runtime is already in this process, from {path}",
            remedy="load every library that offloads with pyoffload.openmp.load, or start the "
            "process with `pyoffload run`",
        )


@functools.cache
def _is_our_alias(path: str) -> bool:
    return bool(NativeLibrary(path, mode=os.RTLD_NOW | os.RTLD_NOLOAD).address("pyoffload_alias"))
