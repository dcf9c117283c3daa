"""Maps, queues and injected failures, in any order, against a model that runs them in sequence.

Each array belongs to one queue at a time and moves on with a wait, as in a correct program, so
the outcome must not depend on timing. Queues are held at gates to make that timing vary.
"""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import pyoffload
from pyoffload.errors import BackendError, QueueError
from pyoffload.rtl import PoolLimits
from pyoffload.testing import Gate
from tests.core.runtime.kernels import IMAGE, ints, on_device
from tests.support.fake_driver import driver

ARRAYS = st.integers(0, 2)
QUEUES = st.integers(0, 2)


class ModelArray:
    """None stands for a value that was never written."""

    def __init__(self, value):
        self.real = ints(value)
        self.host = value
        self.device = None
        self.count = 0
        self.queue = 0


class Machine(RuleBasedStateMachine):
    def __init__(self, index):
        super().__init__()
        driver.reset()
        driver.pool_limits = PoolLimits(largest=0)  # So that the driver sees every free.
        self.runtime = pyoffload.Runtime()
        self.device = self.runtime.devices[index]
        library = self.runtime.load(IMAGE)
        self.add, self.crash = (library.kernel(name, self.device) for name in ("add", "crash"))
        self.queues = [self.device.queue() for _ in range(3)]
        self.failed = [False] * 3
        self.gates = []
        self.arrays = [ModelArray(1000 * number) for number in range(3)]

    def take(self, array, queue):
        """Hand the array to a queue. Return it, and whether that queue's work will run."""
        array = self.arrays[array]
        if array.queue != queue:
            self.queues[queue].wait(self.queues[array.queue])
            if self.failed[array.queue]:
                self.failed[queue] = True
            array.queue = queue
        return array, not self.failed[queue]

    def mapped(self):
        return [number for number, array in enumerate(self.arrays) if array.count]

    @rule(array=ARRAYS, queue=QUEUES, clause=st.sampled_from(["to", "alloc"]), always=st.booleans())
    def map(self, array, queue, clause, always):
        array, runs = self.take(array, queue)
        self.device.map(**{clause: array.real}, always=always, queue=self.queues[queue])
        array.count += 1
        if runs and clause == "to" and (always or array.count == 1):
            array.device = array.host

    @rule(array=ARRAYS, queue=QUEUES, clause=st.sampled_from(["from_", "release", "delete"]))
    def unmap(self, array, queue, clause):
        array, runs = self.take(array, queue)
        self.device.unmap(**{clause: array.real}, queue=self.queues[queue])
        if runs and clause == "from_" and array.count == 1:
            array.host = array.device
        array.count = 0 if clause == "delete" else max(array.count - 1, 0)
        if not array.count:
            array.device = None

    @rule(array=ARRAYS, queue=QUEUES, clause=st.sampled_from(["to", "from_"]))
    def update(self, array, queue, clause):
        array, runs = self.take(array, queue)
        self.device.update(**{clause: array.real}, queue=self.queues[queue])
        if runs and array.count:
            array.host = array.device = array.host if clause == "to" else array.device

    @precondition(mapped)
    @rule(data=st.data(), queue=QUEUES, amount=st.integers(1, 9))
    def launch(self, data, queue, amount):
        array, runs = self.take(data.draw(st.sampled_from(self.mapped())), queue)
        self.add.launch(array.real, 1, amount, queue=self.queues[queue])
        if runs and array.device is not None:
            array.device += amount

    @rule(array=ARRAYS, queue=QUEUES, value=st.integers(0, 999))
    def write_on_host(self, array, queue, value):
        array, runs = self.take(array, queue)
        self.queues[queue].call(array.real.fill, value)
        if runs:
            array.host = value

    @rule(queue=QUEUES, on_host=st.booleans())
    def fail(self, queue, on_host):
        if on_host:
            self.queues[queue].call(lambda: 1 / 0)
        else:
            self.crash.launch(queue=self.queues[queue])
        self.failed[queue] = True

    @rule(queue=QUEUES)
    def fail_to_map(self, queue):
        driver.fail("allocate", after=1)
        first = ints(1)
        with pytest.raises(BackendError):
            self.device.map(to=[first, ints(2)], queue=self.queues[queue])
        assert self.device.mapped(first) is None

    @rule(queue=QUEUES)
    def hold(self, queue):
        self.gates.append(Gate(self.queues[queue]))

    @rule(queue=QUEUES)
    def synchronize(self, queue):
        while self.gates:
            self.gates.pop().open()
        if self.failed[queue]:
            with pytest.raises(QueueError):
                self.queues[queue].synchronize(timeout=30)
            self.failed[queue] = False
        self.queues[queue].synchronize(timeout=30)
        for array in self.arrays:
            if array.queue == queue:
                assert array.host in (None, array.real[0])
                assert array.device is None or [array.device] == on_device(self.device, array.real)

    @invariant()
    def the_table_changes_at_once(self):
        present = [self.device.mapped(array.real) is not None for array in self.arrays]
        assert present == [array.count > 0 for array in self.arrays]

    def teardown(self):
        try:
            for queue in range(3):
                self.synchronize(queue)
            assert len(driver.memory) == len(self.mapped()) + 1  # And the image's variable.
        finally:
            self.runtime.close()
        assert not driver.violations
        assert not driver.leaks()


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize("index", [0, 1], ids=["bare", "native"])
def test_agrees_with_a_sequential_model(index):
    run_state_machine_as_test(
        lambda: Machine(index),
        settings=settings(
            max_examples=60, stateful_step_count=40, derandomize=True, deadline=None, database=None
        ),
    )
