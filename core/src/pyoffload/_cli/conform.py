"""`pyoffload conform`: the conformance suite against one plugin."""

from __future__ import annotations

import argparse
import itertools
import json
import textwrap
from collections import Counter
from typing import Any

from pyoffload._binaries.targets import parse_specs
from pyoffload._device.machine import gpu_executor
from pyoffload._text import printable, suggestion
from pyoffload.errors import ArgumentError, UnavailableError
from pyoffload.rtl._entry_points import advertised
from pyoffload.rtl._plugins import GROUP, Plugins
from pyoffload.testing.conformance import CHECKS, Result, Suite
from pyoffload.testing.conformance._suite import described_device

_STATUSES = ("passed", "failed", "skipped", "unsupported")
_OUTPUT_LINES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rtl", metavar="RTL", help="the plugin's name, as `pyoffload plugins` lists it")
    add("--kernels", metavar="FILE", help="the suite's kernels, in place of the plugin's own")
    add(
        "--device",
        type=int,
        metavar="N",
        help="test only the plugin's Nth device, from 0 (default: the first of each model)",
    )
    add("--simulate", metavar="SPEC", help="test a simulated device")
    add("--execute", choices=["gpu", "cpu"], help="which image a simulated device executes")
    add("--strict", action="store_const", const=True, help="test a strict device")
    add(
        "--only",
        action="append",
        default=[],
        metavar="PREFIX",
        help="run only the checks whose names start so, such as queues; may repeat",
    )
    add(
        "--timeout",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="fail a check that takes longer (default: 60)",
    )
    add("--verbose", action="store_true", help="list the checks that pass too")
    add("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    _turn_to_simulated_gpu(arguments)
    _check_names(arguments.rtl, arguments.simulate)
    checks = _selected(arguments.only)
    runs = []
    places = [arguments.device or 0]
    for place in places:
        with Suite(
            arguments.rtl,
            kernels=arguments.kernels,
            device=place,
            simulate=arguments.simulate,
            strict=arguments.strict,
            timeout=arguments.timeout,
            execute=arguments.execute,
        ) as suite:
            title, models = described_device(suite)
            if arguments.device is None:
                places += (other for other in models if other not in places)
            runs.append(_run(suite, title, checks, arguments))
    passed = all(run["passed"] for run in runs)
    if arguments.json:
        print(json.dumps({"rtl": arguments.rtl, "passed": passed, "runs": runs}, indent=2))
    return 0 if passed else 1


def _turn_to_simulated_gpu(arguments: argparse.Namespace) -> None:
    """A plugin that only executes for simulated GPUs is tested through one of them."""
    plugins = Plugins.discover()
    if not any(p.name == arguments.rtl and not p.info.launches for p in plugins):
        return
    typical = (spec for p in plugins for spec in (p.ask("pyoffload_known_specs") or ())[:1])
    for spec in [arguments.simulate] if arguments.simulate else typical:
        for target in parse_specs(spec, plugins):
            if (
                executor := gpu_executor(plugins, target)
            ) and executor.plugin.name == arguments.rtl:
                arguments.rtl, arguments.execute = target.plugin.name, "gpu"
                return


def _check_names(rtl: str, spec: str | None) -> None:
    installed = sorted({offer.name for offer in advertised(GROUP)[0]})
    if rtl not in installed:
        others = f"installed: {', '.join(installed) or 'none'}"
        raise UnavailableError(
            f"no plugin named {rtl!r} is installed",
            remedy=suggestion(rtl, installed) or f"install its package ({others})",
        )
    if spec is not None:
        owners = {target.plugin.name for target in parse_specs(spec, Plugins.discover())}
        if owners != {rtl}:
            raise ArgumentError(f"{spec!r} is not a device of {rtl}", remedy="name one that is")


def _selected(prefixes: list[str]) -> list[str]:
    for prefix in prefixes:
        if not any(check.startswith(prefix) for check in CHECKS):
            areas = ", ".join(dict.fromkeys(map(_area, CHECKS)))
            raise ArgumentError(f"no check starts with {prefix!r}", remedy=f"the areas are {areas}")
    return [check for check in CHECKS if check.startswith(tuple(prefixes or [""]))]


def _run(
    suite: Suite, title: str, checks: list[str], arguments: argparse.Namespace
) -> dict[str, Any]:
    def say(text: str) -> None:
        if not arguments.json:
            print(printable(text, keep="\n"), flush=True)

    say(f"{arguments.rtl}: {title or 'no device'}")
    explained: set[str] = set()
    for area, names in itertools.groupby(checks, _area):
        results = [suite.run(name) for name in names]
        say(f"  {area:<12} {_counts(results)}")
        for result in results:
            # One cause, such as an absent device, may be behind nearly every result.
            is_new = result.reason not in explained or result.status == "unsupported"
            if arguments.verbose or (result.status != "passed" and is_new):
                say(_details(result))
                explained.add(result.reason)
    failed = any(result.status == "failed" for result in suite.results)
    passed = suite.used_a_device and not failed
    verdict = "PASSED" if passed else "FAILED" if failed else "NOT TESTED (nothing ran on a device)"
    say(f"{verdict}: {_counts(suite.results)}")
    records = [result._asdict() for result in suite.results]
    return {"device": title or None, "passed": passed, "checks": records}


def _details(result: Result) -> str:
    head = f"{result.status} {result.check}{': ' if result.reason else ''}{result.reason}"
    lines = result.output.splitlines()
    if len(lines) > _OUTPUT_LINES:
        lines[:-_OUTPUT_LINES] = ["... (--json has it all)"]
    return textwrap.indent("\n  ".join([head, *lines]), "    ")


def _counts(results: list[Result]) -> str:
    counts = Counter[str](result.status for result in results)
    return ", ".join(f"{counts[status]} {status}" for status in _STATUSES if counts[status])


def _area(check: str) -> str:
    return check.partition(".")[0]
