"""Repeated launches go from their caller straight to the stream, and the queue's rules hold."""

import itertools
import threading
import time
from ctypes import c_void_p

import pytest

from pyoffload.errors import ArgumentError, QueueError
from pyoffload.testing import Gate
from tests.support.calls import interrupted, python_calls


class Churn:
    """Launches whose order shows in their result."""

    def __init__(self, library, device):
        self.kernel, self.state = library.kernel("conform_churn", device), device.allocate(4)
        self.expected = 0
        self.state.write(bytes(4))

    def __call__(self, step, queue):
        self.kernel.launch(self.state, step, 1, queue=queue)
        self.expected = (self.expected * 1664525 + step) % 2**32

    def is_right(self):
        return int.from_bytes(self.state.read(), "little") == self.expected


@pytest.fixture
def churn(library, device):
    return Churn(library, device)


@pytest.fixture
def queue(device, churn):
    """One that has a stream, and nothing to do."""
    queue = device.queue()
    churn(1, queue)
    queue.synchronize()
    return queue


def test_a_launch_is_on_the_stream_when_it_returns(churn, queue, driver):
    churn(2, queue)
    before = driver.calls["cuLaunchKernel"]
    ours = python_calls(churn, 3, queue)
    assert (driver.calls["cuLaunchKernel"] - before, ours) == (1, [])
    queue.synchronize()
    assert churn.is_right()


def test_a_wait_synchronizes_the_stream_since_only_that_flushes_printf(churn, queue, driver):
    for step in range(20):
        before = driver.calls["cuStreamSynchronize"]
        churn(step, queue)
        time.sleep(0.01)
        queue.synchronize()
        assert driver.calls["cuStreamSynchronize"] > before


def test_launches_wait_behind_a_call(churn, queue):
    churn(2, queue)
    queue.synchronize()
    with Gate(queue):
        churn.kernel.launch(churn.state, 0, 0, queue=queue)
        churn.kernel.launch(churn.state, 5, 1, queue=queue)
        assert churn.is_right() and not queue.query()
    queue.synchronize()
    assert not churn.is_right()


def test_two_queues_take_turns(churn, queue, device):
    queues = queue, device.queue()
    for step in range(40):
        now, before = queues[step % 2], queues[1 - step % 2]
        now.wait(before if step % 3 else before.record())
        churn(step, now), churn(step + 1, now)
    device.synchronize()
    assert churn.is_right()


@pytest.mark.parametrize("way", ["query", "event", "device", "close", "library"])
def test_every_way_of_waiting_covers_them(churn, queue, device, library, way):
    for step in range(20):
        churn(step, queue)
    while way == "query" and not queue.query():
        pass
    waits = {
        "event": lambda: queue.record().synchronize(),
        "device": device.synchronize,
        "close": queue.close,
        "library": library.close,
    }
    waits.get(way, bool)()
    assert churn.is_right()


def test_a_refused_launch_fails_the_queue_in_its_turn(churn, queue):
    churn(2, queue)
    churn.kernel.launch(churn.state, 9, 1, group_size=2048, queue=queue)
    churn.kernel.launch(churn.state, 9, 1, queue=queue)
    with pytest.raises(
        QueueError, match=r"conform_churn, queued at .*check_batches.*\(2048, 1, 1\)"
    ):
        queue.synchronize()
    churn(3, queue)
    queue.synchronize()
    assert churn.is_right()
    with pytest.raises(ArgumentError, match=r"groups of \(2048, 1, 1\)"):
        churn.kernel.launch(churn.state, 9, 1, group_size=2048)


def test_a_fault_names_the_launches_that_may_have_caused_it(churn, queue, device, driver):
    good, bad = c_void_p(churn.state.address), c_void_p(64)
    churn.kernel.launch(good, 0, 0)
    churn.kernel.launch(good, 0, 0, queue=queue)
    churn.kernel.launch(bad, 0, 0, queue=queue)
    with pytest.raises(QueueError, match=r"the launch of conform_churn.*ILLEGAL_ADDRESS"):
        queue.synchronize()
    device.reset()
    driver.handles.leaked.clear()  # The driver frees nothing in a context that has failed.


def test_threads_share_a_queue(churn, queue, driver):
    def work():
        for index in range(50):
            churn.kernel.launch(churn.state, 7, 1, queue=queue)
            if index % 10 == 0:
                queue.synchronize()

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    queue.synchronize()
    for _ in range(200):
        churn.expected = (churn.expected * 1664525 + 7) % 2**32
    assert churn.is_right()


@pytest.mark.parametrize("behind_a_call", [False, True])
def test_ctrl_c_at_any_moment_leaves_the_queue_usable(churn, queue, behind_a_call):
    def work():
        if behind_a_call:
            queue.call(bool)
        for _ in range(2):
            churn.kernel.launch(churn.state, 0, 0, queue=queue)
        queue.query()
        time.sleep(0.01)
        queue.synchronize()

    for point in itertools.count():
        churn(point, queue), churn(point, queue)
        queue.synchronize()
        was_interrupted = interrupted(work, point)
        queue.synchronize(timeout=5)
        assert queue.query() and churn.is_right()
        if not was_interrupted:
            break
    assert point > 20
