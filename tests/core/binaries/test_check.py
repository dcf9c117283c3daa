"""Verdicts for whole files, and the `check` command."""

import json
from pathlib import Path

import pytest

import pyoffload
from pyoffload.errors import DeviceSpecError, FormatError, OffloadWarning
from tests.core.images import builders as make
from tests.support.cli import pyoffload as run
from tests.support.tools import SAMPLES

WHEEL = "demo-1.0-py3-none-linux_x86_64.whl"


def result(name, device):
    (only,) = pyoffload.check(SAMPLES / name, devices=device).results
    return only


@pytest.mark.parametrize(
    ("name", "device", "verdict", "chosen"),
    [
        ("omp_multi.so", "sm_86", "all", ["sm_80 cubin"]),
        ("omp_multi.so", "sm_75", "none", []),
        ("omp_multi.so", "pvc", "all", ["spirv64 spirv"]),
        ("omp_multi.so", "x86_64", "all", ["x86_64 elf"]),
        ("omp_multi.so", "aarch64", "none", []),
        ("cuda_two_units.so", "sm_86", "all", ["sm_80 cubin", "sm_86 cubin"]),
        ("cuda_two_units.so", "sm_90", "some", ["sm_80 ptx"]),
        ("cuda_two_units.so", "sm_70", "none", []),
        ("hip_two_units.so", "gfx1030", "some", ["gfx1030 hsaco"]),
        ("hip_and_cuda.so", "sm_86", "all", ["sm_86 cubin"]),
        ("hip_and_cuda.so", "gfx906", "all", ["gfx906 hsaco"]),
        ("hip_and_cuda.so", "pvc", "none", []),
        ("no_device_code.so", "sm_86", "none", []),
        ("no_device_code.so", "x86_64", "none", []),
        ("cuda_rdc.so", "sm_86", "all", ["sm_80 cubin"]),
        ("cuda_rdc.so", "sm_90", "none", []),
        ("cuda_rdc.o", "sm_90", "all", ["sm_80 ptx"]),
        ("cuda_lto.fatbin", "sm_80", "none", []),
        ("omp_multi.a", "gfx906", "all", ["gfx906 bitcode"]),
        ("omp_multi.o", "x86_64", "all", ["x86_64 elf"]),
        ("omp_pe.dll", "gfx906", "all", ["gfx906 hsaco"]),
        ("omp_jit.so", "sm_90", "all", ["sm_80 bitcode"]),
    ],
)
def test_verdicts(name, device, verdict, chosen):
    found = result(name, device)
    assert (found.verdict, list(map(str, found.chosen))) == (verdict, chosen)
    assert bool(found.problems) == (verdict != "all")


def test_some_names_the_missing_kernels_and_the_flag():
    found = result("cuda_two_units.so", "sm_90")
    assert found.missing_kernels == ("negate",)
    assert found.problems[0].endswith("build with -gencode arch=compute_90,code=sm_90")


@pytest.mark.parametrize(
    ("name", "device", "text"),
    [
        ("omp_multi.so", "sm_75", "build with --offload-arch=sm_75"),
        ("cuda_plain.fatbin", "gfx906", "build with --offload-arch=gfx906"),
        ("no_device_code.so", "sm_86", "no device code"),
        ("cuda_rdc.so", "sm_90", "sm_80 cubin, sm_80 ptx: link inputs do not count"),
        ("cuda_plain.fatbin", "sm_86", "sm_80 ptx: it would load, but sm_80 cubin is preferred"),
    ],
)
def test_reasons(name, device, text):
    assert text in "\n".join(result(name, device).reasons)


def test_a_host_entry_without_a_kernel_is_reported():
    library = make.sample("omp_multi.so")
    cubin = next(
        i for i in pyoffload.inspect(library)[0].images if i.kind == "cubin"
    ).data.tobytes()
    library = library.replace(cubin, cubin.replace(b"_answer_l8", b"_answer_l9"))
    (found,) = pyoffload.check(library, devices="sm_80").results
    assert found.verdict == "some"
    assert found.missing_kernels == ("__omp_offloading_fe00_20cbfb_answer_l8",)
    assert "no kernel for the OpenMP host entry" in found.problems[0]


@pytest.mark.parametrize(
    ("triple", "device"), [("nvptx64-nvidia-cuda", "sm_86"), ("amdgcn-amd-amdhsa", "gfx906")]
)
def test_an_unknown_payload_counts_against_the_vendor_on_its_label(triple, device):
    members = {"a": make.sample("omp_multi.so"), "b": make.offload_pack(b"junk", triple=triple)}
    report = pyoffload.check(make.wheel(members), devices=device)
    assert [r.verdict for r in report.results] == ["all", "none"]


def test_a_wheel_is_judged_by_the_members_that_concern_each_device():
    report = pyoffload.check(SAMPLES / WHEEL, devices=["sm_86", "gfx906"])
    assert report
    assert [(r.path.partition("!")[2], r.device) for r in report.results] == [
        ("omp_multi.so", "sm_86"),
        ("omp_multi.so", "gfx906"),
        ("cuda_two_units.so", "sm_86"),
        ("hip_ccob_two_units.so", "gfx906"),
    ]


def test_nothing_to_check_is_never_a_pass(tmp_path):
    for source in (tmp_path, make.wheel({}), make.wheel({"a.py": "pass"}), b"!<arch>\n"):
        assert [r.verdict for r in pyoffload.check(source, devices="sm_86").results] == ["none"]
    assert not pyoffload.check(devices="sm_86")
    with pytest.raises(DeviceSpecError, match="empty"):
        pyoffload.check(SAMPLES / WHEEL, devices=" , ")


def test_a_glob_that_selects_nothing_is_blamed():
    with pytest.warns(OffloadWarning, match="no member that matches"):
        (found,) = pyoffload.check(SAMPLES / WHEEL, devices="sm_86", include=Path("typo*")).results
    assert found.verdict == "none"
    assert found.problems == ("no member that matches 'typo*' has device code",)


def test_a_failure_names_the_ways_out():
    text = str(pyoffload.check(SAMPLES / WHEEL, devices="sm_75", allow_partial=True))
    assert all(way in text for way in ("--write-baseline", "--alternatives", "--exclude"))
    assert "--exclude" not in str(pyoffload.check(SAMPLES / WHEEL, devices="sm_86"))


def test_the_api_raises_and_warns():
    with pytest.raises(DeviceSpecError, match="not 86"):
        pyoffload.check(SAMPLES / WHEEL, devices=86)
    with pytest.raises(FormatError, match="NUL"):
        pyoffload.check("a\0b", devices="sm_86")
    with pytest.raises(FormatError, match=r"absent\.so: cannot read it"):
        pyoffload.check("absent.so", devices="sm_86")
    with pytest.warns(OffloadWarning, match="labelled .* sm_90 holds sm_80"):
        assert result("pack_wrong_label.offload", "sm_90").verdict == "none"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("cuda_two_units.so --device sm_86 --device sm_89", 0),
        ("cuda_two_units.so --device sm_86,sm_90", 1),
        ("cuda_two_units.so --device sm_86;sm_90 --allow-partial", 0),
        ("cuda_two_units.so --device sm_70 --allow-partial", 1),
        ("hip_cov5.hsaco --device gfx90a --allow-partial", 1),
        (f"{WHEEL} --device sm_75 --allow-partial", 1),
        (f"{WHEEL} --device sm_75 --allow-partial --include cuda*", 0),
        ("cuda.o --device sm_68", 2),
    ],
)
def test_exit_status(arguments, status):
    assert run("check", *arguments.split(), cwd=SAMPLES).returncode == status


def test_the_table():
    done = run("check", "cuda_two_units.so", "omp_multi.so", "-d", "A10,sm_75", cwd=SAMPLES)
    assert done.stdout.endswith("\nFAIL: 2 failures in 2 binaries\n")
    assert done.stdout.splitlines()[:3] == [
        "file               A10  sm_75",
        "cuda_two_units.so  all  some",
        "omp_multi.so       all  none",
    ]
    assert "oldest driver CUDA 13.0 (driver 580)" in done.stdout
    assert "1 kernel would be missing:\n    negate" in done.stdout
    assert done.stderr == ""


def test_a_corrupt_file_or_member_leaves_the_others_reported(tmp_path):
    good, bad = make.sample("cuda_plain.fatbin"), make.sample("cuda_plain.fatbin")[:-8]
    (tmp_path / "bad").write_bytes(bad)
    (tmp_path / "x.whl").write_bytes(make.wheel({"bad": bad, "good": good}))
    done = run("check", "bad", "x.whl", "--device=sm_86", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (2, False)
    (row,) = report["results"]
    assert (row["path"], row["device"], row["verdict"]) == ("x.whl!good", "sm_86", "all")
    assert row["chosen"] == [{"kind": "cubin", "arch": "sm_80"}]
    assert "error: bad: offset 0x0: fatbin: truncated" in done.stderr
    assert "error: x.whl!bad: offset 0x0" in done.stderr


def test_without_a_gpu_the_devices_must_be_named():
    done = run("check", SAMPLES / "cuda.o", env={"PYOFFLOAD_PLUGINS": "host"})
    assert done.returncode == 2
    assert "found no GPU" in done.stderr
    assert "--device" in done.stderr
