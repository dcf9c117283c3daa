"""Work on a queue runs in order, while the caller goes on.

A gate shows that a call does not block. A slow kernel shows that the device does not run ahead.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
import time
from typing import TYPE_CHECKING

from pyoffload._api.device import state_of_device
from pyoffload.rtl import Feature, Launch
from pyoffload.testing.conformance._kernels import churned, noise, ramp, saxpy, words, words_in
from pyoffload.testing.conformance._outcomes import Failed, expect, expect_equal, raises
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload import Device


def a_new_queue_is_idle(rig: Rig) -> None:
    queue = rig.queue()
    expect(queue.query(), "a new queue is busy")
    queue.synchronize(timeout=0)


def every_kind_of_work_is_queued_without_blocking(rig: Rig) -> None:
    device, kernel, queue = rig.device, rig.kernel("conform_saxpy"), rig.queue()
    x, y, copy = rig.allocate(400), ramp(100), rig.allocate(400)
    seen: list[object] = []
    with rig.hold(queue):
        device.fill(copy, ramp(1, 0, 3), queue=queue)
        device.copy(x, copy, queue=queue)
        with device.map(tofrom=y, queue=queue):
            saxpy(kernel, 2, x, y, 100, queue)
        queue.call(lambda: seen.append(y[:]))
        expect(not queue.query(), "the queue is idle while it is held")
        expect_equal("the array while the queue is held", (y, seen), (ramp(100), []))
    queue.synchronize()
    expect_equal("what the host call saw", seen, [ramp(100, 1, 6)])


def launches_run_in_order_with_their_own_arguments(rig: Rig) -> None:
    queue, state = rig.queue(), rig.upload(words(1))
    rig.churn(state, 0, rig.slow, queue)
    for step in range(1, 200):
        rig.churn(state, step, 1, queue)
    queue.synchronize()
    expected = functools.reduce(churned, range(1, 200), churned(1, 0, rig.slow))
    expect_equal("the state", words_in(state), words(expected))


def copies_and_fills_wait_for_a_kernel(rig: Rig) -> None:
    device, queue = rig.device, rig.queue()
    state, copy = rig.upload(words(1)), rig.upload(words(0))
    seen = [words(0) for _ in range(3)]
    rig.churn(state, 3, rig.slow, queue)
    device.copy(seen[0], state, queue=queue)
    device.copy(copy, state, queue=queue)
    device.fill(state, words(8), queue=queue)
    device.copy(seen[1], state, queue=queue)
    device.copy(state, words(9), queue=queue)
    device.copy(seen[2], state, queue=queue)
    queue.synchronize()
    result = words(churned(1, 3, rig.slow))
    expect_equal("the copies to the host", seen, [result, words(8), words(9)])
    expect_equal("the copy on the device", words_in(copy), result)
    expect_equal("the state", words_in(state), words(9))


def a_kernel_waits_for_a_large_copy(rig: Rig) -> None:
    queue, data = rig.queue(), bytes(8 << 20) + words(5).tobytes()
    buffer = rig.allocate(len(data))
    buffer.write(data, queue=queue)
    rig.churn(buffer[-4:], 3, 1, queue)
    queue.synchronize()
    expect_equal("the last word", words_in(buffer[-4:]), words(churned(5, 3)))


def a_queued_upload_reads_the_host_when_its_turn_comes(rig: Rig) -> None:
    device, queue, relay = rig.device, rig.queue(), words(0)
    state, copy = rig.upload(words(1)), rig.upload(words(0))
    rig.churn(state, 3, rig.slow, queue)
    device.copy(relay, state, queue=queue)
    device.copy(copy, relay, queue=queue)
    queue.synchronize()
    expect_equal("what went through the host", words_in(copy), words(churned(1, 3, rig.slow)))


def a_fill_of_an_odd_pattern_is_in_order(rig: Rig) -> None:
    queue, buffer, seen = rig.queue(), rig.upload(bytes(30_000)), bytearray(30_000)
    rig.churn(buffer, 3, rig.slow, queue)
    rig.device.fill(buffer, b"abc", queue=queue)
    rig.device.copy(seen, buffer, queue=queue)
    queue.synchronize()
    expect_equal("the buffer", seen, b"abc" * 10_000)


def a_host_call_runs_between_its_neighbours(rig: Rig) -> None:
    device, queue = rig.device, rig.queue()
    state, relay = rig.upload(words(1)), words(0)

    def flip() -> None:
        time.sleep(0.02)
        relay[0] ^= 0xFF

    rig.churn(state, 3, rig.slow, queue)
    device.copy(relay, state, queue=queue)
    queue.call(flip)
    device.copy(state, relay, queue=queue)
    queue.synchronize()
    expect_equal("the state", words_in(state), words(churned(1, 3, rig.slow) ^ 0xFF))


def maps_and_updates_are_in_order(rig: Rig) -> None:
    device, queue, state = rig.device, rig.queue(), words(1)
    seen: list[int] = []
    with device.map(tofrom=state, queue=queue):
        rig.churn(state, 3, rig.slow, queue)
        device.update(from_=state, queue=queue)
        queue.call(lambda: seen.append(state[0]))
        queue.call(state.__setitem__, 0, 5)
        device.update(to=state, queue=queue)
        rig.churn(state, 7, 1, queue)
    queue.synchronize()
    expect_equal("the update from the device", seen, [churned(1, 3, rig.slow)])
    expect_equal("the array after the unmap", state, words(churned(5, 7)))


def query_is_false_until_the_last_operation_ends(rig: Rig) -> None:
    queue, state, seen = rig.queue(), rig.upload(words(1)), words(0)
    rig.churn(state, 3, rig.slow, queue)
    rig.device.copy(seen, state, queue=queue)
    while not queue.query():
        time.sleep(0.001)
    expect_equal("the result when query was true", seen, words(churned(1, 3, rig.slow)))


def query_is_false_during_a_host_call(rig: Rig) -> None:
    queue, barrier = rig.queue(), threading.Barrier(2, timeout=rig.settings.timeout)
    queue.call(lambda: (barrier.wait(), barrier.wait()))
    barrier.wait()
    busy = not queue.query()
    barrier.wait()
    expect(busy, "query was true while the last operation was running")


def synchronizing_twice_is_harmless(rig: Rig) -> None:
    queue, buffer = rig.queue(), rig.allocate(64)
    for seed in range(3):
        buffer.write(noise(64, seed), queue=queue)
        queue.synchronize()
        queue.synchronize()
        expect(queue.query(), "the queue is busy after synchronize")
        expect_equal("the buffer", buffer.read(), noise(64, seed))


def synchronize_times_out(rig: Rig) -> None:
    queue, buffer = rig.queue(), rig.upload(words(0))
    with rig.hold(queue):
        buffer.write(words(1), queue=queue)
        with raises(TimeoutError, "synchronizing a held queue"):
            queue.synchronize(timeout=0.02)
    queue.synchronize()
    expect_equal("the buffer after the timeout", words_in(buffer), words(1))


def ctrl_c_interrupts_synchronize(rig: Rig) -> None:
    queue, buffer = rig.queue(), rig.upload(words(0))
    with rig.hold(queue):
        buffer.write(words(1), queue=queue)
        with raises(KeyboardInterrupt, "Ctrl-C during synchronize"):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            queue.synchronize()
    queue.synchronize()
    expect_equal("the buffer after Ctrl-C", words_in(buffer), words(1))


def a_held_queue_holds_nothing_else(rig: Rig) -> None:
    held, free = rig.queue(), rig.queue()
    waiting, state = rig.upload(words(1)), rig.upload(words(1))
    with rig.hold(held):
        rig.churn(waiting, 2, 1, held)
        rig.churn(state, 3, 1, free)
        free.synchronize()
        rig.churn(state, 4)
        expect_equal("the other work", words_in(state), words(churned(churned(1, 3), 4)))
        expect_equal("the held work", words_in(waiting), words(1))


def the_device_synchronizes_all_its_queues(rig: Rig) -> None:
    results = [words(index) for index in range(3)]
    for state in results:
        queue = rig.queue()
        with rig.device.map(tofrom=state, queue=queue):
            rig.churn(state, 3, rig.slow // 2, queue)
    rig.device.synchronize()
    expected = [words(churned(index, 3, rig.slow // 2)) for index in range(3)]
    expect_equal("the results", results, expected)


def closing_a_queue_finishes_its_work(rig: Rig) -> None:
    state, seen = rig.upload(words(1)), words(0)
    with rig.device.queue() as queue:
        rig.churn(state, 3, rig.slow, queue)
        rig.device.copy(seen, state, queue=queue)
    expect_equal("the result after close", seen, words(churned(1, 3, rig.slow)))


def a_long_queue_drains(rig: Rig) -> None:
    """It holds more operations than a driver's pool of events is likely to."""
    queue, state, seen = rig.queue(), rig.upload(words(1)), words(*[0] * 300)
    rig.churn(state, 0, rig.slow, queue)
    expected = words(churned(1, 0, rig.slow))
    for index in range(len(seen)):
        rig.device.copy(memoryview(seen)[index : index + 1], state, queue=queue)
        rig.churn(state, index, 1, queue)
        expected.append(churned(expected[-1], index))
    queue.synchronize()
    expect_equal("the states", seen, expected[:-1])


def a_copy_to_another_of_its_devices_is_in_order(rig: Rig) -> None:
    _copy_there_and_back(rig, rig.sibling)


def a_copy_to_another_plugin_is_in_order(rig: Rig) -> None:
    _copy_there_and_back(rig, rig.stranger)


def a_native_queue_waits_for_another_on_the_device(rig: Rig) -> None:
    """The core asks for this only when the awaited work is under way, so try several times."""
    rig.needs(Feature.QUEUES)
    for _ in range(3):
        state, seen = rig.upload(words(1)), words(0)
        first, second = rig.queue(), rig.queue()
        rig.churn(state, 3, rig.slow, first)
        second.wait(first)
        rig.device.copy(seen, state, queue=second)
        first.close()
        second.synchronize()
        expect_equal("the copy after the wait", seen, words(churned(1, 3, rig.slow)))


def a_native_queue_tells_whether_it_is_done(rig: Rig) -> None:
    """The core trusts callbacks more than `test`, so this check calls the backend itself."""
    rig.needs(Feature.QUEUES)
    backend, state, seen = (
        state_of_device(rig.device).context().backend,
        rig.upload(words(1)),
        words(0),
    )
    module = rig.keep(contextlib.closing(backend.load(rig.library.images(rig.device)[0])))
    queue = rig.keep(contextlib.closing(backend.create_queue()))
    if not (kernel := module.kernel("conform_churn")):
        raise Failed("the module has no conform_churn")
    launch = Launch("PII", [state.address, 3, rig.slow], (1, 1, 1), (1, 1, 1))
    backend.launch(kernel, launch, queue)
    backend.copy(seen.buffer_info()[0], state.address, 4, "to_host", queue)
    while not queue.test():
        time.sleep(0.001)
    expect_equal("the result when test was true", seen, words(churned(1, 3, rig.slow)))
    for _ in range(2):
        queue.synchronize()
        expect(queue.test(), "test is false after synchronize")


def _copy_there_and_back(rig: Rig, other: Device) -> None:
    device, queue = rig.device, rig.queue()
    state, back, there = rig.upload(words(1)), rig.upload(words(0)), rig.upload(words(0), other)
    rig.churn(state, 3, rig.slow, queue)
    device.copy(there, state, queue=queue)
    device.copy(back, there, queue=queue)
    rig.churn(back, 5, 1, queue)
    queue.synchronize()
    expect_equal("the state", words_in(back), words(churned(churned(1, 3, rig.slow), 5)))
