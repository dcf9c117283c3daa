"""Every instruction that computes a value, on its edge cases, against an independent answer."""

import re

import numpy as np
import pytest

from pyoffload_ptx_cpu._translation.modifiers import match
from pyoffload_ptx_cpu._translation.table import FORMS
from tests.ptx_cpu import exact, float_cases, integer_cases
from tests.ptx_cpu.instructions import Case, disagreements, kernel_text
from tests.ptx_cpu.support import Gpu
from tests.support import nvidia, tools
from tests.support.processes import execute

FAMILIES = [
    integer_cases.arithmetic,
    integer_cases.carries,
    integer_cases.bits,
    integer_cases.comparisons,
    integer_cases.conversions,
    integer_cases.atomics,
    float_cases.single_precision,
    float_cases.double_precision,
    float_cases.half_precision,
    float_cases.selection,
    float_cases.comparisons,
    float_cases.to_integers,
    float_cases.to_floats,
    float_cases.approximations,
    float_cases.atomic_sums,
]
each_family = pytest.mark.parametrize(
    "family", FAMILIES, ids=lambda f: f"{f.__module__.rpartition('.')[2]}.{f.__name__}"
)


@each_family
def test_results_are_the_models(family):
    with Gpu(checked=False, shared_memory=64 << 10) as gpu:
        assert disagreements(gpu, list(family())) == []


@pytest.mark.parametrize("family", [float_cases.to_floats, float_cases.double_precision])
def test_rounding_is_the_same_where_clang_compiles_the_c(family, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", tools.require("clang-22"))
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", str(tmp_path))
    test_results_are_the_models(family)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_directed_rounding_leaves_its_neighbours_alone(compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", tools.require(compiler))
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", str(tmp_path))
    body = ".reg .f32 a<8>, near<8>, up<8>; mad.wide.u32 %rd0, %r0, 96, %rd0;"
    body += "".join(f"ld.f32 a{i}, [%rd0+{4 * i}];" for i in range(8))
    for i in range(8):
        body += f"div.rn.f32 near{i}, a{i}, a{(i + 1) % 8}; add.rn.f32 near{i}, near{i}, a{i};"
        body += f"add.rp.f32 up{i}, a{i}, a{(i + 3) % 8};"
    for i in range(8):
        body += f"st.f32 [%rd0+{32 + 4 * i}], near{i}; st.f32 [%rd0+{64 + 4 * i}], up{i};"
    data = np.random.default_rng(2).random((64, 3, 8), np.float32) + 1
    with Gpu(checked=False) as gpu:
        gpu.run_text(body, data, block=64)
    given = data[:, 0]
    assert (data[:, 1] == given / np.roll(given, -1, 1) + given).all()


@each_family
def test_ptxas_takes_the_same_text(family, tmp_path):
    (source := tmp_path / "k.ptx").write_text(kernel_text(list(family())))
    ptxas = nvidia.toolkit_file("bin/ptxas")
    done = execute(ptxas, "-arch=sm_90", "-O0", source, "-o", tmp_path / "k.cubin")
    assert done.returncode == 0, done.stderr


def test_every_row_of_the_table_has_a_case():
    text = " ".join(case.text for family in FAMILIES for case in family())
    spellings = [word.split(".") for word in set(re.findall(r"\w+(?:\.\w+)+", text))]
    untested = [
        (opcode, form.modifiers, form.types)
        for opcode, forms in FORMS.items()
        for form in forms
        if not any(s[0] == opcode and match(tuple(s[1:]), *form[:2]) for s in spellings)
    ]
    assert untested == []


def test_an_atomic_sum_by_a_generic_address_flushes_only_in_global_memory(either_gpu):
    body = (
        ".shared .u32 cell; st.u32 [cell], 0; cvta.shared.u64 %rd1, cell;"
        "red.add.f32 [%rd0], 0f00000001; red.add.f32 [%rd1], 0f00000001;"
        "ld.u32 %r1, [cell]; st.u32 [%rd0+4], %r1;"
    )
    either_gpu.run_text(body, out := np.zeros(2, "i"))
    assert out.tolist() == [0, 1]


def test_a_wrong_result_would_be_noticed(gpu):
    nearest = next(c for c in float_cases.single_precision() if c.text == "add.rn.f32")
    cases = [nearest._replace(text="add.rz.f32"), Case("shr.u32", "s32 s32 count", int.__rshift__)]
    assert len(disagreements(gpu, cases)) == 2


@pytest.mark.parametrize(("type_", "dtype"), [("f16", np.float16), ("f32", np.float32)])
def test_the_model_rounds_as_numpy_does(type_, dtype):
    chance = np.random.default_rng(1)
    values = chance.normal(size=2000) * 2.0 ** chance.integers(-160, 140, 2000)
    values[:1000] = chance.normal(size=1000) * 2.0 ** chance.integers(-28, 18, 1000)
    with np.errstate(over="ignore"):
        bits = values.astype(dtype).view(f"u{exact.width(type_) // 8}")
    assert [exact.encode(value, type_) for value in values.tolist()] == bits.tolist()
