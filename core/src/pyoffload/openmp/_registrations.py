"""The device code that a program or shared library has registered."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._binaries.reading import unit_of
from pyoffload._native.ffi import address_of, ffi, memory_at
from pyoffload._native.loader import NativeLibrary
from pyoffload._native.standin import SONAMES
from pyoffload._runtime.map_items import POINTER_SIZE, MapItem
from pyoffload.errors import NoImageError, SymbolError, UnavailableError
from pyoffload.openmp._abi import rows_at, text_at, words_at

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.library import Library
    from pyoffload._runtime.runtime import Runtime

_INDIRECT = 0x8
_REQUIRES = 0x10
_UNIFIED_SHARED_MEMORY = 0x8
_REFERENCE_SUFFIX = "_decl_tgt_ref_ptr"

USE_A_KNOWN_CLANG = "build with clang 19 or 22"


class Change(NamedTuple):
    """A registration or, with no path, an unregistration. See standin/registry.c."""

    descriptor: int
    path: int
    unknown_version: int
    image_count: int
    images: int
    entry_count: int
    entries: int

    @classmethod
    def at(cls, address: int) -> Change:
        return cls(*words_at(address, len(cls._fields)))


class _Variable(NamedTuple):
    address: int
    name: str
    size: int
    indirect: bool


class Registered:
    """One descriptor: its images, its target regions and its `declare target` variables."""

    def __init__(self, change: Change, runtime: Runtime) -> None:
        self.path = text_at(change.path)
        if change.unknown_version:
            raise UnavailableError(
                f"{self.path} has offload entries of version {change.unknown_version}, which is "
                "not supported",
                remedy=USE_A_KNOWN_CLANG,
            )
        self.regions: dict[int, str] = {}
        """The name of each region's kernel, by the address that stands for the region."""
        self.requires_unified_memory = False
        self._variables: list[_Variable] = []
        for address, name, size, flags, data in rows_at(change.entries, change.entry_count, 5):
            if flags & _REQUIRES:
                self.requires_unified_memory |= bool(data & _UNIFIED_SHARED_MEMORY)
            elif size:
                variable = _Variable(address, text_at(name), size, bool(flags & _INDIRECT))
                self._variables.append(variable)
            else:
                self.regions[address] = text_at(name)
        self._associated: list[tuple[Context, int]] = []

        blobs = [bytes(memory_at(*row)) for row in rows_at(change.images, change.image_count, 2)]
        unit = unit_of(blobs, runtime._plugins)
        self.images = unit.images
        self.library: Library | None = None
        self.refusal: NoImageError | None = None
        """Why there is no library."""
        try:
            self.library = runtime._register([unit], self.path)
        except NoImageError as error:
            self.refusal = error.with_traceback(None)

    def load(self, context: Context) -> None:
        """Load the image that the device took, if any, and map the variables onto it."""
        library = self.library
        if library is None or context.device not in library.devices:
            return
        (placement,) = library._placements(context.device)
        if placement.code is None:  # A simulated device says so when a region is launched.
            return
        module = library._module(placement)
        for variable in self._variables:
            # Several libraries may define one variable, and the loader gave them one address.
            if context.table.find(variable.address, 1):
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
                context.copy(address, variable.address, POINTER_SIZE, "to_device", module)
            item = MapItem(variable.address, variable.address, size, 0, variable.name)
            context.table.associate(item, address, module)
            self._associated.append((context, variable.address))

    def close(self) -> None:
        try:
            for context, address in self._associated:
                if not context.closed and context.table.find(address, 1):
                    context.table.disassociate(address)
        finally:
            if self.library:
                self.library.close()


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
        if not os.path.basename(path).startswith(SONAMES):
            raise unknown_abi(path)
        raise UnavailableError(
            f"LLVM's own offload runtime is already in this process, from {path}",
            remedy="load every library that offloads with pyoffload.openmp.load, or start the "
            "process with `pyoffload run`",
        )


@functools.cache
def _is_our_alias(path: str) -> bool:
    return bool(NativeLibrary(path, mode=os.RTLD_NOW | os.RTLD_NOLOAD).address("pyoffload_alias"))


def unknown_abi(soname: str) -> UnavailableError:
    return UnavailableError(
        f"{soname} is a version of the offload ABI that is not supported, as "
        f"{' and '.join(SONAMES)} are",
        remedy=USE_A_KNOWN_CLANG,
    )
