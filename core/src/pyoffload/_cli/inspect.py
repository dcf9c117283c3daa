"""`pyoffload inspect`: units, images, kernels and sizes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from pyoffload._binaries import sizes
from pyoffload._binaries.document import Block, Lines, Table, Title
from pyoffload._binaries.inspection import Listing, scan
from pyoffload._binaries.kernel_names import demangled, shortened
from pyoffload._cli import _scanning
from pyoffload._images.records import Binary, EmbeddedUnit, Image, Unit
from pyoffload._text import byte_size, counted, table
from pyoffload.errors import FormatError
from pyoffload.rtl._plugins import Plugins

# How much is shown without --verbose.
_IMAGES, _MEMBERS, _LARGEST = 40, 16, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _scanning.add_input_arguments(parser)
    parser.add_argument("--kernels", action="store_true", help="name each image's kernels")
    parser.add_argument("--summary", action="store_true", help="show only sizes per architecture")
    parser.add_argument(
        "--largest",
        action="store_true",
        help=f"show the {_LARGEST} largest kernels in machine code, and in PTX",
    )
    _scanning.add_output_arguments(parser, verbose="list every image, however many there are")


def main(arguments: argparse.Namespace) -> int:
    globs = arguments.include, arguments.exclude
    with _scanning.Progress() as progress:
        listings = scan(arguments.files, Plugins.discover(), *globs, progress)
        for listing in listings if arguments.kernels or arguments.largest or arguments.json else ():
            _read_kernels(listing, progress)
    status = _scanning.complain_of(listings, verbose=arguments.verbose)
    if arguments.json:
        answer = {
            "files": [_record(binary) for listing in listings for binary in listing.binaries],
            "totals": list(map(_totals_record, listings)),
            "errors": _scanning.errors_of(listings),
        }
        _scanning.show_json(answer)
    else:
        _scanning.show((b for each in listings for b in _blocks(each, arguments)), arguments)
    return status


def _read_kernels(listing: Listing, progress: _scanning.Progress) -> None:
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
            "embedded": isinstance(unit, EmbeddedUnit),
            "kernels": image.kernels,
        }
        for number, unit in enumerate(binary.units)
        for image in unit.images
    ]
    return {"path": binary.path, "images": images, "warnings": binary.warnings}


def _totals_record(listing: Listing) -> dict[str, object]:
    images = [image for binary in listing.binaries for image in binary.images]
    whole = sizes.total(images)
    return {
        "path": listing.path,
        "images": whole.images,
        "size": whole.size,
        "stored_size": whole.stored_size,
        "archs": [total._asdict() for total in sizes.totals_by_arch(images)],
        "largest_kernels": [k._asdict() for k in sizes.largest_kernels(images, _LARGEST)],
    }


def _blocks(listing: Listing, arguments: argparse.Namespace) -> Iterator[Block]:
    binaries = [binary for binary in listing.binaries if binary.units]
    images = [image for binary in binaries for image in binary.images]
    if not images:
        if listing.binaries:
            warned = any(binary.warnings for binary in listing.binaries)
            yield Title(f"{listing.path}: {'no images listed' if warned else 'no device code'}")
        return
    units = sum(len(binary.units) for binary in binaries)
    yield Title(f"{listing.path}: {counted(len(images), 'image')} in {counted(units, 'unit')}")
    is_short = len(images) <= _IMAGES
    lists_images = not arguments.summary and (is_short or arguments.verbose or arguments.kernels)
    for binary in binaries if lists_images else ():
        yield _images("" if listing.is_bare else listing.name_of(binary.path), binary, arguments)
    if not listing.is_bare and (len(binaries) > 1 or not lists_images):
        yield _members(listing, binaries, arguments.verbose)
    if len(images) > 1 or not lists_images:
        yield _sizes(images)
    if arguments.largest or arguments.kernels:
        yield from _largest(images, arguments.verbose)
    if not (lists_images or arguments.summary or arguments.largest):
        yield Lines(["--verbose lists every image, and --largest the largest kernels."])


def _images(name: str, binary: Binary, arguments: argparse.Namespace) -> Block:
    header = "unit", "vendor", "kind", "arch", "stored", "unpacked", ""
    rows = [
        (number, i.vendor, i.kind, i.arch, *map(byte_size, (i.stored_size, i.size)), _note(unit, i))
        for number, unit in enumerate(binary.units)
        for i in unit.images
    ]
    if not (name or arguments.kernels):
        return Table(header, rows)
    first, *others = table(header, rows).split("\n")
    lines = [first]
    for line, image in zip(others, binary.images, strict=True):
        lines.append(line)
        for kernel in image.kernels if arguments.kernels else ():
            lines.append(f"        {kernel}")  # This is the name that loads it.
            if (readable := demangled(kernel)) != kernel:
                lines.append(f"          = {readable}")
    return Lines([f"{name}:", *(f"  {line}" for line in lines)] if name else lines)


def _note(unit: Unit, image: Image) -> str:
    notes = "link input" * image.link_input, "in data" * isinstance(unit, EmbeddedUnit)
    return ", ".join(filter(None, notes))


def _members(listing: Listing, binaries: Sequence[Binary], verbose: bool) -> Table:
    totals = [sizes.total(binary.images, listing.name_of(binary.path)) for binary in binaries]
    totals.sort(key=lambda total: -total.stored_size)
    if not verbose and len(totals) > _MEMBERS + 1:
        rest = totals[_MEMBERS:]
        sums = (sum(column) for column in zip(*(total[2:] for total in rest), strict=True))
        totals[_MEMBERS:] = [sizes.Total(f"{len(rest)} others", "", *sums)]
    return Table(("member", "images", "stored", "unpacked"), [(t.arch, *_cells(t)) for t in totals])


def _sizes(images: Sequence[Image]) -> Table:
    halves = sizes.totals_by_portability(images)
    totals = *sizes.totals_by_arch(images), *(halves if halves[1:] else ()), sizes.total(images)
    rows = [(total.arch, total.kind, *_cells(total)) for total in totals]
    return Table(("arch", "kind", "images", "stored", "unpacked"), rows)


def _cells(total: sizes.Total) -> tuple[object, ...]:
    return total.images, byte_size(total.stored_size), byte_size(total.size)


def _largest(images: Sequence[Image], verbose: bool) -> Iterator[Table]:
    kernels = sizes.largest_kernels(images, _LARGEST)
    readable = demangled if verbose else shortened
    for kind in (sizes.MACHINE_CODE, sizes.PORTABLE_CODE):
        rows = [(byte_size(k.size), k.images, readable(k.name)) for k in kernels if k.kind == kind]
        yield Table(("size", "images", f"largest kernels in {kind}"), rows)
