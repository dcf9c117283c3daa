"""A file that grows in the middle, so that it is whole JSON after every write."""

from __future__ import annotations

import contextlib

from pyoffload.tools import _files

_ENDING = b"\n]}\n"


class TraceFile:
    def __init__(self, path: str) -> None:
        self._file = _files.create(path)
        self.path = self._file.path
        self._end = 0
        self._closed = False

    def append(self, text: bytes) -> None:
        """Replace the ending with `text` and a new ending, in one write."""
        if self._closed:
            return
        try:
            self._file.write(text + _ENDING, self._end)
        except OSError:
            self._closed = True  # What follows a gap would not pair up.
            with contextlib.suppress(OSError), contextlib.closing(self._file):
                self._file.truncate(self._end and self._end + len(_ENDING))
                if self._end:  # A full disk still has room for the old ending.
                    self._file.write(_ENDING, self._end)
            raise
        self._end += len(text)

    def close(self, last: bytes) -> None:
        try:
            if last:
                self.append(last)
        finally:
            self._closed = True
            self._file.close()
