"""Our table of processors and features beside clang's."""

import re
import subprocess

import pytest

import pyoffload
from pyoffload_amdgpu_stub._target_ids import FEATURES, PROCESSORS, features_of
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
        target = ":".join(
            [processor, *map("".join, zip(features_of(processor), "+-", strict=False))]
        )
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


def test_bitcode_keeps_its_features(tmp_path):
    clang("-mcpu=gfx90a:xnack+", "-x", "cl", "-emit-llvm", "-c", "-", "-o", tmp_path / "k.bc")
    assert pyoffload.inspect(tmp_path / "k.bc")[0].images[0].arch == "gfx90a:xnack+"
