"""A backend with C functions and queues gets each construct on one of its streams."""

import ctypes
import dataclasses
from ctypes import c_int, c_size_t, c_void_p

import pytest

from pyoffload.errors import BackendError, KernelError
from pyoffload.rtl import NativeOps
from pyoffload.tools import Tool
from tests.core.engine.model import FROM, TO
from tests.core.engine.raw import RawDevice
from tests.core.runtime.kernels import ints
from tests.support import fake_driver

IMAGE = fake_driver.MAGIC + b"def double(x): array(x, 1)[0] *= 2"
STATE, KERNEL, TARGET_PARAM = 77, 78, 0x20


class NativeDriver:
    """The C side of the fake driver's "native" device."""

    def __init__(self, monkeypatch):
        self.calls, self.streams, self.statuses = [], {}, {}
        signatures = {
            "copy": [c_void_p, c_void_p, c_size_t, c_int],
            "launch": [ctypes.POINTER(c_size_t * 8)],
            "wait": [],
        }
        self.functions = {
            name: ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, *rest)(self.logged(name))
            for name, rest in signatures.items()
        }
        addresses = {name: ctypes.cast(f, c_void_p).value for name, f in self.functions.items()}
        ops = NativeOps(
            **addresses, state=STATE, error=lambda status: KernelError(f"code {status}")
        )
        create, find = fake_driver.NativeBackend.create_queue, fake_driver.FakeModule.kernel

        def create_queue(backend):
            queue = create(backend)
            queue.handle = len(self.streams) + 1
            return self.streams.setdefault(queue.handle, queue)

        def kernel(module, name):
            self.entry = find(module, name)
            return dataclasses.replace(self.entry, native=KERNEL)

        monkeypatch.setattr(fake_driver.NativeBackend, "native_ops", lambda _: ops)
        monkeypatch.setattr(fake_driver.NativeBackend, "create_queue", create_queue)
        monkeypatch.setattr(fake_driver.FakeModule, "kernel", kernel)

    def logged(self, name):
        def call(state, stream, *arguments):
            self.calls.append((name, state, stream))
            return (
                self.statuses.get(name)
                or getattr(self, name)(self.streams[stream], *arguments)
                or 0
            )

        return call

    def copy(self, stream, target, source, size, _direction):
        stream.append(lambda: ctypes.memmove(target, source, size))

    def launch(self, stream, record):
        kernel, *_, count, values = record.contents
        address = ctypes.cast(values, ctypes.POINTER(ctypes.POINTER(c_size_t)))[0][0]
        self.launched = kernel, count
        stream.append(lambda: self.entry.handle[1](address))

    def wait(self, stream):
        stream.synchronize()


@pytest.fixture
def c_side(monkeypatch):
    return NativeDriver(monkeypatch)


@pytest.fixture
def double(c_side, runtime, native):
    raw = RawDevice(runtime.load(IMAGE), "double", native)
    return lambda x: raw.perform("target", [(x.ctypes.data,) * 2 + (4, TO | FROM | TARGET_PARAM)])


def test_a_region_is_native_calls_on_one_stream(driver, c_side, double):
    double(values := ints(4))
    assert c_side.calls == [(name, STATE, 1) for name in ("copy", "launch", "copy", "wait")]
    assert (values[0], c_side.launched, driver.calls["copy"]) == (8, (KERNEL, 1), 0)


@pytest.mark.parametrize("name", ["copy", "launch", "wait"])
def test_a_status_is_the_backends_error_and_leaves_nothing(c_side, double, native, name):
    c_side.statuses[name] = 700
    with pytest.raises(KernelError, match="code 700"):
        double(values := ints(4))
    assert native.mapped(values) is None
    assert c_side.streams[1].test()
    c_side.statuses.clear()
    double(values := ints(4))
    assert values[0] == 8


def test_a_tool_turns_to_the_methods(driver, runtime, c_side, double):
    runtime.attach(Tool())
    double(values := ints(4))
    assert (values[0], c_side.calls, driver.calls["copy"]) == (8, [], 2)


def test_a_queue_with_no_handle_is_refused(monkeypatch, double):
    monkeypatch.setattr(
        fake_driver.NativeBackend, "create_queue", lambda _: fake_driver.FakeQueue()
    )
    with pytest.raises(BackendError, match="queues have no handle"):
        double(ints(4))


def test_a_backend_in_python_may_mean_anything_by_handle(monkeypatch, native):
    monkeypatch.setattr(fake_driver.FakeQueue, "handle", object())
    with native.map(tofrom=(values := ints(4))):
        native.mapped(values).write(ints(5))
    assert values[0] == 5
