"""The pools stay near what a program uses, and the table copes with many entries."""

import random

import numpy as np
import pytest

from pyoffload.errors import OffloadWarning
from pyoffload.rtl import PoolLimits
from pyoffload_host._system import memory_size
from tests.core.engine.raw import RawDevice
from tests.support import fake_driver


def test_growing_sections_do_not_pile_up_in_the_pool(driver, bare):
    driver.pool_limits = PoolLimits(largest=1 << 40, size=1 << 40)
    array = np.zeros(80 << 20, np.int8)
    for size in range(2 << 20, array.size + 1, 2 << 20):
        bare.map(alloc=array[:size]).close()
    assert bare.memory_statistics().peak_reserved <= 1.5 * array.size


def test_sizes_that_vary_reuse_a_larger_chunk(driver, bare):
    driver.pool_limits = PoolLimits(largest=1 << 40)
    for megabytes in (8, 5, 7, 6):
        bare.allocate(megabytes << 20).close()
    assert driver.calls["allocate"] == 1


def test_small_requests_share_a_block_and_large_ones_do_not(driver, bare):
    driver.pool_limits = PoolLimits(smallest_block=4096)
    buffers = [bare.allocate(size) for size in [50] * 64 + [3000] * 2]
    assert len({buffer.address for buffer in buffers}) == 66
    assert (driver.calls["allocate"], bare.memory_statistics().reserved) == (3, 3 * 4096)


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4096000", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "4096000"}),
        ("3:cpu:/x\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": "4096000"}),
    ],
)
def test_a_containers_limit_counts_as_the_size_of_memory(tmp_path, group, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": group}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_size(str(tmp_path)) == 4096000


def test_thousands_of_entries_come_and_go_in_any_order(bare):
    rows, generator, mapped = list(np.zeros((3000, 4), np.int8)), random.Random(1), set()
    for share in (0.9, 0.1, 0.5, 0):
        wanted = {index for index in range(len(rows)) if generator.random() < share}
        changes = generator.sample(sorted(wanted ^ mapped), len(wanted ^ mapped))
        bare.map(alloc=[rows[index] for index in changes if index in wanted])
        bare.unmap(release=[rows[index] for index in changes if index in mapped])
        mapped = {index for index, row in enumerate(rows) if bare.mapped(row[1:])}
        assert mapped == wanted


def test_an_update_that_ignores_many_items_passes_over_them_once(runtime, bare):
    """Starting again after each would take 5 billion look-ups, and meet the suite's time limit."""
    raw = RawDevice(runtime.load(fake_driver.MAGIC + b"def idle(): pass"), "idle", bare)
    bare.map(alloc=(values := np.zeros(4, np.int8)))
    inside, overlapping = [(values.ctypes.data, values.ctypes.data, size, 0) for size in (4, 8)]
    with pytest.warns(OffloadWarning, match="ignoring an item") as warnings:
        raw.perform("update", [inside] * 500_000 + [overlapping] * 10_000)
    assert len(warnings) == 10_000
