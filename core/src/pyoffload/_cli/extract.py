"""`pyoffload extract`: a binary's images as files."""

from __future__ import annotations

import argparse

from pyoffload._binaries.extraction import Folder
from pyoffload._binaries.inspection import scan
from pyoffload._cli import complain
from pyoffload._cli._scanning import Progress, add_input_arguments, complain_of
from pyoffload._text import printable
from pyoffload.errors import FormatError
from pyoffload.rtl._plugins import Plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        default=".",
        metavar="FOLDER",
        help="where to write; it is created if need be (default: the current folder)",
    )


def main(arguments: argparse.Namespace) -> int:
    folder = Folder(arguments.output)
    written: list[str] = []
    with Progress() as progress:
        globs = arguments.include, arguments.exclude
        listings = scan(arguments.files, Plugins.discover(), *globs, progress)
        for listing in listings:
            for binary in listing.binaries:
                progress(binary.path)
                if not binary.units:
                    complain("warning", printable(f"{binary.path}: no device code"))
                try:
                    written += folder.write(binary)
                except FormatError as error:
                    listing.errors.append(error)
    for path in written:
        print(printable(path))
    return complain_of(listings)
