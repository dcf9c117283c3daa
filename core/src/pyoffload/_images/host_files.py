"""Host files, whose sections carry device code: ELF, PE and COFF."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterable

from pyoffload._forks import cached_property
from pyoffload._images.bounds import StringTable, bytes_at, struct_at, text_of
from pyoffload._images.elf import Elf, Section, loaded_segments, relocated_pointers
from pyoffload.errors import FormatError

_PROGRAM_DATA, _EXECUTABLE = 1, 4
_NOT_DATA = (
    *(".text", ".debug", ".zdebug", ".gnu_debug", ".eh_frame", ".gcc_except", ".got", ".gnu.lto"),
    *(".pdata", ".xdata", ".reloc"),
)
_PE_NAME_LENGTH = 8
_PE_HEADERS = 1 << 16
_COFF_MACHINES = (b"\x64\x86", b"\x64\xaa", b"\x4c\x01")  # x86-64, AArch64, x86
_BIG_OBJECT_ID = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")


class HostFile:
    """An executable, library or object, whatever its operating system."""

    def __init__(self, host: HostSections) -> None:
        self._host = host
        self.is_object = host.is_object
        """Whether it is still to be linked, so that its addresses mean nothing yet."""

    def claim(self, prefix: str) -> list[Section]:
        """Return the sections whose names start with `prefix`, and keep the core from them.

        A linked PE file keeps only eight characters of a name, so only those are compared.
        """
        return self._host.claim(prefix)

    def words(self, section: Section) -> list[int]:
        """Return a section as 64-bit words, with pointers as the loader would fill them in."""
        return self._host.words(section)

    def at(self, address: int) -> memoryview:
        """Return the bytes from `address` to the end of its section."""
        section = self._host.section_at(address)
        return section.data[address - section.address :]


class HostSections:
    """The core's side of a `HostFile`."""

    def __init__(
        self,
        sections: Iterable[Section],
        *,
        is_object: bool,
        elf: Elf | None = None,
    ) -> None:
        self.sections = tuple(sections)
        self.is_object = is_object
        self.elf = elf
        self._names_are_cut = elf is None and not is_object
        self._claimed: set[int] = set()

    def claim(self, prefix: str) -> list[Section]:
        prefix = self.as_stored(prefix)
        found = [section for section in self.sections if section.name.startswith(prefix)]
        self._claimed.update(map(id, found))
        return found

    def words(self, section: Section) -> list[int]:
        count = len(section.data) // 8
        words = list(struct.unpack_from(f"<{count}Q", section.data))
        if self.elf:
            start = section.address
            for place, value in relocated_pointers(self.elf, start, start + 8 * count):
                words[(place - start) // 8] = value
        return words

    def section_at(self, address: int) -> Section:
        after = bisect.bisect_right(self._by_address, address, key=lambda s: s.address)
        for section in self._by_address[after - 1 : after]:
            if address < section.address + len(section.data):
                return section
        raise FormatError(f"a table points to address {address:#x}, which is in no section")

    @cached_property
    def _by_address(self) -> list[Section]:
        return sorted((s for s in self.sections if s.address and s.data), key=lambda s: s.address)

    def as_stored(self, name: str) -> str:
        return name[:_PE_NAME_LENGTH] if self._names_are_cut else name

    def data_sections(self) -> list[Section]:
        """Return the unclaimed sections that a program's arrays and strings could be in."""
        sections = (s for s in self.unclaimed() if not s.name.startswith(_NOT_DATA))
        if self.elf and self.elf.sections:
            return [s for s in sections if s.type == _PROGRAM_DATA and not s.flags & _EXECUTABLE]
        return list(sections)

    def unclaimed(self) -> list[Section]:
        return [s for s in self.sections if s.data and id(s) not in self._claimed]


def elf_host(elf: Elf) -> HostSections:
    return HostSections(elf.sections or loaded_segments(elf), is_object=elf.relocatable, elf=elf)


def is_windows_file(head: memoryview) -> bool:
    return _is_pe(head) or _is_coff(head) or head[12:28] == _BIG_OBJECT_ID


def windows_host(data: memoryview) -> HostSections:
    if _is_pe(data):
        return HostSections(_pe_sections(data), is_object=False)
    return HostSections(_coff_sections(data), is_object=True)


def _is_pe(head: memoryview) -> bool:
    if bytes(head[:2]) != b"MZ":
        return False
    signature = int.from_bytes(head[60:64], "little")
    return bytes(head[signature : signature + 4]) == b"PE\0\0"


def _is_coff(head: memoryview) -> bool:
    # An object has no magic number: ask for a known machine and a first section's name.
    start = bytes(head[:21])
    return start[:2] in _COFF_MACHINES and start[16:18] == b"\0\0" and start[20:] in (b".", b"/")


def _pe_sections(data: memoryview) -> list[Section]:
    import mmap

    import pefile

    # pefile takes no memoryview, and distrusts sections that end past the data. Give it the
    # headers at the start of untouched pages as long as the file.
    with mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY) as headers:
        headers.write(data[:_PE_HEADERS])
        try:
            pe = pefile.PE(data=headers, fast_load=True)
        except Exception as error:  # It lets more than its own error type escape.
            raise FormatError(f"the PE headers are corrupt ({error})") from None
    sections = []
    for header in pe.sections:
        name = text_of(header.Name.rstrip(b"\0"))
        size = min(header.SizeOfRawData, header.Misc_VirtualSize or header.SizeOfRawData)
        contents = bytes_at(data, header.PointerToRawData if size else 0, size, f"section {name}")
        address = pe.OPTIONAL_HEADER.ImageBase + header.VirtualAddress
        sections.append(Section(name, address, contents))
    if len(sections) != pe.FILE_HEADER.NumberOfSections:
        raise FormatError("the PE section table is truncated or corrupt")
    return sections


def _coff_sections(data: memoryview) -> Iterable[Section]:
    big = data[12:28] == _BIG_OBJECT_ID
    layout, symbol_size = ("<44xIII", 20) if big else ("<2xH4xII4x", 18)
    count, symbols, symbol_count = struct_at(data, 0, layout, "the COFF header")
    table = bytes_at(data, struct.calcsize(layout), 40 * count, "the COFF section table")
    names_at = symbols + symbol_count * symbol_size
    size = struct_at(data, names_at, "<I", "the COFF names")[0] if symbols else 0
    names = StringTable(bytes_at(data, names_at, size, "the COFF names"))
    for short, size, offset in struct.iter_unpack("<8s8xII16x", table):
        short = short.rstrip(b"\0")
        is_long = short.startswith(b"/") and short[1:].isdigit()
        name = names.at(int(short[1:])) if is_long else text_of(short)
        yield Section(name, 0, bytes_at(data, offset, size if offset else 0, f"section {name}"))
