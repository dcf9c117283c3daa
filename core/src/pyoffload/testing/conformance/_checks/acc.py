"""OpenACC's numbered queues work on this device."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pyoffload import acc
from pyoffload.testing.conformance._kernels import churned, words, words_in
from pyoffload.testing.conformance._outcomes import Failed, expect, expect_equal
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload import Queue


def numbers_name_queues(rig: Rig) -> None:
    device = rig.device
    expect(acc.test(device, 77), "a queue that was never used is busy")
    expect(acc.queue(device, acc.SYNC) is None, "SYNC names a queue")
    expect(_queue(rig, 0) is _queue(rig, 0), "one number names two queues")
    expect(_queue(rig, acc.NOVAL) is not _queue(rig, 0), "the default queue is queue 0")


def the_default_queue_belongs_to_a_thread(rig: Rig) -> None:
    first = _queue(rig, acc.NOVAL)
    rig.cleanup.callback(acc.set_default_async, acc.get_default_async())
    acc.set_default_async(3)
    expect(_queue(rig, acc.NOVAL) is _queue(rig, 3), "the default did not change")
    elsewhere = rig.keep(ThreadPoolExecutor(1)).submit(_queue, rig, acc.NOVAL).result()
    expect(elsewhere is first, "the default changed for another thread")


def test_and_wait_cover_one_queue_or_all(rig: Rig) -> None:
    device, results = rig.device, [words(1), words(2)]
    with rig.hold(_queue(rig, 1)):
        for number, state in enumerate(results):
            with device.map(tofrom=state, queue=_queue(rig, number)):
                rig.churn(state, 3, rig.slow, _queue(rig, number))
        acc.wait(device, 0)
        tests = acc.test(device, 0), acc.test(device, 1), acc.test_all(device)
        expect_equal("test(0), test(1) and test_all", tests, (True, False, False))
    acc.wait(device)
    expect_equal("the results", results, [words(churned(n, 3, rig.slow)) for n in (1, 2)])
    expect(acc.test_all(device), "a queue is busy after the wait")


def wait_async_orders_queues_without_blocking(rig: Rig) -> None:
    device, state = rig.device, rig.upload(words(1))
    with rig.hold(_queue(rig, 1)):
        rig.churn(state, 3, rig.slow, _queue(rig, 1))
        acc.wait_async(device, 1, 2)
        rig.churn(state, 5, 1, _queue(rig, 2))
        acc.wait_all_async(device, 4)
        rig.churn(state, 7, 1, _queue(rig, 4))
    acc.wait_async(device, 4, acc.SYNC)
    expected = churned(churned(churned(1, 3, rig.slow), 5), 7)
    expect_equal("the state", words_in(state), words(expected))
    acc.wait_all(device)


def _queue(rig: Rig, number: int) -> Queue:
    if queue := acc.queue(rig.device, number):
        return queue
    raise Failed(f"{number} names no queue")
