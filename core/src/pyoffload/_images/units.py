"""Finds the units in one file that is neither an archive nor a folder."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from pyoffload._images import bundles
from pyoffload._images.elf import Elf, Section
from pyoffload._images.host_files import (
    HostFile,
    HostSections,
    elf_host,
    is_windows_file,
    windows_host,
)
from pyoffload._images.limits import Budget
from pyoffload._images.openmp_entries import host_entries
from pyoffload._images.payloads import (
    is_bitcode,
    machine_name,
    processor_of_elf,
    processor_of_triple,
)
from pyoffload._images.reader import OFFLOAD_BINARY, Container, FileReader, Formats, Reader
from pyoffload._images.records import (
    UNKNOWN,
    Binary,
    EmbeddedUnit,
    Image,
    RegisteredUnit,
    Unit,
)
from pyoffload._images.signatures import SIGNATURES, signature_of_content
from pyoffload.errors import FormatError

_Found = Iterable[tuple[Container, Sequence[Image]]]

# A Windows linker merges every section whose name starts so, the entries' names included.
_MERGED_PE_SECTION = ".llvm"
_CONSTANTS = (".rodata", ".rdata", ".lrodata")
_GCC_TABLE, _GCC_IR = ".gnu.offload_funcs", ".gnu.offload_lto_"
_MAX_OVERLAP = 4


def read_binary(
    path: str, data: memoryview, formats: Formats, budget: Budget, *, search_data: bool = False
) -> Binary | None:
    """Return what is in a file, or None if it is of no known format.

    With `search_data`, that includes the device code that a host file loads by itself.
    """
    reader = FileReader(path, data, formats, budget)
    try:
        found = _read(data, reader, search_data)
    except FormatError as error:
        raise reader.blame(error, data, "file") from None
    if found is None:
        return None
    units, is_object = found
    for unit in units:
        reader.adopt(unit.images, link_input=is_object)
    return Binary(path, tuple(u for u in units if u.images), is_object, tuple(reader.warnings))


def unknown_format(path: str, data: memoryview) -> FormatError:
    from pyoffload._images.file_names import lost_contents

    cause = f"no known format starts with {data[:8].hex(' ')}"
    cause, remedy = lost_contents(data) or (cause, "pass a binary or a device image")
    return FormatError(f"{path}: offset 0x0: {cause}", remedy=remedy)


def is_host_file(data: memoryview) -> bool:
    elf = Elf.of(data)
    return bool(elf and processor_of_elf(elf)) or is_windows_file(data)


def might_be_binary(head: memoryview, formats: Formats) -> bool:
    """Judge a file by its first bytes, to spare unpacking the rest."""
    if head[:4] == Elf.MAGIC or is_bitcode(head) or is_windows_file(head):
        return True
    try:
        return read_binary("", head, formats, Budget(len(head))) is not None
    except FormatError:
        return True


def _read(
    data: memoryview, reader: FileReader, search_data: bool
) -> tuple[list[Unit], bool] | None:
    """Return a file's units, and whether it is an object."""
    if reader.formats.container_at(data):
        return _grouped(reader.containers(data)), False
    elf = Elf.of(data)
    if elf and processor_of_elf(elf):
        return _host_units(elf_host(elf), reader, search_data), elf.relocatable
    if is_windows_file(data):
        host = windows_host(data)
        return _host_units(host, reader, search_data), host.is_object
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
            if signature is None or signature.rtl in reader.formats.rtls:
                return None
    return [Unit(images)], elf is not None and any(image.link_input for image in images)


def _host_units(host: HostSections, reader: FileReader, search_data: bool) -> list[Unit]:
    # Sections that overlap would have the same bytes read again and again.
    if sum(len(section.data) for section in host.sections) > _MAX_OVERLAP * len(reader.data):
        raise FormatError("its sections overlap")
    claimed = reader.formats.read_host(HostFile(host), Reader(reader))
    containers = reader.formats.containers
    inputs = {host.as_stored(name) for c in containers for name in c.link_input_sections}
    known = inputs | {host.as_stored(name) for c in containers for name in c.sections}
    foreign = {host.as_stored(name): name for s in SIGNATURES for name in s.sections}
    found: list[tuple[Container, Sequence[Image]]] = []
    bundled: list[Image] = []
    unread: list[Unit] = []
    searched = {id(section): section for section in host.data_sections()}
    for section in host.unclaimed():
        count = len(found) + len(bundled) + len(unread)
        if section.name in known:
            for container, images in reader.containers(section.data):
                found.append((container, images))
                for image in images if section.name in inputs else ():
                    image.link_input = True
        elif section.name.startswith(bundles.SECTION_PREFIX):
            name = section.name.removeprefix(bundles.SECTION_PREFIX)
            bundled += bundles.read_entry(name, section.data, Reader(reader))
        elif section.name in foreign:
            labels = {"section": foreign[section.name]}
            unread.append(Unit([Image(UNKNOWN, UNKNOWN, UNKNOWN, section.data, labels=labels)]))
        elif section.name == _MERGED_PE_SECTION or _stands_in_for_sections(section, host):
            found += _search(section, reader)
        if count != len(found) + len(bundled) + len(unread):
            searched.pop(id(section), None)
    packed, *separate = _grouped(found)
    others = [Unit(bundled), *claimed, *unread]
    for unit in (packed, *filter(_is_openmp, others)):
        if unit.images and not unit.entries:
            unit.entries = tuple(host_entries(host))
    if search_data:
        from pyoffload._images.host_strings import HostStrings

        embedded, constants = _embedded_units(host, searched.values(), reader)
        strings = HostStrings(constants, host.elf)
        separate = [RegisteredUnit(unit.images, strings) for unit in separate]
        others += embedded
    return [packed, *separate, *others]


def _is_openmp(unit: Unit) -> bool:
    return all(image.labels.get("producer") == "openmp" for image in unit.images)


def _embedded_units(
    host: HostSections, sections: Iterable[Section], reader: FileReader
) -> tuple[list[Unit], list[memoryview]]:
    """Return the units that `sections` hold as plain data, and the rest of their constant data."""
    from pyoffload._images.embedded import embedded_code

    by_gcc = any(section.name == _GCC_TABLE for section in host.sections)
    units: list[Unit] = []
    constants = []
    for section in sections:
        position, rest = 0, []
        for start, end, images in embedded_code(section.data, reader):
            rest.append(section.data[position:start])
            position = end
            for image in images if by_gcc else ():
                image.labels = {"producer": "gcc", **image.labels}
            units.append(EmbeddedUnit(images))
        if not section.name or section.name.startswith(_CONSTANTS):
            constants += [*filter(None, rest), section.data[position:]]
    if any(section.name.startswith(_GCC_IR) for section in host.sections):
        reader.warn("its device code is still GCC's own IR; check the linked program or library")
    elif by_gcc and not units:
        reader.warn("GCC compiled its offload regions for no device; link it with -foffload=TARGET")
    return units, constants


def _stands_in_for_sections(section: Section, host: HostSections) -> bool:
    return not section.name and host.elf is not None and not host.elf.sections


def _search(section: Section, reader: FileReader) -> Iterator[tuple[Container, Sequence[Image]]]:
    """Find containers among other data, by their magic numbers."""
    data, end = section.data, 0
    matches = (
        (match.start(), container)
        for container in reader.formats.containers
        for match in re.finditer(re.escape(container.magic), data)
    )
    for start, container in sorted(matches, key=lambda match: match[0]):
        if start < end:
            continue
        reader.budget.spend(0)
        try:
            length, images = reader.container(container, data[start:])
        except FormatError as error:
            if section.name or reader.budget.exhausted:
                raise
            # Code that reads these formats holds their magic numbers too, but seldom aligned.
            if start % 8 == 0:
                cause = error.cause.removeprefix(f"{reader.path}: ")
                reader.warn(f"skipping what only looks like device code, or is corrupt: {cause}")
        else:
            end = start + length
            yield container, images


def _grouped(found: _Found) -> list[Unit]:
    """Make a unit of each container, except that all of a file's packs form one."""
    packed: list[Image] = []
    units = []
    for container, images in found:
        if container is OFFLOAD_BINARY:
            packed += images
        else:
            units.append(Unit(images))
    return [Unit(packed), *units]
