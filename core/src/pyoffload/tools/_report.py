"""Where regions ran, what was moved, what was left mapped and what was wasted."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from pyoffload import __version__
from pyoffload._api.device import state_of_device
from pyoffload._device.caller import Location
from pyoffload._observers.events import Tool
from pyoffload.tools import _files
from pyoffload.tools._advice import Advice, advise, remedies
from pyoffload.tools._output_file import write_error
from pyoffload.tools._report_text import render
from pyoffload.tools._waste import Site, WasteFinder, WasteKind

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._observers.events import (
        DataOpEvent,
        DeviceEvent,
        MapEvent,
        SubmitEvent,
        TargetEvent,
    )
    from pyoffload._observers.findings import Finding, Findings
    from pyoffload.rtl import Image
    from pyoffload.tools._waste import Waste

_FORMAT_VERSION = 1
_COPIES = ("to_device", "to_host", "on_device")


class _Region(NamedTuple):
    kind: str
    location: Location
    device: Device | None
    kernel: str
    fallback: str


@dataclass
class _Totals:
    calls: int = 0
    failures: set[int] = field(default_factory=set)
    kernel_nanoseconds: int = 0
    data_nanoseconds: int = 0
    image: dict[str, str] | None = None
    executed: dict[str, str] | None = None


class Report(Tool):
    """When it closes, prints on standard error unless `quiet`, and writes JSON to `path`.

    To find waste it reads all that is transferred, which slows the program but not its figures.
    Under MPI, the rank becomes part of the file's name.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, quiet: bool = False) -> None:
        self.path = None if path is None else _files.with_rank(path)
        """The file that this process writes."""
        self._quiet = quiet
        self._closed = False
        self._regions: defaultdict[_Region, _Totals] = defaultdict(_Totals)
        self._moved: defaultdict[tuple[str, Device], Counter[str]] = defaultdict(Counter)
        self._left: list[dict[str, Any]] = []
        self._started: dict[int, int] = {}
        self._checks: list[tuple[Device, Findings]] = []
        self._finder = WasteFinder()
        self._file = None
        if self.path and not _files.is_stream(self.path):
            self._file = _files.create(self.path)
            self.path = self._file.path

    def as_dict(self) -> dict[str, Any]:
        """Return the report so far, as its JSON has it."""
        regions = [_region(*pair) for pair in list(self._regions.items())]
        moved = [_variable(*key, counts) for key, counts in list(self._moved.items())]
        found = [(*key, w, self._advice(*key, w)) for key, w in list(self._finder.found.items())]
        waste = [_waste(*each) for each in found]
        return {
            "format": "pyoffload-report",
            "version": _FORMAT_VERSION,
            "pyoffload": __version__,
            "rank": _files.rank(),
            "regions": sorted(regions, key=lambda region: -(region["seconds"] or 0)),
            "variables": sorted(moved, key=lambda row: -sum(row[way]["bytes"] for way in _COPIES)),
            "left_mapped": list(self._left),
            "waste": sorted(waste, key=lambda finding: -finding["seconds"]),
            "directives": _directives(found),
            "findings": [
                _finding(device, each) for device, log in self._checks for each in log.made
            ],
        }

    def as_text(self) -> str:
        """Return the report so far, as it is printed."""
        return render(self.as_dict())

    def device_initialize(self, event: DeviceEvent) -> None:
        context = state_of_device(event.device).newest_context
        if context and context.checker:
            from pyoffload._observers.strict import StrictChecker

            assert isinstance(context.checker, StrictChecker)
            self._checks.append((event.device, context.checker.findings))

    def device_finalize(self, event: DeviceEvent) -> None:
        mapped_at = self._finder.where_mapped(event.device)
        self._finder.forget_memory(event.device)
        self._left += (
            {
                "variable": mapping.name or _unnamed(mapping.host_address),
                **_source(mapped_at.get(mapping.host_address, Location())),
                "device": _device(event.device),
                "bytes": mapping.size,
            }
            for mapping in event.mappings
        )

    def target(self, event: TargetEvent) -> None:
        totals = self._totals(event)
        totals.calls += event.endpoint == "begin"
        if event.error:
            totals.failures.add(event.id)

    def target_map(self, event: MapEvent) -> None:
        self._finder.note_mappings(event)

    def target_submit(self, event: SubmitEvent) -> None:
        self._finder.note_write(event.device)
        if event.endpoint == "begin":
            self._started[event.id] = perf_counter_ns()
            return
        nanoseconds = event.time - self._started.pop(event.id)
        if totals := self._totals_of_operation(event):
            totals.kernel_nanoseconds += nanoseconds
            totals.image = totals.image or _image(event.image)
            totals.executed = totals.executed or _image(event.executed or event.image)

    def target_data_op(self, event: DataOpEvent) -> None:
        if event.endpoint == "begin":
            self._finder.begin(event)
            self._started[event.id] = perf_counter_ns()  # Later than the event, by our own reading.
            return
        nanoseconds = event.time - self._started.pop(event.id)
        if totals := self._totals_of_operation(event):
            totals.data_nanoseconds += nanoseconds
        if event.kind in ("delete", "disassociate"):
            self._finder.released(event, nanoseconds)
            return
        variable = event.name or _unnamed(event.host_address if event.target else 0)
        if event.kind in _COPIES and not event.error:
            counts = {event.kind: 1, f"{event.kind} bytes": event.size, "time": nanoseconds}
            self._moved[variable, event.device].update(counts)
        construct = event.target.kind if event.target else ""
        site = Site(variable, _line(event.location), event.device, construct)
        self._finder.end(event, site, nanoseconds)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        report = self.as_dict()
        try:
            self._write((json.dumps(report, indent=2) + "\n").encode())
        finally:
            if not self._quiet and sys.stderr:
                sys.stderr.write(render(report))  # In one piece, so that ranks do not mix.
                sys.stderr.flush()

    def _write(self, text: bytes) -> None:
        if self._file:
            with contextlib.closing(self._file):
                try:
                    self._file.write(text, 0)
                except OSError:
                    with contextlib.suppress(OSError):
                        self._file.truncate(0)  # Half a report would pass for a damaged one.
                    raise
        elif self.path:
            try:
                with open(self.path, "ab") as stream:
                    stream.write(text)
            except OSError as error:
                raise write_error(self.path, error) from None

    def _totals(self, event: TargetEvent) -> _Totals:
        where = _line(event.location)
        return self._regions[_Region(event.kind, where, event.device, event.kernel, event.fallback)]

    def _totals_of_operation(self, event: DataOpEvent | SubmitEvent) -> _Totals | None:
        if event.target is None:
            return None
        totals = self._totals(event.target)
        if event.error:  # Queued work fails after its construct has ended well.
            totals.failures.add(event.target.id)
        return totals

    def _advice(self, kind: WasteKind, site: Site, waste: Waste) -> Advice:
        copies = self._finder.copies["to_device" if kind == "sent_again" else "to_host", site]
        return advise(kind, site, waste, every_time=waste.count == copies)


def _waste(kind: WasteKind, site: Site, waste: Waste, advice: Advice) -> dict[str, Any]:
    return {
        "kind": kind,
        "variable": site.variable,
        **_source(site.location),
        "device": _device(site.device),
        "count": waste.count,
        "bytes": waste.size,
        "seconds": waste.nanoseconds / 1e9,
        "clause": advice.clause,
        "remedy": advice.remedy,
    }


def _directives(found: list[tuple[WasteKind, Site, Waste, Advice]]) -> list[dict[str, Any]]:
    """Gather the waste of each line, the costliest first."""
    groups = defaultdict(list)
    for each in found:
        groups[each[1].location, each[1].device].append(each)
    directives: list[dict[str, Any]] = [
        {
            **_source(location),
            "device": _device(device),
            "variables": sorted({site.variable for _, site, _, _ in group}),
            "kinds": {
                kind: {"count": sum(w.count for w in wastes), "bytes": sum(w.size for w in wastes)}
                for kind in get_args(WasteKind)
                if (wastes := [waste for its_kind, _, waste, _ in group if its_kind == kind])
            },
            "seconds": sum(waste.nanoseconds for _, _, waste, _ in group) / 1e9,
            "remedies": remedies(
                sorted(((s, a) for _, s, _, a in group), key=lambda pair: pair[0].variable)
            ),
        }
        for (location, device), group in groups.items()
    ]
    return sorted(directives, key=lambda directive: -directive["seconds"])


def _finding(device: Device, finding: Finding) -> dict[str, Any]:
    places = {"written_at": finding.written_at, "mapped_at": finding.mapped_at}
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "variable": finding.variable or None,
        **_source(finding.location),
        **{key: _source(place) if place.line else None for key, place in places.items()},
        "device": _device(device),
        "message": finding.message,
        "remedy": finding.remedy,
    }


def _line(location: Location) -> Location:
    """Merge the call sites that unrolling and inlining make of one line."""
    if location.line and location.address:
        return location._replace(address=-1)
    return location


def _unnamed(address: int) -> str:
    return f"<{address:#x}>" if address else "<buffers>"


def _source(location: Location) -> dict[str, Any]:
    return {
        "file": location.file or None,
        "line": location.line or None,
        "function": location.function or None,
    }


def _device(device: Device) -> dict[str, Any]:
    return {
        "index": device.index,
        "rtl": device.rtl,
        "arch": device.arch,
        "simulated": device.simulated,
    }


def _image(image: Image) -> dict[str, str]:
    return {"vendor": image.vendor, "kind": image.kind, "arch": image.arch}


def _region(region: _Region, totals: _Totals) -> dict[str, Any]:
    # The program runs the host version by itself, after the runtime has declined.
    timed = region.device is not None
    kernel, data = totals.kernel_nanoseconds, totals.data_nanoseconds
    return {
        "kind": region.kind,
        **_source(region.location),
        "kernel": region.kernel or None,
        "device": region.device and _device(region.device),
        "image": totals.image,
        "executed": totals.executed,
        "fallback": region.fallback or None,
        "calls": totals.calls,
        "failures": len(totals.failures),
        "seconds": (kernel + data) / 1e9 if timed else None,
        "kernel_seconds": kernel / 1e9 if timed else None,
    }


def _variable(name: str, device: Device, counts: Counter[str]) -> dict[str, Any]:
    ways = {way: {"count": counts[way], "bytes": counts[f"{way} bytes"]} for way in _COPIES}
    return {"variable": name, "device": _device(device), **ways, "seconds": counts["time"] / 1e9}
