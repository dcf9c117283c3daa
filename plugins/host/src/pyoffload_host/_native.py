"""The plugin's C library, built on first use, and the parts of libc that it needs."""

from __future__ import annotations

import functools
import os
from typing import Any

import _cffi_backend  # Reads simple C types without importing a C parser.

from pyoffload.rtl import NativeLibrary, build_native
from pyoffload_host._holdings import Held, Holdings

ffi: Any = _cffi_backend.FFI()

PAGE = os.sysconf("SC_PAGE_SIZE")
MEMORY_SIZE = os.sysconf("SC_PHYS_PAGES") * PAGE

LAUNCH_SOURCES = ("launch.c", "threads.c", "launch.h", "../include/pyoffload_kernel.h")
"""What runs kernels, in this process and in a strict device's."""


def source_path(name: str) -> str:
    return os.path.join(os.path.dirname(__file__), "native", name)


def build(name: str, sources: tuple[str, ...], *flags: str) -> str:
    return build_native(name, list(map(source_path, sources)), [*flags, "-pthread", "-ldl"])


class Native:
    """C functions that take addresses as integers and release the GIL."""

    def __init__(self) -> None:
        sources = (*LAUNCH_SOURCES, "memory.c")
        path = build("libpyoffload_host.so", sources, "-shared", "-fPIC", "-Wl,--no-as-needed")
        library = NativeLibrary(path)
        function = library.function
        self.launch_address = library.address("pyoffload_launch") or 0
        self.copy_address = library.address("pyoffload_prepared_copy") or 0
        self.launch = function("pyoffload_launch", "int(*)(char *)")
        self.allocate = function("pyoffload_allocate", "size_t(*)(size_t)")
        self.free = function("pyoffload_free", "void(*)(size_t)")
        self.copy = function("pyoffload_copy", "void(*)(size_t, size_t, size_t)")
        self.fill = function("pyoffload_fill", "void(*)(size_t, char *, size_t, size_t)")
        self.dlopen = function("dlopen", "size_t(*)(char *, int)")
        self.dlsym = function("dlsym", "size_t(*)(size_t, char *)")
        self.dlclose = function("dlclose", "int(*)(size_t)")
        self.dlerror = function("dlerror", "char *(*)(void)")
        self.memfd_create = function("memfd_create", "int(*)(char *, unsigned)")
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
    """Return the library, or raise UnavailableError if there is no compiler to build it."""
    return Native()


def last_error() -> OSError:
    """Return the error of the C call that has just failed on this thread."""
    return OSError(ffi.errno, os.strerror(ffi.errno))


def memory_file(name: str, holdings: Holdings) -> Held:
    """Return the descriptor of a new anonymous file. Some Pythons lack `os.memfd_create`."""
    close_on_exec = 1
    file = holdings.take(os.close, native().memfd_create, name.encode(), close_on_exec, failure=-1)
    if file.value < 0:
        raise last_error()
    return file
