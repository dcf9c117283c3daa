"""`pyoffload supports`: every GPU generation against each input."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator, Sequence

from pyoffload._binaries.document import Block, Lines, Table, Title
from pyoffload._binaries.inspection import scan
from pyoffload._binaries.support import Support, Survey
from pyoffload._binaries.targets import generations
from pyoffload._cli import _scanning
from pyoffload.rtl._plugins import Plugins

_ARCHS_IN_A_ROW = 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _scanning.add_input_arguments(parser)
    _scanning.add_alternatives_argument(parser)
    _scanning.add_output_arguments(parser, verbose="give every architecture a row")


def main(arguments: argparse.Namespace) -> int:
    plugins = Plugins.discover()
    gpus = generations(plugins)
    listings, results = [], []
    with _scanning.Progress() as progress:
        for path in arguments.files:
            found = scan([path], plugins, arguments.include, arguments.exclude, progress)
            survey = Survey(found, arguments.alternatives)
            listings += found
            if not _scanning.errors_of(found):  # What could not be read may lack any GPU.
                results.append((path, list(map(survey.support, gpus))))
    status = _scanning.complain_of(listings, verbose=arguments.verbose)
    if arguments.json:
        records = [{"path": path, "gpus": list(map(_record, each))} for path, each in results]
        _scanning.show_json({"results": records, "errors": _scanning.errors_of(listings)})
    else:
        blocks = (b for path, each in results for b in _blocks(path, each, arguments.verbose))
        _scanning.show(blocks, arguments)
    return status


def _record(support: Support) -> dict[str, str]:
    arch = support.target.info.arch
    return {"arch": arch, "support": support.level, "oldest_driver": support.oldest_driver}


def _blocks(path: str, supports: Sequence[Support], verbose: bool) -> Iterator[Block]:
    yield Title(path)
    concerned = {support.target.plugin for support in supports if support.coverages}
    shown = [s for s in supports if verbose or s.target.plugin in concerned]
    if not shown:
        yield Lines(["no GPU: it holds no kernel for one"])
        return
    rows = list(_rows([s for s in shown if verbose or s.level != "none"], verbose))
    unsupported = [s.target.info.arch for s in shown if s.level == "none" and not verbose]
    for start in range(0, len(unsupported), _ARCHS_IN_A_ROW):
        rows.append((" ".join(unsupported[start : start + _ARCHS_IN_A_ROW]), "", "none", ""))
    yield Table(("arch", "generation", "support", "oldest driver"), rows)


def _rows(supports: Sequence[Support], verbose: bool) -> Iterator[tuple[str, ...]]:
    """Give neighbours of one generation that fare alike one row."""

    def cells(support: Support) -> tuple[str, ...]:
        return support.target.info.name, support.level, support.oldest_driver

    for shared, alike in itertools.groupby(supports, cells):
        archs = [support.target.info.arch for support in alike]
        yield from ((text, *shared) for text in (archs if verbose else [" ".join(archs)]))
