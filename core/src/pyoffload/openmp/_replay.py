"""Replay: Python decides what a construct does, and C repeats it while that holds.

A construct that comes twice with the same addresses, sizes and types is recorded. C then repeats
its copies and its launch, without a word to the table, so the table reports to this module:

- Plans are blocked while a construct works on their host ranges, and while a newer mapping
  overlaps them. A plan goes stale when a mapping that it rests on leaves or gains an attachment.
- A replay whose kernel is running at that moment is adopted: its references and mappings enter
  the table as if Python had run it, and it ends through Python. So nobody waits for a kernel,
  and nothing is unmapped under one.

With a trace as the only tool, C repeats the trace's records too. Where it may not or cannot do the
steps (any other tool, a strict device, a backend with no C calls), a region on resident data is
still spared the table: C checks its guards and relays the launch.

The table's reports come under its lock.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pyoffload._native.standin.functions import standin
from pyoffload._runtime.map_items import FROM, POINTER_SIZE
from pyoffload._runtime.resource import Use, call_all, this_thread
from pyoffload.errors import BackendError
from pyoffload.openmp import _calls
from pyoffload.openmp._items import is_literal
from pyoffload.openmp._plans import Plan, Range, Recording, c_words, item_ranges

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload.openmp._items import Clauses
    from pyoffload.openmp._scripts import Script
    from pyoffload.tools import Trace

_MOST_PLANS = 1024
_MOST_SCRATCH = 256 << 20
_MOST_SIGHTINGS = 8192
_MOST_RANGES = 64

_NOTHING = contextlib.nullcontext()
_postponed = threading.local()

_live: dict[int, tuple[Replayer, Plan]] = {}
"""The plans that C may still refer to, by serial."""


class Replayer:
    """One device's plans. It is its table's `Watcher`."""

    def __init__(self, context: Context, number: int) -> None:
        self._context = context
        self._table = context.table
        self._number = number
        self._plans: dict[int, Plan] = {}
        self._scratch = 0
        self._newest = 0
        self._sightings: dict[int, int] = {}
        """How often each construct has come to Python since a plan last served it well."""
        self._recordings: set[Recording] = set()
        self._blockers: dict[Mapping, int] = {}
        """The mappings that are newer than some plan, each with the newest serial at the time."""

    def recording(self, clauses: Clauses, region: int, geometry: Sequence[int]) -> Recording | None:
        """Start recording this construct, if it is due. `finish` must follow."""
        if not clauses.is_plain:
            return None
        key = hash((region, *geometry, *[i[:4] for i in clauses.listed if not is_literal(i)]))
        if self._context.hub:
            key = hash((key, self._trace() and (threading.get_native_id(), clauses.site)))
        sightings = self._sightings
        if len(sightings) > _MOST_SIGHTINGS:
            sightings.clear()
        seen = sightings[key] = sightings.get(key, 0) + 1
        # The 2nd, 4th, 8th... time, so that recordings that prove no use become rare.
        if seen == 1 or seen & (seen - 1):
            return None
        script = self._script()
        watched = self._watched(script)
        recording = Recording(clauses, region, geometry, key, watched=watched, script=script)
        with self._table.lock:
            self._recordings.add(recording)
        this_thread.recording, this_thread.copies = recording, recording.before
        return recording

    def finish(self, recording: Recording, succeeded: bool) -> None:
        this_thread.recording = this_thread.copies = None
        context, plan = self._context, None
        with self._table.lock:
            self._recordings.discard(recording)
            try:
                for memory in recording.own_memory():
                    memory.report_deletion()
                usable = succeeded and recording.watched == self._watched(recording.script)
                if usable and not (context.closed or _calls.any_has_failed()):
                    plan = recording.plan(context)
            finally:
                if not (plan and self._install(plan)):
                    recording.release()

    def claim(self, items: Sequence[MapItem]) -> contextlib.AbstractContextManager[None]:
        return self._claimed(items) if self._plans else _NOTHING

    def added(self, mapping: Mapping) -> None:
        if recording := self._note(mapping.reach):
            recording.created.append(mapping)
        if self._plans:
            self._blockers[mapping] = self._newest
            self._block([mapping.reach], 1, self._newest)

    def removed(self, mapping: Mapping, successor: Mapping | None) -> None:
        if recording := self._note(mapping.reach):
            recording.removed.append(mapping)
        self._block([mapping.reach], -1, self._blockers.pop(mapping, 0))
        if successor and successor.base < mapping.reach[0]:
            # It stood between these pointers and the mapping to which they lead from now on.
            self._invalidate((successor.base, mapping.reach[0]))

    def attached(self, pointer: int) -> None:
        self._invalidate((pointer, pointer + POINTER_SIZE))

    def forget(self) -> None:
        for recording in self._recordings:
            recording.foreign.append((-1 << 63, 1 << 64))
        self._sightings.clear()
        self._blockers.clear()
        while self._plans:
            self._retire_oldest()

    def end(self, plan: Plan, trace_id: int, error: BaseException | None) -> None:
        """End a flight that was adopted, as its region would have ended in Python."""
        with plan.script.resumed(trace_id) if plan.script else _NOTHING:
            self._land(plan, failed=error is not None)
            if error:
                raise error

    def _land(self, plan: Plan, failed: bool) -> None:
        items = plan.recording.held
        if failed:
            items = [item._replace(flags=item.flags & ~FROM) for item in items]
        with self._table.lock:
            flight = plan.adopted.pop()
            flight.done = True
            flight.release()
            self._release_if_unused(plan)
        try:
            self._table.exit(items, lenient=True)
        finally:
            call_all(memory.close for memory in plan.recording.private)

    def _trace(self) -> Trace | None:
        if (hub := self._context.hub) is None or self._context.sentry:
            return None
        from pyoffload.openmp._scripts import only_trace

        return only_trace(hub)

    def _script(self) -> Script | None:
        hub, trace = self._context.hub, self._trace()
        if not (hub and trace and hub.region):
            return None
        from pyoffload.openmp._scripts import Script

        return Script(trace, hub, hub.region)

    def _watched(self, script: Script | None) -> bool:
        """Whether anyone but the script's trace must see the steps."""
        if script:
            return script.trace is not self._trace()
        return bool(self._context.hub or self._context.sentry)

    @contextlib.contextmanager
    def _claimed(self, items: Sequence[MapItem]) -> Iterator[None]:
        ranges = list(item_ranges(items))
        if len(ranges) > _MOST_RANGES:
            ranges = [(min(ranges)[0], max(end for _, end in ranges))]
        try:
            self._block(ranges, 1, self._newest)
            yield
        finally:
            self._block(ranges, -1, self._newest)

    def _note(self, changed: Range) -> Recording | None:
        """Tell the other threads' recordings of a change, and return this thread's."""
        if not self._recordings:
            return None
        own: Recording | None = this_thread.recording
        for recording in self._recordings - {own}:
            if len(recording.foreign) < _MOST_RANGES:
                recording.foreign.append(changed)
            else:
                recording.foreign[0] = -1 << 63, 1 << 64
        return own if own in self._recordings else None

    def _invalidate(self, changed: Range) -> None:
        self._note(changed)
        self._block([changed], -1, 0)

    def _install(self, plan: Plan) -> bool:
        _live[plan.serial] = self, plan  # First, since another thread may replay it at once.
        if not standin("replay_install")(self._number, plan.struct):
            del _live[plan.serial]
            return False
        self._plans[plan.serial] = plan
        self._newest = plan.serial
        self._scratch += plan.scratch
        while len(self._plans) > _MOST_PLANS or self._scratch > _MOST_SCRATCH:
            self._retire_oldest()
        return True

    def _block(self, ranges: Sequence[Range], change: int, since: int) -> None:
        if self._plans:
            words = c_words([edge for pair in ranges for edge in pair])
            if standin("replay_block")(self._number, words, len(ranges), change, since):
                self._read_news()

    def _retire_oldest(self) -> None:
        standin("replay_retire")(self._number, next(iter(self._plans.values())).struct)
        self._read_news()

    def _read_news(self) -> None:
        while serial := standin("replay_news")(self._number):
            plan = _live[serial][1]
            flights = plan.take_flights()
            for _ in range(flights):
                # Closing the device waits for it, as for any kernel. `hold` would refuse by then.
                plan.adopted.append(Use((self._context,)))
                self._context.users.add(plan.adopted[-1])
            if plan.stale and serial in self._plans:
                del self._plans[serial]
                self._scratch -= plan.scratch
                if plan.hits > 1:
                    self._sightings[plan.recording.key] = 1
            for _ in range(flights):
                self._adopt(plan.recording)
            self._release_if_unused(plan)

    def _adopt(self, flight: Recording) -> None:
        for memory in flight.own_memory():
            memory.reopen()
        own, this_thread.recording = this_thread.recording, None
        try:
            self._table.readmit(flight.created, flight.held)
        finally:
            this_thread.recording = own

    def _release_if_unused(self, plan: Plan) -> None:
        if plan.stale and not plan.adopted and plan.serial in _live:
            del _live[plan.serial]
            plan.recording.release()


def recording_of(serial: int) -> Recording:
    """Return the recording behind a plan that is in flight."""
    return _live[serial][1].recording


def postpone(error: BaseException) -> int:
    """Keep a relayed launch's error until its flight has landed. Return the status for C."""
    _postponed.error = error
    return 1


def end_of_replay(serial: int, adopted: int, status: int, trace_id: int) -> None:
    """Serve a replay that C could not finish by itself."""
    error = None
    if status:
        error = vars(_postponed).pop("error", None) or BackendError(
            f"the backend failed with status {status} while it repeated a construct",
            remedy="set PYOFFLOAD_REPLAY=0 to see its own message",
        )
    if adopted:
        replayer, plan = _live[serial]
        replayer.end(plan, trace_id, error)
    elif error:
        raise error
