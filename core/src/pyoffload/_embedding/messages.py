"""What the runtime says on a program's standard error."""

from __future__ import annotations

import contextlib
import os

from pyoffload._text import printable
from pyoffload.errors import OffloadWarning


class Note(OffloadWarning):
    """Something that the user should know, and need not mend."""


def write_line(text: str) -> None:
    """Write to the program's standard error at once, so that threads and ranks do not mix."""
    with contextlib.suppress(OSError):
        os.write(2, printable(f"{text}\n", keep="\n").encode(errors="backslashreplace"))


def show_warning(message: object, *_where: object, **_more: object) -> None:
    write_line(f"pyoffload: {'note' if isinstance(message, Note) else 'warning'}: {message}")
