"""What a strict device catches, seen from Python."""

import ctypes
import mmap
import os
import re
import signal
import warnings
from pathlib import Path

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import OffloadWarning
from pyoffload.rtl import MemoryFault
from tests.host.support import output_of, skip_under_asan
from tests.support import tools
from tests.support.processes import python
from tests.support.sources import line_of

SOURCE = Path(__file__).parent / "kernels" / "faults.c"
long, pointer = np.int64, ctypes.c_void_p


@pytest.fixture
def strict():
    return True


@pytest.fixture
def library(runtime, build):
    return runtime.load(build("faults.c"))


@pytest.fixture
def device(library):
    return library.devices[0]


def fault_of(library, name, *arguments, **geometry):
    with pytest.raises(MemoryFault, match=f"kernel {name} failed on device 0") as caught:
        library.kernel(name).launch(*arguments, **geometry)
    return caught.value


def at(mark):
    return f"faults.c:{line_of(SOURCE, f'// {mark}')}"


def test_simulated_gpus_are_strict_unless_told_otherwise():
    def strictness(**options):
        with pyoffload.Runtime(simulate="sm_86,host", **options) as runtime:
            return [device.strict for device in runtime.devices]

    assert strictness() == [True, False]
    assert strictness(strict=False) == [False, False]
    assert strictness(strict=True) == [True, True]


def test_no_host_address_is_valid(library, device):
    small, large = np.ones(8, np.int8), np.ones(50 << 20, np.int8)
    libc = ctypes.CDLL(None)
    libc.getauxval.restype = ctypes.c_size_t
    stack, code = libc.getauxval(25), ctypes.cast(libc.printf, pointer).value
    for address in (small.ctypes.data, large.ctypes.data, id(None), stack):
        fault = fault_of(library, "load", device.allocate(8), pointer(address), long(0))
        assert (fault.kind, fault.address) == ("unmapped", address)
        assert f"{address:#x} at " in str(fault)
        assert at("load") in str(fault)
        assert "host memory that is not mapped" in str(fault)
        assert "device.map(tofrom=[array])" in fault.remedy
        device.reset()
    fault = fault_of(library, "load", device.allocate(8), pointer(code), long(0))
    assert "holds the host's address of the function" in str(fault)


def test_the_processes_share_no_address_even_under_a_debugger(build):
    skip_under_asan("the heap has the same addresses in every process")
    script = """
        import array, ctypes, os, sys, pyoffload
        personality, no_randomisation = ctypes.CDLL(None).personality, 0x40000
        if not personality(0xFFFFFFFF) & no_randomisation and personality(no_randomisation) >= 0:
            os.execv(sys.executable, sys.orig_argv)
        runtime = pyoffload.Runtime(simulate="host", strict=True)
        kernel, process = runtime.load(sys.argv[1]).kernel("process_id"), array.array("q", [0])
        with kernel.device.map(from_=process):
            kernel.launch(process)
        print(open("/proc/self/maps").read(), open(f"/proc/{process[0]}/maps").read(), sep="*")
    """
    done = python(script, build("faults.c"))
    ours, theirs = (
        [
            [int(bound, 16) for bound in line.split()[0].split("-")]
            for line in maps.strip().splitlines()
            if "pyoffload-memory" not in line and "[vsyscall]" not in line
        ]
        for maps in done.stdout.split("*")
    )
    assert theirs
    assert [(a, b) for a in ours for b in theirs if a[0] < b[1] and b[0] < a[1]] == []


def test_the_host_cannot_use_a_device_address():
    script = """
        import ctypes, resource, pyoffload
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        buffer = pyoffload.Runtime(simulate="host", strict=True).devices[0].allocate(8)
        ctypes.string_at(buffer.address, 8)
    """
    done = python(script)
    assert done.returncode == -signal.SIGSEGV or "AddressSanitizer: SEGV" in done.stderr


def test_a_copy_to_an_images_variable_and_back(runtime, build):
    counter = runtime.load(build("plain.c")).symbol("counter")
    buffer = counter.device.allocate(8)
    counter.device.copy(buffer, counter)
    assert buffer.read() == bytes(ctypes.c_long(10))
    counter.device.fill(counter, b"\x01")
    assert counter.read() == b"\x01" * 8


def test_the_host_address_of_a_mapped_array_is_recognised(library, device):
    values = np.ones(8, np.int8)
    device.map(to=values)
    fault = fault_of(library, "store", pointer(values.ctypes.data), long(3))
    assert "values is mapped, but this is its host address" in str(fault)


def test_an_index_beyond_the_guards_is_traced_to_its_array(library, device):
    part = np.ones(50 << 20, np.int8)[:8]
    device.map(to=part)
    fault = fault_of(library, "store", part, long(40 << 20))
    assert f"that is byte {40 << 20} of part, and only bytes 0 to 7 are mapped" in str(fault)


def test_an_uninitialised_index_is_recognised_in_a_buffer(library, device):
    buffer = device.allocate(8)
    index = int.from_bytes(device.allocate(4).read(), "little")
    fault = fault_of(library, "store", buffer, long(index))
    assert f"the index into {buffer.address:#x} was read from uninitialised" in str(fault)


def test_another_devices_memory_is_out_of_reach(library, runtime):
    theirs = runtime.devices[1].allocate(8)
    assert "another device" in str(fault_of(library, "store", pointer(theirs.address), long(0)))


def test_a_host_pointer_inside_a_mapped_array(library, device):
    target = np.ones(1, long)
    table = np.array([0, target.ctypes.data])
    device.map(to=table)
    fault = fault_of(library, "follow", device.allocate(8), table[1:])
    assert at("follow") in str(fault)
    assert "table is mapped, but the pointer at byte 8 of table still points to host" in str(fault)


@pytest.mark.parametrize("kind", ["device", "host", "shared"])
@pytest.mark.parametrize("index", [64, 100_000, -mmap.PAGESIZE, -100_000])
def test_guards_catch_a_read(library, device, kind, index):
    buffer = device.allocate(64, kind)
    fault = fault_of(library, "load", device.allocate(8), buffer, long(index))
    assert (fault.kind, fault.address) == ("out_of_bounds", buffer.address + index)
    assert f"{at('load')}, at offset {index} of an allocation of 64 bytes" in str(fault)


@pytest.mark.parametrize("index", [-1, -1000, 5, 15])
def test_canaries_catch_a_write_and_the_device_goes_on(library, device, index):
    buffer = device.allocate(5)
    fault = fault_of(library, "store", buffer, long(index))
    assert (fault.kind, fault.address) == ("out_of_bounds", buffer.address + index)
    assert re.search(r"begins at \S*faults.c:\d+", str(fault))
    library.kernel("store").launch(buffer, long(4))
    assert buffer.read()[4] == 1


@pytest.mark.parametrize(
    ("kernel", "dtype", "count"),
    [("scale", "f", 1), ("scale", "f", 2), ("scale", "f", 3), ("scale_double", "d", 1)],
)
def test_arithmetic_on_a_canary_damages_it(library, device, kernel, dtype, count):
    buffer = device.allocate(count * np.dtype(dtype).itemsize)
    assert fault_of(library, kernel, buffer, long(count)).address == buffer.address + buffer.size


def test_the_byte_before_a_misaligned_section_is_out_of_bounds(library, device):
    section = np.zeros(64, np.int8)[3:19]
    device.map(to=section)
    fault = fault_of(library, "store", section, long(-1))
    assert "byte -1 of section, and only bytes 0 to 15 are mapped" in str(fault)


@pytest.mark.parametrize("action", ["read", "close"])
def test_among_many_allocations_damage_is_found_at_the_latest_on_release(library, device, action):
    crowd = [device.allocate(5) for _ in range(100)]
    assert fault_of(library, "store", crowd[0], long(5)).kind == "out_of_bounds"
    holder = device.allocate(8)
    holder.write(pointer(crowd[1].address))
    library.kernel("store_through").launch(holder, long(5))
    with pytest.raises(MemoryFault, match="kernel store_through or an earlier one wrote"):
        getattr(crowd[1], action)()


def test_a_fault_in_libc_gives_the_callers_line(library, device):
    assert at("clear") in str(fault_of(library, "clear", device.allocate(64), long(5000)))


def test_a_grid_kernels_fault_gives_the_line_in_its_body(library, device):
    fault = fault_of(library, "no_bounds_check", device.allocate(4000), groups=4, group_size=256)
    assert at("grid") in str(fault)


@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5", "-g0"])
def test_line_tables(runtime, build, flag):
    library = runtime.load(build("faults.c", flag))
    expected = "in store (compile with -g" if flag == "-g0" else f"/kernels/{at('store')}"
    assert expected in str(fault_of(library, "store", None, long(0)))


def test_freed_memory_stays_out_of_bounds_while_more_is_allocated(library, device):
    values = np.zeros(16, np.int8)
    with device.map(to=values):
        stale = device.mapped(values).address
        library.kernel("store").launch(values, long(0))
    for _ in range(1000):
        device.allocate(16).close()
    fault = fault_of(library, "store", pointer(stale), long(0))
    assert fault.kind == "freed"
    assert "the device copy of values, which has been unmapped" in str(fault)


def test_addresses_are_reused_in_the_end(library, device):
    seen = set()
    for _ in range(3000):
        with device.allocate(16) as buffer:
            seen.add(buffer.address)
    assert len(seen) < 3000
    assert output_of(library, "load", device.allocate(16), long(0)) != [0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [8, 5 << 20])
def test_new_memory_reads_as_nan(device, dtype, size):
    assert np.isnan(np.frombuffer(device.allocate(size).read(), dtype)).all()


def test_a_pointer_read_from_poison(library, device):
    fault = fault_of(library, "follow", device.allocate(8), device.allocate(8))
    assert fault.kind == "poisoned"
    assert at("follow") in str(fault)


@pytest.mark.parametrize(
    ("size", "written"), [(4, 0), (64, 0), (64, 48), (1 << 20, (256 << 10) - 8)]
)
def test_poison_that_is_copied_back_is_reported(library, device, size, written):
    results = np.ones(size, np.int8)
    expected = f"copied uninitialised memory back over results, starting at byte {written};"
    with pytest.warns(OffloadWarning, match=expected) as caught, device.map(from_=results):
        if written:
            library.kernel("clear").launch(results, long(written))
    assert caught[0].filename == __file__


def test_padding_is_not_reported(library, device):
    records = np.zeros(64, np.int8)
    with warnings.catch_warnings(record=True) as caught, device.map(from_=records):
        warnings.simplefilter("always")
        for index in range(0, records.size, 16):
            library.kernel("store").launch(records, long(index))
    assert not caught


def test_kernels_of_a_simulated_gpu_are_checked():
    tools.require_machine("x86_64", "the CPU image of omp_multi.so")
    tools.require_library("libomp.so.5")
    with pyoffload.Runtime(simulate="sm_86") as runtime:
        kernel = runtime.load(tools.SAMPLES / "omp_multi.so").kernel("answer")
        host = np.zeros(1, np.int32)
        with pytest.raises(MemoryFault, match=r"on device 0 \(simulated sm_86\)"):
            kernel.launch(pointer(host.ctypes.data))


@pytest.mark.parametrize("old_kernel", [False, True])
def test_100000_live_mappings(build, old_kernel):
    skip_under_asan("this takes too long")
    script = """
        import ctypes, sys, numpy as np, pyoffload
        store = pyoffload.Runtime(simulate="host", strict=True).load(sys.argv[1]).kernel("store")
        rows = np.zeros((100_000, 16), np.int8)
        store.device.map(to=list(rows))
        for n in range(0, 100_000, 1000):
            store.launch(rows[n], np.int64(15))
            store.device.update(from_=rows[n])
        print(rows.sum(), flush=True)
        for row, index in (rows[-1], -1), (rows[int(sys.argv[2])], 16):
            try:
                store.launch(row, np.int64(index))
            except pyoffload.rtl.MemoryFault as fault:
                print(fault.kind, "guard" if "begins at" not in str(fault) else "canary")
    """
    environment = {}
    if old_kernel:
        environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {build('old_kernel.c')}"
    guards_all = not old_kernel and kernel_installs_guards()
    done = python(
        script, build("faults.c"), -1 if guards_all else 0, env=environment, warnings="default"
    )
    assert done.stdout.splitlines() == ["100", "out_of_bounds canary", "out_of_bounds guard"]
    assert ("only canaries" in done.stderr) != guards_all
    assert done.returncode == 0


def kernel_installs_guards():
    try:
        mmap.mmap(-1, mmap.PAGESIZE).madvise(102)
    except OSError:
        return False
    return True
