"""examples/opencl, installed with pip into a private folder and run on pocl."""

import importlib.util
import json
import subprocess

import pytest

from tests.conformance import running
from tests.examples.environments import install_into
from tests.level_zero import software_driver
from tests.support import tools
from tests.support.cli import pyoffload
from tests.support.processes import python

EXAMPLE = tools.ROOT / "examples" / "opencl"
SAXPY = tools.ROOT / "examples" / "saxpy" / "prebuilt" / "saxpy.spv"

RUN_EVERYWHERE = """
import sys
from array import array
from ctypes import c_float, c_int32

import pyoffload

with pyoffload.Runtime() as runtime:
    library = runtime.load(sys.argv[1])
    x, y = array("f", [1, 2, 3, 4]), array("f", [0] * 4)
    for device in library.devices:
        with device.map(to=x, tofrom=y):
            library.kernel("saxpy", device).launch(c_float(2), x, y, c_int32(4), group_size=4)
    print(sorted(device.rtl for device in library.devices), list(y))
"""

BARE_PROGRAM = r"""
#include <stdio.h>
#ifdef __SPIRV__
#define INDEX __builtin_spirv_global_invocation_id(0)
#else
#define INDEX 0
#endif

int main(void) {
  int out[8] = {0}, scale = 3;
#pragma omp target teams ompx_bare num_teams(2) thread_limit(4) map(tofrom : out)
  out[INDEX] = scale * (int)INDEX;
  for (int i = 0; i < 8; i++) printf("%d ", out[i]);
}
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The variables that add the example, pocl, and level_zero's software driver."""
    if not importlib.util.find_spec("pyopencl"):
        tools.missing("pyopencl")
    pocl = software_driver.runtime_path("pocl")
    folder = tmp_path_factory.mktemp("opencl")
    install_into(folder / "site", EXAMPLE)
    (folder / "pocl.icd").write_text(str(pocl))
    return software_driver.environment(runtime="pocl") | {
        "PYTHONPATH": str(folder / "site"),
        "OCL_ICD_VENDORS": str(folder),
    }


def test_it_conforms_without_level_zero(environment):
    lacks = running.SPECS | running.CONTAINERS | running.KERNEL_NAMES | running.NATIVE_BINARY
    lacks |= running.MEMORY_EXTRAS | running.PEER_COPY | running.UNIFIED_MEMORY
    lacks |= running.PREPARED_COPY | {"globals.the_host_reads_and_writes_a_variable"}
    lacks |= running.ARCHITECTURES | running.BY_VALUE | running.CONSTRUCTORS | running.TRAPS
    lacks |= running.NATIVE_WAIT | running.STREAMS | running.LATER_KERNELS
    alone = environment | {"PYOFFLOAD_PLUGINS": "opencl,host"}
    running.assert_conforms(
        "opencl", env=alone, skipped=running.NEED_A_SECOND_DEVICE, unsupported=lacks
    )


@pytest.mark.parametrize("order", ["level_zero,opencl", "opencl,level_zero"])
def test_one_image_runs_on_both_plugins_whichever_is_asked_first(environment, order):
    done = python(RUN_EVERYWHERE, SAXPY, env=environment | {"PYOFFLOAD_PLUGINS": order})
    assert (done.stdout, done.stderr) == ("['level_zero', 'opencl'] [4.0, 8.0, 12.0, 16.0]\n", "")


@pytest.mark.parametrize("order", ["level_zero,opencl", "opencl,level_zero"])
def test_it_changes_none_of_level_zeros_verdicts(environment, order):
    samples = [*sorted(tools.SAMPLES.glob("spirv_*.spv")), tools.SAMPLES / "hip_amdgcnspirv.hipfb"]

    def verdicts(sample, plugins):
        variables = environment | {"PYOFFLOAD_PLUGINS": f"{plugins},amdgpu_stub"}
        done = pyoffload("check", sample, "--device=pvc,dg2,gfx90a", "--json", env=variables)
        assert done.stderr == ""
        return [(r["path"], r["device"], r["verdict"]) for r in json.loads(done.stdout)["results"]]

    # One at a time: in a list of files, each has to serve only its own vendor's devices.
    for sample in samples:
        assert verdicts(sample, order) == verdicts(sample, "level_zero")


def test_it_runs_a_compiled_openmp_program(environment, tmp_path):
    (tmp_path / "bare.c").write_text(BARE_PROGRAM)
    flags = (
        "-O0 -fopenmp -fopenmp-targets=spirv64-intel -nogpulib -Xoffload-linker --create-library"
    )
    command = [tools.require("clang-22"), *flags.split(), "bare.c", "-o", "bare"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    # level_zero only unwraps the image here: it has no driver.
    variables = environment | {
        "PYOFFLOAD_PLUGINS": "level_zero,opencl",
        "PYOFFLOAD_LEVEL_ZERO_LIBRARY": "/nonexistent",
        "OMP_TARGET_OFFLOAD": "mandatory",
    }
    done = pyoffload("run", "--", tmp_path / "bare", env=variables)
    assert (done.returncode, done.stdout) == (0, "0 3 6 9 12 15 18 21 "), done.stderr


def test_without_a_driver_it_says_what_to_install(environment, tmp_path):
    variables = environment | {"OCL_ICD_VENDORS": str(tmp_path), "PYOFFLOAD_PLUGINS": "opencl"}
    (plugin,) = json.loads(pyoffload("plugins", "--json", env=variables).stdout)["plugins"]
    assert (plugin["package"], plugin["state"]) == ("pyoffload-opencl", "formats-only")
    assert "pocl" in plugin["remedy"]
