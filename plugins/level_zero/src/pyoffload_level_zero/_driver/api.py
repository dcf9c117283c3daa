"""Calls into the loader, with results turned into errors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import cffi

from pyoffload.errors import BackendError, OutOfMemoryError
from pyoffload.rtl import NativeLibrary

ffi: Any = cffi.FFI()
with open(os.path.join(os.path.dirname(__file__), "api.h"), encoding="ascii") as _header:
    ffi.cdef(_header.read())

ze: Any = ffi.dlopen(None)
"""The constants of api.h."""

_RESULT_NAMES = ffi.typeof("ze_result_t").elements
_RESET = "close the runtime and open a new one; dmesg may say why the GPU was reset"
_REMEDIES = {
    ze.ZE_RESULT_ERROR_DEVICE_LOST: _RESET,
    ze.ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET: _RESET,
    ze.ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS: "join the group that owns /dev/dri/renderD*",
}


class NotOfferedError(BackendError):
    """The driver lacks a function. Only those that a launch cannot do without are required."""


_ERRORS: dict[int, type[BackendError]] = {
    ze.ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY: OutOfMemoryError,
    ze.ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY: OutOfMemoryError,
    # Which of these a loader answers for a function that the driver lacks depends on the loader's
    # version, and on whether a second driver, such as an NPU's, is installed.
    ze.ZE_RESULT_ERROR_UNSUPPORTED_VERSION: NotOfferedError,
    ze.ZE_RESULT_ERROR_UNSUPPORTED_FEATURE: NotOfferedError,
    ze.ZE_RESULT_ERROR_UNINITIALIZED: NotOfferedError,
}


class Api:
    """The functions of one loader."""

    def __init__(self, library: NativeLibrary) -> None:
        self._library = library
        self._functions = ffi.dlopen(library.path)

    def exports(self, function: str) -> bool:
        return self._library.address(function) is not None

    def result(self, function: str, *arguments: object) -> int:
        """Call `function` and return its result, whatever that is."""
        try:
            entry = getattr(self._functions, function)
        except AttributeError:
            raise BackendError(
                f"{self._library.path} has no {function}", remedy="install loader 1.8 or newer"
            ) from None
        result: int = entry(*arguments)
        return result

    def call(self, function: str, *arguments: object) -> None:
        check(function, self.result(function, *arguments))

    def call_if_offered(self, function: str, *arguments: object) -> bool:
        """Call a function that the loader exports. Return False if the driver lacks it."""
        try:
            self.call(function, *arguments)
        except NotOfferedError:
            return False
        return True

    def create(self, function: str, *arguments: object) -> Any:
        """Return the handle or address that `function` writes through its last parameter."""
        created = ffi.new("void **")
        self.call(function, *arguments, created)
        return created[0]

    def properties(self, function: str, handle: object, name: str, **fields: object) -> Any:
        """Return the structure `name` as `function` fills it in, or blank if it is not offered."""
        filled = structure(name, **fields)
        self.call_if_offered(function, handle, filled)
        return filled

    def array_if_offered(self, function: str, *arguments: object, of: str) -> Any:
        try:
            return self.array(function, *arguments, of=of)
        except NotOfferedError:
            return ()

    def array(
        self, function: str, *arguments: object, of: str, count_type: str = "uint32_t"
    ) -> Any:
        """Ask `function` first for a count and then for that many elements."""
        count = ffi.new(f"{count_type} *")
        self.call(function, *arguments, count, ffi.NULL)
        elements = ffi.new(f"{of}[]", count[0])
        if stype := _structure_type(of):
            for element in elements:
                element.stype = stype
        if count[0]:
            self.call(function, *arguments, count, elements)
        return elements


def check(function: str, result: int, detail: str = "") -> None:
    """Raise the error for `result`, unless it is success."""
    if result:
        error = _ERRORS.get(result, BackendError)
        cause = f"{function} failed with {_RESULT_NAMES.get(result, hex(result))}"
        raise error(f"{cause}:\n{detail}" if detail else cause, remedy=_REMEDIES.get(result, ""))


def structure(name: str, **fields: object) -> Any:
    """Return a new structure that is tagged with its type. The caller keeps pointees alive."""
    return ffi.new(f"{name} *", {"stype": _structure_type(name), **fields})


def _structure_type(name: str) -> int:
    return getattr(ze, f"ZE_STRUCTURE_TYPE_{name[3:-2].upper()}", 0)


def pointer(address: int) -> Any:
    return ffi.cast("void *", address)


def address_of(value: Any) -> int:
    return int(ffi.cast("uintptr_t", value))


def text(characters: Any) -> str:
    decoded: str = ffi.string(characters).decode(errors="replace")
    return decoded


@contextlib.contextmanager
def undone_on_failure(undo: Callable[[], object]) -> Iterator[None]:
    """Call `undo` if the block raises. The block's error is the one that the caller sees."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(BackendError):
            undo()
        raise
