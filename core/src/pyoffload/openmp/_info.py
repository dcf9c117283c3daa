"""What LIBOMPTARGET_INFO asks for. Lines open with LLVM's words, which people search logs for."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._api.device import state_of_device
from pyoffload._embedding.messages import write_line
from pyoffload._engine.items import (
    ATTACH,
    DELETE,
    FIRSTPRIVATE,
    FROM,
    LITERAL,
    RETURN_PARAM,
    TO,
    MapItem,
)
from pyoffload._observers.events import DataOpEvent, MapEvent, SubmitEvent, TargetEvent, Tool
from pyoffload._text import counted, table

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._device.caller import Location
    from pyoffload._device.context import Context

_ARGUMENTS = 0x01
_MAPPING_EXISTS = 0x02
_DUMP_TABLE = 0x04
_MAPPING_CHANGED = 0x08
_KERNEL = 0x10
_TRANSFER = 0x20
_EMPTY_MAPPING = 0x40

_OPENINGS = {
    "target": "Entering OpenMP kernel",
    "enter_data": "Entering OpenMP data region",
    "exit_data": "Exiting OpenMP data region",
    "update": "Updating OpenMP data",
}
_DIRECTIONS = {"to_device": "host to device", "to_host": "device to host"}


class _Construct(threading.local):
    """What this thread's construct has done so far."""

    def __init__(self) -> None:
        self.created: list[range] = []


class Info(Tool):
    def __init__(self, bits: int, devices: Sequence[Device]) -> None:
        self._bits = bits
        self._devices = devices
        self._construct = _Construct()

    def arguments(
        self, context: Context, kind: str, location: Location, items: Sequence[MapItem]
    ) -> None:
        """Tools are not told of literals and private items, so constructs call this themselves."""
        lines = [f"{_OPENINGS[kind]} at {location} with {counted(len(items), 'argument')}:"]
        lines += (f"{_clause(item.flags)}({_name(item.name)})[{item.size}]" for item in items)
        self._say(_ARGUMENTS, context.device, "\n".join(lines))

    def target(self, event: TargetEvent) -> None:
        self._construct.created = []
        if event.endpoint != "end":
            return
        if event.device is None:
            if self._bits & _KERNEL:
                _say("host", f"Running {event.kernel} on the host, because {event.fallback}")
        elif self._bits & _DUMP_TABLE and event.device in self._devices:
            context = state_of_device(event.device).newest_context
            assert context
            dump_table(self._devices.index(event.device), context, f" after {event.location}")

    def target_map(self, event: MapEvent) -> None:
        for item in event.items:
            host = f"HstPtrBegin={item.host_address:#x}"
            rest = f"Size={item.size}, Name={_name(item.name)}"
            if not item.device_address:
                if "attach" not in item.map_type:
                    self._say(_EMPTY_MAPPING, event.device, f"No mapping for {host}, {rest}")
            elif not any(item.device_address in made for made in self._construct.created):
                text = f"Mapping exists with {host}, TgtPtrBegin={item.device_address:#x}, {rest}"
                self._say(_MAPPING_EXISTS, event.device, text)

    def target_data_op(self, event: DataOpEvent) -> None:
        if event.endpoint != "end" or event.error:
            return
        host, address, name = event.host_address, event.device_address, _name(event.name)
        if event.kind in ("alloc", "associate", "delete", "disassociate") and host:
            verb = "Creating new" if event.kind in ("alloc", "associate") else "Removing"
            if event.kind == "alloc":
                self._construct.created.append(range(address, address + event.size))
            text = f"{verb} map entry with HstPtrBegin={host:#x}, TgtAllocBegin={address:#x}"
            self._say(
                _MAPPING_CHANGED, event.device, f"{text}, AllocSize={event.size}, Name={name}"
            )
        elif event.kind in _DIRECTIONS:
            text = f"Copying data from {_DIRECTIONS[event.kind]}, HstPtr={host:#x}"
            text += f", TgtPtr={address:#x}, Size={event.size}, Name={name}"
            self._say(_TRANSFER, event.device, text)
        elif event.source:
            text = f"Copying data from {event.source[0]}, SrcPtr={event.source[1]:#x}"
            self._say(_TRANSFER, event.device, f"{text}, TgtPtr={address:#x}, Size={event.size}")

    def target_submit(self, event: SubmitEvent) -> None:
        if event.endpoint == "begin":
            text = f"Launching kernel {event.kernel} from the {event.image} image on {event.device}"
            if event.executed is not event.image:
                text += f", which executes {event.executed}"
            teams, threads = event.groups[0] or "default", event.group_size[0] or "default"
            self._say(_KERNEL, event.device, f"{text}, Teams={teams}, Threads={threads}")

    def _say(self, bit: int, device: Device, text: str) -> None:
        if self._bits & bit and device in self._devices:
            _say(f"device {self._devices.index(device)}", text)


def dump_table(number: int, context: Context, when: str = "") -> None:
    rows = [
        (
            hex(entry.begin),
            hex(entry.begin + entry.offset),
            entry.item.size,
            "INF" if entry.native.permanent else entry.native.counts[0],
            entry.native.counts[1],
            _name(entry.item.name),
        )
        for entry in context.table.entries()
    ]
    header = "Host Ptr", "Target Ptr", "Size (B)", "DynRefCount", "HoldRefCount", "Name"
    listing = f"\n{table(header, rows)}" if rows else " none"
    _say(f"device {number}", f"OpenMP Host-Device pointer mappings{when}:{listing}")


def print_device(number: int, device: Device) -> None:
    lines = [f"{device}: {device.name}"]
    lines += (f"{key}: {value}" for key, value in device.properties.items())
    _say(f"device {number}", "\n".join(lines))


def _say(who: str, text: str) -> None:
    write_line("\n".join(f"omptarget {who} info: {line}" for line in text.splitlines()))


def _name(name: str) -> str:
    return name or "unknown"


def _clause(flags: int) -> str:
    if flags & (LITERAL | FIRSTPRIVATE):
        return "firstprivate" if flags & (LITERAL | TO | ATTACH) else "private"
    if direction := ("to" if flags & TO else "") + ("from" if flags & FROM else ""):
        return direction
    named = (ATTACH, "attach"), (DELETE, "delete"), (RETURN_PARAM, "use_address")
    return next((name for bit, name in named if flags & bit), "alloc")
