"""Others' clients run on the software driver, and this runtime asks of it what LLVM's does."""

import json
import sys
from pathlib import Path

import pytest

from tests.cuda.programs import NAMES, build
from tests.openmp.running import fatal_message, run
from tests.support import compilers, nvidia, tools
from tests.support.processes import execute
from tests.tools.watching import slices

ONLY_GPUS = {"PYOFFLOAD_PLUGINS": "cuda", "OMP_TARGET_OFFLOAD": "mandatory"}


def traced(path):
    """Return the launches and each device's last environment, less the address of its table."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    environments = [e["data"] for e in lines if e.get("variable") == "__omp_rtl_device_environment"]
    return [line for line in lines if "kernel" in line], {
        e[16:24]: e[:48] + e[64:] for e in environments
    }


@pytest.mark.parametrize(("name", "version"), [*((name, 22) for name in NAMES), ("regions", 19)])
def test_a_program_behaves_as_under_llvm(machine, tmp_path, name, version):
    compilers.require(22)
    program, gpus = build(name, version), "sm_80,sm_86"
    (tmp_path / "libomptarget.so.19.1").symlink_to(compilers.llvm_runtime(22))
    theirs = machine(gpus=gpus, trace=tmp_path / "llvm", delay=0, implied_context=1) | ONLY_GPUS
    theirs["LD_LIBRARY_PATH"] += f":{tmp_path}"
    expected = execute(program, env=theirs)
    done = run(program, env=machine(gpus=gpus, trace=tmp_path / "ours") | ONLY_GPUS)
    assert expected.returncode == 0, expected.stderr
    assert (done.returncode, done.stderr, done.stdout) == (0, "", expected.stdout)
    launches, environments = traced(tmp_path / "llvm")
    assert launches and traced(tmp_path / "ours") == (launches, environments)


def test_observed_launches_have_the_geometry_of_native_ones(machine, tmp_path):
    program = build("regions", 22)
    for name, options in ("native", []), ("observed", ["--trace", tmp_path / "timeline"]):
        env = machine(gpus="sm_80,sm_80", trace=tmp_path / name) | ONLY_GPUS
        assert run(program, options=options, env=env).returncode == 0
    assert traced(tmp_path / "native") == traced(tmp_path / "observed")


def test_a_failed_launch_ends_the_program_with_the_drivers_error(machine):
    done = run(build("structs", 22), env=machine(fail="cuLaunchKernel:2:719") | ONLY_GPUS)
    assert "CUDA_ERROR_LAUNCH_FAILED" in fatal_message(done)


def test_a_trace_does_not_show_a_failed_copy_as_done(machine, tmp_path):
    program, copies = build("structs", 22), []
    for name, options in ("bulk", []), ("single", ["--report-json", tmp_path / "report.json"]):
        env = machine(fail="cuMemcpyAsync:12:999") | ONLY_GPUS
        fatal_message(run(program, options=["--trace", tmp_path / name, *options], env=env))
        copies.append([s["name"] for s in slices(tmp_path / name) if "error" not in s["args"]])
    assert copies[0] == copies[1]


def test_numba_shares_arrays_both_ways(machine):
    folder = nvidia.tool_file("numba-cuda")
    if not list(folder.glob(f"numba/*.{sys.implementation.cache_tag}-*.so")):
        pytest.skip("needs Numba built for this Python")
    script = Path(__file__).with_name("numba_client.py")
    done = execute(sys.executable, script, folder, env=machine())
    assert done.returncode == 0, done.stderr


def test_cuda_core_runs_on_the_driver(machine):
    cubin = nvidia.nvcc(tools.ROOT / "examples/saxpy/saxpy.cu", "-cubin", "-lineinfo")
    env = machine() | {"PYTHONPATH": str(nvidia.tool_file("cuda-core"))}
    done = execute(sys.executable, Path(__file__).with_name("core_client.py"), cubin, env=env)
    assert done.stdout == "Software sm_80 (not a GPU) [4.0, 7.0, 10.0, 13.0]\n", done.stderr
