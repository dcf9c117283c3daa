"""The plugin's C library and the parts of libc that it needs."""

from __future__ import annotations

import functools
import os
from typing import Any

import _cffi_backend  # Reads simple C types without importing a C parser.

from pyoffload.errors import UnavailableError
from pyoffload.rtl import NativeLibrary

ffi: Any = _cffi_backend.FFI()


def packaged(name: str) -> str:
    """Return the path of a file that was compiled when the package was built."""
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", name)
    if not os.path.exists(path):
        raise UnavailableError(
            f"this installation of pyoffload-host lacks {name}",
            remedy="running kernels needs Linux on x86-64 or AArch64; there, reinstall it",
        )
    return path


class Native:
    """C functions that take addresses as integers and release the GIL."""

    def __init__(self) -> None:
        library = NativeLibrary(packaged("libpyoffload_host.so"))
        function = library.function
        self.launch_address = library.address("pyoffload_native_launch") or 0
        self.copy_address = library.address("pyoffload_native_copy") or 0
        self.launch = function("pyoffload_launch", "void(*)(char *)")
        self.allocate = function("pyoffload_allocate", "size_t(*)(size_t)")
        self.free = function("pyoffload_free", "void(*)(size_t)")
        self.copy = function("pyoffload_copy", "void(*)(size_t, size_t, size_t)")
        self.fill = function("pyoffload_fill", "void(*)(size_t, char *, size_t, size_t)")
        self.dlopen = function("dlopen", "size_t(*)(char *, int)")
        self.dlsym = function("dlsym", "size_t(*)(size_t, char *)")
        self.dlclose = function("dlclose", "int(*)(size_t)")
        self.dlerror = function("dlerror", "char *(*)(void)")
        self.open_file = function("pyoffload_open_memory_file", "int(*)(int64_t *, char *)")
        self.close_file = function("pyoffload_close_memory_file", "void(*)(int64_t *)")
        self.open_image = function("pyoffload_open_image", "void(*)(size_t *, char *)")
        self.close_image = function("pyoffload_close_image", "void(*)(size_t *)")
        self.getauxval = function("getauxval", "size_t(*)(size_t)")
        self.mmap = function("mmap", "ssize_t(*)(size_t, size_t, int, int, int, long)")
        self.munmap = function("munmap", "int(*)(size_t, size_t)")
        self.mprotect = function("mprotect", "int(*)(size_t, size_t, int)")
        self.madvise = function("madvise", "int(*)(size_t, size_t, int)")
        self.flush_output = function("pyoffload_flush_output", "void(*)(void)")
        self.mlock = function("mlock", "int(*)(size_t, size_t)")
        self.munlock = function("munlock", "int(*)(size_t, size_t)")


@functools.cache
def native() -> Native:
    return Native()


def last_error() -> OSError:
    """Return the error of the C call that has just failed on this thread."""
    return OSError(ffi.errno, os.strerror(ffi.errno))
