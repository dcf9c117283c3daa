"""NVIDIA's load rules and specs."""

import pytest

import pyoffload
from pyoffload.errors import DeviceSpecError, FormatError, OffloadWarning
from pyoffload_cuda_stub import _specs
from tests.core.images.builders import names, patched, sample


def result(data, device):
    (only,) = pyoffload.check(
        sample(data) if isinstance(data, str) else data, devices=device
    ).results
    return only


def ptx(target, version="7.0"):
    return f".version {version}\n.target {target}\n.visible .entry k() {{ ret; }}\n".encode()


@pytest.mark.parametrize(
    ("image", "runs_on", "refused_by"),
    [
        ("cuda_sm80.cubin", "80 86 87 88 89", "75 90 120"),
        ("cuda_sm87.cubin", "87 88 89", "80 86 90"),
        ("cuda_sm90a.cubin", "90", "89 100"),
        ("cuda12_sm90a.cubin", "90", "100"),
        ("cuda12_sm100a.cubin", "100", "103 120"),
        ("cuda_sm100f.cubin", "100 103", "90 101 110 120"),
        ("nvptx_sm80.bc", "80 90", "75"),
        (ptx("sm_80"), "80 87 90 110 121 130", "75"),
        (ptx("sm_90a"), "90", "100"),
        (ptx("sm_103f"), "103", "100 120"),
        (ptx("sm_120f"), "120 121", "130"),
        (ptx("sm_101a"), "101 110", "103"),
    ],
)
def test_hardware(image, runs_on, refused_by):
    assert {result(image, f"sm_{sm}").verdict for sm in runs_on.split()} == {"all"}
    assert {result(image, f"sm_{sm}").verdict for sm in refused_by.split()} == {"none"}


@pytest.mark.parametrize(
    ("name", "device", "chosen"),
    [
        ("cuda_plain.fatbin", "sm_75", "sm_75 cubin"),
        ("cuda_plain.fatbin", "sm_86", "sm_80 cubin"),
        ("cuda_plain.fatbin", "sm_87", "sm_80 cubin"),
        ("cuda_plain.fatbin", "sm_87:cuda=13.1", "sm_80 ptx"),
        ("cuda_plain.fatbin", "sm_120", "sm_80 ptx"),
        ("cuda_suffix.fatbin", "sm_90", "sm_90a cubin"),
        ("cuda_suffix.fatbin", "sm_100", "sm_100f cubin"),
        ("cuda_suffix.fatbin", "sm_103", "sm_103 cubin"),
        ("cuda_suffix.fatbin", "sm_121", ""),
    ],
)
def test_preference(name, device, chosen):
    assert "".join(map(str, result(name, device).chosen)) == chosen


@pytest.mark.parametrize(
    ("image", "device", "oldest", "too_old", "cause"),
    [
        (ptx("sm_80", "8.4"), "sm_86", "12.4", "12.3", "PTX 8.4"),
        (ptx("sm_80", "8.5"), "sm_86", "12.5", "12.4", "PTX 8.5"),
        (ptx("sm_80", "8.7"), "sm_86", "12.8", "12.6", "PTX 8.7"),
        (ptx("sm_80", "9.4"), "sm_86", "13.4", "13.3", "PTX 9.4"),
        ("cuda_sm80.cubin", "sm_87", "13.2", "13.1", "sharing an sm_80 cubin with sm_87"),
        (ptx("sm_80", "9.9"), "sm_86", "13.9", "13.3", "PTX 9.9"),
        (ptx("sm_80"), "sm_90", "11.8", "11.7", "sm_90"),
        ("cuda_ptx_only.fatbin", "sm_86", "13.0", "12.9", "PTX 9.0"),
        ("cuda12_sm80.cubin", "sm_86", "12.0", "11.8", "a cubin from CUDA 12"),
        ("cuda_sm80.cubin", "sm_86", "13.0", "12.9", "a cubin from CUDA 13"),
        ("cuda_sm100f.cubin", "sm_100", "13.0", "12.9", "a cubin from CUDA 13"),
    ],
)
def test_drivers(image, device, oldest, too_old, cause):
    assert result(image, device).oldest_driver.startswith(f"CUDA {oldest}")
    assert result(image, f"{device}:cuda={oldest}").verdict == "all"
    (problem,) = result(image, f"{device}:cuda={too_old}").problems
    assert f"{cause} needs a driver for CUDA {oldest}, not {too_old}" in problem


def test_a_mixed_tegra_pairing_is_called_unsupported():
    volta = patched(sample("cuda12_sm80.cubin"), 48, "B", 70)
    assert "Tegra part, where sharing cubins with others is unsupported" in str(
        result(volta, "Jetson Xavier").problems
    )


@pytest.mark.parametrize(
    ("device", "last", "too_new", "driver"),
    [("K80", "7.4", "7.5", 470), ("V100", "9.0", "9.1", 580)],
)
def test_an_old_gpu_has_a_last_driver(device, last, too_new, driver):
    assert result(ptx("sm_35", last), device).verdict == "all"
    (problem,) = result(ptx("sm_35", too_new), device).problems
    assert "the last one for" in problem
    assert f"(driver {driver})" in problem


def test_a_driver_that_is_newer_than_the_table_is_the_newest():
    assert result(ptx("sm_80", "9.4"), "sm_86:driver=615").verdict == "all"
    assert result(ptx("sm_80", "9.9"), "sm_86:driver=620").verdict == "none"
    assert result(ptx("sm_80", "9.9"), "sm_86:driver=700").verdict == "all"


def test_forcing_ptx_discards_cubins(monkeypatch):
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")
    with pytest.warns(OffloadWarning, match="CUDA_FORCE_PTX_JIT=1 is set here"):
        assert str(result("cuda_plain.fatbin", "sm_80").chosen[0]) == "sm_80 ptx"
        assert "CUDA_FORCE_PTX_JIT" in result("cuda_plain.fatbin", "sm_75").problems[0]


def test_ptx_may_have_a_bom_crlf_and_comments():
    text = b"/* .entry no */\n// .entry nor\n" + ptx("sm_80, debug") + b'.file 1 "/*"\n.entry $j()'
    (binary,) = pyoffload.inspect(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert [(str(i), i.kernels) for i in binary.images] == [("sm_80 ptx", ("$j", "k"))]
    with pytest.raises(FormatError, match=r"no \.target"):
        pyoffload.inspect(b".version 8.0\n")


def test_ptx_may_follow_a_long_licence():
    assert names(b"// Some terms.\n" * 4000 + ptx("sm_80")) == ["sm_80 ptx"]


@pytest.mark.parametrize(
    ("sm", "spellings"),
    [
        (86, "sm_86, SM86, sm-86, 8.6, 86, 8.6+PTX, compute_86, 86-real, RTX 3080 Ti, rtx3080ti"),
        (80, "A100, a100, NVIDIA A100-SXM4-80GB, A100 80GB PCIe"),
        (89, "RTX 4090, 4090, NVIDIA GeForce RTX 4090, RTX_4090, L40S, Ada"),
        (89, "NVIDIA RTX 6000 Ada Generation"),
        (90, "sm_90a, 9.0a, H100, NVIDIA H100 80GB HBM3, Hopper, Hopper+PTX"),
        (75, "Tesla T4, Turing, Quadro RTX 6000"),
        (87, "Orin, Ampere+Tegra, Ampere + Tegra"),
        (37, "Kepler+Tesla"),
        (89, "Ada Generation, NVIDIA Ada GPU"),
        (121, "DGX Spark, DGXSpark"),
        (120, "12.0, sm_120f, RTX 5090, NVIDIA RTX PRO 6000 Blackwell Server Edition"),
    ],
)
def test_spellings(sm, spellings):
    assert {device.sm for text in spellings.split(", ") for device in _specs.parse(text)} == {sm}


def test_every_suggested_spec_is_valid():
    assert all(_specs.parse(name) for name in _specs.known())


def test_a_driver_may_be_given_by_number():
    assert _specs.parse("sm_86:driver=535.104.05")[0].cuda == (12, 2)


@pytest.mark.parametrize(
    "spec", ["sm_86:cuda=x", "sm_86:xnack+", "sm_86:cuda=1", "sm_86:", "sm_999"]
)
def test_bad_specs(spec):
    with pytest.raises(DeviceSpecError):
        _specs.parse(spec)
