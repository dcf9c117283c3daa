"""`pyoffload diff`: what a new build has lost."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from pyoffload._binaries.differences import Differences, GpuChange, SizeChange, differences
from pyoffload._binaries.document import Block, Lines, Table, Title, at_most
from pyoffload._binaries.inspection import Listing, idle_includes, scan
from pyoffload._binaries.report import kernel_lines
from pyoffload._binaries.support import Survey
from pyoffload._binaries.targets import generations
from pyoffload._cli import _scanning
from pyoffload._text import byte_size, counted
from pyoffload.errors import ArgumentError, OffloadError
from pyoffload.rtl._plugins import Plugins

# How much is shown without --verbose.
_CHANGES, _KERNELS, _ROWS = 8, 8, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a binary, package or folder")
    parser.add_argument("new", metavar="NEW", help="a later build of it")
    _scanning.add_selection_arguments(parser)
    _scanning.add_alternatives_argument(parser)
    _scanning.add_output_arguments(parser, verbose="show every lost kernel and every size")


def main(arguments: argparse.Namespace) -> int:
    plugins = Plugins.discover()
    globs = arguments.include, arguments.exclude
    with _scanning.Progress() as progress:
        old, new = (scan([p], plugins, *globs, progress) for p in (arguments.old, arguments.new))
        surveys = Survey(old, arguments.alternatives), Survey(new, arguments.alternatives)
        found = differences(*surveys, generations(plugins))
    if not _scanning.errors_of(old + new):
        new[-1].errors.extend(_nothing_compared(old + new, arguments.include))
    errors = _scanning.errors_of(old + new)
    status = _scanning.complain_of(old + new, verbose=arguments.verbose)
    if arguments.json:
        lists = {key: list(map(_record, items)) for key, items in found._asdict().items()}
        _scanning.show_json({"passed": not (found.lost or errors), **lists, "errors": errors})
    elif not errors:  # What could not be read would look lost.
        _scanning.show(_blocks(found, arguments.verbose), arguments)
    return status or (_scanning.FAILED if found.lost else 0)


def _nothing_compared(listings: Sequence[Listing], include: Sequence[str]) -> list[OffloadError]:
    """A misspelt glob or the wrong folder would otherwise pass for ever."""
    globs = () if all(listing.is_bare for listing in listings) else idle_includes(listings, include)
    causes = [f"neither build has device code that matches {glob!r}" for glob in globs]
    if not causes and not any(binary.units for each in listings for binary in each.binaries):
        causes = ["neither build has device code"]
    return [ArgumentError(f"{cause}, so there is nothing to compare") for cause in causes]


def _record(item: GpuChange | SizeChange | str) -> object:
    return item if isinstance(item, str) else item._asdict()


def _blocks(found: Differences, verbose: bool) -> Iterator[Block]:
    for heading, changes in (
        ("GPUs lost", found.gpus_lost),
        ("Native code turned JIT", found.turned_jit),
        ("Oldest driver raised", found.drivers_raised),
    ):
        yield _changes(heading, changes, verbose)
    kernels = kernel_lines(found.kernels_lost, None if verbose else _KERNELS)
    yield _listed("Kernels lost", kernels)
    yield _changes("GPUs gained", found.gpus_gained, verbose)
    yield _sizes("stored bytes by architecture", found.bytes_by_arch, verbose)
    if len(found.bytes_by_member) > 1:
        yield _sizes("stored bytes by member", found.bytes_by_member, verbose)
    losses = (
        (found.gpus_lost, "GPU", "lost"),
        (found.turned_jit, "GPU", "turned JIT"),
        (found.drivers_raised, "GPU", "with a newer oldest driver"),
        (found.kernels_lost, "kernel", "lost"),
    )
    text = ", ".join(f"{counted(len(items), noun)} {how}" for items, noun, how in losses if items)
    yield Title(f"FAIL: {text}" if text else "PASS: nothing was lost")


def _changes(heading: str, changes: Sequence[GpuChange], verbose: bool) -> Lines:
    alike: dict[str, list[str]] = {}
    for arch, old, new, kernels in changes:
        text = f"still {new}" if old == new else f"{old} -> {new}"
        text += f" ({counted(kernels, 'kernel')})" if kernels else ""
        alike.setdefault(text, []).append(arch)
    lines = [f"{' '.join(archs)}: {text}" for text, archs in alike.items()]
    return _listed(heading, at_most(lines, None if verbose else _CHANGES))


def _listed(heading: str, lines: Sequence[str]) -> Lines:
    return Lines([f"{heading}:", *(f"  {line}" for line in lines)] if lines else [])


def _sizes(heading: str, changes: Sequence[SizeChange], verbose: bool) -> Table:
    shown = list(changes)
    if not verbose and len(shown) > _ROWS + 1:
        largest = sorted(changes, key=lambda change: -abs(change.new - change.old))[:_ROWS]
        rest = [change for change in changes if change not in largest]
        shown = [*(c for c in changes if c in largest), _summed(f"{len(rest)} others", rest)]
    rows = [
        (name, byte_size(old), byte_size(new), f"{'+-'[new < old]}{byte_size(abs(new - old))}")
        for name, old, new in ([*shown, _summed("total", changes)] if changes else [])
    ]
    return Table((heading, "old", "new", "change"), rows)


def _summed(name: str, changes: Sequence[SizeChange]) -> SizeChange:
    return SizeChange(name, sum(c.old for c in changes), sum(c.new for c in changes))
