"""What a checked device catches, and what it says."""

import re
import signal
import threading

import numpy as np
import pytest

from pyoffload.errors import ArgumentError, ClosedError, KernelError, OutOfMemoryError
from pyoffload.rtl import MemoryFault
from pyoffload_ptx_cpu.engine import MisalignedAccess
from tests.ptx_cpu.support import KERNELS, Gpu, module_text
from tests.support import nvidia
from tests.support.processes import python

BUGS = KERNELS / "bugs.cu"
MESSAGES = {
    "global_overrun": "thread (36, 0, 0) of block (1, 0, 0) wrote 4 bytes at * AT, which is byte "
    "400 of an allocation of 400 bytes",
    "shared_overrun": "thread (63, 0, 0) of block (1, 0, 0) wrote 4 bytes out of bounds AT: byte "
    "256 of the shared variable tile, which has 256 bytes",
    "dynamic_overrun": "thread (25, 0, 0) * AT: byte 100 of the dynamic shared memory staged, "
    "which has 100 bytes; * more group_memory",
    "variable_overrun": "thread (10, 0, 0) * updated 4 bytes out of bounds AT: byte 40 of the "
    "variable totals, which has 40 bytes",
    "local_overrun": "thread (4, 0, 0) * AT: byte 16 of its own local memory, which has 16 bytes",
    "misaligned": "thread (6, 0, 0) of block (1, 0, 0) read 8 bytes at a misaligned address AT",
    "use_after_free": "read 4 bytes at * AT, which is byte 0 of 8 bytes from malloc that was freed",
    "barriers": "thread (0, 0, 0) of block (0, 0, 0) waits at barrier 1 AT, which cannot "
    "complete: thread (32, 0, 0) waits at bugs.cu:",
    "absent_lanes": "waits for the lanes 0xffffffff AT, which cannot all come: thread (16, 0, 0) "
    "waits at bugs.cu:",
    "spins": "of block (0, 0, 0) passed the time limit of 0.3 s AT",
}


@pytest.mark.parametrize("kind", ["-ptx", "-cubin"])
@pytest.mark.parametrize("name", MESSAGES)
def test_a_bug_is_named_with_its_thread_and_source_line(name, kind):
    lines = BUGS.read_text().splitlines()
    line = next(i for i, text in enumerate(lines, 1) if text.endswith(f"// {name}"))
    pattern = re.escape(MESSAGES[name]).replace(r"\*", ".*")
    with Gpu(workers=1) as gpu:
        module = gpu.load(nvidia.nvcc(BUGS, kind, "-lineinfo"))
        options = {
            "grid": 2,
            "block": 64,
            "shared_memory": 100,
            "time_limit": 0.3 if name == "spins" else 60,
        }
        with pytest.raises(KernelError) as caught:
            gpu.run(module.kernel(name), np.zeros(100, "i"), **options)
        assert re.search(
            pattern.replace("AT", rf"at bugs.cu:{line} \(PTX line \d+\)"), str(caught.value)
        )
        gpu.run(module.kernel("global_overrun"), data := np.zeros(100, "i"), block=100)
        assert data.all()


def test_each_kind_of_bad_address(gpu):
    kernel = gpu.load(module_text("ld.u32 %r1, [%rd0]; st.u32 [%rd0], %r1;")).kernel("k")
    host, live, freed = np.zeros(4), gpu.device.allocate(62), gpu.device.allocate(64)
    gpu.run(kernel, freed)
    gpu.device.free(freed)
    unwritten = gpu.device.view(live, 8).cast("Q")[0]
    gpu.device.narrow(live, 8)
    for address, kind, allocation in [
        (host.ctypes.data, "unmapped", None),
        (8, "null", None),
        (unwritten + 4, "poisoned", None),
        (freed + 4, "freed", range(freed, freed + 64)),
        (live + 60, "out_of_bounds", range(live + 8, live + 62)),
        (live + 4, "out_of_bounds", range(live + 8, live + 62)),
        (live - 4096, "out_of_bounds", range(live + 8, live + 62)),
    ]:
        with pytest.raises(MemoryFault, match=r"read 4 bytes .* at PTX line 7, in k") as caught:
            gpu.run(kernel, address)
        fault = caught.value
        assert (fault.address, fault.kind, fault.allocation) == (address, kind, allocation)
    gpu.run(kernel, live + 56)
    with pytest.raises(MisalignedAccess):
        gpu.run(kernel, live + 10)


def test_of_accesses_that_share_a_check_the_bad_one_is_named(gpu):
    body = "st.u32 [%rd0+4], 1;\nst.u32 [%rd0], 2;\nst.u32 [%rd0+16], 3;\nst.u32 [%rd0+8], 4;"
    with pytest.raises(MemoryFault, match="PTX line 9, in k, which is byte 16 of"):
        gpu.run_text(body, np.zeros(4, "i"))
    gpu.run_text(body, data := np.zeros(5, "i"))
    assert data.tolist() == [2, 1, 4, 0, 3]


@pytest.mark.parametrize(
    "between",
    [
        "add.u64 %rd0, %rd0, -400;",
        "setp.eq.u32 %p1, %r0, 0; @%p1 ret;",
        "setp.ne.u32 %p1, %r0, 0; @%p1",
    ],
)
def test_an_access_that_does_not_happen_is_not_checked(gpu, between):
    gpu.run_text(f"st.u32 [%rd0], 1; {between} st.u32 [%rd0+400], 1;", data := np.zeros(1, "i"))
    assert data[0] == 1


SHARED = ".shared .align 4 .b8 cells[16];"
RECURSIVE = ".func f() { .local .b8 kept[64]; .reg .b64 a; mov.u64 a, kept; call f; ret; }"
FREE = ".extern .func free(.param .b64 p);"
PRINT = ".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 a);"
PRINTING = (
    "{ .param .b64 f, a; .param .b32 n; mov.u64 %rd1, text; st.param.b64 [f], %rd1; "
    "st.param.b64 [a], %rd0; call (n), vprintf, (f, a); }"
)


def text(format_):
    return f"{PRINT} .global .b8 text[] = {{{', '.join(map(str, format_))}}};"


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        ("", "trap;", "ran a trap"),
        (SHARED, "ld.shared.u32 %r1, [cells+-4];", "byte -4 of the shared variable cells"),
        (SHARED, "ld.shared.u32 %r1, [cells+2];", "misaligned"),
        (SHARED, "cvta.shared.u64 %rd1, cells; st.u32 [%rd1+16], 0;", "byte 16 of the shared"),
        (SHARED, "cvta.shared.u64 %rd1, cells; st.global.u32 [%rd1], 0;", "not global memory"),
        ("", "mov.u32 %r1, 2000000000; st.shared.u32 [%r1], 0;", "dynamic shared memory"),
        ("", "mov.u64 %rd1, data; ld.param.u32 %r1, [%rd1+8];", "the kernel's parameters"),
        ("", "bar.sync 16;", "named barrier 16"),
        ("", "bar.sync 0, 96;", "waits for 96 threads at barrier 0"),
        ("", "bar.warp.sync 1;", "left itself out of the mask 0x00000001"),
        ("", "p: .callprototype _ (); call %rd0, p;", "called 0x.* no such function"),
        ("", "t: .branchtargets a; brx.idx %r0, t; a:", "took branch 1"),
        (RECURSIVE, "call f;", "overflowed its stack"),
        ("", "alloca.u64 %rd1, -16;", "overflowed its stack"),
        (FREE, "{ .param .b64 p; st.param.b64 [p], %rd0; call free, (p); }", "did not come from"),
        (text(b"a%n\0"), PRINTING, "gave printf the conversion '%n'"),
        (text(b"%\0"), PRINTING, "gave printf the conversion '%'"),
        (text(b"%s\0"), PRINTING, "through a null pointer"),
        (text(b"%d%f%f\0"), PRINTING, "byte 16 of an allocation"),
        (text(b"no end"), PRINTING, "byte 6 of the variable text"),
    ],
)
def test_a_kernel_cannot_crash_the_process(gpu, capfd, before, body, message):
    with pytest.raises(KernelError, match=message):
        gpu.run_text(body, np.ones(2, np.uint64), before=before, block=64)
    assert capfd.readouterr().out == ""


def test_threads_that_exit_hold_up_no_barrier(either_gpu):
    body = "setp.ge.u32 %p1, %r0, 40; @%p1 exit; bar.sync 3, 96; bar.sync 0; red.add.u32 [%rd0], 1;"
    either_gpu.run_text(body, count := np.zeros(1, "i"), block=128)
    assert count[0] == 40


def test_shared_memory_starts_as_poison_in_each_block(gpu):
    body = "ld.shared.f32 %r1, [cells]; red.add.f32 [%rd0], %r1; st.shared.u32 [cells], 0;"
    gpu.run_text(body, total := np.zeros(1, "f"), before=SHARED)
    assert np.isnan(total[0])


@pytest.mark.parametrize(
    ("before", "body", "grid"),
    [
        ("", "again: bra again;", 1),
        ("", "again: bar.sync 0; bra again;", 4),
        ("", "", (2**31 - 1, 65535)),
        (
            ".func f(.param .b32 n) { .reg .b32 r; .reg .pred p; .param .b32 m;"
            "ld.param.b32 r, [n]; setp.eq.u32 p, r, 0; @p ret; sub.u32 r, r, 1;"
            "st.param.b32 [m], r; call f, (m); call f, (m); }",
            "{ .param .b32 m; st.param.b32 [m], 90; call f, (m); }",
            1,
        ),
    ],
)
def test_the_time_limit_stops_any_kernel(either_gpu, before, body, grid):
    with pytest.raises(KernelError, match=r"passed the time limit of 0\.1 s"):
        either_gpu.run_text(body, before=before, grid=grid, block=64, time_limit=0.1)


def test_ctrl_c_stops_a_kernel(either_gpu):
    kernel = either_gpu.load(module_text("again: bra again;")).kernel("k")
    main = threading.main_thread().ident
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()
        either_gpu.run(kernel, 0, grid=8)
    either_gpu.run_text("st.u32 [%rd0], 5;", data := np.zeros(1, "i"))
    assert data[0] == 5


def test_the_host_cannot_use_a_checked_device_address():
    script = """
        import ctypes, sys
        from pyoffload_ptx_cpu.engine import Device
        ctypes.string_at(Device().allocate(8, host_visible=sys.argv[1] == "visible"), 8)
    """
    assert python(script, "visible").returncode == 0
    assert python(script, "device").returncode == -signal.SIGSEGV


def test_copies_and_frees_are_checked(gpu):
    device, address = gpu.device, gpu.device.allocate(100)
    with pytest.raises(MemoryFault, match="runs out of an allocation of 100 bytes"):
        device.view(address + 1, 100)
    with pytest.raises(ArgumentError, match="not the start"):
        device.free(address + 1)
    device.free(address)
    with pytest.raises(MemoryFault, match="was freed"):
        device.fill(address, b"x", 1)
    with pytest.raises(OutOfMemoryError):
        device.allocate(1 << 60)


@pytest.mark.parametrize(
    ("tuning", "options", "message"),
    [
        ("", {"block": 1025}, "block of"),
        ("", {"block": (1, 1, 65)}, "block of"),
        ("", {"block": (64, 32)}, "2048 threads"),
        ("", {"grid": (1, 65536)}, "grid of"),
        ("", {"grid": 0}, "grid of"),
        ("", {"shared_memory": 48 << 10}, "16 static and 49152 dynamic"),
        (".maxntid 8, 4", {"block": 33}, "at most 32"),
        (".reqntid 8, 4", {"block": 32}, r"exactly \(8, 4\)"),
    ],
)
def test_a_launch_that_no_gpu_takes_is_refused(gpu, tuning, options, message):
    source = module_text("st.shared.u32 [cells], 0;", before=SHARED).replace(
        ") {", f") {tuning} {{"
    )
    with pytest.raises(ArgumentError, match=message):
        gpu.run(gpu.load(source).kernel("k"), 0, **options)


def test_what_is_closed_says_so(gpu):
    module = gpu.load(module_text(""))
    kernel = module.kernel("k")
    module.close()
    with pytest.raises(ClosedError):
        gpu.run(kernel, 0)
    gpu.device.close()
    with pytest.raises(ClosedError):
        gpu.device.allocate(1)
