"""Loads shared libraries by trying candidates in order, and remembers each attempt."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any, NamedTuple

from pyoffload._debug import INIT
from pyoffload._native.ffi import ffi
from pyoffload._native.libraries import packaged_library
from pyoffload.errors import SymbolError, UnavailableError

_NOW = getattr(os, "RTLD_NOW", 0)  # Windows has no such flag.
_NOT_FOUND = "cannot open shared object file", "Error loading shared library"


class Attempt(NamedTuple):
    candidate: str
    error: str | None


class NativeLibrary:
    """A shared library, which stays loaded for the life of the process."""

    def __init__(self, path: str, *, mode: int = _NOW | ctypes.RTLD_LOCAL) -> None:
        self.path = path
        self._library = ctypes.CDLL(path, mode)

    def address(self, symbol: str) -> int | None:
        """Return the address of `symbol`, or None if the library lacks it."""
        try:
            return ctypes.cast(self._library[symbol], ctypes.c_void_p).value
        except AttributeError:
            return None

    def function(self, symbol: str, signature: str) -> Any:
        """Return `symbol` as a callable of a C type such as ``"int(*)(void *, size_t)"``.

        Calls release the GIL.
        """
        address = self.address(symbol)
        if address is None:
            raise SymbolError(f"{self.path} has no function {symbol}", remedy="update the library")
        return ffi.cast(signature, address)


class LibraryLoader:
    """One plugin's way to its driver. `pyoffload plugins` shows what it tried."""

    def __init__(self) -> None:
        self._attempts: list[Attempt] = []

    def load(self, *candidates: str, override: str, remedy: str) -> NativeLibrary:
        """Return the first of `candidates` that loads, or raise UnavailableError with `remedy`.

        The environment variable named by `override` replaces the candidates.
        """
        if chosen := os.environ.get(override):
            candidates, remedy = (chosen,), f"correct or unset {override}"
        for candidate in candidates:
            try:
                library = NativeLibrary(candidate)
            except (OSError, UnicodeError) as error:
                self._remember(Attempt(candidate, str(error).removeprefix(f"{candidate}: ")))
            else:
                self._remember(Attempt(candidate, None))
                return library
        # A library that is there and broken says more than one that is absent.
        tried = self._attempts[-len(candidates) :]
        if found := [each for each in tried if _is_present(each)]:
            candidates, tried = (found[0].candidate,), found[:1]
        raise UnavailableError(
            f"cannot load {' or '.join(candidates)} ({tried[-1].error})", remedy=remedy
        )

    def _remember(self, attempt: Attempt) -> None:
        self._attempts.append(attempt)
        if INIT.on:
            INIT.log(f"loading {attempt.candidate}: {attempt.error or 'done'}")


def open_packaged(bindings: Any, name: str) -> Any:
    """Open one of our own libraries through its cffi bindings, with every function looked up.

    cffi would look each up at its first call, which takes the loader's lock. A queue's thread
    cannot have that while a library's constructor, inside dlopen, waits for the queue.
    """
    library = bindings.dlopen(packaged_library(name))
    for symbol in dir(library):
        getattr(library, symbol)
    return library


def _is_present(attempt: Attempt) -> bool:
    """Say whether a library that failed to load exists. For a bare name, the error tells."""
    if os.sep in attempt.candidate:
        return os.path.exists(attempt.candidate)
    return sys.platform == "linux" and not (attempt.error or "").startswith(_NOT_FOUND)


def attempts_of(loader: LibraryLoader) -> list[Attempt]:
    return loader._attempts  # noqa: SLF001
