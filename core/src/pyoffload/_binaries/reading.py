"""Reads binaries with the formats that the plugins add."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from pyoffload._images.archives import is_archive, is_zip
from pyoffload._images.elf import Elf
from pyoffload._images.files import map_file
from pyoffload._images.host_files import HostFile
from pyoffload._images.limits import Budget
from pyoffload._images.reader import FileReader, Formats, Reader
from pyoffload._images.records import NO_LABELS, Image, Unit
from pyoffload._images.units import read_binary, unknown_format
from pyoffload._native.ffi import BufferLike
from pyoffload.errors import ArgumentError, FormatError, OffloadWarning
from pyoffload.rtl._plugins import Plugin

Source: TypeAlias = "str | os.PathLike[str] | BufferLike"


def formats_of(plugins: Iterable[Plugin]) -> Formats:
    working = list(plugins)

    def identify(image: Image, reader: Reader) -> Sequence[Image] | None:
        for plugin in working:
            answer = plugin.ask("pyoffload_identify_image", image=image, reader=reader)
            if answer is not None:
                return [answer] if isinstance(answer, Image) else list(answer)
        return None

    def read_host(host: HostFile, reader: Reader) -> list[Unit]:
        answers = (p.ask("pyoffload_read_host", host=host, reader=reader) for p in working)
        return [unit for units in answers for unit in units or ()]

    containers = [c for plugin in working for c in plugin.ask("pyoffload_containers") or ()]
    return Formats(containers, identify, read_host, {plugin.name for plugin in working})


def read_units(source: Source, plugins: Iterable[Plugin]) -> list[Unit]:
    """Read a file or bytes for loading. The units hold a copy, so the source may then change."""
    return units_in(*copy_of(source), plugins)


def units_in(name: str, data: memoryview, plugins: Iterable[Plugin]) -> list[Unit]:
    working = list(plugins)
    formats = formats_of(working)
    if (is_archive(data) or is_zip(data)) and not formats.container_at(data):
        raise FormatError(f"{name} is an archive or wheel", remedy="pass one linked library")
    binary = read_binary(name, data, formats, Budget(len(data)))
    if binary is None:
        raise unknown_format(name, data)
    warn_of(binary.warnings)
    if not binary.units and Elf.of(data):
        return [read_payloads(name, [data], working)]
    return list(binary.units)


def unit_of(blobs: Sequence[BufferLike], plugins: Iterable[Plugin]) -> Unit:
    """Read the images of one OpenMP descriptor, without copying them."""
    views = [memoryview(blob).cast("B") for blob in blobs]
    return read_payloads("the program's device code", views, plugins)


def read_payloads(
    name: str,
    payloads: Sequence[memoryview],
    plugins: Iterable[Plugin],
    labels: Mapping[str, str] = NO_LABELS,
) -> Unit:
    """Read bytes that are known to be device code, so that a CPU library is an image too."""
    formats = formats_of(plugins)
    images = []
    for payload in payloads:
        reader = FileReader(name, payload, formats, Budget(len(payload)))
        found = reader.images(payload, labels)
        reader.adopt(found, link_input=False)
        warn_of(reader.warnings)
        images += found
    return Unit(images)


def name_of(source: Source) -> str:
    """Return what messages call a file or buffer."""
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else "<bytes>"


def copy_of(source: Source) -> tuple[str, memoryview]:
    """Return the name and the bytes of a file or buffer."""
    name = name_of(source)
    if isinstance(source, str | os.PathLike):
        return name, memoryview(map_file(name).tobytes())
    try:
        return name, memoryview(memoryview(source).tobytes())
    except TypeError:
        raise ArgumentError(f"expected a path or bytes, not {type(source).__name__}") from None


def warn_of(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, OffloadWarning, stacklevel=4)
