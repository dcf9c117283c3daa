"""Which queued work the program has waited for, whatever happens to have finished.

Each operation has a clock: for every queue, the tick of the last work that is certain to end before
it does. The host has one too, of what any thread has waited for. Waits cross devices, so this
belongs to the process. It costs nothing until a strict device starts it.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping


class Timeline:
    """One queue, as clocks know it. It holds the host's tick, so that both go with the queue."""

    def __init__(self, queue_id: int) -> None:
        self.queue_id = queue_id
        self.awaited = 0


Clock = Mapping[Timeline, int]

is_running = False
_ticks = itertools.count(1)
_lock = threading.Lock()


def start() -> None:
    global is_running
    is_running = True


def tick() -> int:
    return next(_ticks)


def advanced(clock: Clock, queue: Timeline, awaited: Clock) -> Clock:
    """Return the clock of a queue's next operation, which may wait for another."""
    both = {q: max(clock.get(q, 0), awaited.get(q, 0)) for q in (*clock, *awaited)}
    return {**{q: at for q, at in both.items() if at > q.awaited}, queue: tick()}


def note_wait(clock: Clock) -> None:
    """The host has seen the end of the operation that has this clock."""
    if clock:
        with _lock:
            for queue, at in clock.items():
                queue.awaited = max(queue.awaited, at)


def has_passed(queue: Timeline, at: int, clock: Clock) -> bool:
    return at <= max(queue.awaited, clock.get(queue, 0))
