"""What tools are told. The names and the order of events are OMPT's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pyoffload._device.caller import Location
    from pyoffload._device.observers import DataOpKind, Device, TargetKind
    from pyoffload.rtl import Image

Endpoint = Literal["begin", "end"]


@dataclass(frozen=True, kw_only=True)
class MappedRange:
    """One item of a map clause, or one mapping."""

    name: str
    host_address: int
    device_address: int
    """0 when the range has no counterpart on the device."""
    size: int
    map_type: frozenset[str]
    """Of to, from, always, delete, implicit, close, present, hold and attach."""


@dataclass(frozen=True, kw_only=True)
class DeviceEvent:
    """A device was opened or closed."""

    time: int
    """From `time.perf_counter_ns`, as in every event."""
    device: Device
    mappings: tuple[MappedRange, ...] = ()
    """For `device_finalize`: what the program left mapped."""


@dataclass(frozen=True, kw_only=True)
class LoadEvent:
    """An image was loaded or unloaded. Both events have the same `module_id`."""

    time: int
    device: Device
    module_id: int
    library: str
    image: Image
    """The image that the device took, even where a simulated device runs its CPU image."""
    executed: Image | None = None
    """The code that runs: that image, or what a simulated device executes for it."""


@dataclass(frozen=True, kw_only=True)
class PairedEvent:
    """One half of a begin/end pair. Both halves have the same `id`."""

    time: int
    endpoint: Endpoint
    id: int
    error: BaseException | None = None
    """At the end, what went wrong."""


@dataclass(frozen=True, kw_only=True)
class TargetEvent(PairedEvent):
    """A construct, or its Python equivalent. With a queue, it spans only the queueing."""

    kind: TargetKind
    device: Device | None
    """None when the region fell back to the host."""
    location: Location
    kernel: str = ""
    fallback: str = ""
    """Why the region fell back."""


@dataclass(frozen=True, kw_only=True)
class MapEvent:
    """The items of a construct, once they are mapped or before they are unmapped or updated."""

    time: int
    target: TargetEvent | None
    """The begin event of the construct."""
    device: Device
    items: tuple[MappedRange, ...]


@dataclass(frozen=True, kw_only=True)
class OperationEvent(PairedEvent):
    """Work on a device. Queued work is reported when it runs, and not at all if it is skipped."""

    target: TargetEvent | None
    """The begin event of the construct that asked for it, or None for a direct call."""
    location: Location
    device: Device
    queue: int | None = None
    """The `id` of the queue that ran it."""


@dataclass(frozen=True, kw_only=True)
class DataOpEvent(OperationEvent):
    """An operation on memory. `name` is the variable's, where there is one."""

    kind: DataOpKind
    name: str = ""
    host_address: int = 0
    device_address: int = 0
    """An allocation's is known at its end."""
    size: int
    source: tuple[Device, int] | None = None
    """For "on_device": the device and the address copied from."""
    pattern: bytes = b""
    """For "fill": what is repeated."""


@dataclass(frozen=True, kw_only=True)
class SubmitEvent(OperationEvent):
    """The run of a kernel. A first extent of 0 leaves the choice to the backend."""

    kernel: str
    image: Image
    groups: tuple[int, int, int]
    group_size: tuple[int, int, int]
    executed: Image | None = None


class Tool:
    """Override the callbacks that you want.

    They are called one at a time, on the thread that does the work, which for queued work is the
    queue's. They must not call back into the runtime. A tool that raises is detached.
    """

    def device_initialize(self, event: DeviceEvent) -> None:
        """A device was opened, or was open when this tool attached."""

    def device_finalize(self, event: DeviceEvent) -> None:
        """A device was closed or reset."""

    def device_load(self, event: LoadEvent) -> None:
        """An image was loaded, or was already when this tool attached."""

    def device_unload(self, event: LoadEvent) -> None:
        """An image was unloaded."""

    def target(self, event: TargetEvent) -> None:
        """A launch, map, unmap or update begins or ends."""

    def target_map(self, event: MapEvent) -> None:
        """The items of a construct, with their device addresses."""

    def target_data_op(self, event: DataOpEvent) -> None:
        """An allocation, copy, fill or release begins or ends."""

    def target_submit(self, event: SubmitEvent) -> None:
        """A kernel begins or ends."""

    def close(self) -> None:
        """The tool was detached, or its runtime closed. No event follows."""
