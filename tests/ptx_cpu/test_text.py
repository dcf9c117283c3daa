"""PTX as text: its corners, what is refused, and what is not PTX at all."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.ptx import SEEDS, translate_anything
from pyoffload.errors import FormatError, KernelError, NoImageError, SymbolError, UnavailableError
from pyoffload_ptx_cpu._native import FOLDER
from tests.ptx_cpu.support import HEADER, KERNELS, module_text
from tests.support import nvidia, tools
from tests.support.processes import execute

SYNTAX = KERNELS / "syntax.ptx"
SAVED_AS = {
    "plain": lambda data: data,
    "BOM and CRLF": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "padded": lambda data: data + bytes(7),
    "Latin-1 comment": lambda data: b"// caf\xe9\n" + data,
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_the_corners_of_the_syntax(either_gpu, saved):
    module = either_gpu.load(SAVED_AS[saved](SYNTAX.read_bytes()))
    either_gpu.run(module.kernel("k"), out := np.zeros((32, 8), "i"), block=32, shared_memory=12)
    for lane, got in enumerate(out.tolist()):
        following = lane + 1 if lane < 31 else -1
        assert got == [43, 32 if lane % 2 else 100, following, 0, 0, -1, 12, -20]
    symbols = module.symbols()
    value = {name: bytes(module.device.view(s.address, s.size)) for name, s in symbols.items()}
    assert np.frombuffer(value["rows"], "h").tolist() == [1, 16, 0, 8, 3, -1]
    assert np.frombuffer(value["reals"], "f").tolist() == [1.5, 1, -20, 2]
    assert value["pieces"] == symbols["rows"].address.to_bytes(8, "little")[:2]
    assert module.device.host_address(symbols["managed"].address, 4) == symbols["managed"].address


def test_ptxas_takes_those_corners(tmp_path):
    done = execute(nvidia.toolkit_file("bin/ptxas"), "-arch=sm_90", SYNTAX, "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr


def test_each_load_has_its_own_variables(gpu):
    body = "atom.global.add.u32 %r1, [count], 1; st.u32 [%rd0], %r1;"
    text, out = module_text(body, before=".global .u32 count = 5;"), np.zeros(1, "i")
    first, second = (gpu.load(text).kernel("k") for _ in range(2))
    assert [(gpu.run(kernel, out), int(out[0]))[1] for kernel in (first, first, second)] == [
        5,
        6,
        5,
    ]


def test_a_cubin_that_nvlink_joined(gpu, tmp_path):
    """Each object has a text of its own, with a private variable of the same name."""
    private = "static __device__ volatile int own = %d;"
    (tmp_path / "a.cu").write_text(private % 3 + "__device__ int other() { return own; }")
    (tmp_path / "b.cu").write_text(
        private % 40 + '__device__ int other(); extern "C" __global__ void k(int *out) {\n'
        "*out = own + other(); }"
    )
    parts = [
        nvidia.nvcc(tmp_path / f"{n}.cu", "-cubin", "-rdc=true", "-lineinfo", output="k.cubin")
        for n in "ab"
    ]
    with pytest.raises(SymbolError, match="_Z5otherv is used, and the image does not define it"):
        gpu.load(parts[1]).kernel("k")
    joined = nvidia.cached(nvidia.toolkit_file("bin/nvlink"), "-arch=sm_80", *parts)
    gpu.run(kernel := gpu.load(joined).kernel("k"), out := np.zeros(1, "i"))
    assert out[0] == 43
    with pytest.raises(KernelError, match=r"at b\.cu:2 .* null pointer"):
        gpu.run(kernel, 0)


def test_a_cubin_without_ptx_names_the_flag(gpu):
    with pytest.raises(NoImageError, match=r"only machine code.*-lineinfo"):
        gpu.load(tools.SAMPLES / "cuda_sm80.cubin")


@pytest.mark.parametrize(
    "instruction",
    [
        "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%rd1,%rd2}, {%rd3}, {%rd4}, {%rd5,%rd6};",
        "wmma.load.a.sync.aligned.row.m16n16k16.f16 {%r1, %r2}, [%rd0];",
        "tex.2d.v4.s32.f32 {%r1, %r2, %r3, %r4}, [picture, {%r5, %r6}];",
        "suld.b.1d.b32.trap %r1, [%rd0, {%r2}];",
        "cp.async.ca.shared.global [%r1], [%rd0], 4;",
        "barrier.cluster.arrive;",
        "ld.shared::cluster.u32 %r1, [%r2];",
        "cvt.rn.satfinite.e4m3x2.f32 %h1, %r1, %r2;",
        "add.s16x2 %r1, %r2, %r3;",
        "add.rn.rz.f32 %r1, %r2, %r3;",
        "max.f32 %r1, %r2, %r3, %r4;",
        "shfl.down.b32 %r1, %r2, 1, 31;",
        "mov.u32 %r1, %clusterid.x;",
        "mov.u32 %r1, %envreg1;",
        "mov.u64 %rd1, picture;",
    ],
)
def test_what_cannot_be_executed_is_refused_before_anything_runs(gpu, instruction):
    text = module_text(f"bra end;\n{instruction}\nend:", before=".global .texref picture;")
    module = gpu.load(text + ".entry fine() { ret; }")
    spelling = re.escape(instruction.split()[0].rstrip(";"))
    with pytest.raises(UnavailableError, match=f"kernel k: PTX line 8: `{spelling}`.* on a CPU"):
        module.kernel("k")
    gpu.run(module.kernel("fine"))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("add.u32 %r1, %r2, %r9;", "%r9 is not declared"),
        ("add.u32 %r1, %r2 %r3;", "expected `,` or `;`, and found '%r3'"),
        ("add.u32 %r1, %r2, %rd1;", "%rd1 is a .b64, where a .u32 is needed"),
        ("add.u32 1, %r2, %r3;", "not a register"),
        ("add.f32 %r1, %r2, 1;", "not a .f32"),
        ("mov.u64 %rd1, 0x10000000000000000;", "expected a number"),
        ("@%r1 ret;", "where a .pred is needed"),
        ("bra nowhere;", "nowhere is not declared"),
        ("twice: twice:", "declared twice"),
        ("ld.param.u64 %rd1, [data+4];", "out of its bounds"),
        ("st.param.u64 [data], 0;", "out of its bounds"),
        ("ld.v2.u32 {%r1}, [%rd0];", "expected 2 elements"),
        ("call k;", "k is not a function"),
        (".local .align 3 .b8 odd[4];", "power of two"),
        ('"); system("true', "expected an instruction"),
        ("mov.u32 %r1, \N{GREEK SMALL LETTER PI};", r"found '\\u03c0'"),
    ],
)
def test_a_bad_statement_is_named_with_its_line(gpu, body, problem):
    with pytest.raises(FormatError, match=f"PTX line 7: .*{problem}"):
        gpu.load(module_text(body)).kernel("k")


@pytest.mark.parametrize(
    ("text", "error", "problem"),
    [
        ("", FormatError, "expected `.version`"),
        (module_text("")[:-3], FormatError, "never closed"),
        (HEADER + ".global .u8 a[1] = {1, 2};", FormatError, "too many initial values"),
        (HEADER + ".global .u8 a; .global .u8 a;", FormatError, "defined twice"),
        (HEADER + ".global .u8 a[99999999][99999999];", FormatError, "larger than any GPU"),
        (HEADER + ".global .u64 a = b;", SymbolError, "needs b"),
        (HEADER.replace("64", "32"), UnavailableError, "address_size 64"),
    ],
)
def test_a_bad_module_is_refused_when_it_is_loaded(gpu, text, error, problem):
    with pytest.raises(error, match=problem):
        gpu.load(text)


def test_no_name_or_string_reaches_the_c():
    text = SYNTAX.read_text().replace("syntax.cu", r"*/ MARK \" \n#error")
    for name in ("rows", "reals", "cells", "depot", "even", "same", "alias,", "alias(", "%r", "k("):
        text = re.sub(rf"(?<![.\w]){re.escape(name)}", f"MARK$_{name.strip('%')}", text)
    (source,) = translate_anything(text.encode())
    assert "MARK" not in source


TOKENS = re.findall(rb"\s+|[\w%$]+|\.\w+|.", SEEDS[0])
PLACES = st.integers(0, len(TOKENS) - 1)
REPLACEMENTS = st.sampled_from([b"", b"-1", b"4294967296", b"_", *sorted(set(TOKENS))])


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(PLACES, REPLACEMENTS), min_size=1, max_size=2))
def test_damaged_text_is_refused_or_becomes_valid_c(changes):
    tokens = list(TOKENS)
    for place, token in changes:
        tokens[place] = token
    for source in translate_anything(b"".join(tokens)):
        done = execute("cc", "-fsyntax-only", "-w", f"-I{FOLDER}", "-x", "c", "-", input=source)
        assert done.returncode == 0, done.stderr


WIDE = ".local .align 256 .b8 wide[256]; mov.u64 %rd1, wide;"
LOW_BYTES = (
    "cvta.local.u64 %rd2, %rd1; or.b64 %rd1, %rd1, %rd2; and.b64 %rd1, %rd1, 255;"
    "red.or.b64 [%rd0], %rd1;"
)
CALLED = (
    ".func f(.param .u64 data) { .reg .b64 %rd<3>; ld.param.u64 %rd0, [data];"
    f"{WIDE} {LOW_BYTES} ret; }}"
)


@pytest.mark.parametrize(
    "body",
    [
        WIDE + LOW_BYTES,
        "alloca.u64 %rd1, 8, 256;" + LOW_BYTES,
        "{ .param .u64 a; st.param.u64 [a], %rd0; call f, (a); }",
    ],
    ids=["kernel", "alloca", "function"],
)
def test_local_memory_has_the_alignment_that_it_asks_for(either_gpu, body):
    out = np.zeros(1, "Q")
    either_gpu.run_text(body + "bar.sync 0;", out, before=CALLED, block=7)
    assert out[0] == 0


def test_a_parameter_has_the_alignment_that_it_asks_for(gpu):
    body = "cvta.param.u64 %rd1, wide; and.b64 %rd1, %rd1, 1023; st.u64 [%rd0], %rd1;"
    text = module_text(body, ".param .u64 data, .param .align 1024 .b8 wide[8]")
    gpu.run(gpu.load(text).kernel("k"), out := np.ones(1, "Q"), 0)
    assert out[0] == 0


def test_lanes_that_come_by_different_calls_are_not_active_together(gpu):
    mask = (
        ".func (.param .b32 out) mask() { .reg .b32 m; activemask.b32 m; st.param.b32 [out], m; }"
    )
    call = "{ .param .b32 got; call (got), mask; ld.param.b32 %s, [got]; }\n"
    body = (
        "mad.wide.u32 %rd0, %r0, 12, %rd0; setp.lt.u32 %p1, %r0, 8; @%p1 bra few;\n"
        f"{call % '%r1'} bra all; few: {call % '%r1'} all: activemask.b32 %r2; {call % '%r3'}"
        "st.u32 [%rd0], %r1; st.u32 [%rd0+4], %r2; st.u32 [%rd0+8], %r3;"
    )
    gpu.run_text(body, out := np.zeros((32, 3), "i"), before=mask, block=32)
    assert out.tolist() == [[255, -1, -1]] * 8 + [[~255, -1, -1]] * 24
