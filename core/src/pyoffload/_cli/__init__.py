"""The `pyoffload` command.

Each command is a module here with `add_arguments(parser)` and `main(arguments) -> int`. Only the
chosen one is imported, which keeps `run` quick to reach its exec.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence

from pyoffload import __version__
from pyoffload._output import DESCRIPTOR, NOTHING, own_output
from pyoffload._text import printable
from pyoffload.errors import OffloadError

COMMANDS = {
    "plugins": "list the RTLs found, and why any is unusable",
    "devices": "list devices and their properties",
    "inspect": "list the device images in binaries",
    "check": "say which image each device takes, and why it refuses the others",
    "supports": "say which GPUs binaries run on, and with which driver",
    "diff": "say what a new build has lost since an old one",
    "pack": "write images into an OffloadBinary",
    "extract": "write a binary's images out as files",
    "run": "run an unmodified OpenMP program on this runtime",
    "flags": "print the compiler flags that build an OpenMP program for a device",
    "conform": "run the conformance suite against one plugin",
}

BAD_INPUT = 2
_BROKEN_PIPE = 141  # What a shell reports for SIGPIPE, which Windows lacks.


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    own_output(DESCRIPTOR)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                with _starting_up() if argv is None else contextlib.nullcontext():
                    arguments = _parser(words[0] if words else "").parse_args(words)
                status: int = arguments.main(arguments)
            finally:  # After --help too.
                if sys.stdout:
                    sys.stdout.flush()
    except OffloadError as error:
        complain("error", error)
        return BAD_INPUT
    except BrokenPipeError:
        _finish_output()
        return _BROKEN_PIPE
    except OSError as error:
        _finish_output()
        subject = f"{error.filename}: " if error.filename else ""
        complain("error", f"{subject}{error.strerror or error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        own_output(NOTHING)
    return status


def complain(severity: str, message: object) -> None:
    """Write an error, warning or note to standard error."""
    if sys.stderr:  # Given None, `print` would write among the results.
        print(printable(f"pyoffload: {severity}: {message}", keep="\n"), file=sys.stderr)


@contextlib.contextmanager
def _starting_up() -> Iterator[None]:
    """Keep the collector from walking what imports create, which lives as long as the process."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _finish_output() -> None:
    """Drop what cannot be written, so that the interpreter's last flush does not fail as well."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: object, *_where: object, **_more: object) -> None:
    complain("warning", message)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pyoffload", description="Check fat binaries and run offload programs."
    )
    parser.add_argument("--version", action="version", version=f"pyoffload {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    return parser
