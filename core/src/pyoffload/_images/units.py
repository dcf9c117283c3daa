"""Finds the units in one file that is neither an archive nor a folder."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from pyoffload._images import bundles
from pyoffload._images.elf import Elf, Section
from pyoffload._images.host_files import HostFile, elf_host, is_windows_file, windows_host
from pyoffload._images.limits import Budget
from pyoffload._images.openmp_entries import host_entries
from pyoffload._images.payloads import (
    is_bitcode,
    machine_name,
    processor_of_elf,
    processor_of_triple,
)
from pyoffload._images.reader import OFFLOAD_BINARY, Container, Formats, Reader
from pyoffload._images.records import UNKNOWN, Binary, Image, Unit
from pyoffload._images.signatures import SIGNATURES, signature_of_content
from pyoffload.errors import FormatError

_Found = Iterable[tuple[Container, Sequence[Image]]]

# A Windows linker merges every section whose name starts so, the entries' names included.
_MERGED_PE_SECTION = ".llvm"
_DATA_SECTIONS = (".data", ".rodata", ".rdata", ".ldata", ".lrodata")
_TRIES = 16
_MAX_OVERLAP = 4


def read_binary(path: str, data: memoryview, formats: Formats, budget: Budget) -> Binary | None:
    """Return what is in a file, or None if it is of no known format."""
    reader = Reader(path, data, formats, budget)
    try:
        found = _read(data, reader)
    except FormatError as error:
        raise reader._blame(error, data, "file") from None
    if found is None:
        return None
    units, is_object = found
    for unit in units:
        reader._adopt(unit.images, link_input=is_object)
    return Binary(path, tuple(u for u in units if u.images), is_object, tuple(reader._warnings))


def unknown_format(path: str, data: memoryview) -> FormatError:
    cause = f"no known format starts with {data[:8].hex(' ')}" if data else "the file is empty"
    return FormatError(f"{path}: offset 0x0: {cause}", remedy="pass a binary or a device image")


def might_be_binary(head: memoryview, formats: Formats) -> bool:
    """Judge a file by its first bytes, to spare unpacking the rest."""
    if head[:4] == Elf.MAGIC or is_bitcode(head) or is_windows_file(head):
        return True
    try:
        return read_binary("", head, formats, Budget(len(head))) is not None
    except FormatError:
        return True


def _read(data: memoryview, reader: Reader) -> tuple[list[Unit], bool] | None:
    """Return a file's units, and whether it is an object."""
    if reader._formats.container_at(data):
        return _grouped(reader._containers(data)), False
    elf = Elf.of(data)
    if elf and processor_of_elf(elf):
        return _host_units(elf_host(elf), reader), elf.relocatable
    if is_windows_file(data):
        host = windows_host(data)
        return _host_units(host, reader), host.is_object
    if is_bitcode(data):
        from pyoffload._images.bitcode import Bitcode

        module = Bitcode(data)
        if processor_of_triple(module.triple):
            return [Unit(image for pack in module.packs() for image in reader.images(pack))], True
    if elf:
        _ = elf.sections  # The table is last, so this finds a truncated file.
    images = reader.images(data)
    if len(images) == 1 and images[0].vendor == UNKNOWN:
        if elf:
            reader.warn(f"no plugin knows ELF files for {machine_name(elf)}")
        elif images[0].kind == UNKNOWN:
            signature = signature_of_content(data)
            # A plugin that is here has declined it, and knows better than the signature.
            if signature is None or signature.rtl in reader._formats.rtls:
                return None
    return [Unit(images)], elf is not None and any(image.link_input for image in images)


def _host_units(host: HostFile, reader: Reader) -> list[Unit]:
    # Sections that overlap would have the same bytes read again and again.
    if sum(len(section.data) for section in host._sections) > _MAX_OVERLAP * len(reader._data):
        raise FormatError("its sections overlap")
    claimed = reader._formats.read_host(host, reader)
    containers = reader._formats.containers
    inputs = {host._as_stored(name) for c in containers for name in c.link_input_sections}
    known = inputs | {host._as_stored(name) for c in containers for name in c.sections}
    foreign = {host._as_stored(name): name for s in SIGNATURES for name in s.sections}
    found: list[tuple[Container, Sequence[Image]]] = []
    bundled: list[Image] = []
    unread: list[Unit] = []
    for section in host._unclaimed():
        if section.name in known:
            for container, images in reader._containers(section.data):
                found.append((container, images))
                for image in images if section.name in inputs else ():
                    image.link_input = True
        elif section.name.startswith(bundles.SECTION_PREFIX):
            name = section.name.removeprefix(bundles.SECTION_PREFIX)
            bundled += bundles.read_entry(name, section.data, reader)
        elif section.name in foreign:
            labels = {"section": foreign[section.name]}
            unread.append(Unit([Image(UNKNOWN, UNKNOWN, UNKNOWN, section.data, labels=labels)]))
        elif section.name == _MERGED_PE_SECTION or _stands_in_for_sections(section, host):
            found += _search(section, reader)
    has_packs = any(container is OFFLOAD_BINARY for container, _ in found)
    entries = host_entries(host) if has_packs else ()
    if not (found or bundled or claimed or unread):
        _mention_private_code(host, reader)
    return [*_grouped(found, entries), Unit(bundled), *claimed, *unread]


def _mention_private_code(host: HostFile, reader: Reader) -> None:
    """Some libraries keep containers as plain data and choose among them by rules of their own."""
    for section in {s.name: s for s in host._sections if s.name in _DATA_SECTIONS}.values():
        for container in reader._formats.containers:
            matches = re.finditer(re.escape(container.magic), section.data)
            for match in itertools.islice(matches, _TRIES):
                with contextlib.suppress(FormatError):
                    if reader._container(container, section.data[match.start() :])[1]:
                        reader.warn(
                            f"its {section.name} section holds device code ({container.name}) that "
                            "the file loads by its own rules, which is neither listed nor checked"
                        )
                        return


def _stands_in_for_sections(section: Section, host: HostFile) -> bool:
    return not section.name and host._elf is not None and not host._elf.sections


def _search(section: Section, reader: Reader) -> Iterator[tuple[Container, Sequence[Image]]]:
    """Find containers among other data, by their magic numbers."""
    data, end = section.data, 0
    matches = (
        (match.start(), container)
        for container in reader._formats.containers
        for match in re.finditer(re.escape(container.magic), data)
    )
    for start, container in sorted(matches, key=lambda match: match[0]):
        if start < end:
            continue
        reader._budget.spend(0)
        try:
            length, images = reader._container(container, data[start:])
        except FormatError as error:
            if section.name or reader._budget.exhausted:
                raise
            # Code that reads these formats holds their magic numbers too, but seldom aligned.
            if start % 8 == 0:
                cause = error.cause.removeprefix(f"{reader._path}: ")
                reader.warn(f"skipping what only looks like device code, or is corrupt: {cause}")
        else:
            end = start + length
            yield container, images


def _grouped(found: _Found, entries: Iterable[str] = ()) -> list[Unit]:
    """Make a unit of each container, except that all of a file's packs form one."""
    packed: list[Image] = []
    units = []
    for container, images in found:
        if container is OFFLOAD_BINARY:
            packed += images
        else:
            units.append(Unit(images))
    return [Unit(packed, entries), *units]
