"""Loads images into a strict device's process."""

from __future__ import annotations

import contextlib
import os
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from pyoffload.rtl import Elf, delaying_forks
from pyoffload_host import _geometry
from pyoffload_host._memory_file import MemoryFile
from pyoffload_host._module import LIBOMPTARGET, LinkError
from pyoffload_host._native import ffi, native, packaged
from pyoffload_host._strict.process import Reply, Request

_PLACEHOLDER = b"libomptarget.so.a-soname-that-is-replaced-when-the-library-is-loaded"
_ALREADY_THERE = ("libc.so", "ld-linux", LIBOMPTARGET)


class LoadedImage(NamedTuple):
    handle: int
    address: int
    elf: Elf


class ProcessLinker:
    def __init__(self, ask: Callable[[Request, int, int, bytes], Reply]) -> None:
        self._ask = ask
        self._removing = threading.Lock()
        self._provided: dict[str, int] = {}
        self.images: list[LoadedImage] = []

    def provide_libomptarget(self, soname: str) -> None:
        if (handle := self._provided.get(soname)) is None:
            with contextlib.closing(_libomptarget_named(soname)) as file:
                opened = self._open(file.path, os.RTLD_NOW | os.RTLD_GLOBAL)
            handle = self._provided.setdefault(soname, opened.first)
        count = struct.pack("=i", _application_device_count(soname))
        self._ask(Request.WRITE, self.find(handle, "pyoffload_device_count"), 0, count)

    def provide_globally(self, soname: str) -> int:
        path = os.fsdecode(_loaded_path(soname) or soname)
        return self._open(path, os.RTLD_NOW | os.RTLD_GLOBAL).first

    def provide_teams(self) -> None:
        self._open(packaged(_geometry.LIBRARY), os.RTLD_NOW | os.RTLD_GLOBAL)

    def provide(self, path: str, variable: str, value: bytes) -> None:
        """Load a library whose symbols every later image sees, and set one of its variables."""
        handle = self._open(path, os.RTLD_NOW | os.RTLD_GLOBAL).first
        self._ask(Request.WRITE, self.find(handle, variable), 0, value)

    def open(self, path: str, elf: Elf | None = None) -> int:
        for soname in elf.needed if elf else ():
            # The application may have found it by a run path, which the other process lacks.
            if not soname.startswith(_ALREADY_THERE) and (found := _loaded_path(soname)):
                self._ask(Request.OPEN, os.RTLD_LAZY, 0, found)
        handle, address, _ = self._open(path, os.RTLD_NOW)
        if elf:
            self.images.append(LoadedImage(handle, address, elf))
        return handle

    def find(self, handle: int, name: str) -> int:
        return self._ask(Request.FIND, handle, 0, os.fsencode(name)).first

    def bias(self, handle: int) -> int:
        return next(image.address for image in self.images[::-1] if image.handle == handle)

    def close(self, handle: int) -> None:
        # Found first, since another thread's image may get the same handle once this one is gone.
        image = next(image for image in self.images[::-1] if image.handle == handle)
        try:
            self._ask(Request.CLOSE, handle, 0, b"")
        finally:
            with self._removing:
                self.images.remove(image)

    def _open(self, path: str, mode: int) -> Reply:
        reply = self._ask(Request.OPEN, mode, 0, os.fsencode(path))
        if not reply.first:
            raise LinkError(os.fsdecode(bytes(reply.data)))
        return reply


def _libomptarget_named(soname: str) -> MemoryFile:
    """One library is compiled, and a copy of it gets the name that an image needs."""
    name = os.fsencode(soname).ljust(len(_PLACEHOLDER), b"\0")[: len(_PLACEHOLDER)]
    with open(packaged("device-omptarget.so"), "rb") as library:
        return MemoryFile("libomptarget", library.read().replace(_PLACEHOLDER, name))


@delaying_forks()
def _loaded_path(soname: str) -> bytes | None:
    """Return the file from which this process has loaded `soname`, if it has."""
    handle = native().dlopen(os.fsencode(soname), os.RTLD_LAZY | os.RTLD_NOLOAD)
    if not handle:
        return None
    path: bytes = ffi.string(ffi.cast("char **", handle)[1])  # A handle is a struct link_map.
    native().dlclose(handle)
    return path


@delaying_forks()
def _application_device_count(soname: str) -> int:
    handle = native().dlopen(os.fsencode(soname), os.RTLD_LAZY | os.RTLD_NOLOAD)
    if not handle:
        return 0
    address = native().dlsym(handle, b"pyoffload_known_device_count")
    count: int = ffi.cast("int(*)(void)", address)() if address else 0
    native().dlclose(handle)
    return count
