"""Repeated launches take no Python, and must do just what the method does."""

import ctypes
import functools
import gc
import inspect
import os
import sys
import sysconfig
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pyoffload
from pyoffload.errors import ArgumentError, ClosedError, MappingError, OffloadError, QueueError
from pyoffload.testing import Gate
from pyoffload.tools import Tool
from tests.support import tools
from tests.support.calls import python_calls
from tests.support.sources import compile_c

pytestmark = pytest.mark.skipif("t" in sys.abiflags, reason="with no GIL, the method launches")


@pytest.fixture
def strict():
    return False


@pytest.fixture
def device(runtime):
    return runtime.devices[0]


@pytest.fixture
def library(runtime, build):
    return runtime.load(build("scalars.c"))


@pytest.fixture
def count(library, device):
    """A kernel that has been launched with a Buffer and with an array."""
    kernel, total = library.kernel("count", device), np.zeros(1, np.int64)
    with device.allocate(8) as buffer, device.map(to=total):
        kernel.launch(buffer), kernel.launch(total)
    return kernel


@pytest.fixture
def total(device):
    buffer = device.allocate(8)
    buffer.write(bytes(8))
    return buffer


def value_of(buffer):
    return int.from_bytes(buffer.read(), "little")


def test_a_repeated_launch_runs_no_python(count, total, device):
    assert python_calls(count.launch, total, groups=(2, 3), group_size=4) == []
    with device.queue() as queue, Gate(queue):
        count.launch(total, queue=queue)
        assert python_calls(count.launch, total, queue=queue) == []
    assert value_of(total) == 26


def test_it_has_the_methods_parameters(count):
    def named(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert named(count.launch) == named(functools.partial(pyoffload.Kernel.launch, count))


def near_the_ends(bits, *types):
    edges = [0, 1 << bits - 1, 1 << bits, -(1 << bits - 1)]
    numbers = st.builds(int.__add__, st.sampled_from(edges), st.integers(-1, 1))
    return st.one_of(
        numbers, st.booleans(), *(numbers.map(functools.partial(wrapped, t)) for t in types)
    )


def wrapped(kind, number):
    return kind(number) if kind.__module__ == "ctypes" else np.uint64(number % 2**64).astype(kind)


SCALARS = st.tuples(
    near_the_ends(8, np.int8, np.uint8, ctypes.c_int8),
    near_the_ends(16, np.uint16, np.int16, ctypes.c_uint16),
    near_the_ends(32, np.int32, np.uint32, ctypes.c_int32),
    near_the_ends(64, np.uint64, np.int64, ctypes.c_uint64),
    st.floats() | st.floats(width=32).map(np.float32) | st.floats().map(ctypes.c_float),
    st.floats() | st.floats().map(np.float64) | st.sampled_from([3, 10**400]),
)


def outcome(launch, out, arguments):
    out.write(bytes(48))
    try:
        launch(out, *arguments)
    except OffloadError as error:
        return repr(error)
    return np.nan_to_num(np.frombuffer(out.read()), nan=-12345).tolist()


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SCALARS, SCALARS)
def test_scalars_arrive_or_are_refused_as_by_the_method(library, device, first, second):
    kernel = library.kernel("grid_scalars", device)
    method = functools.partial(pyoffload.Kernel.launch, kernel)
    with device.allocate(48) as out:
        outcome(method, out, [0, 0, 0, 0, 0.0, 0.0])
        for index in range(6):  # One at a time, since one refusal hides the other values.
            for source in first, second:
                arguments = [0, 0, 0, 0, 0.0, 0.0]
                arguments[index] = source[index]
                assert outcome(method, out, arguments) == outcome(kernel.launch, out, arguments)


def test_a_plain_function_gets_its_registers(library, device):
    kernel, out = library.kernel("plain_scalars", device), device.allocate(48)
    types = np.int8, ctypes.c_uint16, ctypes.c_int32, np.uint64, np.float32, ctypes.c_double
    kernel.launch(out, *(kind(0) for kind in types))
    values = [-128, 65535, -5, 2**62, 0.5, -2.25]
    assert (
        python_calls(kernel.launch, out, *[t(v) for t, v in zip(types, values, strict=True)]) == []
    )
    assert np.frombuffer(out.read()).tolist() == values


@pytest.mark.parametrize(
    "options",
    [
        *({"groups": bad} for bad in (0, -1, 2**32, 2**70, (), (1, 1, 1, 1), (2**31,) * 3, 1.0)),
        {"group_size": (1, 0)},
        {"group_memory": 8},
        {"group_memory": -1},
        {"queue": 3},
    ],
    ids=str,
)
def test_bad_options_are_refused(count, total, options):
    with pytest.raises(OffloadError):
        count.launch(total, **options)
    with pytest.raises(TypeError, match="unexpected keyword"):
        count.launch(total, grid=1)
    assert value_of(total) == 0


def test_arguments_are_still_checked(count, total, runtime, device):
    other = runtime.devices[1]
    with pytest.raises(ArgumentError, match="is on device 1"):
        count.launch(other.allocate(8))
    with pytest.raises(ArgumentError, match="cannot do work of"):
        count.launch(total, queue=other.queue())
    with pytest.raises(MappingError, match="not mapped"):
        count.launch(np.zeros(1, np.int64))
    with device.map(to=(floats := np.zeros(1))), pytest.raises(ArgumentError, match="float64"):
        count.launch(floats)
    with pytest.raises(ArgumentError, match="takes 1 argument and got 2"):
        count.launch(total, total)


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("closed", ["total", "library", "runtime", "queue"])
def test_nothing_closed_is_used(count, total, library, runtime, device, closed, queued):
    queue = device.queue() if queued or closed == "queue" else None
    count.launch(total, queue=queue)
    locals()[closed].close()
    with pytest.raises(ClosedError):
        count.launch(total, queue=queue)


def test_a_kernel_outlives_a_reset(count, device):
    device.reset()
    total = np.zeros(1, np.int64)
    with device.map(tofrom=total):
        count.launch(total), count.launch(total)
        assert python_calls(count.launch, total) == []
    assert total[0] == 3


def test_a_tool_sees_every_launch(count, total, runtime):
    class Counter(Tool):
        launches = 0

        def target_submit(self, event):
            self.launches += event.endpoint == "begin"

    tool = runtime.attach(Counter())
    count.launch(total), count.launch(total)
    runtime.detach(tool)
    assert (tool.launches, python_calls(count.launch, total)) == (2, [])


@pytest.mark.parametrize("closed", ["out", "library", "runtime"])
def test_closing_waits_for_another_threads_launch(library, runtime, device, closed):
    kernel, out, signals = (
        library.kernel("linger", device),
        device.allocate(4),
        np.ones(2, np.int32),
    )
    address = ctypes.c_void_p(signals.ctypes.data)
    kernel.launch(out, address)
    signals[:] = 0
    launcher = threading.Thread(target=kernel.launch, args=(out, address))
    launcher.start()
    while not signals[0]:
        time.sleep(0.001)
    closer = threading.Thread(target=locals()[closed].close)
    closer.start()
    closer.join(0.1)
    waited = closer.is_alive()
    signals[1] = 1
    launcher.join(), closer.join()
    assert waited


def test_queued_launches_keep_their_order_among_other_work(library, device, total):
    digit, expected, seen = library.kernel("digit", device), 0, []
    with device.queue() as queue, Gate(queue):
        for index in range(3000):  # More than one batch holds.
            digit.launch(total, index, queue=queue)
            expected = (expected * 31 + index) % 2**64
            if index % 1000 == 1:
                queue.call(lambda due=expected: seen.append(value_of(total) == due))
        assert (value_of(total), queue.query()) == (0, False)
    assert (value_of(total), seen) == (expected, [True] * 3)


def test_queued_launches_keep_their_arrays_alive_and_then_let_go(count, device):
    total = np.zeros(1, np.int64)
    with device.queue() as queue:
        with Gate(queue), device.map(tofrom=total, queue=queue):
            for _ in range(5):
                count.launch(total, queue=queue)
                count.launch(device.allocate(8), queue=queue)
            gc.collect()
        queue.synchronize()
        alive = weakref.ref(total)
        assert total[0] == 5
        del total
        gc.collect()
        device.allocate(1).close()
        assert (alive(), device.memory_statistics().in_use) == (None, 0)


def test_launches_after_a_failure_are_skipped(count, total, device):
    queue = device.queue()
    with Gate(queue):
        count.launch(total, queue=queue)
        queue.call(lambda: 1 / 0)
        count.launch(total, queue=queue), count.launch(total, queue=queue)
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        queue.synchronize()
    count.launch(total, queue=queue)
    queue.synchronize()
    assert value_of(total) == 2


def test_threads_share_a_queue(count, total, device):
    def work():
        for index in range(2000):
            count.launch(total, queue=queue)
            if index % 300 == 0:
                queue.synchronize()

    with device.queue() as queue:
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert value_of(total) == 8000


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_cannot_launch(count, total):
    if not (child := os.fork()):
        try:
            count.launch(total)
        except ClosedError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_no_reference_is_leaked(count, total, device):
    with device.queue() as queue:

        def references():
            for _ in range(100):
                count.launch(total, groups=shape), count.launch(total, queue=queue)
                with pytest.raises(ArgumentError):
                    count.launch(total, shape)
            queue.synchronize()
            gc.collect()
            return list(map(sys.getrefcount, (total, shape, queue, count)))

        shape = tuple(range(1, 3))
        assert references() == references()


def test_its_declarations_are_pythons_own(tmp_path):
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        tools.missing("Python.h")
    ours = tools.ROOT / "core/src/pyoffload/_device/launcher/stable_abi.h"
    (source := tmp_path / "both.c").write_text(f"""
        #define Py_LIMITED_API 0x030A0000
        #include <Python.h>
        #include <stddef.h>
        #include "{ours}"
        _Static_assert(offsetof(PyObject, ob_type) == sizeof(void *), "head");
        _Static_assert(METH_KEYWORDS == 0x2 && METH_FASTCALL == 0x80 && Py_EQ == 2, "flags");
        _Static_assert(offsetof(PyMethodDef, ml_flags) == 16 && sizeof(PyMethodDef) == 32, "size");
    """)
    assert compile_c(tmp_path / "both.o", "-c", f"-I{headers}", source).exists()
