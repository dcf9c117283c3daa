"""Fails each driver call of a whole scenario in turn."""

import itertools
import shutil
import threading
import warnings

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import OffloadError, OffloadWarning
from tests.level_zero import images
from tests.level_zero.software_driver import ESSENTIAL_CALLS, FOR_EVER, UNSUPPORTED_FEATURE

# An injected failure is no absence here: queue group 0 still only copies, and a wait drops work.
LEFT_TO_THE_MINIMAL_DRIVER = {
    "zeDeviceGetCommandQueueGroupProperties",
    "zeCommandListHostSynchronize",
}
FOR_PARTS_OF_THE_SCENARIO = {
    *("zeMemAllocHost", "zeMemAllocShared", "zeModuleGetGlobalPointer"),
    *("zeModuleGetProperties", "zeModuleDynamicLink"),
    *("zexDriverImportExternalPointer", "zexDriverReleaseImportedPointer"),
}


def scenario():
    """Use every part of the backend, and check the results."""
    with pyoffload.Runtime() as runtime:
        library = runtime.load(images.spirv("basics.cl"))
        device, peer = runtime.devices[0], runtime.devices[-1]
        x, y = np.arange(64, dtype=np.float32), np.ones(64, dtype=np.float32)
        saxpy = library.kernel("saxpy")
        with device.lock(x), device.queue() as first, device.queue() as second:
            device.map(to=[x, y], queue=first)
            second.wait(first)
            saxpy.launch(2.0, x, y, 64, group_size=64, queue=second)
            device.unmap(from_=[y], release=[x], queue=second)
            second.synchronize()
        assert (y == 2 * x + 1).all()

        for kind in ("device", "host", "shared"):
            with device.allocate(64, kind) as buffer, peer.allocate(64) as copy:
                device.fill(buffer, b"ok")
                peer.copy(copy, buffer)
                assert copy.read() == b"ok" * 32

        constructed = runtime.load(images.spirv("constructors.ll")).symbol("constructed")
        assert constructed.read() == np.int32(123).tobytes()

        runtime.load(images.spirv("exporter.cl")).native_binary()
        value = np.array([14], dtype=np.int32)
        with device.map(tofrom=[value]):
            runtime.load(images.spirv("importer.cl")).kernel("use_triple").launch(value)
        assert value == 42


def outcome(driver):
    """Run the scenario, and return the faults that fired and whether anything was said of them."""
    driver.clear_records()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OffloadWarning)
        try:
            scenario()
        except OffloadError as error:
            caught.append(error)
    report = driver.report()
    driver.clear_faults()
    assert (report.violations, dict(+report.live), report.pending) == ([], {}, 0), report.injected
    assert not [t for t in threading.enumerate() if t.name == "level_zero queue"], report.injected
    return report.injected, bool(caught)


@pytest.fixture(autouse=True)
def two_devices(driver):
    driver.configure("discrete,discrete")
    assert outcome(driver) == ([], False)


@pytest.mark.parametrize("times", [1, FOR_EVER], ids=["once", "for good"])
def test_each_call(driver, tmp_path, times):
    unreported = set()
    for nth in itertools.count(1):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        driver.fail_call("*", nth, times=times)
        injected, reported = outcome(driver)
        if not injected:
            break
        if not reported:
            unreported.add(injected[0].split()[0])
    assert nth > 200
    # A poll may fail just after its work has ended well, and the results were checked.
    assert unreported <= {"zeEventQueryStatus"}


def test_each_function_in_turn_is_one_that_the_driver_lacks(driver, tmp_path):
    needed = set()
    for function in sorted(driver.report().calls.keys() - LEFT_TO_THE_MINIMAL_DRIVER):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        driver.fail_call(function, result=UNSUPPORTED_FEATURE, times=FOR_EVER)
        if outcome(driver)[1]:
            needed.add(function)
    assert needed - set(ESSENTIAL_CALLS) == FOR_PARTS_OF_THE_SCENARIO


def test_each_command(driver):
    for nth in itertools.count(1):
        driver.fail_command("*", nth)
        injected, reported = outcome(driver)
        if not injected:
            break
        assert reported, injected
    assert nth > 20
