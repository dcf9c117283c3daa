"""`pyoffload plugins`: each plugin found, its state, and why it is unusable."""

from __future__ import annotations

import argparse
import json
from typing import Any

from pyoffload._cli import complain
from pyoffload._device.machine import why_no_device
from pyoffload._text import printable, table
from pyoffload.rtl._plugins import Plugin, Plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    plugins = Plugins.discover()
    in_use = {plugin.name: plugin for plugin in plugins}
    records = [_record(plugin, in_use.get(plugin.name)) for plugin in plugins.found]
    if not records:
        complain("note", why_no_device(plugins, strict=False))
    if arguments.json:
        print(json.dumps({"plugins": records}, indent=2))
    elif records:
        columns = ("name", "package", "version", "state", "devices")
        print(table(columns, ([r[key] for key in columns] for r in records)))
        for record in records:
            _print_details(record)
    return 0


def _record(plugin: Plugin, in_use: Plugin | None) -> dict[str, Any]:
    problem = plugin.problem
    reason = problem.cause if problem else ""
    if in_use and in_use is not plugin:
        reason = "; ".join(filter(None, (reason, f"{in_use.package} is used instead")))
    return {
        "name": plugin.name,
        "package": plugin.package,
        "version": plugin.version,
        "state": plugin.state,
        "usable": plugin.state == "ready",
        "in_use": in_use is plugin,
        "devices": len(plugin.devices),
        "reason": reason,
        "remedy": problem.remedy if problem else "",
        "libraries": [{"name": a.candidate, "error": a.error} for a in plugin.attempts],
    }


def _print_details(record: dict[str, Any]) -> None:
    lines = [f"tried {a['name']}: {a['error'] or 'loaded'}" for a in record["libraries"]]
    lines += (f"{key}: {record[key]}" for key in ("reason", "remedy") if record[key])
    if lines:
        text = "\n  ".join([f"\n{record['name']} ({record['package']})", *lines])
        print(printable(text, keep="\n"))
