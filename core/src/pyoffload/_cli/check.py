"""`pyoffload check`: a table of files against devices."""

from __future__ import annotations

import argparse
import dataclasses
import os

from pyoffload._binaries.checking import demands_of
from pyoffload._binaries.gate import Gate
from pyoffload._binaries.inspection import scan
from pyoffload._binaries.policy import Policy, project_settings
from pyoffload._binaries.report import blocks_of, notes_of
from pyoffload._binaries.results import CheckResult
from pyoffload._binaries.targets import Target
from pyoffload._cli import _scanning, complain
from pyoffload.rtl._plugins import Plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The policy can also stand under [tool.pyoffload.check] in pyproject.toml."
    _scanning.add_input_arguments(parser)
    parser.add_argument(
        "-d",
        "--device",
        "--devices",
        dest="devices",
        action="append",
        metavar="SPECS",
        help="such as 'sm_86,gfx90a:xnack-,RTX 4090'; may repeat (default: this machine's GPUs)",
    )
    parser.add_argument(
        "--built-for",
        action="append",
        metavar="LIST",
        help="every unit must hold the images of this build list, such as '8.0;9.0a;12.0+PTX'",
    )
    _scanning.add_glob(parser, "--require", "the members that match must hold kernels")
    _scanning.add_alternatives_argument(parser)
    parser.add_argument(
        "--require-native", action="store_true", help="fail code that the driver must compile"
    )
    parser.add_argument("--allow-partial", action="store_true", help="let a verdict of some pass")
    parser.add_argument("--baseline", metavar="FILE", help="fail only gaps that FILE does not list")
    parser.add_argument("--write-baseline", metavar="FILE", help="accept today's gaps, in FILE")
    _scanning.add_output_arguments(
        parser, verbose="show every row, the reason for every image, and every missing kernel"
    )


def main(arguments: argparse.Namespace) -> int:
    policy = _policy(arguments)
    plugins = Plugins.discover()
    demands = demands_of(policy, plugins)
    for demand in demands.values() if policy.devices is None else ():
        if isinstance(demand, Target):
            plugin, device = demand
            limit = "" if device.open else f"; {plugin.name} gives verdicts but cannot launch on it"
            name = f" ({device.name})" if device.name else ""
            complain("note", f"checking against this machine's {device.arch}{name}{limit}")
    gate = Gate(demands, policy)
    with _scanning.Progress() as progress:
        listings = scan(arguments.files, plugins, policy.include, policy.exclude, progress)
        report = gate.judge(listings)
    # Complaints come first, so that a log which mixes both streams ends with the verdict.
    status = _scanning.complain_of(listings, verbose=arguments.verbose)
    if arguments.json:
        answer = {
            "passed": report.passed,
            "results": list(map(_record, report.results)),
            "failures": [failure._asdict() for failure in report.failures],
            "notes": notes_of(report),
            "warnings": [warning for listing in listings for warning in listing.warnings],
            "errors": _scanning.errors_of(listings),
        }
        _scanning.show_json(answer)
    else:
        _scanning.show(blocks_of(report, verbose=arguments.verbose), arguments)
    return status or (0 if report.passed else _scanning.FAILED)


def _policy(arguments: argparse.Namespace) -> Policy:
    """An option on the command line replaces the same key of pyproject.toml."""
    path, settings = project_settings(os.curdir)
    if settings:
        complain("note", f"using the policy in {path}")
    for field in dataclasses.fields(Policy):
        value = getattr(arguments, field.name)
        if value or value == "":
            settings[field.name] = tuple(value) if isinstance(value, list) else value
    return Policy(**settings)


def _record(result: CheckResult) -> dict[str, object]:
    chosen = [{"kind": image.kind, "arch": image.arch} for image in result.chosen]
    return result._asdict() | {"chosen": chosen}
