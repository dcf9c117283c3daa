"""Writes images into an OffloadBinary."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from pyoffload._binaries.reading import Source, copy_of, name_of, read_payloads, read_units
from pyoffload._binaries.selection import missing_plugin_hint
from pyoffload._binaries.writing import write_output
from pyoffload._images import bundles, offload_binary
from pyoffload._images.records import UNKNOWN, Image, Unit
from pyoffload.errors import ArgumentError, FormatError
from pyoffload.rtl._plugins import Plugins

_PRODUCER = "openmp"
_NOT_CARRIED = ("triple", "arch", "producer", "target-features", bundles.VERSION_LABEL)


def pack(
    *sources: Source | Mapping[str, object], output: str | os.PathLike[str] | None = None
) -> bytes:
    """Return an OffloadBinary that holds the images of `sources`, and write it to `output`.

    A path or bytes gives its images, labelled by what they are. A mapping gives one file as it
    is, under llvm-offload-binary's keys: ``file``, ``triple``, ``arch``, ``kind`` and any others.
    """
    if not sources:
        raise ArgumentError("there is nothing to pack", remedy="name at least one image")
    for source in sources:
        file = source.get("file") if isinstance(source, Mapping) else source
        if output is not None and isinstance(file, str | os.PathLike) and _same(file, output):
            raise ArgumentError(f"{file} is an input, and would be lost", remedy="write elsewhere")
    plugins = Plugins.discover()
    packs = []
    for source in sources:
        if isinstance(source, Mapping):
            packs.append(_described(source, plugins))
        else:
            packs += _recognised(source, plugins)
    data = b"".join(packs)
    if output is not None:
        write_output(os.fspath(output), data)
    return data


def _same(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def _recognised(source: Source, plugins: Plugins) -> Iterator[bytes]:
    name = name_of(source)
    units = read_units(source, plugins)
    if len(units) != 1:
        raise FormatError(
            f"{name} holds {len(units)} units of device code, and a pack is one",
            remedy="extract its images and pack the ones that are alternatives",
        )
    for image in units[0].images:
        strings = _strings(image) | {
            key: value for key, value in image.labels.items() if key not in _NOT_CARRIED
        }
        if not strings["triple"]:
            raise _no_triple(name, units[0], plugins)
        data = image.data
        if all(i.kind != image.kind for i in read_payloads(name, [data], plugins, strings).images):
            raise FormatError(
                f"{name}: its {image} cannot be recognised outside its container",
                remedy=f"pack the file whole: --image=file={name}",
            )
        producer = image.labels.get("producer", "")
        producer = producer if producer in offload_binary.PRODUCERS else _PRODUCER
        yield offload_binary.write(data, image.kind, producer, strings)


def _described(description: Mapping[str, Any], plugins: Plugins) -> bytes:
    if "file" not in description:
        raise ArgumentError("an image has no file", remedy="add file=PATH")
    strings = {key: str(value) for key, value in description.items() if key != "file"}
    producer = strings.pop("kind", _PRODUCER)
    if producer not in offload_binary.PRODUCERS:
        kinds = ", ".join(offload_binary.PRODUCERS)
        raise ArgumentError(f"unknown kind {producer!r}", remedy=f"use one of {kinds}")
    if any("\0" in key + value for key, value in strings.items()):
        raise ArgumentError("an image's keys and values cannot hold NUL")
    name, data = copy_of(description["file"])
    unit = read_payloads(name, [data], plugins, strings)
    first = unit.images[0] if unit.images else Image(UNKNOWN, UNKNOWN, UNKNOWN, data)
    strings = _strings(first) | strings
    if not strings["triple"]:
        raise _no_triple(name, unit, plugins)
    # The one container with a kind of its own. LLVM too tells it by the file's name.
    kind = "fatbin" if name.endswith(".fatbin") else first.kind
    return offload_binary.write(data, kind, producer, strings)


def _strings(image: Image) -> dict[str, str]:
    triple = image.triple or image.labels.get("triple", "")
    particular = image.arch != UNKNOWN and not triple.startswith(image.arch)
    return {"triple": triple, "arch": image.arch if particular else ""}


def _no_triple(name: str, unit: Unit, plugins: Plugins) -> FormatError:
    return FormatError(
        f"{name}: cannot tell which target it is for",
        remedy=missing_plugin_hint([unit], plugins) or f"say so: --image=file={name},triple=TRIPLE",
    )
