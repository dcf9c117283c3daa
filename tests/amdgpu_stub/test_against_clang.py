"""Our table of processors and features beside clang's."""

import re
import subprocess

import pytest

import pyoffload
from pyoffload_amdgpu_stub._target_ids import FEATURES, PROCESSORS, features_of
from tests.support.gpu_builds import hip
from tests.support.tools import require


def clang(*arguments):
    target = ["--target=amdgcn-amd-amdhsa", "-nogpulib"]
    command = [require("clang-22"), *target, *map(str, arguments)]
    return subprocess.run(command, input="kernel void k() {}", capture_output=True, text=True)


@pytest.fixture(scope="module")
def processors():
    listed = clang("--print-supported-cpus")
    found = re.findall(r"^\s+(gfx\S+)", listed.stdout + listed.stderr, re.MULTILINE)
    assert len(found) > 40
    return found


def test_every_processor_is_read_back_with_its_features(tmp_path, processors):
    for processor in processors:
        # Clang 23 is the first to take features for gfx1250 and gfx1251.
        features = () if processor.startswith("gfx125") else features_of(processor)
        target = ":".join([processor, *map("".join, zip(features, "+-", strict=False))])
        built = clang(f"-mcpu={target}", "-x", "cl", "-c", "-", "-o", tmp_path / "k.o")
        assert built.returncode == 0, built.stderr
        (image,) = pyoffload.inspect(tmp_path / "k.o")[0].images
        assert (image.arch, image.kernels) == (target, ("k",))
        assert processor in PROCESSORS.values()


@pytest.mark.parametrize("feature", FEATURES)
def test_clang_refuses_the_features_that_we_do(processors, feature):
    lacking = {f"{name}:{feature}+" for name in processors if feature not in features_of(name)}
    for target in sorted(lacking):
        assert "invalid target ID" in clang(f"-mcpu={target}", "-###", "-x", "cl", "-").stderr


@pytest.mark.parametrize(
    ("flags", "oldest", "too_old", "cause"),
    [
        ("gfx90a -mcode-object-version=4", "4.1", "4.0", "code object v4"),
        ("gfx90a -mcode-object-version=5", "5.6", "5.5", "code object v5"),
        ("gfx90a -mcode-object-version=6", "6.3", "6.2", "code object v6"),
        ("gfx942 -mcode-object-version=4", "5.7", "5.6", "gfx942"),
        ("gfx9-4-generic", "6.4", "6.3", "a generic target"),
        ("gfx90a --offload-compress", "7.1", "7.0", "a compressed bundle of version 3"),
    ],
)
def test_the_oldest_rocm(tmp_path, flags, oldest, too_old, cause):
    bundle = hip(tmp_path / "k.hipfb", *f"--offload-arch={flags}".split())
    gpu = "MI250X" if "gfx90a" in flags else "MI300X"
    specs = f"{gpu},{gpu}:rocm={oldest}.1,{gpu}:rocm={too_old}"
    newest, enough, older = pyoffload.check(bundle, devices=specs).results
    assert (newest.oldest_driver, enough.verdict) == (f"ROCm {oldest}", "all")
    assert f"{cause} needs ROCm {oldest}, not ROCm {too_old}" in older.problems[0]


def test_a_code_object_for_a_graphics_driver_is_refused(tmp_path):
    flags = "--target=amdgcn-amd-mesa3d", "-mcpu=gfx1100", "-x", "cl", "-c", "-"
    clang(*flags, "-o", tmp_path / "k.o")
    (result,) = pyoffload.check(tmp_path / "k.o", devices="gfx1100").results
    assert "HIP loads only HSA code objects" in result.problems[0]


def test_bitcode_keeps_its_features(tmp_path):
    clang("-mcpu=gfx90a:xnack+", "-x", "cl", "-emit-llvm", "-c", "-", "-o", tmp_path / "k.bc")
    assert pyoffload.inspect(tmp_path / "k.bc")[0].images[0].arch == "gfx90a:xnack+"
