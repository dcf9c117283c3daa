"""A construct that tools or strict checks observe, from the program's call to its return.

libgomp puts all of a construct's new variables in one allocation, and merges their copies. So each
is first mapped by a call of its own, and the construct takes those mappings over.
"""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._engine.items import POINTER_SIZE, MapItem
from pyoffload.gomp import _abi
from pyoffload.gomp._abi import ffi, plugin
from pyoffload.gomp._memory import Expected
from pyoffload.gomp._sites import Site

if TYPE_CHECKING:
    from pyoffload._device.observers import TargetKind
    from pyoffload.gomp._device import Device
    from pyoffload.gomp._session import Session

_KINDS: tuple[tuple[TargetKind, str, str], ...] = (
    ("target", "target region", "compute region"),
    ("enter_data", "start of a data mapping", "start of a data mapping"),
    ("exit_data", "end of a data mapping", "end of a data mapping"),
    ("update", "target update", "update"),
    ("enter_data", "start of a data region", "start of a data region"),
    ("exit_data", "end of a data region", "end of a data region"),
)
"""In the order of `enum construct_kind`, with OpenMP's words and OpenACC's."""
_FOLLOWERS = (_abi.POINTER, _abi.DESCRIPTOR, _abi.ALWAYS_POINTER)
_WORDS = ffi.typeof("uintptr_t *")


class Item(NamedTuple):
    begin: int
    size: int
    kind: int
    alignment: int
    name: str

    @property
    def is_data(self) -> bool:
        return _abi.is_data(self.kind) and bool(self.begin and self.size)

    @property
    def end(self) -> int:
        is_pointer = self.kind in (_abi.POINTER, _abi.ALWAYS_POINTER)
        return self.begin + (POINTER_SIZE if is_pointer else self.size)

    def expected(self, alignment: int, most_after: int = 0) -> Expected:
        is_returned = bool(self.kind & _abi.FROM)
        return Expected(self.begin, self.size, alignment, self.name, most_after, is_returned)


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.constructs: list[Construct] = []
        """Innermost last. A task may run while a construct waits for its dependences."""
        self.data_regions: tuple[list[Construct], list[Construct]] = [], []
        """OpenMP's and OpenACC's."""


_this_thread = _ThisThread()


def current() -> Construct | None:
    return _this_thread.constructs[-1] if _this_thread.constructs else None


def begin(session: Session, record: Any) -> None:
    regions = _this_thread.data_regions[record.is_openacc]
    start = regions.pop() if record.kind == plugin().END_DATA and regions else None
    construct = Construct(session, record, start)
    _this_thread.constructs.append(construct)
    if record.kind == plugin().START_DATA:
        regions.append(construct)
    construct.begin()


def end() -> None:
    _this_thread.constructs[-1].end()
    _this_thread.constructs.pop()


class Construct:
    """`start` is that of the data region which this one ends."""

    def __init__(self, session: Session, record: Any, start: Construct | None) -> None:
        self._session, self._record = session, record
        self._kind, *words = _KINDS[record.kind]
        self._queue: int | None = getattr(record, "async") if record.is_openacc else None
        self._spans = contextlib.ExitStack()
        self._expected: list[Expected] = []
        self._borrowed: list[Item] = []
        self.count: int = record.count
        caller = session.source.caller(record.caller)
        location = (
            start.site.location if start else session.source.location(caller, record.is_openacc)
        )
        self.site: Site = Site(location, words[record.is_openacc])
        self.device: Device | None = start.device if start else session.device_of(record)
        self.items: list[Item] = start.items if start else self._read_items(caller)

    def begin(self) -> None:
        record, location = self._record, self.site.location
        binary = self._session.binary_at(record.region)
        kernel = self._session.region_name(binary, record.region) if binary else ""
        if self.device is None:
            if self._kind == "target" and (tools := self._session.state.tools):
                about = {"kind": "target", "device": None, "location": location, "kernel": kernel}
                with tools.target({**about, "fallback": self._session.reason_for_host}):
                    pass
            return
        context = self.device.context
        self._spans.enter_context(context.construct(self._kind, lambda: location, kernel))
        if context.checker:
            self._spans.enter_context(
                context.checker.construct(location, self._kind, self._clauses())
            )
        if record.deferred:
            return
        if record.kind in (plugin().TARGET, plugin().START_DATA):
            self._map_apart()
        elif record.kind == plugin().ENTER_DATA:
            self._expect_groups()

    def end(self) -> None:
        self.hand_over()
        self._spans.close()

    def fail(self, error: BaseException) -> None:
        self._spans.__exit__(type(error), error, None)

    def hand_over(self) -> None:
        """Drop the references that `_map_apart` took, once libgomp holds the construct's own."""
        while self._borrowed:
            item = self._borrowed.pop()
            self._map_one(item, _abi.RELEASE)

    def take_expected(self, size: int) -> Expected | None:
        """Return the variable that an allocation of this size is for."""
        if self._expected and 0 <= self._expected[0].spare_in(size) <= self._expected[0].most_after:
            return self._expected.pop(0)
        return None

    def starts(self) -> list[int]:
        return [item.begin for item in self.items if item.kind not in _abi.HOLD_NO_RANGE]

    def name_at(self, host: int) -> str:
        """What is copied from no variable is a pointer, a descriptor or a private value."""
        data = (item for item in self.items if item.is_data and item.begin <= host < item.end)
        data = (item for item in data if item.name or not self._may_be_private(item))
        return next((item.name for item in data), "<arguments>" if self.items else "")

    def _clauses(self) -> list[MapItem]:
        """GCC's bits for the two directions are the engine's too."""
        data = (item for item in self.items if item.is_data)
        return [MapItem(i.begin, i.begin, i.size, i.kind & _abi.TOFROM, i.name) for i in data]

    def _read_items(self, caller: int) -> list[Item]:
        record, items = self._record, []
        addresses = ffi.cast(_WORDS, record.addresses)
        for index in range(record.count if self.device else 0):
            logarithm, kind = divmod(record.kinds[index], 256)
            item = Item(addresses[index], record.sizes[index], _abi.plain(kind), 1 << logarithm, "")
            if item.is_data:
                item = item._replace(
                    name=self._session.source.name(caller, index, item.begin, item.size)
                )
            items.append(item)
        return items

    def _map_apart(self) -> None:
        members = {
            index + 1 + member
            for index, item in enumerate(self.items)
            if item.kind == _abi.STRUCT
            for member in range(item.size)
        }
        for index, item in enumerate(self.items):
            if index in members or self._may_be_private(item):
                continue
            # libgomp refuses a forced item that is present.
            if item.kind & _abi.FORCE or not self._is_new(item):
                continue
            # A type's alignment divides its size. A variable's own may not, and no code needs it.
            alignment = min(item.alignment, item.size & -item.size)
            self._expected = [item.expected(max(alignment, POINTER_SIZE))]
            copies = item.kind & _abi.TO and not item.kind & _abi.ALWAYS
            self._map_one(
                item, (_abi.TO if copies else _abi.ALLOC) | alignment.bit_length() - 1 << 8
            )
            self._borrowed.append(item)
        self._expected = []

    def _expect_groups(self) -> None:
        """`enter data` allocates for each variable and the descriptor that follows it."""
        if any(item.kind == _abi.STRUCT for item in self.items):
            return
        for index, item in enumerate(self.items):
            if not item.is_data or not self._is_new(item):
                continue
            alignment, after = max(item.alignment, POINTER_SIZE), 0
            for follower in self.items[index + 1 :]:
                if follower.kind not in _FOLLOWERS:
                    break
                alignment = max(alignment, follower.alignment)
                after += follower.end - follower.begin + follower.alignment
            self._expected.append(item.expected(alignment, after))

    def _may_be_private(self, item: Item) -> bool:
        """OpenACC's private values come as `copyin`, and are no mapping to speak of."""
        is_openacc_region = self._queue is not None and self._kind == "target"
        return is_openacc_region and item.kind == _abi.TO and item.size <= POINTER_SIZE

    def _is_new(self, item: Item) -> bool:
        """Whether it is data of which no byte is mapped, or belongs to another item."""
        assert self.device
        if not item.is_data:
            return False
        if any(other is not item and self._shares(item, other) for other in self.items):
            return False
        probes = {item.begin, item.end - 1, *self.device.memory.starts_within(item.begin, item.end)}
        libgomp, number = self._session.libgomp, self.device.number
        if self._queue is None:
            return not any(libgomp.omp_target_is_present(at, number) for at in probes)
        return not any(libgomp.acc_is_present(at, 1) for at in probes)

    def _shares(self, item: Item, other: Item) -> bool:
        # Under OpenMP the first item of a mapping frees it, which is safe for the others only if
        # the construct itself made the mapping. So there, a pointer into the range counts too.
        is_pointer = other.kind == _abi.EMPTY_SECTION or (
            _abi.is_data(other.kind) and not other.size
        )
        if is_pointer:
            return self._queue is None and item.begin <= other.begin <= item.end
        has_range = other.kind not in _abi.HOLD_NO_RANGE and other.kind != _abi.STRUCT
        return has_range and other.begin < item.end and item.begin < other.end

    def _map_one(self, item: Item, kind: int) -> None:
        assert self.device
        self._session.libgomp.map_one(item.begin, item.size, kind, self.device.number, self._queue)
