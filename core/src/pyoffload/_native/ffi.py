"""The core's one cffi instance."""

from __future__ import annotations

import sys
from typing import Any

# The FFI class of cffi's compiled half reads simple C types by itself. Going through `cffi.FFI`
# would import a whole C parser on every program's start-up path.
import _cffi_backend

ffi: Any = _cffi_backend.FFI()

if sys.version_info >= (3, 12):
    from collections.abc import Buffer as BufferLike
else:
    BufferLike = Any

__all__ = ["BufferLike", "address_of", "ffi", "memory_at"]


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def memory_at(address: int, size: int) -> memoryview:
    """Return a writable view of `size` bytes of this process's memory, without a copy."""
    return memoryview(ffi.buffer(ffi.cast("char *", address), size))
