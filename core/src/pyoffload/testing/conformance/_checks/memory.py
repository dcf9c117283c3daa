"""Allocations, copies, fills and locks."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import re
from array import array
from ctypes import c_void_p
from pathlib import Path
from typing import TYPE_CHECKING

from pyoffload._api.device import state_of_device
from pyoffload.errors import ArgumentError, OutOfMemoryError
from pyoffload.rtl import Feature, MemoryKind
from pyoffload.testing.conformance._kernels import churned, noise, words
from pyoffload.testing.conformance._outcomes import (
    Skipped,
    Unsupported,
    expect,
    expect_equal,
    raises,
)
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload import Device

_SIZES = (1, 3, 16, 255, 4096, 65537, (5 << 20) + 1)
_PATTERN_SIZES = (1, 2, 3, 4, 8, 12, 16, 128, 256, 4100)


def allocations_are_aligned_and_apart(rig: Rig) -> None:
    buffers = sorted((rig.allocate(size) for size in _SIZES * 2), key=lambda b: b.address)
    for buffer in buffers:
        expect(buffer.address and buffer.address % 16 == 0, f"{buffer} is not aligned to 16")
    for low, high in itertools.pairwise(buffers):
        expect(low.address + low.size <= high.address, f"{low} overlaps {high}")


def copies_reach_the_device_and_return(rig: Rig) -> None:
    buffers = [rig.upload(noise(size, size)) for size in _SIZES]
    for buffer in buffers:
        expect_equal(f"{buffer.size} bytes", buffer.read(), noise(buffer.size, buffer.size))


def copies_touch_only_their_range(rig: Rig) -> None:
    for start, size in ((0, 1), (1, 1), (3, 250), (17, 4000), (4095, 1)):
        expected, part = bytearray(noise(4096)), slice(start, start + size)
        buffer = rig.upload(bytes(expected))
        expected[part] = noise(size, 1)
        buffer[part].write(bytes(expected[part]))
        expect_equal(f"the buffer after a write to {start}:{start + size}", buffer.read(), expected)
        host = bytearray(4096)
        rig.device.copy(memoryview(host)[part], buffer[part])
        due = bytes(start) + expected[part] + bytes(4096 - start - size)
        expect_equal(f"the host after a read of {start}:{start + size}", host, due)


def copies_of_over_2_gib(rig: Rig) -> None:
    size, device = (1 << 31) + 4096, rig.device
    if (free := _free_host_memory()) < 3 * size:
        raise Skipped(f"it needs 6 GiB of host memory, and {free >> 30} are free")
    try:
        buffer = rig.allocate(size)
    except OutOfMemoryError as error:
        raise Skipped(f"the device is too small: {error.cause}") from None
    host = mmap.mmap(-1, size, mmap.MAP_PRIVATE)  # Its pages cost nothing until they are written.
    host[-16:] = noise(16)
    device.copy(buffer, host)
    expect_equal("the end of the copy to the device", buffer[-16:].read(), noise(16))
    buffer[-16:].write(noise(16, 1))
    device.copy(host, buffer)
    expect_equal("the end of the copy to the host", host[-16:], noise(16, 1))


def copies_on_the_device(rig: Rig) -> None:
    data = noise(70_000)
    source, target = rig.upload(data), rig.upload(bytes(70_000))
    rig.device.copy(target[5:69_005], source[3:69_003])
    expect_equal("the target", target.read(), bytes(5) + data[3:69_003] + bytes(995))
    rig.device.copy(source[35_000:], source[:35_000])
    expect_equal("a copy within one buffer", source.read(), data[:35_000] * 2)


def copies_between_its_devices(rig: Rig) -> None:
    _copy_both_ways(rig, rig.sibling)


def copies_to_and_from_another_plugin(rig: Rig) -> None:
    _copy_both_ways(rig, rig.stranger)


def direct_peer_copies(rig: Rig) -> None:
    """Two runtimes open the device twice, so that there is a peer even with one device."""
    rig.needs(Feature.PEER_COPY)
    _copy_both_ways(rig, rig.device_in(rig.new_runtime()))


def prepared_copies_can_be_repeated(rig: Rig) -> None:
    """The copy of `native_ops`, which maps and updates use when nothing observes them."""
    native = state_of_device(rig.device).context().native_ops
    if not (native and native.copy):
        raise Unsupported("the backend has no native copy")
    host = words(0)
    with rig.device.map(alloc=host):
        for value in (5, 6):
            host[0] = value
            rig.device.update(to=host)
            host[0] = 0
            rig.device.update(from_=host)
            expect_equal("the value that went there and back", host[0], value)


def fills_of_any_pattern(rig: Rig) -> None:
    for length, repeats in itertools.product(_PATTERN_SIZES, (1, 37)):
        _fill(rig, noise(length, length), repeats, offset=5)


def native_fills(rig: Rig) -> None:
    """These are the patterns and the alignment that drivers take."""
    rig.needs(Feature.FILL)
    for length in (1, 2, 4, 8, 16):
        _fill(rig, noise(length, length), 100_003, offset=128)


def host_memory(rig: Rig) -> None:
    rig.needs(Feature.HOST_MEMORY)
    _use_from_both_sides(rig, "host")


def shared_memory(rig: Rig) -> None:
    rig.needs(Feature.SHARED_MEMORY)
    _use_from_both_sides(rig, "shared")


def unified_memory(rig: Rig) -> None:
    rig.needs(Feature.UNIFIED_MEMORY)
    state = words(5)
    rig.churn(c_void_p(state.buffer_info()[0]), 3)
    expect_equal("unmapped host memory after a kernel", state, words(churned(5, 3)))


def locks_nest(rig: Rig) -> None:
    device, data = rig.device, bytearray(20_000)
    with device.lock(data):
        with device.lock(memoryview(data)[100:200]):
            pass
        expect(device.is_locked(data), "an inner unlock undid the outer lock")
    expect(not device.is_locked(data), "the memory is still locked")
    with raises(ArgumentError, "one unlock too many"):
        device.unlock(data)


def locked_memory_is_copied(rig: Rig) -> None:
    rig.needs(Feature.LOCK)
    data = memoryview(bytearray(noise(20_000)))
    buffer, first, second = rig.allocate(10_000), data[:10_000], data[10_000:]
    for _ in range(2):
        with rig.device.lock(first), rig.device.lock(second):  # They share a page.
            buffer.write(first)
            rig.device.copy(second, buffer)
    expect_equal("the locked array", bytes(data), noise(20_000)[:10_000] * 2)


def statistics_follow_allocations(rig: Rig) -> None:
    before = rig.device.memory_statistics()
    with rig.device.allocate(1000):
        during = rig.device.memory_statistics()
    expect_equal("the allocations counted", during.allocations, before.allocations + 1)
    expect_equal("the bytes in use", during.in_use, before.in_use + 1000)
    expect_equal("the bytes left in use", rig.device.memory_statistics().in_use, before.in_use)


def _copy_both_ways(rig: Rig, other: Device) -> None:
    data = noise(100_001)
    here, there = rig.upload(data), rig.upload(bytes(len(data)), other)
    other.copy(there[1:], here[:-1])
    expect_equal(f"the copy to {other}", there.read(), b"\0" + data[:-1])
    rig.device.copy(here, there)
    expect_equal(f"the copy from {other}", here.read(), b"\0" + data[:-1])


def _fill(rig: Rig, pattern: bytes, repeats: int, offset: int) -> None:
    size, edge = len(pattern) * repeats, b"\xee" * offset
    with rig.device.allocate(size + 2 * offset) as buffer:
        buffer.write(b"\xee" * buffer.size)
        rig.device.fill(buffer[offset:-offset], pattern)
        what = f"a fill with {repeats} times {len(pattern)} bytes"
        expect_equal(what, buffer.read(), edge + pattern * repeats + edge)


def _use_from_both_sides(rig: Rig, kind: MemoryKind) -> None:
    buffer = rig.allocate(4096, kind)
    with buffer.view() as view:
        view[:] = noise(4096)
        device_copy = rig.allocate(4096)
        rig.device.copy(device_copy, buffer)
        expect_equal(f"a copy of {kind} memory", device_copy.read(), noise(4096))
        view[:4] = words(5).tobytes()
        rig.churn(buffer, 3)
        after = array("I", bytes(view[:4]))
        expect_equal(f"{kind} memory after a kernel", after, words(churned(5, 3)))


def _free_host_memory() -> int:
    """Return what the system has free, or the limit of this container if that is less."""
    found = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    free = int(found[1]) << 10 if found else 0
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup", limit).read_text()))
    return free
