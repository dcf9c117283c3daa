"""The native queue's own promises. `pyoffload conform` covers what every queue must do."""

import queue as mailbox

import numpy as np
import pytest

from pyoffload.errors import BackendError, QueueError
from pyoffload.rtl import BackendOptions, LibraryLoader, memory_at
from pyoffload_level_zero.plugin import pyoffload_devices
from tests.level_zero import images
from tests.level_zero.software_driver import FOR_EVER

WAITS = ("zeCommandListHostSynchronize", "zeEventHostSynchronize")


class Bench:
    """A backend with two queues and two words of host memory."""

    def __init__(self):
        self.backend = pyoffload_devices(LibraryLoader())[0].open(BackendOptions())
        self.queue, self.other = self.backend.create_queue(), self.backend.create_queue()
        self.address = self.backend.allocate(8, "host")
        self.words = memory_at(self.address, 8).cast("i")
        self.words[0] = self.words[1] = 0

    def set_first(self, value, queue=None):
        assert self.backend.fill(self.address, np.int32(value).tobytes(), 4, queue or self.queue)

    def copy_to_second(self, queue=None):
        self.backend.copy(self.address + 4, self.address, 4, "on_device", queue or self.queue)

    def close(self):
        self.queue.close()
        self.other.close()
        self.backend.free(self.address, "host")
        self.backend.close()


@pytest.fixture(params=["new driver", "old driver"])
def bench(request, driver):
    driver.hide_newer_calls(request.param == "old driver")
    made = Bench()
    yield made
    driver.release()
    driver.clear_faults()
    made.close()


def test_commands_run_in_order_after_the_calls_have_returned(driver, bench):
    with driver.held():
        bench.set_first(1)
        bench.copy_to_second()
        bench.set_first(2)
        assert not bench.queue.test()
        assert bench.words.tolist() == [0, 0]
    bench.queue.synchronize()
    assert bench.queue.test()
    assert bench.words.tolist() == [2, 1]


def test_a_query_is_false_while_only_the_last_command_is_pending(driver, bench):
    ended = mailbox.SimpleQueue()
    driver.hold(after=1)
    bench.set_first(1)
    bench.queue.callback(ended.put)
    bench.copy_to_second()
    bench.queue.callback(ended.put)
    assert ended.get(timeout=30) is None
    assert not bench.queue.test()
    assert ended.empty()
    driver.release()
    assert ended.get(timeout=30) is None
    assert bench.queue.test()


def test_one_queue_follows_another_that_is_then_reused(driver, bench):
    with driver.held():
        bench.set_first(7)
        bench.other.serialize(bench.queue)
        bench.copy_to_second(bench.other)
    bench.queue.synchronize()
    for _ in range(10):  # These would take the awaited event, had it been released.
        bench.set_first(7)
    bench.other.synchronize()
    assert bench.words[1] == 7


def test_events_are_pooled(driver, bench):
    with driver.held():
        for value in range(100):
            bench.set_first(value)
    bench.queue.synchronize()
    for value in range(500):
        bench.set_first(value)
        bench.queue.synchronize()
    calls = driver.report().calls
    assert (calls["zeEventCreate"], calls["zeEventPoolCreate"]) == (100, 2)


def test_a_queue_that_is_never_synchronized_reuses_its_events(driver, bench):
    ended = mailbox.SimpleQueue()
    for value in range(200):
        bench.set_first(value)
        bench.queue.callback(ended.put)
        assert ended.get(timeout=30) is None
    assert driver.report().live["event"] < 8


def test_a_second_synchronization_has_nothing_to_wait_for(driver, bench):
    bench.set_first(1)
    bench.queue.synchronize()
    driver.clear_records()
    bench.queue.synchronize()
    assert not driver.report().calls


@pytest.mark.parametrize("times", [1, FOR_EVER])
def test_a_failed_synchronization_leaves_the_queue_empty_and_usable(driver, bench, times):
    bench.set_first(1)
    bench.copy_to_second()
    for function in WAITS:
        driver.fail_call(function, times=times)
    with pytest.raises(BackendError, match="DEVICE_LOST"):
        bench.queue.synchronize()
    driver.clear_records()
    bench.queue.synchronize()
    assert bench.queue.test()
    assert not driver.report().calls

    driver.clear_faults()
    bench.set_first(3)
    bench.copy_to_second()
    bench.queue.synchronize()
    assert bench.words[1] == 3


def test_a_failed_command_reaches_callbacks_and_the_queues_that_follow(driver, bench):
    ended = mailbox.SimpleQueue()
    driver.fail_command("fill")
    with driver.held():
        bench.set_first(1)
        bench.queue.callback(ended.put)
        bench.other.serialize(bench.queue)
        bench.copy_to_second(bench.other)
    assert isinstance(ended.get(timeout=30), BackendError)
    with pytest.raises(BackendError):
        bench.queue.test()
    for queue in (bench.queue, bench.other):
        with pytest.raises(BackendError):
            queue.synchronize()
        bench.set_first(5, queue)
        queue.synchronize()
    assert bench.words.tolist() == [5, 0]


def test_failures_do_not_use_up_events(driver, bench):
    for _ in range(20):
        driver.clear_faults()
        driver.fail_command("fill")
        bench.set_first(1)
        bench.copy_to_second()
        with pytest.raises(BackendError):
            bench.queue.synchronize()
    assert driver.report().live["event"] < 8


def test_a_failed_append_returns_its_event(driver, bench):
    driver.fail_call("zeCommandListAppendMemoryFill", times=10)
    for _ in range(10):
        with pytest.raises(BackendError):
            bench.set_first(1)
    bench.set_first(2)
    bench.queue.synchronize()
    assert (bench.words[0], driver.report().live["event"]) == (2, 1)


def test_the_sync_mode_waits_for_each_command(driver, monkeypatch):
    monkeypatch.setenv("LIBOMPTARGET_LEVEL_ZERO_COMMAND_MODE", "SYNC")
    bench = Bench()
    driver.fail_command("fill")
    with pytest.raises(BackendError):
        bench.set_first(1)
    bench.close()


def test_a_kernel_that_fails_on_a_queue_is_named(driver, runtime, device):
    library = runtime.load(images.spirv("basics.cl"))
    count, queue = library.kernel("count"), device.queue()
    driver.fail_command("launch", nth=2)
    for step in (1, 10, 100):
        count.launch(step, queue=queue)
    with pytest.raises(QueueError, match=r"the launch of count.*DEVICE_LOST"):
        queue.synchronize()
    count.launch(1000, queue=queue)
    queue.synchronize()
    assert library.symbol("counter").read() == np.int32(1006).tobytes()
