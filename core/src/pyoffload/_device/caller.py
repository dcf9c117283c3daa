"""Where in the user's program a call came from."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Location(NamedTuple):
    """A place in source code. A program built without -g has "" and 0."""

    file: str = ""
    line: int = 0
    function: str = ""
    address: int = 0
    """The return address, for compiled code."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "an unknown line"


class OpenAccLocation(Location):
    """That of an OpenACC construct, for which advice is spelt in OpenACC."""

    __slots__ = ()


class FortranLocation(Location):
    """A place in a Fortran program, of which the file or the line may not be known."""

    __slots__ = ()

    def __str__(self) -> str:
        return self.file if self.file and not self.line else Location.__str__(self)


class FortranOpenAccLocation(OpenAccLocation):
    __slots__ = ()


def location() -> Location:
    frame = _frame()
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def python_location() -> Location:
    """Return the user's line, of which a call from a C program has none."""
    found = location()
    return Location() if found.file.startswith(_PACKAGE) else found


def stack_level() -> int:
    """Return the `stacklevel` with which a warning points at the user's line."""
    frame, users, level = sys._getframe(1), _frame(), 1
    while frame is not users and frame.f_back:
        frame, level = frame.f_back, level + 1
    return level


def name_of(value: object) -> str:
    """Return what the calling Python code calls `value`, or ""."""
    frame = _frame()
    for scope in (frame.f_locals, frame.f_globals):
        for name, candidate in list(scope.items()):
            if candidate is value and name.isidentifier() and not name.startswith("__"):
                return name
    return ""


def _frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return frame
