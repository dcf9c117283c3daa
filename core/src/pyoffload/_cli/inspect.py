"""`pyoffload inspect`: units, images, kernels and sizes."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator

from pyoffload._binaries.inspection import Listing, scan
from pyoffload._cli._scanning import Progress, add_input_arguments, complain_of
from pyoffload._images.records import Binary, Image
from pyoffload._text import byte_size, counted, natural_order, printable, table
from pyoffload.errors import FormatError
from pyoffload.rtl._plugins import Plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--kernels", action="store_true", help="name each image's kernels")
    parser.add_argument("--summary", action="store_true", help="show only sizes per architecture")
    parser.add_argument("--json", action="store_true", help="print JSON, kernels included")


def main(arguments: argparse.Namespace) -> int:
    with Progress() as progress:
        listings = scan(arguments.files, Plugins.discover(), arguments.include, progress)
        for listing in listings if arguments.kernels or arguments.json else ():
            _read_kernels(listing, progress)
    binaries = [binary for listing in listings for binary in listing.binaries]
    if arguments.json:
        import json

        errors = [str(error) for listing in listings for error in listing.errors]
        answer = {"files": list(map(_record, binaries)), "errors": errors}
        _write(json.JSONEncoder(indent=2).iterencode(answer))
        print(flush=True)
    else:
        for number, binary in enumerate(binaries):
            if number:
                print()
            _write(f"{line}\n" for line in _lines(binary, arguments))
    return complain_of(listings)


def _write(pieces: Iterator[str]) -> None:
    """Write in batches: the whole can be huge, and standard output may be unbuffered."""
    while batch := list(itertools.islice(pieces, 4096)):
        print("".join(batch), end="", flush=True)


def _read_kernels(listing: Listing, progress: Progress) -> None:
    """Unpack now, so that a corrupt image fails its own file and cannot cut the output short."""
    for binary in list(listing.binaries):
        progress(binary.path)
        try:
            for image in binary.images:
                _ = image.kernels
        except FormatError as error:
            listing.binaries.remove(binary)
            listing.errors.append(error)


def _record(binary: Binary) -> dict[str, object]:
    images = [
        {
            "unit": number,
            "vendor": image.vendor,
            "kind": image.kind,
            "arch": image.arch,
            "size": image.size,
            "stored_size": image.stored_size,
            "link_input": image.link_input,
            "kernels": image.kernels,
        }
        for number, unit in enumerate(binary.units)
        for image in unit.images
    ]
    return {"path": binary.path, "images": images, "warnings": binary.warnings}


def _lines(binary: Binary, arguments: argparse.Namespace) -> Iterator[str]:
    images, path = binary.images, printable(binary.path)
    if not images:
        yield f"{path}: {'no images listed' if binary.warnings else 'no device code'}"
        return
    yield f"{path}: {counted(len(images), 'image')} in {counted(len(binary.units), 'unit')}"
    if not arguments.summary:
        rows = (
            (
                number,
                i.vendor,
                i.kind,
                i.arch,
                byte_size(i.stored_size),
                byte_size(i.size),
                _note(i),
            )
            for number, unit in enumerate(binary.units)
            for i in unit.images
        )
        header, *lines = table(
            ("unit", "vendor", "kind", "arch", "stored", "unpacked", ""), rows
        ).split("\n")
        yield f"  {header}"
        for line, image in zip(lines, images, strict=True):
            yield f"  {line}"
            if arguments.kernels:
                yield from (f"          {printable(kernel)}" for kernel in image.kernels)
    if arguments.summary or len(images) > 1:
        if not arguments.summary:
            yield ""
        yield from (f"  {line}" for line in _sizes(images).split("\n"))


def _note(image: Image) -> str:
    return "link input" if image.link_input else ""


def _sizes(images: tuple[Image, ...]) -> str:
    groups: dict[str, list[Image]] = {}
    for image in images:
        groups.setdefault(image.arch, []).append(image)
    in_order = sorted(groups.items(), key=lambda item: natural_order(item[0]))
    rows = (
        (
            arch,
            len(group),
            byte_size(sum(image.stored_size for image in group)),
            byte_size(sum(image.size for image in group)),
        )
        for arch, group in (*in_order, ("total", images))
    )
    return table(("arch", "images", "stored", "unpacked"), rows)
