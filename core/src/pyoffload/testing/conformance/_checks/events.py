"""Events mark a point in a queue, and order one queue after another."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from pyoffload.errors import QueueError
from pyoffload.testing.conformance._kernels import churned, words, words_in
from pyoffload.testing.conformance._outcomes import expect, expect_equal, raises
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload import Device


def an_event_waits_only_for_earlier_work(rig: Rig) -> None:
    queue = rig.queue()
    before = queue.record()
    with rig.hold(queue):
        after = queue.record()
        before.synchronize()
        expect(before.query(), "an event is pending after its synchronize")
        expect(not after.query(), "an event happened before the work in front of it")
        with raises(TimeoutError, "waiting for an event that is held"):
            after.synchronize(timeout=0.02)
    after.synchronize()


def an_event_follows_the_device(rig: Rig) -> None:
    queue, state, seen = rig.queue(), rig.upload(words(1)), words(0)
    rig.churn(state, 3, rig.slow, queue)
    rig.device.copy(seen, state, queue=queue)
    event = queue.record()
    for _ in range(20):
        rig.churn(state, 5, rig.slow // 16, queue)
    event.synchronize()
    expect_equal("the result when the event happened", seen, words(churned(1, 3, rig.slow)))


def an_event_outlives_its_queue(rig: Rig) -> None:
    with rig.device.queue() as queue:
        rig.allocate(4).write(words(1), queue=queue)
        event = queue.record()
    expect(event.query(), "the event of a closed queue is pending")
    other = rig.queue()
    other.wait(event)
    other.synchronize()


def events_time_the_work_between_them(rig: Rig) -> None:
    queue, state, rounds = rig.queue(), rig.upload(words(1)), rig.slow
    outer_start = time.perf_counter()
    with rig.hold(queue):
        start = queue.record()
        rig.churn(state, 3, rounds, queue)
        middle = queue.record()
        queue.call(time.sleep, 0.02)
        end = queue.record()
        with raises(QueueError, "timing events that have not happened"):
            end.seconds_since(start)
    end.synchronize()
    outer = time.perf_counter() - outer_start
    kernel, sleep = middle.seconds_since(start), end.seconds_since(middle)
    expect(kernel > 0 and sleep >= 0.02, f"a kernel took {kernel} s and a 20 ms sleep {sleep} s")
    expect(kernel + sleep <= outer, f"the events span {kernel + sleep} s of {outer} s")


def a_queue_waits_for_an_event_without_blocking(rig: Rig) -> None:
    _hand_over(rig, rig.device, rig.device)


def waits_cross_its_devices(rig: Rig) -> None:
    _hand_over(rig, rig.device, rig.sibling)


def waits_cross_plugins(rig: Rig) -> None:
    _hand_over(rig, rig.device, rig.stranger)
    _hand_over(rig, rig.stranger, rig.device)


def a_wait_for_a_queue_covers_only_its_present_work(rig: Rig) -> None:
    first, second, state = rig.queue(), rig.queue(), rig.upload(words(1))
    rig.churn(state, 3, rig.slow, first)
    second.wait(first)
    with rig.hold(first):
        rig.churn(state, 5, 1, second)
        second.synchronize()
    expect_equal("the state", words_in(state), words(churned(churned(1, 3, rig.slow), 5)))


def two_queues_take_turns(rig: Rig) -> None:
    queues, state, rounds = (rig.queue(), rig.queue()), rig.upload(words(1)), rig.slow // 32
    for step in range(24):
        queue = queues[step % 2]
        queue.wait(queues[1 - step % 2])
        rig.churn(state, step, rounds, queue)
    rig.device.synchronize()
    expected = functools.reduce(lambda value, step: churned(value, step, rounds), range(24), 1)
    expect_equal("the state", words_in(state), words(expected))


def queues_fork_and_join(rig: Rig) -> None:
    main, states, seen = rig.queue(), rig.upload(words(0, 0, 0)), words(0, 0, 0)
    rig.churn(states, 1, rig.slow // 2, main)
    rig.device.fill(states, words(7), queue=main)
    filled = main.record()
    for index in range(3):
        branch = rig.queue()
        branch.wait(filled)
        rig.churn(states[4 * index :], index, rig.slow // 4, branch)
        main.wait(branch)
    rig.device.copy(seen, states, queue=main)
    main.synchronize()
    expect_equal("the results", seen, words(*(churned(7, i, rig.slow // 4) for i in range(3))))


def a_queue_may_wait_for_itself(rig: Rig) -> None:
    queue, state = rig.queue(), rig.upload(words(1))
    rig.churn(state, 3, 1, queue)
    queue.wait(queue)
    queue.synchronize()
    expect_equal("the state", words_in(state), words(churned(1, 3)))


def _hand_over(rig: Rig, giver: Device, taker: Device) -> None:
    first, second, relay = rig.queue(giver), rig.queue(taker), words(0)
    source, target = rig.upload(words(5), giver), rig.upload(words(0), taker)
    with rig.hold(first):
        giver.copy(relay, source, queue=first)
        second.wait(first.record())
        taker.copy(target, relay, queue=second)
        with raises(TimeoutError, f"synchronizing {second}, which waits for the held {first},"):
            second.synchronize(timeout=0.02)
    second.synchronize()
    expect_equal("the value handed over", words_in(target), words(5))
