"""A private copy of an image, as a file that the dynamic linker will load anew."""

from __future__ import annotations

from pyoffload.errors import BackendError
from pyoffload.rtl import Elf, Image
from pyoffload_host import _geometry
from pyoffload_host._memory_file import MemoryFile
from pyoffload_host._symbols import Exports

_DYNAMIC_SYMBOLS = 11
_SYMBOL_SIZE = 24
_GLOBAL, _UNIQUE = 1, 10
_VISIBILITY, _PROTECTED = 3, 3


class ImageFile:
    def __init__(self, image: Image, *, grants_geometry: bool) -> None:
        self.elf = Elf(memoryview(bytearray(image.data)))
        self.exports = Exports(self.elf)
        _bind_to_itself(self.elf)
        self.needs_teams = _geometry.redirect(self.elf, grants=grants_geometry)
        try:
            # Open for as long as the image is loaded, so that debuggers can read it.
            self._file = MemoryFile("pyoffload-image", self.elf.data)
            self.path = self._file.path
        except OSError as error:
            raise BackendError(
                f"cannot copy the {image} image to a file in memory: {error}",
                remedy="check that /proc is mounted and that ulimit -n is not reached",
            ) from None

    def close(self) -> None:
        self._file.close()


def _bind_to_itself(elf: Elf) -> None:
    """Make the copy use its own definitions, not the application's or another device's."""
    for section in elf.sections:
        if section.type != _DYNAMIC_SYMBOLS:
            continue
        for index, symbol in enumerate(elf.symbols(dynamic=True)):
            if symbol.section and symbol.binding:
                # g++ marks inline and template variables unique: one for the whole process.
                binding = _GLOBAL if symbol.binding == _UNIQUE else symbol.binding
                section.data[index * _SYMBOL_SIZE + 4] = binding << 4 | symbol.type
                section.data[index * _SYMBOL_SIZE + 5] = symbol.other & ~_VISIBILITY | _PROTECTED
