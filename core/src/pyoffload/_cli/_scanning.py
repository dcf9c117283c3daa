"""What the commands that read binaries share: their arguments, progress and complaints."""

from __future__ import annotations

import argparse
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pyoffload._binaries.inspection import Listing
from pyoffload._cli import BAD_INPUT, complain
from pyoffload._text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_PATIENCE = 0.5


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a program, library, object, archive, wheel, folder or device image",
    )
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="GLOB",
        help="in wheels, archives and folders, read only the members that match; may repeat",
    )


def complain_of(listings: Iterable[Listing]) -> int:
    """Print the warnings and errors, and return the exit status that they call for."""
    status = 0
    for listing in listings:
        for warning in (warning for binary in listing.binaries for warning in binary.warnings):
            complain("warning", printable(warning))
        for error in listing.errors:
            complain("error", printable(str(error)))
            status = BAD_INPUT
    return status


class Progress:
    """Shows the file in hand on a terminal, once the work has gone on for a while."""

    def __init__(self) -> None:
        self._path = ""
        self._count = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Progress:
        if sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join()

    def __call__(self, path: str) -> None:
        self._path = path
        self._count += 1

    def _show(self) -> None:
        if self._done.wait(_PATIENCE):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("line")

        def line() -> RenderableType:
            spinner.update(text=Text(f"reading file {self._count}: {printable(self._path)}"))
            return spinner

        console = Console(stderr=True)
        with Live(
            console=console, get_renderable=line, transient=True, redirect_stdout=False
        ) as live:
            live.refresh()
            self._done.wait()
