"""Lays a report out for a terminal, from the same data as its JSON."""

from __future__ import annotations

import os
import textwrap
from typing import Any

from pyoffload._text import byte_size, counted, printable, table

Row = dict[str, Any]

_WIDTH = 100
_WASTE = {
    "sent_again": "the same bytes sent again",
    "copied_back_unchanged": "copied back unchanged",
    "allocated_again": "allocated again",
}


def render(report: Row) -> str:
    rank = "" if report["rank"] is None else f" of rank {report['rank']}"
    devices = {row["device"]["index"] for row in (*report["variables"], *report["waste"])}
    sections = {
        "Regions": _regions(report["regions"]),
        "Data moved": _variables(report["variables"]),
        "Left mapped": _left_mapped(report["left_mapped"]),
        "Waste, by time lost": _waste(report["waste"], len(devices) > 1),
    }
    parts = [f"pyoffload report{rank}"]
    for title, body in sections.items():
        parts.append(f"{title}\n{textwrap.indent(body, '  ')}" if body else f"{title}: none")
    if any(region["file"] is None for region in report["regions"]):
        parts.append("Build with -g or -gline-tables-only to see source lines and variable names.")
    return "\n\n".join(parts) + "\n"


def _regions(regions: list[Row]) -> str:
    rows = [
        (
            _source(region),
            region["kind"].replace("_", " "),
            _device(region["device"]) if region["device"] else "fell back to the host",
            _code(image, region["executed"]) if image else "",
            f"{region['calls']}" + (f" ({failed} failed)" if failed else ""),
            _duration(region["seconds"]),
            _duration(region["kernel_seconds"]) if image else "",
        )
        for region in regions
        for image, failed in [(region["image"], region["failures"])]
    ]
    header = "source", "construct", "device", "image", "calls", "time", "in kernel"
    reasons = dict.fromkeys(
        printable(f"{printable(_source(region))} fell back: {region['fallback']}", keep="\n")
        for region in regions
        if region["fallback"]
    )
    return "\n".join([table(header, rows), *reasons]) if rows else ""


def _variables(variables: list[Row]) -> str:
    ways = ["to_device", "to_host"]
    if any(row["on_device"]["count"] for row in variables):
        ways.append("on_device")
    rows = [
        (
            row["variable"],
            _device(row["device"]),
            *(_copies(row[way]) for way in ways),
            _duration(row["seconds"]),
        )
        for row in variables
    ]
    header = "variable", "device", *(way.replace("_", " ") for way in ways), "time"
    return table(header, rows) if rows else ""


def _left_mapped(mappings: list[Row]) -> str:
    rows = [
        (row["variable"], _device(row["device"]), byte_size(row["bytes"]), _source(row))
        for row in mappings
    ]
    return table(("variable", "device", "size", "mapped at"), rows) if rows else ""


def _waste(findings: list[Row], name_devices: bool) -> str:
    lines = []
    for finding in findings:
        lost = f"{_duration(finding['seconds']):>8}  "
        what = (
            f"{finding['variable']} at {_source(finding)}: {_WASTE[finding['kind']]} "
            f"{counted(finding['count'], 'time')} ({byte_size(finding['bytes'])})"
        )
        if name_devices:
            what += f" on device {finding['device']['index']}"
        lines.append(lost + printable(what))
        lines += (" " * len(lost) + line for line in _wrapped(printable(finding["remedy"])))
    return "\n".join(lines)


def _wrapped(remedy: str) -> list[str]:
    """Wrap between clauses and never inside one, so that each can be copied."""
    pieces = remedy.split("`")
    pieces[1::2] = (clause.replace(" ", "\0") for clause in pieces[1::2])
    lines = textwrap.wrap(
        "`".join(pieces), _WIDTH - 12, break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in lines]


def _source(row: Row) -> str:
    if row["file"] is None:
        return f"line {row['line']} of {row['function']}" if row["line"] else "an unknown line"
    path = row["file"]
    if os.path.isabs(path) and path.startswith(folder := _working_folder()):
        path = path[len(folder) :]
    return f"{path}:{row['line']}"


def _working_folder() -> str:
    try:
        return os.path.join(os.getcwd(), "")
    except OSError:  # The program has removed it.
        return ""


def _code(image: Row, executed: Row) -> str:
    taken, ran = (f"{each['arch']} {each['kind']}" for each in (image, executed))
    return taken if taken == ran else f"{taken} (ran {ran})"


def _device(device: Row) -> str:
    backend = "simulated" if device["simulated"] else device["rtl"]
    return f"{device['index']} ({backend} {device['arch']})"


def _copies(copies: Row) -> str:
    return f"{byte_size(copies['bytes'])} in {copies['count']}" if copies["count"] else "-"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"
