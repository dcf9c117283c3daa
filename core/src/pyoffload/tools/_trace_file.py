"""A file that grows in the middle, so that it is whole JSON after every write."""

from __future__ import annotations

import contextlib
import os

from pyoffload.tools import _files

_ENDING = b"\n]}\n"


class TraceFile:
    def __init__(self, path: str) -> None:
        self._descriptor = _files.create(path)
        self._end = 0

    def append(self, text: bytes) -> None:
        """Replace the ending with `text` and a new ending, in one write."""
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

    def close(self, last: bytes) -> None:
        if self._descriptor < 0:
            return
        try:
            if last:
                self.append(last)
        finally:
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)
