"""A driver that fills only the slots that a launch needs, as a first port or an emulator might."""

import pytest

from tests.level_zero import images, software_driver
from tests.support.cli import pyoffload
from tests.support.processes import python

pytestmark = pytest.mark.parametrize("loader", software_driver.LOADERS)

SCRIPT = """
import sys, numpy as np, pyoffload
x, y = np.arange(1000, dtype=np.float32), np.ones(1000, dtype=np.float32)
with pyoffload.Runtime() as runtime:
    library = runtime.load(sys.argv[1])
    (device,) = library.devices
    assert not device.properties, "the driver stated none"
    with device.queue() as queue, device.map(to=[x], tofrom=[y], queue=queue):
        library.kernel("saxpy").launch(2.0, x, y, x.size, groups=16, group_size=64, queue=queue)
    with device.lock(x), device.allocate(6) as buffer:
        device.fill(buffer, b"ok")
        print((y == 2 * x + 1).all(), buffer.read())
    for name in ("absent", "counter"):
        try:
            library.symbol(name)
        except pyoffload.errors.OffloadError as error:
            print(type(error).__name__, "cannot give the address" in str(error))
"""


@pytest.mark.parametrize("validation", ["0", "1"])
def test_kernels_queues_and_fill_work_and_a_lookup_says_why_not(loader, validation):
    variables = software_driver.environment(loader, only=software_driver.ESSENTIAL_CALLS)
    variables["ZE_ENABLE_VALIDATION_LAYER"] = validation
    done = python(SCRIPT, images.built("basics.cl"), env=variables)
    assert done.stderr == ""
    assert done.stdout == "True b'okokok'\nSymbolError False\nBackendError True\n"


def test_an_openmp_program_and_no_cache_for_a_driver_without_a_version(loader, tmp_path):
    calls = *software_driver.ESSENTIAL_CALLS, "zeModuleGetGlobalPointer", "zeModuleGetNativeBinary"
    variables = software_driver.environment(loader, only=calls)
    variables["PYOFFLOAD_CACHE_DIR"] = str(tmp_path)
    done = pyoffload("run", "--", images.built("bare.c"), env=variables)
    assert (done.returncode, done.stdout, done.stderr) == (0, "101 227 10496\n", "")
    assert not (tmp_path / "level_zero").exists()
