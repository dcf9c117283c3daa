"""The plugin's C as Python calls it, the libgomp that it serves, and GCC's numbers."""

from __future__ import annotations

import functools
import os
from typing import Any, NamedTuple

from pyoffload._native.libraries import GOMP
from pyoffload._native.loader import NativeLibrary, open_packaged
from pyoffload.gomp._bindings import ffi

__all__ = ["DeviceType", "Libgomp", "ffi", "plugin", "type_of"]

# The low byte of an item's kind. The high byte is the logarithm of its alignment.
ALLOC, TO, FROM, TOFROM = range(4)
POINTER, DESCRIPTOR, RELEASE, STRUCT, ALWAYS_POINTER = 0x04, 0x05, 0x17, 0x1C, 0x1D
PRESENT, EMPTY_SECTION = 0x06, 0x0F
ALWAYS, IMPLICIT, FORCE = 0x10, 0x60, 0x80
HOLD_NO_RANGE = frozenset({0x0C, 0x0D, 0x0E, 0x0F, 0x10, 0x50, 0x51, 0x52, 0xD1})
"""The kinds of private copies, address lookups and attachments."""

_ON_DEVICE = -1
_EXIT_DATA = 2
_REGISTRATION = 1 << 16
"""The version that every served release takes to mean a table of functions and variables."""
_CLAUSES = "size_t, size_t *, size_t *, unsigned short *"


class DeviceType(NamedTuple):
    number: int
    """An acc_device_t."""
    name: str


# No release assigns 7, so a program that asks for a GPU by name does not get a CPU.
_TYPES = {"sm_": DeviceType(5, "nvptx"), "gfx": DeviceType(8, "gcn"), "": DeviceType(7, "cpu")}


def is_data(kind: int) -> bool:
    """Whether an item of this kind is a range that is mapped, and copied or not."""
    return kind not in HOLD_NO_RANGE and plain(kind) & ~(FORCE | ALWAYS) <= TOFROM


def plain(kind: int) -> int:
    """Drop the mark of an item that no clause names."""
    return kind & TOFROM if kind & ~TOFROM == IMPLICIT else kind


def type_of(arch: str) -> DeviceType:
    return next(kind for prefix, kind in _TYPES.items() if arch.startswith(prefix))


@functools.cache
def plugin() -> Any:
    """Return the functions and constants of native/bridge.h."""
    return open_packaged(ffi, GOMP)


class Libgomp:
    """The program's libgomp, reached past the plugin's own definitions of its functions."""

    def __init__(self, path: str, release: int) -> None:
        self.path = path
        self.release = release
        function = NativeLibrary(path, mode=os.RTLD_LAZY | os.RTLD_NOLOAD).function
        registration = "void(*)(unsigned, size_t, int, size_t)"
        self._register = function("GOMP_offload_register_ver", registration)
        self._unregister = function("GOMP_offload_unregister_ver", registration)
        self._acc_enter = function("GOACC_enter_data", f"void(*)(int, {_CLAUSES}, int, int, ...)")
        self._acc_exit = function("GOACC_exit_data", f"void(*)(int, {_CLAUSES}, int, int, ...)")
        self._omp_enter_or_exit = function(
            "GOMP_target_enter_exit_data", f"void(*)(int, {_CLAUSES}, unsigned, void *)"
        )
        self.acc_is_present = function("acc_is_present", "int(*)(size_t, size_t)")
        self.acc_get_device_type = function("acc_get_device_type", "int(*)(void)")
        self.acc_get_device_num = function("acc_get_device_num", "int(*)(int)")
        self.omp_target_is_present = function("omp_target_is_present", "int(*)(size_t, int)")
        self.omp_get_default_device = function("omp_get_default_device", "int(*)(void)")

    def register(self, table: int, kind: DeviceType) -> None:
        """A plugin is not told the host's table, so the table stands for the image too."""
        self._register(_REGISTRATION, table, kind.number, table)

    def unregister(self, table: int, kind: DeviceType) -> None:
        self._unregister(_REGISTRATION, table, kind.number, table)

    def map_one(self, address: int, size: int, kind: int, device: int, queue: int | None) -> None:
        """Enter or release one item: with OpenACC's `queue`, or else on OpenMP's `device`."""
        clauses, leaves = (1, [address], [size], [kind]), kind == RELEASE
        if queue is None:
            self._omp_enter_or_exit(device, *clauses, _EXIT_DATA * leaves, ffi.NULL)
        else:
            (self._acc_exit if leaves else self._acc_enter)(_ON_DEVICE, *clauses, queue, 0)
