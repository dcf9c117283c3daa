"""Where the engine's lifetimes meet Python's."""

import contextlib
import threading

import pytest

from pyoffload._api.device import state_of_device
from pyoffload.errors import ClosedError
from pyoffload.rtl import PoolLimits
from pyoffload.tools import Tool
from tests.core.engine.model import TO
from tests.core.engine.raw import RawDevice
from tests.core.runtime.kernels import ints
from tests.support import fake_driver


def test_a_refused_call_does_not_release_a_device_that_is_being_emptied(driver, runtime, bare):
    driver.pool_limits, arrays, backends = PoolLimits(largest=0), [ints(1), ints(2)], []
    with runtime.load(fake_driver.MAGIC + b"def idle(): pass") as library:
        raw = RawDevice(library, "idle", bare)
    raw.perform("enter_data", [(a.ctypes.data, a.ctypes.data, 4, TO) for a in arrays])

    def refused():
        with contextlib.suppress(ClosedError):
            raw.perform("update", [])

    def on_free():
        del driver.before["free"]
        (thread := threading.Thread(target=refused)).start()
        thread.join()
        backends.append(driver.live["backend"])

    driver.before["free"] = on_free
    bare.reset()
    assert backends == [1]


def test_a_close_that_cannot_wait_is_finished_by_the_construct(driver, runtime, bare):
    class Closer(Tool):
        def target_data_op(self, event):
            context.close()

    context = state_of_device(bare).context()
    runtime.attach(Closer())
    with pytest.raises(ClosedError):
        bare.map(to=ints(1))
    assert not driver.leaks()


def test_ctrl_c_before_an_unmap_has_copied_leaves_the_array_mapped(runtime, bare):
    class Interrupted(Tool):
        def target_map(self, event):
            raise KeyboardInterrupt

    bare.map(to=(values := ints(1)))
    bare.mapped(values).write(ints(2))
    tool = runtime.attach(Interrupted())
    with pytest.raises(KeyboardInterrupt):
        bare.unmap(from_=values)
    runtime.detach(tool)
    bare.unmap(from_=values)
    assert values[0] == 2
