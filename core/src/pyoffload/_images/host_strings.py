"""The kernel names that a host file holds as strings, which is how CUDA and HIP register them."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence

from pyoffload._forks import cached_property
from pyoffload._images.elf import Elf

# With separate compilation, nvcc puts a prefix before the mangled name of a static kernel.
_PREFIXES = ("_Z", "__nv_static_")
_MANGLED = re.compile(rb"_(?:Z|_nv_static_)[\w$.]+")
_BETWEEN = re.compile(rb"[\0\w]{1,128}")  # Padding, and the names of C kernels and variables.
_OBJECT, _FUNCTION = 1, 2


def is_mangled(name: str) -> bool:
    return name.startswith(_PREFIXES)


class HostStrings:
    """Searches a host file's constant data, and only when asked."""

    def __init__(self, data: Sequence[memoryview], elf: Elf | None) -> None:
        self._data = data
        self._elf = elf

    def holds(self, name: str) -> bool:
        """Whether `name` is there as a C string. A linker may have made it the end of another."""
        if is_mangled(name):
            return name in self.mangled
        pattern = re.compile(re.escape(name.encode(errors="replace")) + b"\0")
        return any(pattern.search(data) for data in self._data)

    @cached_property
    def mangled(self) -> frozenset[str]:
        return frozenset(name for run in self._runs for name in run)

    def beside(self, names: Collection[str]) -> set[str]:
        """Return the mangled names that lie in a row with one of `names`.

        A compiler writes the names that one source file registers one after another.
        """
        return {name for run in self._runs if any(n in names for n in run) for name in run}

    def with_stubs(self, names: Collection[str]) -> set[str]:
        """Return those of `names` that the symbols show to be launched from the host.

        nvcc names a stub after each kernel, and HIP gives a variable the kernel's own name.
        """
        if self._elf is None or not names:
            return set()
        defined = [symbol for symbol in self._elf.symbols() if symbol.section]
        handles = {symbol.name for symbol in defined if symbol.type == _OBJECT}
        functions = (symbol.name for symbol in defined if symbol.type == _FUNCTION)
        stubs = "\n".join(name for name in functions if "__device_stub_" in name)
        return {name for name in names if name in handles or f"__device_stub_{name}" in stubs}

    @cached_property
    def _runs(self) -> list[list[str]]:
        return [run for data in self._data for run in _runs_in(data)]


def _runs_in(data: memoryview) -> Iterator[list[str]]:
    run: list[str] = []
    end = 0
    for found in _MANGLED.finditer(data):
        if bytes(data[found.end() : found.end() + 1]) != b"\0":
            continue
        if run and not _BETWEEN.fullmatch(data, end, found.start()):
            yield run
            run = []
        run.append(sys.intern(found[0].decode()))
        end = found.end()
    if run:
        yield run
