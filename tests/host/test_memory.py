"""What is particular to the memory of a device that lives in this process."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import OutOfMemoryError
from tests.host.support import skip_under_asan


def flags_at(address):
    """Return the kernel's flags for the mapping that holds `address`."""
    pattern = r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$"
    regions = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.MULTILINE | re.DOTALL)
    (flags,) = (flags for start, end, flags in regions if int(start, 16) <= address < int(end, 16))
    return flags.split()


@pytest.fixture
def device():
    with pyoffload.Runtime(simulate="host") as runtime:
        yield runtime.devices[0]


def test_a_large_buffer_asks_for_huge_pages(device):
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("this kernel has no huge pages")
    with device.allocate(8 << 20) as buffer:
        assert "hg" in flags_at(buffer.address)


def test_a_large_buffer_is_pooled(device):
    for _ in range(2):
        device.allocate(64 << 20).close()
    assert device.memory_statistics().reused == 1


def test_an_impossible_size_is_out_of_memory(runtime):
    with pytest.raises(OutOfMemoryError):
        runtime.devices[0].allocate(1 << 60)


@pytest.mark.parametrize("length", [1, 3, 8, 20000])
def test_fill_repeats_a_pattern_of_any_length_and_stops_at_the_end(runtime, length):
    pattern = np.random.default_rng(length).bytes(length)
    expected = pattern * (100_001 // length)
    buffer = runtime.devices[0].allocate(len(expected) + 2)
    buffer.write(bytes(buffer.size))
    buffer.device.fill(buffer[1:-1], pattern)
    assert buffer.read() == b"\0" + expected + b"\0"


def test_a_page_stays_locked_while_any_range_on_any_device_needs_it(runtime):
    skip_under_asan("mlock does nothing")
    first, second = runtime.devices
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8)
    low, high = np.split(memory, 2)

    def locked():
        return ["lo" in flags_at(page.ctypes.data) for page in np.split(memory, 3)]

    with second.lock(high):
        with first.lock(low):
            assert locked() == [True, True, True]
        assert locked() == [False, True, True]
    assert locked() == [False, False, False]
