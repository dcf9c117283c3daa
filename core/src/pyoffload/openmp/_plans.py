"""Records what one construct did, and lays it out as a `struct plan` for standin/replay.c."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyoffload._native.ffi import address_of, ffi
from pyoffload._runtime.map_items import ATTACH, POINTER_SIZE, PTR_AND_OBJ
from pyoffload._runtime.memory import Allocation
from pyoffload._runtime.resource import Resource, Use, call_all, this_thread
from pyoffload.openmp._items import TARGET_PARAM, is_literal
from pyoffload.rtl import NativeCall

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context, Copy
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload._runtime.modules import LoadedKernel
    from pyoffload.openmp._items import Clauses
    from pyoffload.openmp._scripts import Script
    from pyoffload.rtl import Backend, Launch

Range = tuple[int, int]
Steps = Sequence[Sequence[NativeCall]]
"""The calls before the launch, the launch, and those after it."""

# Beyond these the copies dwarf Python's share, and a plan would only tie memory up.
_MOST_SCRATCH = 16 << 20
_MOST_STEPS = 256

_SCRIPT_WORDS = 8
_STATE_WORDS = 11  # The fields of the struct from `hits` on.

_serials = itertools.count(1)


class Recording:
    """One run of a construct through Python, watched so that C can repeat it."""

    def __init__(
        self,
        clauses: Clauses,
        region: int,
        geometry: Sequence[int],
        key: int,
        *,
        watched: bool,
        script: Script | None,
    ) -> None:
        self.watched = watched
        """Whether a tool or a strict device must see each step, which C would not show it."""
        self.script = script
        self.clauses = clauses
        self.region = region
        self.geometry = geometry
        self.key = key
        # Read now: the construct itself may overwrite a pointer.
        self.pointers = [(i.base, i.host_base()) for i in clauses.listed if _reads_pointer(i)]
        self.listed = list(item_ranges(clauses.listed))
        self.before: list[Copy] = []
        self.after: list[Copy] = []
        self.created: list[Mapping] = []
        self.removed: list[Mapping] = []
        self.foreign: list[Range] = []
        """Where other threads changed the table meanwhile."""
        self.found: list[Mapping] = []
        self.matches: Sequence[Mapping | None] = ()
        """What each of `clauses.mapped` found."""
        self.held: Sequence[MapItem] = ()
        self.launch: tuple[LoadedKernel, Launch] | None = None
        self.private: Sequence[Allocation] = ()
        self._pins: list[Resource] = []

    def launching(
        self,
        kernel: LoadedKernel,
        launch: Launch,
        found: Sequence[Mapping | None],
        held: Sequence[MapItem],
        private: Sequence[Allocation],
    ) -> None:
        self.launch, self.held, self.private = (kernel, launch), held, private
        self.matches = found
        if not self.watched or self._only_launches():  # A pin would put off a free that it sees.
            self.keep(found, kernel.module)
        # What the kernel itself asks of the runtime, it will ask again.
        this_thread.recording = this_thread.copies = None

    def launched(self) -> None:
        this_thread.recording, this_thread.copies = self, self.after

    def keep(self, found: Iterable[Mapping | None], *more: Resource) -> None:
        """Keep from release what the steps use, the memory that the construct frees included."""
        self.found = [*filter(None, found), *self.created]
        used = {*more, *self.private, *(mapping.memory for mapping in self.found)}
        self._pins = [Resource(resource) for resource in used]

    def own_memory(self) -> list[Allocation]:
        """Return what the construct closed, in that order."""
        closed = (*(mapping.memory for mapping in self.removed), *self.private)
        return [memory for memory in closed if isinstance(memory, Allocation)]

    def release(self) -> None:
        pins, self._pins = self._pins, []
        call_all(pin.close for pin in pins)

    def plan(self, context: Context) -> Plan | None:
        """Return the plan, if the run left the table as it was and its steps can be repeated."""
        scratch = sum(mapping.item.size for mapping in self.created)
        scratch += sum(copy.end - copy.begin for copy in self.private)
        # A change to any part of a mapping may end the whole of it.
        ranges = {*self.listed, *(mapping.reach for mapping in self.found)}
        if (
            set(self.created) != set(self.removed)
            or any(a < d and c < b for a, b in self.foreign for c, d in ranges)
            or scratch > _MOST_SCRATCH
            or len(self.before) + len(self.after) > _MOST_STEPS
        ):
            return None
        if not self.watched and (steps := self._native_steps(context.backend)):
            work = [copy[3] for copy in self.before] + ["kernel"] * len(steps[1])
            work += (copy[3] for copy in self.after)
            if not self.script or self.script.finish(work, len(self.created) + len(self.private)):
                return Plan(self, ranges, steps, scratch, self.script)
        steps = self._relayed_steps()
        return Plan(self, ranges, steps, scratch, None) if steps else None

    def _native_steps(self, backend: Backend) -> Steps | None:
        before, after = (
            [backend.prepare_copy(*copy[:4]) for copy in copies]
            for copies in (self.before, self.after)
        )
        launch = (
            [backend.prepare_launch(self.launch[0].entry, self.launch[1])] if self.launch else []
        )
        steps = [[call for call in calls if call] for calls in (before, launch, after)]
        return steps if steps == [before, launch, after] else None

    def _relayed_steps(self) -> Steps | None:
        """Have C check the guards and hand the launch back, with a word for each argument."""
        if not (self.launch and self._only_launches()):
            return None
        frame = bytes(ffi.buffer(c_words(map(int, self.launch[1].values))))
        return [[], [NativeCall(0, frame, range(0, len(frame), 8))], []]

    def _only_launches(self) -> bool:
        return not (self.created or self.private or self.before or self.after)


class Plan:
    def __init__(
        self,
        recording: Recording,
        ranges: Iterable[Range],
        steps: Steps,
        scratch: int,
        script: Script | None,
    ) -> None:
        self.recording = recording
        self.script = script
        self.scratch = scratch
        self.serial = next(_serials)
        self.adopted: list[Use] = []
        """Its flights that are in the table now, and that will end through Python."""
        self._memory: list[object] = []
        items, launch = recording.clauses.listed, steps[1]
        parameters = [index for index, item in enumerate(items) if item.flags & TARGET_PARAM]
        literals = [
            (index, offset)
            for call in launch
            for index, offset in zip(parameters, call.offsets[1:], strict=True)
            if is_literal(items[index])
        ]
        words = [self.serial, recording.region, *recording.geometry, scratch > 0]
        words.append(any(_reads_pointer(i) or not (i.size or is_literal(i)) for i in items))
        words.append(sum(len(call.frame) for call in launch))
        words += self._script_words(script) if script else [0] * _SCRIPT_WORDS
        arrays: list[Sequence[Sequence[int]]] = [
            [item[:4] for item in items],
            recording.pointers,
            list(ranges),
            recording.listed,
            [(mapping.begin, mapping.end) for mapping in recording.created],
            [mapping.reach for mapping in recording.created],
            *self._step_rows(steps),
            literals,
        ]
        for rows in arrays:
            words += len(rows), self._keep(c_words(word for row in rows for word in row))
        self._state = len(words)
        self.struct = c_words([*words, *[0] * _STATE_WORDS])

    @property
    def hits(self) -> int:
        return int(self.struct[self._state])

    @property
    def stale(self) -> bool:
        return bool(self.struct[self._state + 1])

    def take_flights(self) -> int:
        """Return how many flights C has handed over since the last call."""
        count, self.struct[self._state + 2] = int(self.struct[self._state + 2]), 0
        return count

    def _script_words(self, script: Script) -> list[int]:
        template = script.template
        site = threading.get_native_id(), *self.recording.clauses.site
        records = template.opening, template.ending, template.failure
        return [self._keep(template.file), *site, script.room, *map(self._bytes, records)]

    def _step_rows(self, steps: Steps) -> list[list[tuple[int, int, int]]]:
        rows = [[(call.function, self._bytes(call.frame), 0) for call in calls] for calls in steps]
        if not (script := self.script):
            return rows
        work = ((part, row) for part, calls in enumerate(rows) for row in calls)
        traced: list[list[tuple[int, int, int]]] = [[], [], []]
        for record, is_work in zip(script.template.operations, script.is_work, strict=True):
            part, row = next(work) if is_work else (2 if traced[1] else 0, (0, 0, 0))
            traced[part].append((*row[:2], self._bytes(record)))
        return traced

    def _bytes(self, data: bytes) -> int:
        return self._keep(ffi.new("char[]", data))

    def _keep(self, memory: object) -> int:
        self._memory.append(memory)
        return address_of(memory)


def item_ranges(items: Iterable[MapItem]) -> Iterator[Range]:
    """Yield every host range that the table may be asked about for these items."""
    for item in items:
        if is_literal(item):
            continue
        yield item.begin, item.begin + max(item.size, 1)
        if _reads_pointer(item):
            yield item.base, item.base + max(item.size if item.flags & ATTACH else 0, POINTER_SIZE)
            yield (target := item.host_base()), target + 1


def c_words(values: Iterable[int]) -> Any:
    """A pointer may be any 64-bit pattern, so values wrap."""
    return ffi.new("uint64_t[]", [value % (1 << 64) for value in values])


def _reads_pointer(item: MapItem) -> bool:
    return bool(item.flags & (PTR_AND_OBJ | ATTACH))
