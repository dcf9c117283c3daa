"""OpenACC's numbered queues. Each device has its own numbers, which all threads share.

kernel.launch(x, queue=acc.queue(device, 1))
acc.wait(device, 1)
"""

from __future__ import annotations

import functools
import operator
import threading

from pyoffload._api.device import Device, state_of_device
from pyoffload._api.queue import Queue, state_of_queue
from pyoffload._device.resource import call_all
from pyoffload.errors import ArgumentError

__all__ = [
    "DEFAULT",
    "NOVAL",
    "SYNC",
    "get_default_async",
    "queue",
    "set_default_async",
    "test",
    "test_all",
    "wait",
    "wait_all",
    "wait_all_async",
    "wait_async",
]

NOVAL = -1
"""The calling thread's default queue. At first that is DEFAULT."""
SYNC = -2
"""No queue: the work is done before the call returns."""
DEFAULT = -3
"""The first default queue of every thread. It has no number, and is not queue 0."""


class _Unset(int):
    """Equal to NOVAL, but `set_default_async` can tell it from NOVAL, and so can restore it."""


class _Default(threading.local):
    number: int = _Unset(NOVAL)


_default = _Default()


def queue(device: Device, number: int = NOVAL) -> Queue | None:
    """Return what to pass as `queue=`. A queue is made on first use; SYNC gives None."""
    number = _resolved(number)
    if number == SYNC:
        return None
    numbered = _numbered(device)
    with state_of_device(device).opening:
        if (found := _used(device, number)) is None:
            found = numbered[number] = device.queue()
        return found


def get_default_async() -> int:
    """Return the number that NOVAL stands for on this thread, or NOVAL until one is set."""
    return _default.number


def set_default_async(number: int) -> None:
    """Make NOVAL stand for `number` on this thread. DEFAULT resets it; NOVAL changes nothing."""
    if isinstance(number, _Unset):
        _default.number = number
    elif (checked := _checked(number)) != NOVAL:
        _default.number = checked


def test(device: Device, number: int = NOVAL) -> bool:
    """Return whether a queue has finished. One that was never used has."""
    used = _used(device, number)
    return used is None or used.query()


def test_all(device: Device) -> bool:
    finished: list[bool] = []
    call_all(functools.partial(_query_into, finished, used) for used in _all(device))
    return all(finished)


def wait(device: Device, *numbers: int) -> None:
    """Wait for the queues named, or for all if none is. Each is visited before any error."""
    chosen = [_used(device, number) for number in numbers] if numbers else _all(device)
    call_all(used.synchronize for used in chosen if used)


def wait_all(device: Device) -> None:
    wait(device)


def wait_async(device: Device, earlier: int, later: int) -> None:
    """Make the later work of queue `later` follow the present work of `earlier`.

    It blocks only when `later` is SYNC.
    """
    _order(device, [_used(device, earlier)], later)


def wait_all_async(device: Device, later: int) -> None:
    """Make the later work of queue `later` follow the present work of every queue."""
    _order(device, [*_all(device)], later)


def _order(device: Device, earlier: list[Queue | None], later: int) -> None:
    if _resolved(later) == SYNC:
        call_all(used.synchronize for used in earlier if used)
        return
    for used in earlier:
        if used and (follower := queue(device, later)) and follower is not used:
            follower.wait(used)


def _query_into(finished: list[bool], used: Queue) -> None:
    finished.append(used.query())


def _used(device: Device, number: int) -> Queue | None:
    found = _numbered(device).get(_resolved(number))
    return found if found and not state_of_queue(found).closed else None


def _all(device: Device) -> list[Queue]:
    return [q for q in list(_numbered(device).values()) if not state_of_queue(q).closed]


def _numbered(device: Device) -> dict[int, Queue]:
    if not isinstance(device, Device):
        raise ArgumentError(f"{device!r} is no device", remedy="pass the device, then the numbers")
    return state_of_device(device).context().numbered_queues


def _resolved(number: int) -> int:
    if (number := _checked(number)) != NOVAL:
        return number
    return DEFAULT if _default.number == NOVAL else _default.number


def _checked(number: int) -> int:
    try:
        if (checked := operator.index(number)) >= DEFAULT:
            return checked
    except TypeError:
        pass
    raise ArgumentError(
        f"{number!r} is no queue number", remedy="pass 0 or more, NOVAL, SYNC or DEFAULT"
    )
