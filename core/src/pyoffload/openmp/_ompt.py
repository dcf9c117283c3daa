"""Passes events on to a C OMPT tool. Imported only when libomp has started one."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._native.ffi import address_of, ffi
from pyoffload._observers.events import Tool
from pyoffload.openmp._abi import standin

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._observers.events import (
        DataOpEvent,
        DeviceEvent,
        LoadEvent,
        MapEvent,
        MappedRange,
        SubmitEvent,
        TargetEvent,
    )


class _Callback(NamedTuple):
    code: int
    type: Any


def _callback(code: int, parameters: str) -> _Callback:
    """Each letter is a parameter: an int, an unsigned int, a word, or a pointer that we own."""
    names = {"i": "int", "u": "unsigned", "w": "uint64_t", "p": "void *"}
    return _Callback(code, ffi.typeof(f"void(*)({', '.join(names[c] for c in parameters)})"))


# The numbers and the parameters are those of omp-tools.h.
_TARGET, _TARGET_EMI = _callback(8, "iiipww"), _callback(33, "iiipppw")
_DATA_OP, _DATA_OP_EMI = _callback(9, "wwiwiwiww"), _callback(34, "ipppiwiwiww")
_SUBMIT, _SUBMIT_EMI = _callback(10, "wwu"), _callback(35, "ippu")
_MAP, _MAP_EMI = _callback(22, "wuppppw"), _callback(36, "puppppw")
_INITIALIZE, _FINALIZE = _callback(12, "ippwp"), _callback(13, "i")
_LOAD, _UNLOAD = _callback(14, "ipwwwpww"), _callback(15, "iw")

_ENDPOINTS = {"begin": 1, "end": 2}
_TARGET_KINDS = {"target": 1, "enter_data": 2, "exit_data": 3, "update": 4}
_NOWAIT = 8
# As in LLVM, a fill is a copy in, and a copy between devices is a copy out.
_OPERATIONS = {
    "alloc": 1,
    "to_device": 2,
    "fill": 2,
    "to_host": 3,
    "on_device": 3,
    "delete": 4,
    "associate": 5,
    "disassociate": 6,
}
_MAP_FLAGS = {"to": 0x1, "from": 0x2, "delete": 0x10, "implicit": 0x20}
_MAP_ALLOC, _MAP_RELEASE = 0x4, 0x8
_NO_DEVICE = -1
_UNKNOWN = (1 << 64) - 1


class _Region(NamedTuple):
    """The ompt_data_t that a construct's callbacks share, and that the tool may write to."""

    task: Any
    target_task: Any
    target: Any


class _Operation(NamedTuple):
    region: _Region
    id: Any
    filling: Any = None


class OmptBridge(Tool):
    """`lookup` is libomp's look-up function, and `devices` are in OpenMP's order."""

    def __init__(self, lookup: int, devices: Sequence[Device]) -> None:
        find = ffi.cast("void *(*)(char *)", lookup)
        self._get_callback = ffi.cast("int(*)(int, void **)", find(b"ompt_get_callback"))
        self._task_data = ffi.cast("void *(*)(void)", find(b"ompt_get_task_data"))
        self._target_task_data = ffi.cast("void *(*)(void)", find(b"ompt_get_target_task_data"))
        self._caller = standin().pyoffload_ompt_caller
        self._is_nowait = standin().pyoffload_ompt_is_nowait
        self._devices = devices
        self._regions: dict[int, _Region] = {}
        self._kinds: dict[int, int] = {}
        self._operations: dict[int, _Operation] = {}
        self._lent: dict[object, tuple[Any, Any]] = {}
        """What a tool may point to until the device is finalized or the image unloaded."""

    def device_initialize(self, event: DeviceEvent) -> None:
        device = event.device
        if device in self._devices and (function := self._registered(_INITIALIZE)):
            kind = _text(f"{'simulated ' * device.simulated}{device.arch}")
            _, handle = self._lent[device] = kind, ffi.new("char *")
            no_tracing_interface = 0
            function(self._number(device), kind, handle, no_tracing_interface, ffi.NULL)

    def device_finalize(self, event: DeviceEvent) -> None:
        if event.device in self._devices and (function := self._registered(_FINALIZE)):
            function(self._number(event.device))

    def device_load(self, event: LoadEvent) -> None:
        if event.device in self._devices and (function := self._registered(_LOAD)):
            lent = _text(event.library), ffi.from_buffer(event.image.data)
            path, image = self._lent[event.module_id] = lent
            number = self._number(event.device)
            function(number, path, _UNKNOWN, _UNKNOWN, len(image), image, 0, event.module_id)

    def device_unload(self, event: LoadEvent) -> None:
        if event.device in self._devices and (function := self._registered(_UNLOAD)):
            function(self._number(event.device), event.module_id)
        self._lent.pop(event.module_id, None)

    def target(self, event: TargetEvent) -> None:
        if event.endpoint == "end":
            region = self._regions.pop(event.id, None)
            kind = self._kinds.pop(event.id, 0)
        elif event.device in self._devices:
            region = self._regions[event.id] = self._new_region(event.id)
            # An event from Python has no address, and is no part of the latest request.
            nowait = bool(event.location.address) and self._is_nowait()
            kind = self._kinds[event.id] = _TARGET_KINDS[event.kind] + _NOWAIT * nowait
        else:
            return
        if region is None or event.device is None:
            return
        head = kind, _ENDPOINTS[event.endpoint], self._number(event.device)
        if function := self._registered(_TARGET_EMI):
            function(*head, *region, event.location.address)
        elif function := self._registered(_TARGET):
            function(*head, region.task, event.id, event.location.address)

    def target_map(self, event: MapEvent) -> None:
        target = event.target
        # Clang adds an item for each pointer to attach. It maps nothing, and has no OMPT flag.
        items = [item for item in event.items if "attach" not in item.map_type]
        if target is None or (region := self._regions.get(target.id)) is None:
            return
        arguments = (
            len(items),
            ffi.new("uint64_t[]", [item.host_address for item in items]),
            ffi.new("uint64_t[]", [item.device_address for item in items]),
            ffi.new("uint64_t[]", [item.size for item in items]),
            ffi.new("unsigned[]", [_map_flags(item, target.kind) for item in items]),
            target.location.address,
        )
        if function := self._registered(_MAP_EMI):
            function(region.target, *arguments)
        elif function := self._registered(_MAP):
            function(target.id, *arguments)

    def target_data_op(self, event: DataOpEvent) -> None:
        if (operation := self._operation(event)) is None:
            return
        if event.kind == "fill" and event.endpoint == "begin":  # Tools read a copy's source.
            filling = ffi.from_buffer(event.pattern * (event.size // len(event.pattern)))
            operation = self._operations[event.id] = operation._replace(filling=filling)
        region, endpoint = operation.region, _ENDPOINTS[event.endpoint]
        arguments = (
            _OPERATIONS[event.kind],
            *self._ends(event, operation),
            event.size,
            event.location.address or self._caller(),
        )
        if function := self._registered(_DATA_OP_EMI):
            function(endpoint, region.target_task, region.target, operation.id, *arguments)
        elif (function := self._registered(_DATA_OP)) and _is_classic_moment(event):
            function(event.target.id if event.target else 0, event.id, *arguments)

    def target_submit(self, event: SubmitEvent) -> None:
        if (operation := self._operation(event)) is None:
            return
        teams = min(math.prod(event.groups), (1 << 32) - 1)
        if function := self._registered(_SUBMIT_EMI):
            function(_ENDPOINTS[event.endpoint], operation.region.target, operation.id, teams)
        elif (function := self._registered(_SUBMIT)) and event.endpoint == "begin":
            function(event.target.id if event.target else 0, event.id, teams)

    def _registered(self, callback: _Callback) -> Any:
        """Ask each time: a tool may change its callbacks, and has none once it is finalized."""
        found = ffi.new("void **")
        return (
            ffi.cast(callback.type, found[0]) if self._get_callback(callback.code, found) else None
        )

    def _number(self, device: Device) -> int:
        return self._devices.index(device) if device in self._devices else _NO_DEVICE

    def _new_region(self, id_: int) -> _Region:
        known = self._caller()  # libomp has not met a thread that runs only Python.
        return _Region(
            (known and self._task_data()) or ffi.new("uint64_t *"),
            (known and self._target_task_data()) or ffi.new("uint64_t *"),
            ffi.new("uint64_t *", id_),
        )

    def _operation(self, event: DataOpEvent | SubmitEvent) -> _Operation | None:
        if event.endpoint == "end":
            return self._operations.pop(event.id, None)
        if event.device not in self._devices:
            return None
        target_id = event.target.id if event.target else 0
        region = self._regions.get(target_id) or self._new_region(target_id)
        operation = self._operations[event.id] = _Operation(region, ffi.new("uint64_t *", event.id))
        return operation

    def _ends(self, event: DataOpEvent, operation: _Operation) -> tuple[int, int, int, int]:
        """Return the source's address and device number, then the destination's."""
        host_address = address_of(operation.filling) if event.kind == "fill" else event.host_address
        host = host_address, len(self._devices)
        device = event.device_address, self._number(event.device)
        if event.source:
            return (event.source[1], self._number(event.source[0]), *device)
        if event.kind == "delete":
            return (*device, 0, _NO_DEVICE)
        return (*device, *host) if event.kind == "to_host" else (*host, *device)


def _is_classic_moment(event: DataOpEvent) -> bool:
    """The classic form fires once: before the work, or after it where that yields the address."""
    return event.endpoint == ("end" if event.kind == "alloc" else "begin")


def _map_flags(item: MappedRange, construct: str) -> int:
    flags = sum(bit for name, bit in _MAP_FLAGS.items() if name in item.map_type)
    if item.map_type & {"to", "from", "delete"}:
        return flags
    return flags | (_MAP_RELEASE if construct == "exit_data" else _MAP_ALLOC)


def _text(text: str) -> Any:
    return ffi.new("char[]", os.fsencode(text))
