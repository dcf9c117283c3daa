"""What the commands that read binaries share: their arguments, progress and complaints."""

from __future__ import annotations

import argparse
import itertools
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pyoffload._binaries.document import Block, as_markdown, as_text, at_most
from pyoffload._binaries.inspection import Listing
from pyoffload._cli import BAD_INPUT, complain
from pyoffload._text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

FAILED = 1

_PATIENCE = 0.5
_COMPLAINTS = 10


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a program, library, object, archive, package, folder or device image",
    )
    add_selection_arguments(parser)


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    add_glob(parser, "--include", "in packages and folders, read only the members that match")
    add_glob(parser, "--exclude", "leave out the members that match")


def add_glob(parser: argparse.ArgumentParser, option: str, purpose: str) -> None:
    help_text = f"{purpose}; may repeat"
    parser.add_argument(option, action="append", default=[], metavar="GLOB", help=help_text)


def add_alternatives_argument(parser: argparse.ArgumentParser) -> None:
    add_glob(parser, "--alternatives", "of the members that match, one is enough for a device")


def add_output_arguments(parser: argparse.ArgumentParser, *, verbose: str) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help=verbose)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown, for a job summary")


def show(blocks: Iterable[Block], arguments: argparse.Namespace) -> None:
    if text := (as_markdown if arguments.markdown else as_text)(blocks):
        print(text, flush=True)


def show_json(answer: object) -> None:
    """Write in batches: the whole can be huge, and standard output may be unbuffered."""
    import json

    pieces = json.JSONEncoder(indent=2).iterencode(answer)
    while batch := list(itertools.islice(pieces, 4096)):
        print("".join(batch), end="")
    print(flush=True)


def errors_of(listings: Iterable[Listing]) -> list[str]:
    return [str(error) for listing in listings for error in listing.errors]


def complain_of(listings: Sequence[Listing], *, verbose: bool = True) -> int:
    """Print the warnings and errors, and return the exit status that they call for."""
    warnings = [warning for listing in listings for warning in listing.warnings]
    errors = errors_of(listings)
    for severity, messages in (("warning", warnings), ("error", errors)):
        for message in at_most(messages, None if verbose else _COMPLAINTS, "(see --verbose)"):
            complain(severity, printable(message))
    return BAD_INPUT if errors else 0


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
