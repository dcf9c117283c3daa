"""The backend's own queues and C functions, driven directly, so that the core hides no fault.

No probe follows a copy to pageable memory, because real drivers block in those.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

from pyoffload._engine.engine import constant, ffi
from pyoffload._engine.items import FROM, LITERAL, TO
from pyoffload.errors import BackendError
from pyoffload.rtl import Feature, Launch
from pyoffload.testing.conformance._kernels import REGION, churned, words, words_in
from pyoffload.testing.conformance._outcomes import (
    Failed,
    Unsupported,
    expect,
    expect_equal,
    raises,
)
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload.rtl import NativeQueue

_ONE = (1, 1, 1)
_PARAMETER = 0x20
_ATTEMPTS = 3
_EARLY = 0.9
"""The share of a kernel's time that a wait may still take, once the kernel is said to be done."""


def test_is_false_while_a_kernel_runs(rig: Rig) -> None:
    def poll(queue: NativeQueue) -> None:
        while not queue.test():
            time.sleep(0.001)

    _expect_to_wait(rig, poll, "test was true")


def a_callback_waits_for_a_kernel(rig: Rig) -> None:
    _expect_to_wait(rig, _await_callback, "the callback came")


def synchronize_waits_for_a_kernel(rig: Rig) -> None:
    _expect_to_wait(rig, lambda queue: queue.synchronize(), "synchronize returned")


def the_c_wait_waits_for_a_kernel(rig: Rig) -> None:
    ops = rig.context.native_ops
    if not (ops and ops.wait):
        raise Unsupported("the backend has no native wait")
    function = ffi.cast("int(*)(uintptr_t, uintptr_t)", ops.wait)

    def wait(queue: NativeQueue) -> None:
        expect_equal("the status of the wait", function(ops.state, queue.handle), 0)

    _expect_to_wait(rig, wait, "the native wait returned")


def a_construct_maps_launches_and_copies_back(rig: Rig) -> None:
    """This is the path of a compiled OpenMP program, which uses whatever `native_ops` offers."""
    context, key = rig.context, id(rig)
    engine = context.engine
    context.bind(key, rig.loaded(REGION), "FIRST")
    rig.cleanup.callback(context.unbind, key)
    for value in (5, 0x0123_4567_89AB_CDEF):
        result = ffi.new("uint64_t[]", [1, 2])
        host = int(ffi.cast("uintptr_t", result))
        fields = (value, value, 8, LITERAL | _PARAMETER), (host, host, 16, TO | FROM | _PARAMETER)
        call, items = engine.new_call(), ffi.new("struct engine_item[]", fields)
        call.construct, call.items, call.count = constant("TARGET"), items, len(fields)
        call.launch.groups = call.launch.group_size = 0, 1, 1
        engine.lib.engine_find_kernel(engine.pointer, key, ffi.addressof(call, "kernel"))
        engine.lib.engine_perform(call)
        engine.check(call)
        expect_equal("what the region left", list(result), [1, value + 1])


def a_handle_is_stable(rig: Rig) -> None:
    if not _queue(rig).handle:
        raise Unsupported("the backend's queues have no handle")
    queue, state = rig.queue(), rig.upload(words(1))
    handle = queue.handle
    rig.churn(state, 3, 1, queue)
    queue.synchronize()
    expect_equal("the handle after some work", queue.handle, handle)
    expect(rig.queue().handle != handle, "two queues have one handle")


def a_wrapped_stream_is_shared_and_left_alive(rig: Rig) -> None:
    theirs, state = _queue(rig), rig.upload(words(1))
    if not (theirs.handle and (wrapped := rig.context.backend.wrap_queue(theirs.handle))):
        raise Unsupported("the backend cannot wrap a stream")
    wrapped.close()
    with rig.device.queue(handle=theirs.handle) as queue:
        _churn(rig, theirs, state.address, 3, rig.slow)
        rig.churn(state, 5, 1, queue)
        queue.flush()
        _churn(rig, theirs, state.address, 7, rig.slow)
        queue.synchronize()
        expected = churned(churned(churned(1, 3, rig.slow), 5), 7, rig.slow)
        expect_equal("the state after work of both owners", words_in(state), words(expected))
    _churn(rig, theirs, state.address, 9, 1)
    theirs.synchronize()
    expect_equal("the state after the wrapper closed", words_in(state), words(churned(expected, 9)))


def timestamps_are_the_devices(rig: Rig) -> None:
    rig.needs(Feature.TIMESTAMPS)
    queue, state, rounds = _queue(rig), rig.upload(words(1)), rig.slow
    before = time.perf_counter()
    if not (start := queue.timestamp()):
        raise Unsupported("the backend's queues have no timestamp")
    _churn(rig, queue, state.address, 3, rounds)
    end = queue.timestamp() or start
    queue.synchronize()
    outer = time.perf_counter() - before
    # Read together and late, so that the time of reading cannot pass for the device's.
    first = start()
    seconds = end() - first
    expect(0.002 < seconds < 1.1 * outer, f"a kernel took {seconds} s of {outer} s")


def synchronize_raises_a_kernels_failure(rig: Rig) -> None:
    _expect_failure(rig, lambda queue: queue.synchronize(), "synchronize")


def a_callback_or_test_tells_of_a_kernels_failure(rig: Rig) -> None:
    _expect_failure(rig, _await_callback, "waiting for the callback")


def _queue(rig: Rig) -> NativeQueue:
    rig.needs(Feature.QUEUES)
    return rig.keep(contextlib.closing(rig.context.backend.create_queue()))


def _churn(rig: Rig, queue: NativeQueue, address: int, step: int, rounds: int) -> None:
    launch = Launch("PII", [address, step, rounds], _ONE, _ONE)
    rig.context.backend.launch(rig.loaded("conform_churn").entry, launch, queue)


def _await_callback(queue: NativeQueue) -> None:
    results: SimpleQueue[Exception | None] = SimpleQueue()
    queue.callback(results.put)
    while results.empty():
        queue.test()  # After this has raised, the callback need not come.
        time.sleep(0.001)
    if error := results.get():
        raise error


def _expect_to_wait(rig: Rig, wait: Callable[[NativeQueue], object], what: str) -> None:
    queue, rounds, shares = _queue(rig), rig.slow, []
    for _ in range(_ATTEMPTS):
        state = rig.upload(words(1))
        start = time.perf_counter()
        _churn(rig, queue, state.address, 3, rounds)
        wait(queue)
        told = time.perf_counter()
        seen = words_in(state)  # Not on the queue, though some drivers make this wait for it.
        queue.synchronize()
        end = time.perf_counter()
        expect_equal(f"the result when {what}", seen, words(churned(1, 3, rounds)))
        shares.append((end - told) / (end - start))
    if min(shares) > _EARLY:
        raise Failed(f"{what} with {min(shares):.0%} of the kernel's time still to go")


def _expect_failure(rig: Rig, wait: Callable[[NativeQueue], object], what: str) -> None:
    """The suite replaces the process afterwards, since a fault may spoil the driver's context."""
    rig.needs(Feature.QUEUES)
    backend, kernel = rig.context.backend, rig.loaded("conform_trap").entry
    queue = backend.create_queue()
    launch = functools.partial(backend.launch, kernel, Launch("", (), _ONE, _ONE), queue)
    with raises(BackendError, f"{what}, after a kernel that traps,"):
        launch()
        wait(queue)
