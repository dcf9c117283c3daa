"""`pyoffload pack`: images into an OffloadBinary."""

from __future__ import annotations

import argparse

from pyoffload._binaries.packing import pack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a device image or CPU library, whose triple and architecture are read from it",
    )
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    parser.add_argument(
        "--image",
        action="append",
        default=[],
        type=_description,
        metavar="file=FILE[,triple=T][,arch=A][,kind=K]",
        help="a file with labels of your own, as llvm-offload-binary takes them; may repeat",
    )


def main(arguments: argparse.Namespace) -> int:
    pack(*arguments.files, *arguments.image, output=arguments.output)
    return 0


def _description(text: str) -> dict[str, str]:
    strings: dict[str, str] = {}
    for item in filter(None, text.split(",")):
        key, equals, value = item.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {item!r}")
        # A repeated key makes a list, as in feature=+a,feature=+b.
        strings[key] = f"{strings[key]},{value}" if key in strings else value
    return strings
