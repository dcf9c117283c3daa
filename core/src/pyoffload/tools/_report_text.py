"""Lays a report out for a terminal, from the same data as its JSON."""

from __future__ import annotations

import os
import textwrap
from typing import Any

from pyoffload._text import byte_size, counted, printable, table

Row = dict[str, Any]

_WIDTH = 100
_MOST_ROWS, _FEW_ROWS, _MOST_NAMES = 10, 5, 3
_NOTABLE_SECONDS = 1e-3
_WASTE = {
    "sent_again": "the same bytes sent again",
    "copied_back_unchanged": "copied back unchanged",
    "allocated_again": "allocated again",
}


def render(report: Row) -> str:
    rank = "" if report["rank"] is None else f" of rank {report['rank']}"
    devices = {row["device"]["index"] for row in (*report["variables"], *report["waste"])}
    sections = {
        **({"Mapping bugs": _findings(report["findings"])} if report["findings"] else {}),
        "Regions": _regions(report["regions"]),
        "Data moved": _variables(report["variables"]),
        "Left mapped": _left_mapped(report["left_mapped"]),
        "Waste, by time lost": _waste(report["directives"], len(devices) > 1),
    }
    parts = [f"pyoffload report{rank}"]
    for title, body in sections.items():
        parts.append(f"{title}\n{textwrap.indent(body, '  ')}" if body else f"{title}: none")
    if any(region["file"] is None for region in report["regions"]):
        parts.append("Build with -g or -gline-tables-only to see source lines and variable names.")
    return "\n\n".join(parts) + "\n"


def _regions(regions: list[Row]) -> str:
    troubled = [region for region in regions if region["failures"] or region["seconds"] is None]
    shown, rest = _costliest([r for r in regions if r not in troubled], least=_FEW_ROWS)
    shown += troubled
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
        for region in shown
        for image, failed in [(region["image"], region["failures"])]
    ]
    header = "source", "construct", "device", "image", "calls", "time", "in kernel"
    reasons = dict.fromkeys(
        printable(f"{printable(_source(region))} fell back: {region['fallback']}", keep="\n")
        for region in regions
        if region["fallback"]
    )
    return (
        "\n".join([table(header, rows), *_summary(rest, "construct", shown), *reasons])
        if rows
        else ""
    )


def _variables(variables: list[Row]) -> str:
    shown, rest = _costliest(variables)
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
        for row in shown
    ]
    header = "variable", "device", *(way.replace("_", " ") for way in ways), "time"
    return "\n".join([*[table(header, rows)] * bool(rows), *_summary(rest, "variable", shown)])


def _left_mapped(mappings: list[Row]) -> str:
    rows = [
        (row["variable"], _device(row["device"]), byte_size(row["bytes"]), _source(row))
        for row in sorted(mappings, key=lambda row: -row["bytes"])
    ]
    header = "variable", "device", "size", "mapped at"
    more = [f"and {len(rows) - _MOST_ROWS} smaller"] * (len(rows) > _MOST_ROWS)
    return "\n".join([table(header, rows[:_MOST_ROWS]), *more]) if rows else ""


def _waste(directives: list[Row], name_devices: bool) -> str:
    shown, rest = _costliest(directives, least=1)
    lines = []
    for directive in shown:
        lost, names = f"{_duration(directive['seconds']):>8}  ", directive["variables"]
        subject = ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names)} variables"
        wastes = (
            f"{_WASTE[kind]} {counted(totals['count'], 'time')} ({byte_size(totals['bytes'])})"
            for kind, totals in directive["kinds"].items()
        )
        device = f" on device {directive['device']['index']}" * name_devices
        what = f"{subject} at {_source(directive)}{device}: " + f",\n{' ' * len(lost)}".join(wastes)
        lines.append(lost + printable(what, keep="\n"))
        for remedy in directive["remedies"]:
            lines += (" " * len(lost) + line for line in _wrapped(printable(remedy)))
    return "\n".join([*lines, *_summary(rest, "directive", shown)])


def _findings(findings: list[Row]) -> str:
    """Each was printed in full when it was found."""
    rows = [
        (_source(row), row["severity"], row["kind"].replace("_", " "), row["variable"] or "-")
        for row in sorted(findings, key=lambda row: row["severity"])
    ]
    more = [f"and {len(rows) - _MOST_ROWS} more"] * (len(rows) > _MOST_ROWS)
    return "\n".join([table(("source", "severity", "kind", "variable"), rows[:_MOST_ROWS]), *more])


def _costliest(rows: list[Row], least: int = 0) -> tuple[list[Row], list[Row]]:
    """Split rows into those that are worth a line, the costliest first, and the others."""
    rows = sorted(rows, key=lambda row: -row["seconds"])
    most = rows[0]["seconds"] if rows else 0
    if most < _NOTABLE_SECONDS:  # A short run has no time to go by.
        count = len(rows) if len(rows) <= _FEW_ROWS else least
    else:
        count = min(sum(row["seconds"] >= _NOTABLE_SECONDS for row in rows), _MOST_ROWS)
    return rows[:count], rows[count:]


def _summary(rest: list[Row], noun: str, shown: list[Row]) -> list[str]:
    seconds = _duration(sum(row["seconds"] for row in rest))
    what = f"and {counted(len(rest), f'other {noun}')}" if shown else counted(len(rest), noun)
    return [f"{what}, {seconds} in all"] if rest else []


def _wrapped(remedy: str) -> list[str]:
    """Wrap between clauses, so that each can be copied. One that fills a line breaks at commas."""
    pieces = remedy.split("`")
    pieces[1::2] = (
        clause.replace(" ", "\0").replace(",\0", ", " if len(clause) > _WIDTH - 14 else ",\0")
        for clause in pieces[1::2]
    )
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
    return f"{path}:{row['line']}" if row["line"] else str(path)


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
    return f"{seconds * 1e3:.1f} ms" if seconds >= _NOTABLE_SECONDS else "<1 ms"
