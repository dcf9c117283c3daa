"""Writes a binary's images out as files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from pyoffload._binaries.inspection import inspect
from pyoffload._binaries.reading import Source
from pyoffload._binaries.writing import replace_file
from pyoffload._images.globs import Globs
from pyoffload._images.records import UNKNOWN, Binary
from pyoffload.errors import ArgumentError

_EXTENSIONS = {"bitcode": "bc", "spirv": "spv", UNKNOWN: "bin"}


def extract(
    *sources: Source, output: str | os.PathLike[str], include: Globs = (), exclude: Globs = ()
) -> list[str]:
    """Write each image, unpacked, into the folder `output`, and return the paths written."""
    folder = Folder(os.fspath(output))
    binaries = inspect(*sources, include=include, exclude=exclude)
    return [path for binary in binaries for path in folder.write(binary)]


class Folder:
    """Names files ``BINARY.UNIT.IMAGE.ARCH.KIND``, from characters that cannot leave it."""

    def __init__(self, path: str) -> None:
        if os.path.exists(path) and not os.path.isdir(path):
            raise ArgumentError(f"{path} is not a folder", remedy="name a folder, or a new one")
        self._path = path
        self._stems: dict[str, int] = {}

    def write(self, binary: Binary) -> Iterator[str]:
        stem = _harmless(re.split(r"[/\\!]", binary.path)[-1], 100)
        self._stems[stem] = repeat = self._stems.get(stem, 0) + 1
        if repeat > 1:
            stem += f"~{repeat}"
        for number, unit in enumerate(binary.units):
            for index, image in enumerate(unit.images):
                extension = _harmless(_EXTENSIONS.get(image.kind, image.kind), 20)
                name = f"{stem}.{number}.{index}.{_harmless(image.arch, 60)}.{extension}"
                os.makedirs(self._path, exist_ok=True)
                replace_file(path := os.path.join(self._path, name), image.data)
                yield path


def _harmless(name: str, length: int) -> str:
    return re.sub(r"^[.-]|[^A-Za-z0-9_.+-]", "_", name)[:length] or "_"
