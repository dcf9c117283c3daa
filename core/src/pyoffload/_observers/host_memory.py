"""What lies at an address of this process: usable memory, a variable or a function."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import functools
from typing import NamedTuple

from pyoffload._images.elf import Elf
from pyoffload.errors import FormatError

_DATA, _FUNCTION = 1, 2
_EXECUTABLE = 2
_PROGRAM_HEADERS = 3


class HostSymbol(NamedTuple):
    name: str
    extent: range
    is_function: bool


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_size_t * 2),
    )


def region_at(address: int) -> range | None:
    """Return the range of usable memory that holds `address`."""
    region = range(0)
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as entries:
        for line in entries:
            extent, access = line.split()[:2]
            start, end = (int(bound, 16) for bound in extent.split(b"-"))
            if not access.startswith(b"r"):
                continue
            if start == region.stop:  # One array can span entries, as after NumPy's madvise.
                region = range(region.start, end)
            elif address in region:
                break
            else:
                region = range(start, end)
    return region if address in region else None


def binary_at(address: int) -> tuple[Elf, int] | None:
    """Return the program or library that holds `address`, and that address as its file has it."""
    info = _DlInfo()
    if not _libc().dladdr(ctypes.c_size_t(address), ctypes.byref(info)):
        return None
    # The loader names the program by its argv[0].
    path = b"/proc/self/exe" if info.base == _program_base() else info.path
    if elf := _read(path, info.base):
        return elf, address - (0 if elf.type == _EXECUTABLE else info.base)
    return None


def symbol_at(address: int) -> HostSymbol | None:
    if not (found := binary_at(address)):
        return None
    elf, offset = found
    symbols = _symbols(elf)
    if not (after := bisect.bisect_right(symbols, offset, key=lambda symbol: symbol[0])):
        return None
    start, size, kind, name = symbols[after - 1]
    extent = range(address - offset + start, address - offset + start + size)
    return HostSymbol(name, extent, kind == _FUNCTION) if address in extent else None


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@functools.cache
def _program_base() -> int:
    info, getauxval = _DlInfo(), _libc().getauxval
    getauxval.restype = ctypes.c_size_t
    _libc().dladdr(ctypes.c_size_t(getauxval(_PROGRAM_HEADERS)), ctypes.byref(info))
    return int(info.base)


@functools.lru_cache(maxsize=16)
def _read(path: bytes, _base: int) -> Elf | None:
    """The base tells apart two libraries that were loaded from one path in turn."""
    try:
        with open(path, "rb") as file:
            return Elf.of(memoryview(file.read()))
    except (OSError, FormatError):
        return None


@functools.lru_cache(maxsize=16)
def _symbols(elf: Elf) -> list[tuple[int, int, int, str]]:
    try:
        defined = (s for s in elf.symbols() if s.section and s.size)
        return sorted(
            (s.value, s.size, s.type, s.name) for s in defined if s.type in (_DATA, _FUNCTION)
        )
    except FormatError:
        return []
