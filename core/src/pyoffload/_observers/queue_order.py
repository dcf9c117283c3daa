"""Finds a copy or an unmap that is not ordered after another queue's work on the same memory."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device import caller, clocks
from pyoffload._device.resource import this_thread
from pyoffload._observers.findings import Finding

if TYPE_CHECKING:
    from pyoffload._device.observers import Use
    from pyoffload._device.worker import Worker
    from pyoffload._observers.findings import Findings

_MOST_PENDING = 1024


class _Pending(NamedTuple):
    tick: int
    use: Use
    location: caller.Location


class QueueOrder:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._pending: dict[tuple[clocks.Timeline, range, str], _Pending] = {}
        """By queue, device addresses and kind of use, the last work that nobody has waited for."""
        self._lock = threading.Lock()
        clocks.start()

    def note(self, use: Use, queue: Worker | None) -> None:
        """The work is about to be queued, or done at once."""
        if not (queue or self._pending) or not (location := caller.python_location()).file:
            return
        with self._lock:
            earlier = self._conflict(use, queue) if use.access != "kernel" else None
            if queue:
                self._pending[queue.timeline, use.addresses, use.access] = _Pending(
                    clocks.tick(), use, location
                )
                if len(self._pending) > _MOST_PENDING:
                    del self._pending[next(iter(self._pending))]
        if earlier:
            self._findings.add(_finding(use, queue, location, *earlier))

    def forget(self, addresses: range | None = None) -> None:
        """That memory is gone, or with None, every queue has been waited for."""
        with self._lock:
            for key in [k for k in self._pending if addresses is None or k[1].start in addresses]:
                del self._pending[key]

    def _conflict(self, use: Use, queue: Worker | None) -> tuple[int, _Pending] | None:
        found, own = None, queue or this_thread.worker
        for key, pending in list(self._pending.items()):
            other, addresses, access = key
            if clocks.has_passed(other, pending.tick, {}):
                del self._pending[key]
            elif (
                max(addresses.start, use.addresses.start) < min(addresses.stop, use.addresses.stop)
                and not access == use.access == "read"
                and not (
                    own
                    and (own.timeline is other or clocks.has_passed(other, pending.tick, own.clock))
                )
            ):
                found = other.queue_id, pending
        return found


def _finding(
    use: Use, queue: Worker | None, location: caller.Location, other: int, earlier: _Pending
) -> Finding:
    wait = "`queue.wait(other)`" if queue else "`other.synchronize()`"
    return Finding(
        "not_waited_for",
        "warning",
        "",
        location,
        f"{use.what}{f' on queue {queue.id}' if queue else ''} may run before {earlier.use.what}, "
        f"which uses the same memory and was put on queue {other} at {earlier.location}",
        f"nothing has waited for that queue, so call {wait} first",
        written_at=earlier.location,
    )
