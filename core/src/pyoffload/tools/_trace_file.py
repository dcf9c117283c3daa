"""A file that grows in the middle, so that it is whole JSON after every write."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any

from pyoffload._native.ffi import address_of, ffi
from pyoffload._native.standin.functions import standin
from pyoffload.tools import _files

_ENDING = b"\n]}\n"
_C_ENDING = ffi.new("char[]", _ENDING)


class TraceFile:
    def __init__(self, path: str) -> None:
        self._descriptor = _files.create(path)
        self._end = 0
        self._lock = threading.RLock()
        self._shared: Any = None
        self._has_failed = False

    def append(self, text: bytes) -> None:
        """Replace the ending with `text` and a new ending, in one write."""
        with self._lock:
            if self._shared:
                self._check(standin("trace_append")(self._shared, text, len(text)))
                return
            # As in trace.c, which a trace must not need: it may have no compiler to build it.
            data = text + _ENDING
            try:
                written = os.pwrite(self._descriptor, data, self._end)
                while written < len(data):
                    written += os.pwrite(self._descriptor, data[written:], self._end + written)
            except OSError:
                with contextlib.suppress(OSError):  # A full disk still has room for the old ending.
                    os.ftruncate(self._descriptor, self._end + len(_ENDING))
                    os.pwrite(self._descriptor, _ENDING, self._end)
                raise
            self._end += len(text)

    def share(self) -> Any:
        """Return a `struct trace_file` for standin/trace.c, which does all writing from now on."""
        with self._lock:
            if self._shared is None and self._descriptor >= 0:
                fields = [self._descriptor, self._end, address_of(_C_ENDING), 0]
                self._shared = ffi.new("int64_t[]", fields)
            return self._shared

    def close(self, last: bytes) -> None:
        """Append `last`, and raise if that or any of C's writes failed."""
        with self._lock:
            if self._descriptor < 0:
                return
            try:
                if last:
                    self.append(last)
            finally:
                error = standin("trace_stop")(self._shared) if self._shared else 0
                os.close(self._descriptor)
                self._descriptor = -1
            self._check(error)

    def _check(self, error: int) -> None:
        """C returns its first error for ever, and once is enough to tell."""
        if error and not self._has_failed:
            self._has_failed = True
            raise OSError(error, os.strerror(error))
