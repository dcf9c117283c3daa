"""An anonymous file that this process and a strict device's can open by path."""

from __future__ import annotations

import itertools
import os
import weakref

from pyoffload_host._native import last_error, native

_CLOSE_ON_EXEC = 1

_serials = itertools.count()


class MemoryFile:
    """It is closed by `close`, or when nothing refers to it, as after Ctrl-C."""

    def __init__(self, name: str, contents: bytes | memoryview = b"") -> None:
        # Some Pythons lack os.memfd_create.
        self.descriptor: int = native().memfd_create(name.encode(), _CLOSE_ON_EXEC)
        if self.descriptor < 0:
            raise last_error()
        self.close = weakref.finalize(self, os.close, self.descriptor)
        self.close.atexit = False
        with open(self.descriptor, "wb", closefd=False) as file:
            file.write(contents)
        # Spelt as never before: the linker knows libraries by path, descriptors are reused, and
        # some images never unload.
        padding = f"{next(_serials):b}".replace("0", "/").replace("1", "./")
        self.path = f"/proc/{os.readlink('/proc/self')}/fd/{padding}{self.descriptor}"
