"""Repeating a task does not make the process grow.

These see what the process and its children hold. A discrete GPU's own memory is out of their sight.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pyoffload.errors import OutOfMemoryError
from pyoffload.rtl import Feature
from pyoffload.testing.conformance._kernels import churn, words
from pyoffload.testing.conformance._outcomes import Failed, Skipped
from pyoffload.testing.conformance._rig import Rig

_kept_until_exit: list[object] = []

_REPEATS = 4
_QUEUES = 200
_LEAST_STREAM = 200
"""In bytes. A driver that checks its handles may keep a smaller note of each dead one."""
_LARGE = 40 << 20
"""Above the size that malloc keeps for reuse."""
_SETTLE_SECONDS = 1.0
_MEMORY = "large buffers' worth of memory"


def freed_memory_is_returned(rig: Rig) -> None:
    device = rig.device
    try:
        device.allocate(_LARGE).close()
    except OutOfMemoryError as error:
        raise Skipped(f"the device is too small: {error.cause}") from None

    def task() -> None:
        with device.allocate(_LARGE) as buffer:
            device.fill(buffer, b"\x01")
        with contextlib.suppress(OutOfMemoryError):
            device.allocate(1 << 60)  # Failing makes the core empty its pools.

    _expect_no_growth(task, "allocating and freeing")


def closed_libraries_are_unloaded(rig: Rig) -> None:
    state = rig.upload(words(1))

    def task() -> None:
        with rig.runtime.load(rig.binary) as library:
            churn(rig.kernel("conform_churn", library), state, 3, 1, None)

    _expect_no_growth(task, "loading and closing a library")


def closed_queues_are_destroyed(rig: Rig) -> None:
    buffer = rig.allocate(4)

    def task() -> None:
        with rig.device.queue() as queue:
            buffer.write(words(1), queue=queue)
            queue.record().synchronize()

    _expect_no_growth(task, "using and closing a queue")


def native_queues_leave_nothing_in_the_driver(rig: Rig) -> None:
    """A stream holds no file and no thread, but every driver keeps some bytes for it."""
    rig.needs(Feature.QUEUES)
    backend, growth = rig.context.backend, []
    for _ in range(4):
        before = _heap_in_use()
        for _ in range(_QUEUES):
            backend.create_queue().close()
        growth.append((_heap_in_use() - before) // _QUEUES)
        if growth[-1] < _LEAST_STREAM:
            return
    raise Failed(f"each queue that was made and closed left about {min(growth)} bytes")


def a_closed_runtime_releases_its_device(rig: Rig) -> None:
    def task() -> None:
        with rig.new_runtime() as runtime:
            device = rig.device_in(runtime)
            device.map(to=words(1), queue=device.queue())

    _expect_no_growth(task, "opening and closing the device")


def exit_with_work_queued_is_clean(rig: Rig) -> None:
    """The suite lets the process exit right after this, and watches how."""
    device, rounds, state = rig.device, rig.slow, words(1)
    queue = device.queue()
    device.map(to=state, queue=queue)
    rig.churn(state, 3, rounds, queue)
    device.update(from_=state, queue=queue)


def exit_with_everything_open_is_clean(rig: Rig) -> None:
    for runtime in (rig.runtime, rig.open_runtime()):
        device, state = rig.device_in(runtime), words(1)
        queue, library = device.queue(), runtime.load(rig.binary)
        held = device.lock(state), device.map(to=state), device.allocate(64)
        churn(rig.kernel("conform_churn", library, device), state, 3, 1, queue)
        queue.record().synchronize()
        _kept_until_exit.append((runtime, queue, library, held))


def _heap_in_use() -> int:
    """Return the bytes that malloc has given out, and an estimate of Python's own."""

    class Statistics(ctypes.Structure):
        _fields_ = (
            ("other", ctypes.c_int * 7),
            ("in_use", ctypes.c_uint),
            ("rest", ctypes.c_int * 2),
        )

    gc.collect()
    in_use = 32 * sys.getallocatedblocks()
    if mallinfo := getattr(ctypes.CDLL(None), "mallinfo", None):
        mallinfo.restype = Statistics
        in_use += mallinfo().in_use
    return in_use


def _expect_no_growth(task: Callable[[], None], what: str) -> None:
    # A leak grows in every round. A driver that fills its caches and thread pools soon stops.
    task()
    for _ in range(2):
        before = _holdings()
        for _ in range(_REPEATS):
            task()
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (leaks := _leaks(before)) and time.monotonic() < deadline:
            time.sleep(0.1)
        if not leaks:
            return
    raise Failed(f"{what} {_REPEATS} times left {', '.join(leaks)}")


def _leaks(before: Counter[str]) -> list[str]:
    growth = _holdings() - before
    return [f"{count} more {kind}" for kind, count in growth.items() if count >= _REPEATS - 1]


def _holdings() -> Counter[str]:
    gc.collect()
    holdings: Counter[str] = Counter()
    resident = 0
    processes = [Path("/proc", str(os.getpid()))]
    for process in processes:
        with contextlib.suppress(OSError):  # It may end while we look.
            tasks = list((process / "task").iterdir())
            holdings["threads"] += len(tasks)
            holdings["open files"] += len(os.listdir(process / "fd"))
            regions = map(str.split, (process / "maps").read_text(errors="replace").splitlines())
            holdings["mapped files"] += len({region[4] for region in regions})
            resident += int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            for task in tasks:
                with contextlib.suppress(OSError):
                    processes += (Path("/proc", c) for c in (task / "children").read_text().split())
    holdings["processes"] = len(processes)
    holdings[_MEMORY] = resident // _LARGE
    return holdings
