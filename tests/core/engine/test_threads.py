"""What waits for what in the engine, and its C under the sanitizers."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pyoffload.errors import MappingError
from tests.core.engine.model import ALWAYS, ATTACH, FROM, TO
from tests.core.engine.raw import RawDevice
from tests.core.runtime.kernels import ints, on_device
from tests.support import fake_driver, tools
from tests.support.sources import compile_c

ENGINE = tools.ROOT / "core/src/pyoffload/_engine"
TARGET_PARAM = 0x20


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_racing_constructs_under_a_sanitizer(tmp_path, sanitizer):
    flags = ["-O1", "-g", "-pthread", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
    environment = {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "ASAN_OPTIONS")}
    probe = f"echo 'int main(void) {{}}' | cc {' '.join(flags)} -xc - -o probe && ./probe"
    if subprocess.run(probe, shell=True, cwd=tmp_path, env=environment).returncode:
        tools.missing(f"the compiler's {sanitizer} sanitizer")
    sources = [Path(__file__).with_name("stress.c"), *ENGINE.glob("*.c")]
    program = compile_c(tmp_path / "stress", *flags, f"-I{ENGINE}", *sources)
    for mode in ("synchronous", "streams"):
        done = subprocess.run([program, mode], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


def test_threads_that_map_disjoint_arrays_copy_at_the_same_time(driver, device):
    driver.before["run copy"] = threading.Barrier(4, timeout=20).wait
    arrays = [ints(n) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda array: device.map(tofrom=array).close(), arrays))
    assert driver.calls["run copy"] == 8


def stalled_copy(driver, work):
    """Start `work` on a thread, and return once it is inside a copy. The result lets it go on."""
    inside, go = threading.Event(), threading.Event()

    def stall():
        del driver.before["run copy"]
        inside.set()
        go.wait(20)

    driver.before["run copy"] = stall
    thread = threading.Thread(target=work)
    thread.start()
    assert inside.wait(20)
    return lambda: (go.set(), thread.join())


def test_an_array_is_not_seen_before_it_has_arrived(driver, device):
    values = ints(7)
    finish = stalled_copy(driver, lambda: device.map(to=values))
    threading.Timer(0.05, finish).start()
    with device.map(to=values):
        assert on_device(device, values) == [7]


def test_ctrl_c_ends_a_wait_for_a_busy_entry(driver, device):
    values, other = ints(7), ints(8)
    finish = stalled_copy(driver, lambda: device.map(to=values))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        device.map(to=[other, values])
    finish()
    device.unmap(release=values)
    assert device.mapped(values) is device.mapped(other) is None


def test_an_update_holds_up_no_other_use_of_its_array(driver, device):
    values = ints(1, 2)
    with device.map(to=values):
        finish = stalled_copy(driver, lambda: device.update(to=values[:1]))
        with device.map(to=values):
            device.update(from_=values[1:])
        assert driver.calls["run copy"] == 3
        finish()


def test_a_callback_that_needs_its_own_busy_entry_is_refused(driver, bare):
    values = ints(1)
    driver.before["copy"] = lambda: bare.map(to=values)
    with pytest.raises(MappingError, match="needed by a callback"):
        bare.map(to=values)
    assert bare.mapped(values) is None


def test_a_region_is_one_queue_and_one_wait(driver, runtime, native):
    source = "def add(x, y):\n array(y, 1)[0] += array(x, 1)[0]"
    raw = RawDevice(runtime.load(fake_driver.MAGIC + source.encode()), "add", native)
    x, y = ints(1), ints(2)
    for regions in (1, 2, 3):
        types = (x, TO | TARGET_PARAM), (y, TO | FROM | TARGET_PARAM)
        raw.perform("target", [(a.ctypes.data, a.ctypes.data, 4, type_) for a, type_ in types])
        assert (y[0], driver.calls["synchronize"]) == (2 + regions, regions)
    assert driver.calls["create_queue"] == 1


def item(array, map_type):
    return array.ctypes.data, array.ctypes.data, array.nbytes, map_type


def before_the_next_wait_ends(driver, work):
    def once():
        del driver.before["synchronize"]
        work()

    driver.before["synchronize"] = once


@pytest.fixture
def raw(runtime, native):
    return RawDevice(runtime.load(fake_driver.MAGIC + b"def idle(): pass"), "idle", native)


def test_the_last_to_leave_copies_back_what_came_after_its_queued_copy(driver, raw, native):
    def write_and_leave():
        native.mapped(values).write(ints(2))
        native.unmap(from_=values)

    native.map(to=(values := ints(1)))
    before_the_next_wait_ends(driver, write_and_leave)
    raw.perform("target", [item(values, ALWAYS | FROM)])
    assert (values[0], native.mapped(values)) == (2, None)


def test_a_region_that_let_its_new_array_go_copies_it_back_again(driver, raw, native):
    values, pointee, finish = ints(1), ints(0), []
    holder = np.array([pointee.ctypes.data], np.uintp)
    attach = holder.ctypes.data, pointee.ctypes.data, 8, ATTACH | ALWAYS
    native.map(to=[holder, pointee])

    def write():
        native.mapped(values).write(ints(2))  # It waits until the region waits for the holder.
        finish[0]()

    def keep_the_holder_busy():
        finish.append(stalled_copy(driver, lambda: raw.perform("enter_data", [attach])))
        writer.start()

    writer = threading.Thread(target=write)
    before_the_next_wait_ends(driver, keep_the_holder_busy)
    raw.perform("target", [item(values, TO | FROM), item(holder, TO)])
    writer.join()
    assert values[0] == 2
