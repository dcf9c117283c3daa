"""`pyoffload devices`: the devices of this machine or of a simulated one."""

from __future__ import annotations

import argparse
import json
from typing import Any

from pyoffload._binaries.targets import Target
from pyoffload._cli import complain
from pyoffload._device import machine
from pyoffload._text import table
from pyoffload.rtl._plugins import Plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--simulate",
        action="append",
        metavar="SPECS",
        help="list a machine with exactly these devices, such as sm_86,gfx906",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(arguments: argparse.Namespace) -> int:
    plugins = Plugins.discover()
    if arguments.simulate:
        slots = machine.simulated_slots(plugins, arguments.simulate, None, None)
        detected = []
    else:
        slots = machine.real_slots(plugins, False, None)
        detected = [Target(p, info) for p in plugins for info in p.devices if not info.open]
    records = [
        _record(slot.target, index, [kind for kind, runner in slot.executors.items() if runner])
        for index, slot in enumerate(slots)
    ]
    records += (_record(target, None, []) for target in detected)
    if arguments.json:
        print(json.dumps({"devices": records}, indent=2))
    elif records:
        print(table(("index", "rtl", "arch", "name", "properties"), map(_row, records)))
    if not slots:
        complain("note", machine.why_no_device(plugins, strict=False))
    return 0


def _record(target: Target, index: int | None, executes: list[str]) -> dict[str, Any]:
    """`index` is None for a GPU that was detected, and that only `check` can use."""
    info = target.info
    return {
        "index": index,
        "rtl": target.plugin.name,
        "arch": info.arch,
        "name": info.name or info.arch,
        "kind": info.kind,
        "simulated": index is not None and info.open is None,
        "executes": executes,
        "properties": dict(info.properties),
    }


def _row(record: dict[str, Any]) -> tuple[object, ...]:
    index, name = record["index"], record["name"]
    if index is None:
        index, name = "-", f"{name} (for check only; cannot launch)"
    elif record["simulated"]:
        kinds = " or ".join(map(str.upper, record["executes"]))
        name += " (simulated)" + f", executes {kinds} images" * bool(kinds)
    properties = " ".join(f"{key}={value}" for key, value in record["properties"].items())
    return index, record["rtl"], record["arch"], name, properties
