"""An anonymous file that this process and a strict device's can open by path."""

from __future__ import annotations

import itertools
import os

from pyoffload_host._native import ffi, last_error, native

_serials = itertools.count()


class MemoryFile:
    """It is closed by `close`, or when nothing refers to it, as after Ctrl-C."""

    def __init__(self, name: str, contents: bytes | memoryview = b"") -> None:
        self._record = ffi.gc(ffi.new("int64_t[3]", [-1]), native().close_file)
        self.descriptor: int = native().open_file(self._record, name.encode())
        if self.descriptor < 0:
            raise last_error()
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(contents)
        # Spelt as never before: the linker knows libraries by path, descriptors are reused, and
        # some images never unload.
        padding = f"{next(_serials):b}".replace("0", "/").replace("1", "./")
        self.path = f"/proc/{os.readlink('/proc/self')}/fd/{padding}{self.descriptor}"

    def close(self) -> None:
        native().close_file(self._record)
