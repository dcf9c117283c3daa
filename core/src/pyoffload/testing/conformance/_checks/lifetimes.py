"""Queued work keeps what it uses alive."""

from __future__ import annotations

import gc
import os
import signal
import weakref

from pyoffload.errors import ClosedError
from pyoffload.testing.conformance._kernels import churn, churned, noise, words, words_in
from pyoffload.testing.conformance._outcomes import expect, expect_equal, raises
from pyoffload.testing.conformance._rig import Rig


def a_dropped_host_array_lasts_until_its_copy(rig: Rig) -> None:
    queue, buffer, data = rig.queue(), rig.allocate(4000), words(*range(1000))
    alive = weakref.ref(data)
    with rig.hold(queue):
        buffer.write(data, queue=queue)
        del data
        gc.collect()
        expect(alive(), "the array was freed before its copy ran")
    queue.close()
    expect_equal("the buffer", words_in(buffer), words(*range(1000)))
    gc.collect()
    expect(not alive(), "the array is still held after its copy")


def a_dropped_buffer_is_not_reused_early(rig: Rig) -> None:
    queue, seen = rig.queue(), bytearray(256)
    buffer = rig.device.allocate(256)
    buffer.write(noise(256))
    with rig.hold(queue):
        rig.device.copy(seen, buffer, queue=queue)
        del buffer
        gc.collect()
        rig.upload(bytes(256))
    queue.synchronize()
    expect_equal("the copy of the dropped buffer", seen, noise(256))


def closing_a_buffer_waits_for_its_work(rig: Rig) -> None:
    queue, state, seen = rig.queue(), rig.upload(words(1)), words(0)
    rig.churn(state, 3, rig.slow, queue)
    rig.device.copy(seen, state, queue=queue)
    state.close()
    expect_equal("the result after close", seen, words(churned(1, 3, rig.slow)))


def closing_a_library_waits_for_its_kernels(rig: Rig) -> None:
    library, queue, state = rig.new_library(), rig.queue(), rig.upload(words(1))
    churn(rig.kernel("conform_churn", library), state, 3, rig.slow, queue)
    library.close()
    expect_equal("the result after close", words_in(state), words(churned(1, 3, rig.slow)))


def unlocking_waits_for_queued_copies(rig: Rig) -> None:
    queue, state, seen = rig.queue(), rig.upload(words(1)), words(0)
    with rig.device.lock(seen):
        rig.churn(state, 3, rig.slow, queue)
        rig.device.copy(seen, state, queue=queue)
    expect_equal("the result after the unlock", seen, words(churned(1, 3, rig.slow)))


def a_queued_unmap_leaves_the_table_at_once_and_frees_later(rig: Rig) -> None:
    device, queue, state = rig.device, rig.queue(), words(1)
    before = device.memory_statistics().in_use
    device.map(to=state)
    with rig.hold(queue):
        rig.churn(state, 3, 1, queue)
        device.unmap(from_=state, queue=queue)
        expect(not device.mapped(state), "the array is still in the table")
        expect(device.memory_statistics().in_use > before, "its memory was freed too early")
    queue.synchronize()
    expect_equal("the array", state, words(churned(1, 3)))
    expect_equal("the bytes in use", device.memory_statistics().in_use, before)


def a_plain_unmap_waits_for_queued_kernels(rig: Rig) -> None:
    queue, state = rig.queue(), words(1)
    with rig.device.map(tofrom=state):
        rig.churn(state, 3, rig.slow, queue)
    expect_equal("the array", state, words(churned(1, 3, rig.slow)))


def closing_the_runtime_finishes_queued_work(rig: Rig) -> None:
    runtime, state = rig.new_runtime(), words(1)
    device = rig.device_in(runtime)
    kernel, queue = runtime.load(rig.binary).kernel("conform_churn", device), device.queue()
    with device.map(tofrom=state, queue=queue):
        churn(kernel, state, 3, rig.slow, queue)
    runtime.close()
    expect_equal("the array after close", state, words(churned(1, 3, rig.slow)))
    with raises(ClosedError, "using a device of a closed runtime"):
        device.allocate(4)


def use_after_fork_raises(rig: Rig) -> None:
    queue, buffer = rig.queue(), rig.upload(words(0))
    with rig.hold(queue):
        buffer.write(words(1), queue=queue)
        if not (child := os.fork()):
            unrefused = 3
            try:
                signal.alarm(int(rig.settings.timeout) + 1)
                for use in (queue.synchronize, queue.query, buffer.read):
                    try:
                        use()
                    except ClosedError:
                        unrefused -= 1
            finally:
                os._exit(unrefused)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    expect_equal("the uses that a forked child was not refused", status, 0)
    queue.synchronize()
    expect_equal("the parent's buffer", words_in(buffer), words(1))
