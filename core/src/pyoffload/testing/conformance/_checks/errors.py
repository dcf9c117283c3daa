"""A failure is a typed error, and the device stays usable."""

from __future__ import annotations

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_float, c_int32
from pathlib import Path

from pyoffload.errors import (
    ArgumentError,
    ClosedError,
    MappingError,
    OffloadError,
    OutOfMemoryError,
    QueueError,
    SymbolError,
)
from pyoffload.testing.conformance._kernels import churn, churned, words, words_in
from pyoffload.testing.conformance._outcomes import expect_equal, raises
from pyoffload.testing.conformance._rig import Rig


def too_much_memory_is_out_of_memory(rig: Rig) -> None:
    device = rig.device
    with raises(OutOfMemoryError, "allocating an exabyte"):
        device.allocate(1 << 60)
    _expect_usable(rig)


def a_missing_kernel_is_a_symbol_error(rig: Rig) -> None:
    library, device = rig.library, rig.device
    with raises(SymbolError, "asking for a missing kernel"):
        library.kernel("no_such_kernel", device)
    _expect_usable(rig)


def a_truncated_image_is_refused(rig: Rig) -> None:
    device, whole = rig.device, Path(rig.kernels_file).read_bytes()
    with raises(OffloadError, "running the first eighth of an image"):
        library = rig.keep(rig.runtime.load(whole[: len(whole) // 32 * 4]))
        churn(library.kernel("conform_churn", device), rig.upload(words(1)), 3, 1, None)
    _expect_usable(rig)


def an_oversized_group_runs_or_is_refused(rig: Rig) -> None:
    kernel, y = rig.kernel("conform_saxpy"), rig.upload(words(0))
    with contextlib.suppress(OffloadError):
        kernel.launch(c_float(2), y, y, c_int32(0), groups=1, group_size=1 << 20)
    _expect_usable(rig)


def bad_arguments_never_reach_the_device(rig: Rig) -> None:
    kernel, closed = rig.kernel("conform_churn"), rig.allocate(4)
    closed.close()
    with raises(MappingError, "passing an unmapped array", "argument 1"):
        churn(kernel, words(1), 3, 1, None)
    with raises(ClosedError, "passing a closed buffer", "argument 1"):
        churn(kernel, closed, 3, 1, None)
    with raises(ArgumentError, "a copy between unequal sizes"):
        rig.allocate(8).write(words(1))


def a_queue_failure_names_its_origin_and_skips_later_work(rig: Rig) -> None:
    queue, state = rig.queue(), rig.upload(words(1))
    rig.churn(state, 3, rig.slow, queue)
    # The origin is the nearest frame outside pyoffload, so queue the call from one.
    exec(compile("queue.call(fail)", "program.py", "exec"), {"queue": queue, "fail": _fail})
    rig.churn(state, 5, 1, queue)
    with raises(QueueError, "synchronizing after a failure", "_fail", "program.py:1", "on purpose"):
        queue.synchronize()
    expect_equal("the state", words_in(state), words(churned(1, 3, rig.slow)))


def a_queue_is_usable_after_its_failure_is_raised(rig: Rig) -> None:
    queue, state = rig.queue(), rig.upload(words(1))
    queue.call(_fail)
    with raises(QueueError, "polling after a failure"):
        while not queue.query():
            time.sleep(0.001)
    queue.synchronize()
    rig.churn(state, 3, 1, queue)
    queue.synchronize()
    expect_equal("the state", words_in(state), words(churned(1, 3)))


def a_failure_reaches_the_queues_that_wait_for_it(rig: Rig) -> None:
    failing, waiting, unrelated = rig.queue(), rig.queue(), rig.queue()
    states = rig.upload(words(1, 1))
    with rig.hold(failing):
        failing.call(_fail)
        waiting.wait(event := failing.record())
        rig.churn(states, 3, 1, waiting)
        rig.churn(states[4:], 3, 1, unrelated)
    for each in (waiting, event):
        with raises(QueueError, f"synchronizing {each!r} after the failure", "on purpose"):
            each.synchronize()
    unrelated.synchronize()
    expect_equal("the skipped and the unrelated work", words_in(states), words(1, churned(1, 3)))


def a_failure_wakes_every_waiter(rig: Rig) -> None:
    queue, pool = rig.queue(), rig.keep(ThreadPoolExecutor(3))
    with rig.hold(queue):
        queue.call(_fail)
        waiters = [pool.submit(queue.record().synchronize) for _ in range(3)]
        time.sleep(0.02)
    for waiter in waiters:
        with raises(QueueError, "waiting behind a failure"):
            waiter.result()


def a_skipped_unmap_still_frees(rig: Rig) -> None:
    device, queue, state = rig.device, rig.queue(), words(1)
    before = device.memory_statistics().in_use
    queue.call(_fail)
    with device.map(tofrom=state, queue=queue):
        rig.churn(state, 3, 1, queue)
    with raises(QueueError, "synchronizing after a failure"):
        queue.synchronize()
    expect_equal("the array", state, words(1))
    expect_equal("the bytes in use", device.memory_statistics().in_use, before)


def a_reset_starts_afresh(rig: Rig) -> None:
    runtime = rig.new_runtime()
    device = rig.device_in(runtime)
    kernel, old = runtime.load(rig.binary).kernel("conform_churn", device), device.allocate(4)
    device.reset()
    with raises(ClosedError, "using a buffer from before the reset"):
        old.read()
    state = rig.upload(words(1), device)
    churn(kernel, state, 3, 1, None)
    expect_equal("the result after the reset", words_in(state), words(churned(1, 3)))


def _fail() -> None:
    raise RuntimeError("this call fails on purpose")


def _expect_usable(rig: Rig) -> None:
    state = rig.upload(words(1))
    rig.churn(state, 3)
    expect_equal("a result after the error", words_in(state), words(churned(1, 3)))
