"""The one suite, on every backend here. The OpenCL example's run is in tests/examples."""

import pytest

from tests.conformance.running import (
    ARCHITECTURES,
    BY_VALUE,
    CONSTRUCTORS,
    CONTAINERS,
    FAKE_KERNELS,
    KERNEL_NAMES,
    NATIVE_BINARY,
    NATIVE_QUEUES,
    NATIVE_WAIT,
    NEED_ANOTHER_PLUGIN,
    PEER_COPY,
    PREPARED_COPY,
    SPECS,
    STREAMS,
    TRAPS,
    UNIFIED_MEMORY,
    assert_conforms,
)
from tests.level_zero import software_driver

HOST_LACKS = NATIVE_BINARY | NATIVE_QUEUES | BY_VALUE
STRICT_LACKS = HOST_LACKS | PEER_COPY | PREPARED_COPY | UNIFIED_MEMORY
FAKE_LACKS = SPECS | CONTAINERS | KERNEL_NAMES | NATIVE_BINARY | PREPARED_COPY | UNIFIED_MEMORY
FAKE_LACKS |= ARCHITECTURES | NATIVE_WAIT | STREAMS
LEVEL_ZERO_LACKS = UNIFIED_MEMORY | PREPARED_COPY | ARCHITECTURES | BY_VALUE | CONSTRUCTORS
LEVEL_ZERO_LACKS |= NATIVE_WAIT | STREAMS | TRAPS
TWO_GPUS = "discrete,discrete"


def test_host():
    assert_conforms("host", skipped=NEED_ANOTHER_PLUGIN, unsupported=HOST_LACKS | CONTAINERS)


def test_strict_host():
    lacks = STRICT_LACKS | CONTAINERS
    assert_conforms("host", strict=True, skipped=NEED_ANOTHER_PLUGIN, unsupported=lacks)


def test_simulated_sm_86():
    assert_conforms("cuda_stub", simulate="sm_86", unsupported=STRICT_LACKS)


def test_simulated_gfx906():
    """With no options, the suite finds the device for which the kernels are built."""
    assert_conforms("amdgpu_stub", unsupported=STRICT_LACKS | CONTAINERS)


@pytest.mark.parametrize("loader", software_driver.LOADERS)
def test_level_zero(loader, tmp_path):
    report = tmp_path / "report"
    environment = software_driver.environment(loader, machine=TWO_GPUS, report=report)
    environment["PYOFFLOAD_CACHE_DIR"] = str(tmp_path)
    assert_conforms("level_zero", env=environment, unsupported=LEVEL_ZERO_LACKS)
    seen = software_driver.Report.parse(report.read_text())
    assert (+seen.live, seen.violations) == ({}, [])
    assert seen.calls["zeCommandListAppendBarrier"], "no wait was left to the device"


def test_a_backend_with_native_queues(fake_environment):
    options = {"kernels": FAKE_KERNELS, "env": fake_environment}
    assert_conforms("fake", device=1, unsupported=FAKE_LACKS, **options)
