"""Closing at awkward moments: inside a queued call, in a finalizer, during other work."""

import copy
import gc
import itertools
import os
import signal
import sys
import threading
from queue import SimpleQueue

import numpy as np
import pytest

from pyoffload import Buffer
from pyoffload._api.device import state_of_device
from pyoffload._device.worker import Worker
from pyoffload.errors import ClosedError, OffloadWarning, QueueError
from pyoffload.rtl import PoolLimits
from pyoffload.testing import Gate
from pyoffload.tools import Tool
from tests.core.runtime.kernels import ints


def within_seconds(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(20)
    assert not thread.is_alive()


def dropping_at_each_call(work):
    """Run `work` as if the collector freed an object at each call that the runtime makes."""

    def run(victims):
        def strike(frame, event, _argument):
            if victims and event == "call" and "pyoffload" in frame.f_code.co_filename:
                victims.pop()

        sys.setprofile(strike)
        work()
        sys.setprofile(None)

    return run


def test_a_view_keeps_its_buffer_usable(library, native):
    values = np.frombuffer(native.allocate(4, "shared").view(), np.int32)
    values[0] = 1
    gc.collect()
    assert native.memory_statistics("shared").in_use == 4
    library.kernel("add", native).launch(values, 1, 1)
    assert values[0] == 2
    del values
    assert native.memory_statistics("shared").in_use == 0


@pytest.mark.parametrize("lines", range(8))
def test_a_buffer_whose_constructor_is_interrupted_goes_quietly(bare, monkeypatch, lines):
    ignored, seen = [], itertools.count()
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)

    def interrupt(frame, event, _argument):
        in_buffer = isinstance(frame.f_locals.get("self"), Buffer)
        if in_buffer and event == "line" and next(seen) == lines:
            raise KeyboardInterrupt
        return interrupt

    tracer = sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            bare.allocate(4)
    finally:
        sys.settrace(tracer)
    gc.collect()
    assert not ignored


def test_a_buffer_has_one_owner(bare):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(bare.allocate(4))


def test_a_finalizer_may_close_a_buffer_in_the_middle_of_an_allocation(bare):
    class Owner:
        def __init__(self):
            self.buffer = bare.allocate(4)

        def __del__(self):
            self.buffer.close()

    victims = [Owner() for _ in range(15)]
    buffer = victims[0].buffer
    run = dropping_at_each_call(lambda: bare.allocate(8).close())
    within_seconds(lambda: run(victims))
    assert not victims
    with pytest.raises(ClosedError):
        buffer.read()
    assert bare.memory_statistics().in_use == 0


def test_buffers_and_views_may_be_collected_while_their_device_closes(runtime, native):
    kept = [native.allocate(4) for _ in range(50)]
    victims = [native.allocate(4) for _ in range(10)]
    victims += (native.allocate(4, "shared").view() for _ in range(10))
    within_seconds(lambda: dropping_at_each_call(runtime.close)(victims))
    assert kept and not victims


def test_a_failed_free_does_not_release_what_the_driver_still_uses(driver, library, native):
    driver.pool_limits = PoolLimits(largest=0)
    add, queue = library.kernel("add", native), native.queue()
    first, second = native.allocate(4), native.allocate(4)
    submitted, freed = threading.Event(), threading.Event()

    def fail_first():
        driver.before["free"] = freed.set
        raise OSError("cannot free")

    driver.before = {
        "free": fail_first,
        "callback": lambda: driver.calls["callback"] == 2 and submitted.set(),
        "run copy": lambda: submitted.wait(20),
        "run launch": lambda: freed.wait(0.1),
    }
    with Gate(queue):
        first.write(ints(1), queue=queue)
        add.launch(second, 1, 1, queue=queue)
        del first, second
        native.memory_statistics()
    with pytest.raises(QueueError, match="cannot free"):
        queue.synchronize()
    assert not driver.violations


def test_a_queued_call_that_closes_another_queue_waits_for_it(device):
    outer, seen = device.queue(), []

    def use_a_queue():
        with device.queue() as inner:
            inner.call(threading.Event().wait, 0.05)
            inner.call(seen.append, "inner")
        seen.append("outer")

    outer.call(use_a_queue)
    outer.synchronize()
    assert seen == ["inner", "outer"]


def test_a_queued_call_may_close_a_queue_that_follows_it(device):
    first, second, seen = device.queue(), device.queue(), []
    with Gate(first):
        first.call(second.close)
        second.wait(first)
        second.call(seen.append, "second")
        event = second.record()
    event.synchronize(20)
    assert seen == ["second"]


def test_a_queued_call_cannot_wait_for_a_queue_that_follows_it(device, runtime):
    first, second, third = device.queue(), runtime.devices[2].queue(), device.queue()
    with Gate(first):
        first.call(third.synchronize, 5)
        second.wait(first)
        third.wait(second)
    for queue in (first, second, third):
        with pytest.raises(QueueError, match="waits for its own queue"):
            queue.synchronize(20)


def test_two_queued_calls_cannot_wait_for_each_other(device):
    first, second, failures = device.queue(), device.queue(), []
    with Gate(first), Gate(second):
        first.call(second.synchronize)
        second.call(first.synchronize)
        events = first.record(), second.record()
    for event in events:
        try:
            event.synchronize(20)
        except QueueError as error:
            failures.append(str(error))
    assert any("waits for its own queue" in failure for failure in failures)


@pytest.mark.parametrize("what", ["runtime", "device"])
def test_a_failure_after_a_close_from_a_queued_call_is_not_lost(runtime, library, device, what):
    queue, threads = device.queue(), SimpleQueue()
    with pytest.warns(OffloadWarning, match="never synchronized.*crashed"):
        with Gate(queue):
            queue.call(lambda: threads.put(threading.current_thread()))
            queue.call(runtime.close if what == "runtime" else device.reset)
            library.kernel("crash", device).launch(queue=queue)
        threads.get().join()


@pytest.mark.parametrize("call", ["load", "allocate", "lock"])
def test_a_reset_that_cannot_wait_leaves_nothing_behind(driver, library, native, call):
    def reset_from_a_queue():
        del driver.before[call]
        queue, threads = native.queue(), SimpleQueue()
        queue.call(lambda: (threads.put(threading.current_thread()), native.reset()))
        threads.get().join()

    use = {
        "load": lambda: library.kernel("add", native),
        "allocate": lambda: native.allocate(4),
        "lock": lambda: native.lock(ints(1)),
    }[call]
    driver.before[call] = reset_from_a_queue
    with pytest.raises(ClosedError, match="before its reset"):
        use()
    assert not driver.leaks()
    use()


def test_an_interrupted_reset_still_ends_the_old_device(driver, library, bare):
    add, buffer = library.kernel("add", bare), bare.allocate(4)
    running, go, old = threading.Event(), threading.Event(), state_of_device(bare).context()
    driver.before["run launch"] = lambda: (running.set(), go.wait(20))
    launching = threading.Thread(target=add.launch, args=(buffer, 1, 1))

    def interrupt():
        while not old.closed:
            os.sched_yield()
        os.kill(os.getpid(), signal.SIGINT)

    launching.start()
    assert running.wait(20)
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        bare.reset()
    go.set()
    launching.join()
    assert not driver.leaks()
    add.launch(bare.allocate(4), 1, 1)


def test_a_copy_may_be_queued_while_another_thread_unlocks(native):
    values, queue, buffer = ints(3), native.queue(), native.allocate(4)
    native.lock(values)
    unlocking = threading.Thread(target=native.unlock, args=(values,))

    def unlock_meanwhile(frame, event, _argument):
        if event == "call" and frame.f_code is Worker.submit.__code__:
            unlocking.start()
            unlocking.join(0.05)

    sys.setprofile(unlock_meanwhile)
    try:
        buffer.write(values, queue=queue)
    finally:
        sys.setprofile(None)
    unlocking.join()
    queue.synchronize()
    assert buffer.read() == values.tobytes()


class Openings(Tool):
    def __init__(self):
        self.seen = []

    def device_initialize(self, event):
        self.seen.append(("initialize", event.device.features))

    def target_data_op(self, event):
        self.seen.append((event.kind, event.endpoint))


def test_a_tool_that_attaches_while_a_device_opens_hears_of_it_once(driver, runtime, bare):
    tool = Openings()
    attaching = threading.Thread(target=runtime.attach, args=(tool,))

    driver.before["open"] = lambda: (attaching.start(), attaching.join(0.05))
    features = bare.features
    attaching.join()
    bare.allocate(4)
    assert tool.seen == [("initialize", features), ("alloc", "begin"), ("alloc", "end")]


def test_a_tool_that_asks_for_features_does_not_open_the_device_again(driver, runtime, bare):
    runtime.attach(Openings())
    bare.allocate(4)
    assert driver.calls["open"] == 1


def test_the_fast_paths_return_when_the_last_tool_is_expelled(runtime, bare):
    class Faulty(Tool):
        def target_data_op(self, event):
            raise ValueError

    runtime.attach(Faulty())
    with pytest.warns(OffloadWarning, match="detached the tool"):
        bare.allocate(4)
    assert state_of_device(bare).context().tools is None
