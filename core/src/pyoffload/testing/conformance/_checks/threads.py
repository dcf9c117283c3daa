"""The backend is safe to call from several threads at once."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pyoffload.testing.conformance._kernels import churn, churned, noise, words, words_in
from pyoffload.testing.conformance._outcomes import expect_equal
from pyoffload.testing.conformance._rig import Rig

_THREADS = 4
_REPEATS = 40


def allocations_and_copies(rig: Rig) -> None:
    device = rig.device

    def work(thread: int) -> None:
        for repeat in range(_REPEATS):
            data = noise(1 + 1000 * repeat, thread)
            with device.allocate(len(data)) as buffer:
                buffer.write(data)
                expect_equal(f"the buffer of thread {thread}", buffer.read(), data)

    _together(rig, work)


def launches_of_one_kernel_keep_their_arguments(rig: Rig) -> None:
    kernel = rig.kernel("conform_churn")
    states = [rig.upload(words(thread)) for thread in range(_THREADS)]
    steps = range(5 * _REPEATS)  # All different, or a lost launch and a repeated one would cancel.

    def work(thread: int) -> None:
        for step in steps:
            churn(kernel, states[thread], step, 1, None)

    _together(rig, work)
    expected = [functools.reduce(churned, steps, thread) for thread in range(_THREADS)]
    expect_equal("the states", [words_in(state)[0] for state in states], expected)


def a_queue_for_each_thread(rig: Rig) -> None:
    device, kernel = rig.device, rig.kernel("conform_churn")

    def work(thread: int) -> None:
        state = words(thread)
        with device.queue() as queue, device.map(tofrom=state, queue=queue):
            for step in range(_REPEATS):
                churn(kernel, state, step, 1, queue)
        expected = functools.reduce(churned, range(_REPEATS), thread)
        expect_equal(f"the state of thread {thread}", state, words(expected))

    _together(rig, work)


def one_queue_for_all_threads(rig: Rig) -> None:
    kernel, queue, state = rig.kernel("conform_churn"), rig.queue(), rig.upload(words(1))

    def work(_thread: int) -> None:
        for repeat in range(_REPEATS):
            churn(kernel, state, 3, 1, queue)
            if repeat % 8 == 0:
                queue.synchronize()

    _together(rig, work)
    queue.synchronize()
    expect_equal("the state", words_in(state), words(churned(1, 3, _THREADS * _REPEATS)))


def the_first_use_of_a_device_and_its_images(rig: Rig) -> None:
    runtime = rig.new_runtime()
    device = rig.device_in(runtime)
    libraries = [runtime.load(rig.binary) for _ in range(2)]

    def work(thread: int) -> None:
        state = words(thread)
        with device.map(tofrom=state):
            churn(libraries[thread % 2].kernel("conform_churn", device), state, 3, 1, None)
        expect_equal(f"the state of thread {thread}", state, words(churned(thread, 3)))

    _together(rig, work)


def _together(rig: Rig, work: Callable[[int], None]) -> None:
    # Threads that are switched often find a race in few steps.
    rig.cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
    sys.setswitchinterval(1e-5)
    start = threading.Barrier(_THREADS)

    def run(thread: int) -> None:
        start.wait()
        work(thread)

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(run, range(_THREADS)))
