"""The OpenMP kernels that a host file will look for in its device images."""

from __future__ import annotations

from collections.abc import Iterator

from pyoffload._images.bounds import StringTable
from pyoffload._images.host_files import HostSections
from pyoffload._images.payloads import REGION_PREFIX

_TABLES = ("llvm_offload_entries", "omp_offloading_entries")
# The words in an entry, and which of them are its name and its size. Compilers put either layout
# in either section, but only the long one starts with a zero.
_LONG, _SHORT = (7, 3, 4), (4, 1, 2)
_ENTRY_SYMBOLS = (".offloading.entry.", ".omp_offloading.entry.")


def host_entries(host: HostSections) -> list[str]:
    names = _from_symbols(host) if host.is_object else _from_tables(host)
    return sorted({name for name in names if name.startswith(REGION_PREFIX)})


def _from_tables(host: HostSections) -> Iterator[str]:
    for table in _TABLES:
        for section in host.claim(table)[:1]:
            words = host.words(section)
            is_long = len(words) % _LONG[0] == 0 and not any(words[:: _LONG[0]])
            length, name_at, size_at = _LONG if is_long else _SHORT
            strings: dict[int, StringTable] = {}
            for start in range(0, len(words) - length + 1, length):
                name, size = words[start + name_at], words[start + size_at]
                if name and not size:  # A variable has a size.
                    home = host.section_at(name)
                    if home.address not in strings:
                        strings[home.address] = StringTable(home.data)
                    yield strings[home.address].at(name - home.address)


def _from_symbols(host: HostSections) -> Iterator[str]:
    """An object's table has no addresses yet, but each entry has a symbol named after it."""
    names = {symbol.name for symbol in host.elf.symbols()} if host.elf else set()
    for prefix in _ENTRY_SYMBOLS:
        entries = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
        yield from (entry for entry in entries if f".{entry}.region_id" in names)
