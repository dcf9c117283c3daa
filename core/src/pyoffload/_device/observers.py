"""What a device tells those who watch it. They live a layer above, in `_observers`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from pyoffload._device.caller import Location
    from pyoffload._device.heap import Memory
    from pyoffload._device.mapping import MapEntry
    from pyoffload._device.modules import LoadedModule
    from pyoffload._device.worker import Worker
    from pyoffload._engine.items import MapItem
    from pyoffload.rtl import Direction, Image, Launch

Device = Any
"""The `pyoffload.Device` that users know a device by. This layer only prints it and hands it on."""

TargetKind = Literal["target", "enter_data", "exit_data", "update"]
Access = Literal["read", "write", "kernel"]
DataOpKind = Literal[
    "alloc", "to_device", "to_host", "on_device", "fill", "delete", "associate", "disassociate"
]
Step = tuple[DataOpKind, str, int, int, int]
"""A data operation that has ended: its kind, its variable, its size, and its two times."""


class Use(NamedTuple):
    """What some work does with device memory. Whether a kernel writes is not known."""

    what: str
    addresses: range
    access: Access


class Span(Protocol):
    """A begin/end pair around the work in its `with`. Add to `fields` what the end learns."""

    fields: dict[str, Any]

    def __enter__(self) -> object: ...
    def __exit__(self, kind: object, error: BaseException | None, trace: object, /) -> None: ...


class Tools(Protocol):
    """The attached tools. The last three take the fields of an event, less what every pair has."""

    wants_maps: bool
    takes_steps: bool
    """Whether a construct's short data operations may come afterwards, through `steps`."""

    def device_initialize(self, device: Device) -> None: ...
    def device_finalize(self, device: Device, left: Iterable[tuple[MapItem, int]]) -> None: ...
    def module(self, callback: str, module: LoadedModule) -> None: ...
    def target_map(self, device: Device, items: Iterable[tuple[MapItem, int]]) -> None: ...
    def steps(self, device: Device, steps: Sequence[Step]) -> None: ...
    @property
    def target(self) -> Callable[[dict[str, Any]], Span]: ...
    @property
    def data_op(self) -> Callable[[dict[str, Any]], Span]: ...
    @property
    def submit(self) -> Callable[[dict[str, Any]], Span]: ...


class Checker(Protocol):
    """The checks of a strict device."""

    def construct(
        self, location: Location, kind: TargetKind = ..., items: Sequence[MapItem] = ...
    ) -> AbstractContextManager[None]: ...
    def loading(self, image: Image) -> None: ...
    def mapped(self, entry: MapEntry) -> None: ...
    def matched(
        self, kind: TargetKind, items: Sequence[MapItem], found: Sequence[MapEntry | None]
    ) -> None: ...
    def unmapped(self, entry: MapEntry) -> None: ...
    def releasing(self, memory: Memory) -> None: ...
    def copy(
        self, target: int, source: int, size: int, direction: Direction, copy: Callable[[], None]
    ) -> None: ...
    def launch(self, kernel: str, launch: Launch, run: Callable[[], None]) -> None: ...
    def queuing(self, use: Use, queue: Worker | None) -> None: ...
    def synchronized(self, memory: Memory | None = None) -> None: ...
    def close(self) -> None: ...
