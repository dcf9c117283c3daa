"""A copy or an unmap that does not wait for another queue. Any other warning fails a test."""

import threading
import time

import numpy as np
import pytest

import pyoffload
import pyoffload_host
from pyoffload.errors import OffloadWarning
from tests.support.sources import SHARED, compile_c, line_of
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    source = ROOT / "examples" / "saxpy" / "saxpy.c"
    output = tmp_path_factory.mktemp("saxpy") / "saxpy.so"
    return compile_c(output, *SHARED, f"-I{pyoffload_host.include_dir()}", source)


@pytest.fixture
def runtime():
    with pyoffload.Runtime(simulate="host", strict=True) as runtime:
        yield runtime


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def saxpy(runtime, device, image):
    kernel = runtime.load(image).kernel("saxpy", device)
    return lambda x, y, queue: kernel.launch(2.0, x, y, 4, group_size=4, queue=queue)  # launches


@pytest.fixture
def arrays(device):
    x, y = np.ones(4, np.float32), np.ones(4, np.float32)
    device.map(to=[x, y])
    return x, y


@pytest.mark.parametrize("action", ["update", "update at once", "unmap", "fill"])
def test_it_warns_although_the_work_has_finished(device, saxpy, arrays, action):
    x, y = arrays
    with device.queue() as first, device.queue() as second:
        saxpy(x, y, first)
        time.sleep(0.05)
        launched = f"saxpy.* queue {first.id} at {__file__}:{line_of(__file__, '# launches')};"
        with pytest.warns(OffloadWarning, match=launched) as caught:
            {
                "update": lambda: device.update(from_=[y], queue=second),
                "update at once": lambda: device.update(from_=[y]),
                "unmap": lambda: device.unmap(release=[y], queue=second),
                "fill": lambda: device.fill(device.mapped(y), b"\0", queue=second),
            }[action]()
    assert [warning.filename for warning in caught] == [__file__]


def through_another_device(first, second):
    with pyoffload.Runtime(simulate="host") as other, other.devices[0].queue() as between:
        between.wait(first)
        second.wait(between.record())
        yield


def signalled(first, _second):
    done = threading.Event()
    first.call(done.set)
    yield done.wait()


def polled(first, _second):
    while not first.query():
        time.sleep(0.001)
    yield


WAITS = {
    "queue": lambda first, second: [second.wait(first)],
    "event": lambda first, _: [first.record().synchronize()],
    "synchronize": lambda first, _: [first.synchronize()],
    "device": lambda first, _: [first.device.synchronize()],
    "close": lambda first, _: [first.close()],
    "transitive": through_another_device,
    "call": signalled,
    "query": polled,
}


@pytest.mark.parametrize("wait", WAITS)
def test_every_way_to_wait_counts(device, saxpy, arrays, wait):
    x, y = arrays
    with device.queue() as first, device.queue() as second:
        saxpy(x, y, first)
        for _ in WAITS[wait](first, second):
            device.update(from_=[y], queue=second)
    assert y[0] == 3


def test_a_wait_covers_only_the_work_before_it(device, saxpy, arrays):
    with device.queue() as first, device.queue() as second:
        second.wait(first)
        saxpy(*arrays, first)
        with pytest.warns(OffloadWarning, match="nothing has waited"):
            device.update(from_=[arrays[1]], queue=second)


def test_queues_may_share_an_array_by_parts(device, saxpy):
    x, y = np.ones(8, np.float32), np.ones(8, np.float32)
    with device.map(alloc=[x, y]), device.queue() as first, device.queue() as second:
        for queue, part in (first, slice(4)), (second, slice(4, 8)):
            device.update(to=[x[part], y[part]], queue=queue)
            saxpy(x[part], y[part], queue)
            device.update(from_=[y[part]], queue=queue)
    assert list(y) == [3] * 8


def test_the_last_unmap_waits_by_itself(device, saxpy, arrays):
    x, y = arrays
    with device.queue() as queue:
        saxpy(x, y, queue)
        time.sleep(0.05)
        device.unmap(from_=[y])
    assert y[0] == 3
