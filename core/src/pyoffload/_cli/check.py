"""`pyoffload check`: a table of files against devices."""

from __future__ import annotations

import argparse

from pyoffload._binaries.checking import judge, targets_to_check
from pyoffload._binaries.inspection import scan
from pyoffload._binaries.results import CheckReport, CheckResult, render
from pyoffload._cli import complain
from pyoffload._cli._scanning import Progress, add_input_arguments, complain_of
from pyoffload.rtl._plugins import Plugins

_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-d",
        "--device",
        "--devices",
        action="append",
        metavar="SPECS",
        help="such as 'sm_86,gfx90a:xnack-,RTX 4090'; may repeat (default: this machine's GPUs)",
    )
    parser.add_argument("--allow-partial", action="store_true", help="let a verdict of some pass")
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="give the reason for every image, and name every missing kernel",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    plugins = Plugins.discover()
    targets = targets_to_check(arguments.device, plugins)
    for plugin, device in targets.values() if arguments.device is None else ():
        limit = "" if device.open else f"; {plugin.name} gives verdicts but cannot launch on it"
        name = f" ({device.name})" if device.name else ""
        complain("note", f"checking against this machine's {device.arch}{name}{limit}")
    with Progress() as progress:
        listings = scan(arguments.files, plugins, arguments.include, progress)
        results = [result for listing in listings for result in judge(listing, targets)]
    report = CheckReport(targets, results, allow_partial=arguments.allow_partial)
    errors = [str(error) for listing in listings for error in listing.errors]
    if arguments.json:
        import json

        passed, records = report.passed and not errors, list(map(_record, results))
        print(json.dumps({"passed": passed, "results": records, "errors": errors}, indent=2))
    elif results:
        print(render(report, verbose=arguments.verbose), flush=True)
    return complain_of(listings) or (0 if report.passed else _FAILED)


def _record(result: CheckResult) -> dict[str, object]:
    chosen = [{"kind": image.kind, "arch": image.arch} for image in result.chosen]
    return result._asdict() | {"chosen": chosen}
