"""The gate's policy: its options, pyproject.toml and baselines."""

import json

import pytest

import pyoffload
from pyoffload.errors import ArgumentError, FormatError
from pyoffload.testing import assert_covers
from tests.core.images import builders as make
from tests.core.images.builders import cuda_library, sample
from tests.support.cli import pyoffload as run
from tests.support.gpu_builds import fatbin, gencodes, nvcc

CPU_ONLY = sample("no_device_code.so")
DEVICES = "A100,H100"


def library(**units):
    return cuda_library(*(fatbin(kernel, archs) for kernel, archs in units.items()))


def passes(source, devices=DEVICES, **policy):
    return pyoffload.check(source, devices=devices, **policy).passed


def test_require_names_members_that_must_hold_kernels():
    wheel = make.wheel({"pkg/_C.so": CPU_ONLY, "pkg/vendored.so": library(k="80 90")})
    assert "note: no device code in _C.so" in str(pyoffload.check(wheel, devices=DEVICES))
    assert passes(wheel, require="vendored.so")
    assert not passes(wheel, require="_C*.so")
    assert not passes(wheel, require="absent.so")
    assert not passes(make.wheel({"a.so": library(k="80 90"), "b.so": library()}), require="b.so")


def test_of_alternatives_one_is_enough_for_each_device():
    members = {"k_old.so": library(k="75 80"), "k_new.so": library(k="90")}
    wheel = make.wheel(members)
    assert not passes(wheel)
    assert passes(wheel, alternatives="k_*.so")
    assert not passes(wheel, "A100,B200", alternatives="k_*.so")
    assert not passes(make.wheel({**members, "other.so": library(k="90")}), alternatives="k_*.so")


def test_alternatives_need_only_the_oldest_driver_among_them():
    versions = {f"{v}.so": cuda_library(fatbin("k", "p80", v)) for v in ("8.4", "9.0", "9.4")}
    text = str(pyoffload.check(make.wheel(versions), devices=DEVICES, alternatives="*.so"))
    assert "oldest driver on A100, H100: CUDA 12.4" in text


def test_require_native_fails_what_the_driver_must_compile():
    assert passes(library(k="80 p80"))
    (failure,) = pyoffload.check(library(k="80 p80"), devices=DEVICES, require_native=True).failures
    assert (failure.device, failure.summary) == ("H100", "all; 1 of 1 unit without native code")
    assert not passes(sample("hip_amdgcnspirv.hipfb"), "gfx1201", require_native=True)
    assert passes(sample("hip_amdgcnspirv.hipfb"), "gfx906", require_native=True)


@pytest.mark.parametrize(
    ("build_list", "lacking"),
    [
        ("8.0;9.0a;12.0+PTX", []),
        ("8.0+PTX", ["sm_80 ptx"]),
        ("9.0", ["sm_90 cubin"]),
        ("8.6", ["sm_86 cubin"]),
        ("120a-real;120-virtual", ["sm_120a cubin"]),
        ("7.5", ["sm_75 cubin"]),
        ("8.0;gfx942", ["gfx942 hsaco"]),
    ],
)
def test_built_for_holds_every_unit_to_the_list(build_list, lacking):
    built = library(a="80 90a 120 p120", b="75 80 90a 120 p120")
    report = pyoffload.check(built, built_for=build_list)
    assert ([failure.device for failure in report.failures], report.passed) == (
        lacking,
        not lacking,
    )


@pytest.fixture
def baseline(tmp_path):
    return tmp_path / "baseline.json"


def test_a_baseline_accepts_todays_gaps_and_no_others(baseline):
    good = library(a="80 90", b="80 90", hopper="90")
    assert not passes(good)
    assert passes(good, write_baseline=baseline)
    assert json.loads(baseline.read_text())["gaps"] == {
        "<bytes>": [{"gap": "no image", "on": ["sm_80"], "count": 1, "kernel": "hopper"}]
    }
    assert passes(good, "sm_80,A100,sm_90", baseline=baseline)
    assert passes(library(hopper="90 100", new="80 90", a="80 90"), baseline=baseline)
    assert not passes(good, "T4", baseline=baseline)
    assert not passes(library(a="80 90", b="90", hopper="80 90"), baseline=baseline)
    broken = library(a="80 90", b="90", hopper="90")
    assert passes(broken, allow_partial=True)
    (failure,) = pyoffload.check(broken, devices=DEVICES, baseline=baseline).failures
    assert failure.kernels == ("b",)


def test_many_units_that_are_built_alike_are_only_counted(baseline):
    hopper = {f"h{number}": "90a" for number in range(9)}
    assert passes(library(a="80 90a", **hopper), write_baseline=baseline)
    assert '"count": 9, "built_for": "sm_90a cubin"}\n' in baseline.read_text()
    assert passes(library(a="80 90a", **hopper), baseline=baseline)
    assert not passes(library(a="90a", **hopper), baseline=baseline)


def test_a_baseline_survives_a_new_version_and_another_python(tmp_path, baseline):
    def release(version, python, digest):
        names = f"p/_C.cpython-{python}-x86_64-linux-gnu.so", f"p.libs/libk-{digest}.so.{version}"
        members = dict.fromkeys((*names, f"p-{version}.data/k.so"), library(a="80 90", h="90"))
        (path := tmp_path / f"p-{version}-cp{python}.whl").write_bytes(make.wheel(members))
        return path

    old, new = release("1.0", 311, "0a1b2c3d"), release("2.3.1", 313, "ffeeddcc")
    assert passes(old, write_baseline=baseline)
    text = baseline.read_text()
    assert pyoffload.check(old, new, devices=DEVICES, baseline=baseline)
    assert pyoffload.check(old, new, devices=DEVICES, write_baseline=baseline)
    assert baseline.read_text() == text


def test_a_baseline_and_diff_survive_a_rebuild(tmp_path, baseline):
    def build(folder):
        (tmp_path / folder).mkdir()
        source = "namespace { __global__ void k() {} }\nstatic __global__ void s() {}\n"
        source += "static void __attribute__((used)) run() { k<<<1, 1>>>(); s<<<1, 1>>>(); }"
        return nvcc(tmp_path / folder / "k.o", source, "-c", "-rdc=true", *gencodes("90"))

    old, new = build("one"), build("two")
    assert len({pyoffload.inspect(each)[0].images[0].kernels for each in (old, new)}) == 2
    assert passes(old, write_baseline=baseline)
    assert passes(new, baseline=baseline)
    assert run("diff", old, new).returncode == 0


def test_a_baseline_covers_jit_and_build_lists(baseline):
    policy = {"require_native": True, "built_for": "8.0;9.0"}
    assert passes(library(a="80 90", b="80 p80"), write_baseline=baseline, **policy)
    assert passes(library(a="80 90", b="80 p80"), baseline=baseline, **policy)
    report = pyoffload.check(
        library(a="80 p80", b="80 p80"), devices=DEVICES, baseline=baseline, **policy
    )
    assert [failure.device for failure in report.failures] == ["H100", "sm_90 cubin"]


def test_a_baseline_notices_a_library_that_lost_all_its_code(baseline):
    both = {"a.so": library(k="80 90"), "b.so": library(k="80 90")}
    assert passes(make.wheel(both), write_baseline=baseline)
    assert not passes(make.wheel({**both, "b.so": CPU_ONLY}), baseline=baseline)


def test_a_library_that_has_left_the_package_is_noted(baseline):
    members = {"a.so": library(k="80 90"), "b.so": library(k="80 90")}
    before = pyoffload.check(make.wheel(members), devices=DEVICES, write_baseline=baseline)
    assert "in the baseline" not in str(before)
    del members["b.so"]
    after = pyoffload.check(make.wheel(members), devices=DEVICES, baseline=baseline)
    assert "note: b.so: in the baseline, but not in this input" in str(after)


def test_accepted_gaps_do_not_stand_in_for_an_alternative_with_new_ones(baseline):
    def wheel(archs):
        return make.wheel({"k_old.so": library(a="75"), "k_new.so": library(a=archs, b="80")})

    assert passes(wheel("80 90"), alternatives="k_*", write_baseline=baseline)
    assert passes(wheel("80 90"), alternatives="k_*", baseline=baseline)
    assert not passes(wheel("80"), alternatives="k_*", baseline=baseline)


@pytest.mark.parametrize("option", ["alternatives", "require", "exclude", "write_baseline"])
def test_an_unset_variable_is_no_policy(option):
    wheel = make.wheel({"good.so": library(k="80 90"), "bad.so": library(k="75")})
    with pytest.raises(ArgumentError, match="is empty"):
        passes(wheel, **{option: ""})


def test_no_baseline_accepts_a_build_without_device_code(baseline):
    assert not passes(make.wheel({"a.so": CPU_ONLY}), write_baseline=baseline)


def test_a_gap_that_has_closed_is_noted(baseline):
    assert passes(library(a="80 90", h="90"), write_baseline=baseline)
    report = pyoffload.check(library(a="80 90", h="80 90"), devices=DEVICES, baseline=baseline)
    assert "the baseline accepts 1 gap that did not occur" in str(report)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_may_be_saved_as_windows_does(baseline, encoding):
    assert passes(library(a="80 90", h="90"), write_baseline=baseline)
    baseline.write_text(baseline.read_text(), encoding, newline="\r\n")
    assert passes(library(a="80 90", h="90"), baseline=baseline)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the baseline.*--write-baseline"),
        ("<<<<<<< HEAD", "no baseline.*line 1"),
        ("[]", "it has no version"),
        ('{"version": 2}', "version 2.*update pyoffload"),
        ('{"version": 1, "code": {}}', "lacks the key 'gaps'"),
        ('{"version": 1, "code": {"a": "sm_80"}, "gaps": {}}', "not a list of devices"),
        ('{"version": 1, "code": {}, "gaps": {"a": [{"gap": "typo"}]}}', "'typo' is unknown"),
    ],
)
def test_a_bad_baseline_is_named(baseline, text, message):
    if text:
        baseline.write_text(text)
    with pytest.raises(FormatError, match=message):
        passes(sample("cuda.o"), baseline=baseline)


def test_no_baseline_is_written_from_a_corrupt_input(tmp_path, baseline):
    (tmp_path / "x.whl").write_bytes(make.wheel({"a.so": sample("cuda.o"), "b.so": b""}))
    done = run("check", tmp_path / "x.whl", "-d", "A100", "--write-baseline", baseline)
    assert (done.returncode, baseline.exists()) == (2, False)


def test_a_forgotten_file_name_does_not_cost_a_wheel(tmp_path):
    for name in ("a.whl", "b.whl"):
        (tmp_path / name).write_bytes(wheel := make.wheel({"k.so": sample("cuda.o")}))
    done = run("check", "-d", "A100", "--write-baseline", "a.whl", "b.whl", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "a.whl").read_bytes()) == (2, wheel)
    assert "a.whl is no baseline, and would be lost" in done.stderr


def test_assert_covers_takes_the_policy(baseline):
    members = {"a_80.so": library(k="80"), "a_90.so": library(k="90"), "x.so": library(k="75")}
    wheel = make.wheel({**members, "b.so": library(k="80 p80")})
    policy = {"exclude": "x.so", "alternatives": "a_*", "require": "b.so", "built_for": "8.0"}
    assert_covers(wheel, DEVICES, **policy)
    with pytest.raises(AssertionError, match=r"b\.so on H100: .*without native code"):
        assert_covers(wheel, DEVICES, require_native=True, **policy)
    assert_covers(wheel, DEVICES, require_native=True, write_baseline=baseline, **policy)
    assert_covers(wheel, DEVICES, require_native=True, baseline=baseline, **policy)


def test_the_policy_may_stand_in_pyproject_toml(tmp_path):
    members = {"k.so": library(a="80 90", h="90"), "old.so": library(k="75")}
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist" / "x.whl").write_bytes(make.wheel(members))
    policy = (
        'device = "A100, H100"\nexclude = ["old.so"]\nrequire-native = true\nbaseline = "b.json"'
    )
    text = f"[tool.pyoffload.check]\n{policy}\n"
    (tmp_path / "pyproject.toml").write_text(text, "utf-8-sig", newline="\r\n")

    def status(*options):
        return run("check", "x.whl", *options, cwd=tmp_path / "dist").returncode

    assert status() == 2
    assert status("--write-baseline", "../b.json") == status() == 0
    assert status("--device", "T4") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("check.excludes = []", "did you mean exclude"),
        ("check.require-native = 'yes'", "must be true or false"),
        ("check.devices = [8.6]", "must be text in quotes"),
        ("check.write-baseline = 'b'", "would accept every gap on every run"),
        ("exclude = []", "put the policy under [tool.pyoffload.check]"),
        ("check.devices = A100", "not valid TOML"),
    ],
)
def test_a_mistake_in_pyproject_toml_is_named(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.pyoffload]\n{text}\n")
    done = run("check", "x.whl", cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.PyOffload.check]\nrequire-native = true", "[tool.PyOffload] is not read"),
        ("[tool.pyoffload-check]\nrequire-native = true", "[tool.pyoffload-check] is not read"),
        ("[tools.pyoffload.check]\nrequire-native = true", "[tools.pyoffload] is not read"),
        ("[pyoffload.check]\nrequire-native = true", "[pyoffload] is not read"),
        ("[tool.pyoffload.check]\ndevice = 'V100'\ndevices = 'A100'", "repeats a key"),
    ],
)
def test_no_part_of_a_policy_is_passed_over(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    (tmp_path / "k.so").write_bytes(library(k="p80"))
    done = run("check", "k.so", "-d", "A100", cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
