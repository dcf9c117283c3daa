"""The core's queue policy, over its own threads and over a driver's native queues."""

import gc
import inspect
import itertools
import os
import signal
import sys
import textwrap
import threading
import weakref

import pytest

from pyoffload._device.operation import Operation
from pyoffload.errors import ArgumentError, KernelError, OffloadWarning, QueueError
from pyoffload.rtl import PoolLimits
from pyoffload.testing import Gate
from tests.core.runtime.kernels import ints, on_device
from tests.support.processes import python, quiet_output
from tests.support.tools import ROOT


class Stall:
    """Stops the driver inside its next kernel."""

    def __init__(self, driver):
        self.reached, self.go = threading.Event(), threading.Event()
        driver.before["run launch"] = self._wait

    def _wait(self):
        self.reached.set()
        assert self.go.wait(30)


def start(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread


def test_query_is_false_while_the_last_operation_runs(driver, device, add):
    stall, queue = Stall(driver), device.queue()
    assert queue.query()
    add.launch(device.allocate(4), 1, 1, queue=queue)
    assert stall.reached.wait(30)
    assert not queue.query()
    with pytest.raises(TimeoutError, match=f"queue {queue.id} of"):
        queue.synchronize(timeout=0.01)
    stall.go.set()
    queue.synchronize()
    assert queue.query()


def test_a_native_queue_is_fed_without_waiting(driver, library, native):
    stall, queue, submitted = Stall(driver), native.queue(), threading.Event()
    driver.before["copy"] = submitted.set
    buffer = native.allocate(4)
    library.kernel("add", native).launch(buffer, 1, 1, queue=queue)
    buffer.write(ints(3), queue=queue)
    assert submitted.wait(30)
    stall.go.set()
    queue.synchronize()
    assert buffer.read() == ints(3).tobytes()


def test_two_native_queues_are_ordered_by_the_driver(driver, library, native):
    add, x = library.kernel("add", native), ints(0)
    stall, first, second = Stall(driver), native.queue(), native.queue()
    serialized = threading.Event()
    driver.before["serialize"] = serialized.set
    native.map(to=x)
    add.launch(x, 1, 5, queue=first)
    second.wait(first)
    native.unmap(from_=x, queue=second)
    assert serialized.wait(30)
    stall.go.set()
    second.synchronize()
    assert x[0] == 5


def test_a_wait_for_an_event_ignores_later_work(driver, device, add):
    first, second = device.queue(), device.queue()
    event = first.record()
    stall = Stall(driver)
    add.launch(device.allocate(4), 1, 1, queue=first)
    assert stall.reached.wait(30)
    second.wait(event)
    second.synchronize(timeout=30)
    assert not first.query()
    stall.go.set()


def test_a_gate_shows_a_missing_wait(device, add):
    x, queue = ints(1), device.queue()
    with device.map(to=x):
        with Gate(queue):
            add.launch(x, 1, 1, queue=queue)
            assert on_device(device, x) == [1]
        queue.synchronize()
        assert on_device(device, x) == [2]


def test_a_forgotten_gate_fails_its_queue(device):
    queue = device.queue()
    Gate(queue, timeout=0.01)
    with pytest.raises(QueueError, match="gate stayed shut"):
        queue.synchronize()


def test_event_times(device):
    queue = device.queue()
    before = queue.record()
    with Gate(queue):
        after = queue.record()
        with pytest.raises(QueueError, match="not happened yet"):
            after.seconds_since(before)
    queue.close()
    assert after.seconds_since(before) == -before.seconds_since(after) > 0


def test_queued_work_keeps_what_it_uses_and_then_lets_go(driver, runtime, device, library):
    driver.pool_limits = PoolLimits(largest=0)
    queue, source, result = device.queue(), ints(4), ints(0)
    alive = weakref.ref(source)
    with Gate(queue):
        buffer = device.allocate(4)
        buffer.write(source, queue=queue)
        library.kernel("add", device).launch(buffer, 1, 1, queue=queue)
        device.copy(result, buffer, queue=queue)
        del source, buffer, queue
        gc.collect()
        assert device.memory_statistics().in_use == 4
    device.synchronize()
    assert result[0] == 5
    assert alive() is None
    assert device.memory_statistics().in_use == 0


def test_an_async_unmap_leaves_the_table_at_once_and_frees_later(device):
    x, queue = ints(1), device.queue()
    device.map(alloc=x)
    with Gate(queue):
        device.unmap(release=x, queue=queue)
        assert device.mapped(x) is None
        assert device.memory_statistics().in_use > 0
    queue.synchronize()
    assert device.memory_statistics().in_use == 0


@pytest.mark.parametrize("what", ["buffer", "mapping", "lock", "library", "runtime"])
def test_releasing_waits_for_queued_work(driver, runtime, library, device, add, what):
    driver.pool_limits = PoolLimits(largest=0)
    x, y, queue = ints(1), ints(0), device.queue()
    buffer = device.allocate(4)
    region = device.map(tofrom=x)
    device.lock(y)
    release = {
        "buffer": buffer.close,
        "mapping": region.close,
        "lock": lambda: device.unlock(y),
        "library": library.close,
        "runtime": runtime.close,
    }[what]
    with Gate(queue):
        add.launch(x, 1, 1, queue=queue)
        device.copy(buffer, device.mapped(x), queue=queue)
        device.copy(y, buffer, queue=queue)
        thread = start(release)
        thread.join(0.05)
        assert thread.is_alive()
    thread.join()
    queue.close()
    assert (x[0], y[0]) == (2 if what == "mapping" else 1, 2)


def test_a_queued_call_may_free_what_later_work_uses(driver, device):
    driver.pool_limits = PoolLimits(largest=0)
    queue, buffer, result = device.queue(), device.allocate(4), bytearray(4)
    buffer.write(b"data")
    with Gate(queue):
        queue.call(buffer.close)
        device.copy(result, buffer, queue=queue)
    queue.synchronize()
    assert result == b"data"
    assert not driver.memory


def test_a_queued_call_cannot_wait_for_its_own_queue(device):
    queue = device.queue()
    queue.call(queue.synchronize)
    with pytest.raises(QueueError, match="waits for its own queue"):
        queue.synchronize()


def test_a_failure_names_its_origin_skips_the_rest_and_is_raised_once(library, device, add):
    x, queue, called = ints(0), device.queue(), []
    device.map(to=x)
    add.launch(x, 1, 1, queue=queue)
    line = inspect.currentframe().f_lineno + 1
    library.kernel("crash", device).launch(queue=queue)
    add.launch(x, 1, 10, queue=queue)
    queue.call(called.append, True)
    with pytest.raises(QueueError, match=f"launch of crash, queued at {__file__}:{line} ") as error:
        queue.synchronize()
    assert isinstance(error.value.__cause__, KernelError)
    queue.synchronize()
    add.launch(x, 1, 100, queue=queue)
    queue.synchronize()
    assert (on_device(device, x), called) == ([101], [])


def test_a_failure_surfaces_in_query(device):
    queue = device.queue()
    queue.call(sys.exit)
    with pytest.raises(QueueError, match="SystemExit"):
        while not queue.query():
            os.sched_yield()
    queue.synchronize()


def test_a_failure_wakes_every_waiter(device):
    queue, errors, waiting = device.queue(), [], Operation.await_end.__code__

    def wait():
        with pytest.raises(QueueError) as error:
            queue.synchronize()
        errors.append(error.value.__cause__)

    with Gate(queue):
        queue.call(lambda: 1 / 0)
        threads = [start(wait) for _ in range(3)]
        while [f.f_code for f in sys._current_frames().values()].count(waiting) < 3:
            os.sched_yield()
    for thread in threads:
        thread.join()
    assert [type(error) for error in errors] == [ZeroDivisionError] * 3


@pytest.mark.parametrize("other", [0, 1, 2])
def test_a_failure_skips_work_that_waited_for_it(runtime, library, device, other):
    follower = runtime.devices[other]
    first, second, x = device.queue(), follower.queue(), ints(1)
    follower.map(to=x)
    library.kernel("crash", device).launch(queue=first)
    second.wait(first)
    library.kernel("add", follower).launch(x, 1, 1, queue=second)
    with pytest.raises(QueueError, match=r"skipped the work after its wait .* launch of crash"):
        second.synchronize()
    with pytest.raises(QueueError, match="launch of crash"):
        first.synchronize()
    assert on_device(follower, x) == [1]


def test_a_wait_holds_even_when_a_failure_skips_it(library, device):
    first, second = device.queue(), device.queue()
    with Gate(first):
        library.kernel("crash", device).launch(queue=second)
        second.wait(first)
        with pytest.raises(TimeoutError):
            second.synchronize(timeout=0.1)
    with pytest.raises(QueueError, match="crashed"):
        second.synchronize()


@pytest.mark.parametrize(
    "call", ["create_queue", "copy", "run copy", "callback", "synchronize", "free"]
)
def test_any_driver_failure_leaves_the_queue_usable(driver, native, call):
    driver.pool_limits = PoolLimits(largest=0)
    x, queue = ints(1), native.queue()
    driver.fail(call)
    with Gate(queue), native.map(tofrom=x, queue=queue):
        pass
    with pytest.raises(QueueError, match=f"injected failure of {call}"):
        queue.synchronize()
    assert not driver.memory
    with native.map(tofrom=x, queue=queue):
        native.fill(native.mapped(x), ints(7), queue=queue)
    queue.synchronize()
    assert x[0] == 7


def test_a_driver_that_never_calls_back_is_noticed(monkeypatch, library, native):
    monkeypatch.setattr("tests.support.fake_driver.FakeQueue.callback", lambda self, done: None)
    queue = native.queue()
    library.kernel("crash", native).launch(queue=queue)
    with pytest.raises(QueueError, match="crashed"):
        queue.synchronize(timeout=30)


def test_a_failure_that_nobody_asked_about_is_not_lost(runtime, device):
    device.queue().call(lambda: 1 / 0)
    with pytest.warns(OffloadWarning, match="never synchronized.*ZeroDivisionError"):
        runtime.close()


def test_a_queue_of_another_device_is_refused(bare, native):
    with pytest.raises(ArgumentError, match="cannot do work of device 0"):
        bare.map(to=ints(1), queue=native.queue())


@pytest.mark.parametrize("timeout", ["1", float("nan")])
def test_a_timeout_is_a_number(bare, timeout):
    queue = bare.queue()
    for waitable in (queue, queue.record()):
        with pytest.raises(ArgumentError, match="timeout is"):
            waitable.synchronize(timeout)


def test_ctrl_c_interrupts_synchronize(device):
    queue = device.queue()
    with Gate(queue), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        queue.synchronize()
    queue.synchronize()


@pytest.mark.parametrize("calls_before", range(3))
def test_ctrl_c_while_a_queues_thread_starts_stays_ctrl_c(device, calls_before):
    left = itertools.count(calls_before, -1)

    def interrupt(frame, event, _argument):
        # Each call that `threading` makes from its wait, which `Thread.start` is in.
        in_wait = event == "call" and frame.f_back.f_code is threading.Condition.wait.__code__
        if in_wait and not next(left):
            raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            for _ in range(100):  # A thread that is quick enough is not waited for.
                (queue := device.queue()).call(int)
        finally:
            sys.setprofile(None)
    queue.call(seen.append, 1)
    queue.synchronize()
    assert seen == [1]


def run_script(tmp_path, index, body):
    script = f"""
import os, time, pyoffload
runtime = pyoffload.Runtime()
device = runtime.devices[{index}]
queue, buffer = device.queue(), device.allocate(4)
{textwrap.dedent(body)}"""
    variables = {"PYTHONPATH": f"{tmp_path / 'site'}:{ROOT}"}
    return quiet_output(python(script, warnings="ignore::DeprecationWarning", env=variables))


def test_exit_finishes_the_queued_work(tmp_path, device):
    body = """
        queue.call(time.sleep, 0.1)
        buffer.write(b"done", queue=queue)
        queue.call(lambda: print(buffer.read().decode()))
    """
    assert run_script(tmp_path, device.index, body) == "done\n"


def test_a_forked_child_leaves_its_parents_tools_alone(tmp_path, bare):
    body = """
        from pyoffload.tools import Tool
        class Talker(Tool):
            def target(self, event): print("target")
            def close(self): print("close")
        region = device.map(tofrom=bytearray(4))
        tool = runtime.attach(Talker())
        if os.fork() == 0:
            try:
                region.close()
            except pyoffload.errors.ClosedError:
                runtime.detach(tool)
            raise SystemExit
        assert os.wait()[1] == 0
    """
    assert run_script(tmp_path, bare.index, body) == "close\n"


def test_a_child_forked_by_a_queued_call_waits_for_its_own_work(tmp_path, bare):
    body = """
        def fork():
            if os.fork() == 0:
                with pyoffload.Runtime() as own:
                    mine = own.devices[0].queue()
                    mine.call(time.sleep, 0.1)
                    mine.call(os.write, 1, b"done")
                os._exit(0)
            os.wait()
        queue.call(fork)
    """
    assert run_script(tmp_path, bare.index, body) == "done"


def test_use_after_fork_raises(tmp_path, device):
    body = """
        queue.call(time.sleep, 0.3)
        buffer.write(b"data", queue=queue)
        event = queue.record()
        if os.fork() == 0:
            uses = [queue.synchronize, queue.query, queue.record, event.synchronize, buffer.read]
            uses += [device.queue, lambda: runtime.devices[2].allocate(4)]
            for use in uses:
                try:
                    use()
                except pyoffload.errors.ClosedError as error:
                    print("forked" in str(error), end=" ")
            buffer.close(), queue.close(), runtime.close()
            with pyoffload.Runtime() as own:
                own.devices[0].queue().call(print, "own")
            raise SystemExit
        assert os.wait()[1] == 0
        queue.synchronize()
        print(buffer.read().decode())
    """
    assert run_script(tmp_path, device.index, body) == "True " * 7 + "own\ndata\n"
