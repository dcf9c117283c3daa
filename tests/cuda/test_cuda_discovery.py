"""Finding the driver and its GPUs, and saying why there are none."""

import json
import shutil

import pytest

from tests.cuda import software_driver
from tests.support.cli import pyoffload
from tests.support.processes import python, quiet_output
from tests.support.tools import SAMPLES

ABSENT = {"PYOFFLOAD_CUDA_LIBRARY": "/absent/libcuda.so.1"}


def listing(command, env):
    return json.loads(pyoffload(command, "--json", env=env).stdout)[command]


def gpus(env):
    return [(d["rtl"], d["arch"]) for d in listing("devices", env) if d["kind"] == "gpu"]


def plugin(env):
    return next(plugin for plugin in listing("plugins", env) if plugin["name"] == "cuda")


def test_each_gpu_is_listed_once(machine):
    assert gpus(machine(gpus="sm_75,sm_120")) == [("cuda", "sm_75"), ("cuda", "sm_120")]


def test_visible_devices_choose_and_order(machine):
    env = machine(gpus="sm_75,sm_80,sm_90") | {"CUDA_VISIBLE_DEVICES": "2,0"}
    assert gpus(env) == [("cuda", "sm_90"), ("cuda", "sm_75")]


def test_the_unversioned_name_is_tried_second(machine, tmp_path):
    if plugin({})["libraries"][0]["error"] is None:
        pytest.skip("needs a machine without NVIDIA's driver")
    copy = shutil.copy(software_driver.library(), tmp_path / "libcuda.so")
    found = plugin(machine(library=copy) | {"LD_LIBRARY_PATH": str(tmp_path)})
    tried = [(attempt["name"], attempt["error"] is None) for attempt in found["libraries"]]
    assert (found["state"], tried) == ("ready", [("libcuda.so.1", False), ("libcuda.so", True)])


@pytest.mark.parametrize(
    ("settings", "variables", "reason", "remedy"),
    [
        ({}, ABSENT, "cannot load /absent", "unset PYOFFLOAD_CUDA_LIBRARY"),
        ({}, {"PYOFFLOAD_CUDA_LIBRARY": "libm.so.6"}, "has no cuInit", "reinstall"),
        ({"fail": "cuInit:1:34"}, {}, "the toolkit's stub", "LD_LIBRARY_PATH"),
        ({"fail": "cuInit:1:803"}, {}, "different versions", "restart"),
        ({"fail": "cuInit:1:804"}, {}, "CUDA error 804", "cuda/compat"),
        ({"fail": "cuInit:1:802"}, {}, "CUDA error 802", "fabric manager"),
        ({"fail": "cuInit:1:101"}, {}, "CUDA error 101", "CUDA_VISIBLE_DEVICES"),
        ({"fail": "cuInit:1:999"}, {}, "cuInit failed with CUDA error 999", "nvidia-smi"),
        ({"gpus": "none"}, {}, "found no GPU", "nvidia-smi"),
        ({}, {"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES=''", "unset it"),
        ({"version": 10020}, {}, "too old: it is for CUDA 10.2", "driver 450"),
    ],
)
def test_each_reason_for_no_device_is_told_apart(machine, settings, variables, reason, remedy):
    found = plugin(machine(**settings) | variables)
    assert found["state"] == "formats-only"
    assert reason in found["reason"] and remedy in found["remedy"]


def test_a_forked_child_is_told_why_it_has_no_gpu(machine):
    script = """
        import os, warnings, pyoffload
        pyoffload.Runtime().close()
        with warnings.catch_warnings(record=True) as told:
            if not os.fork():
                rtls = {device.rtl for device in pyoffload.Runtime().devices}
                print(rtls, *(each.message for each in told), flush=True)
                os._exit(0)
        os.wait()
    """
    said = quiet_output(python(script, env=machine(), warnings="default"))
    assert "{'host'}" in said and "after a fork" in said and "spawn" in said


def test_the_stubs_rules_get_this_drivers_version(machine):
    done = pyoffload(
        "check", "--json", SAMPLES / "cuda_sm80.ptx", env=machine(gpus="sm_86", version=12020)
    )
    (result,) = json.loads(done.stdout)["results"]
    assert "needs a driver for CUDA 13.0, not 12.2" in result["reasons"][0]


@pytest.mark.parametrize(
    ("version", "gpu", "name", "status"),
    [
        (12090, "sm_86", "cuda_sm80.cubin", 200),
        (12090, "sm_86", "cuda12_sm80.cubin", 0),
        (12090, "sm_100", "cuda_sm100f.cubin", 200),
        (12090, "sm_100", "cuda12_sm100a.cubin", 0),
        (12090, "sm_103", "cuda12_sm100a.cubin", 209),
        (13000, "sm_103", "cuda_sm100f.cubin", 0),
        (11080, "sm_86", "cuda12_sm80.cubin", 200),
        (13000, "sm_87", "cuda_sm80.cubin", 209),
        (13020, "sm_87", "cuda_sm80.cubin", 0),
    ],
)
def test_the_driver_loads_the_cubins_that_check_accepts(machine, version, gpu, name, status):
    script = f"""
        import ctypes, pathlib, pyoffload
        cu, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert not (cu.cuInit(0) or cu.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0))
        cu.cuCtxSetCurrent(handle)
        data = pathlib.Path({str(SAMPLES / name)!r}).read_bytes()
        print(cu.cuModuleLoadData(ctypes.byref(handle), data), pyoffload.check(data).passed)
    """
    said = quiet_output(python(script, env=machine(gpus=gpu, version=version)))
    assert said == f"{status} {not status}\n"


def test_bitcode_is_refused_before_the_driver_sees_it(machine):
    done = pyoffload("check", "--json", SAMPLES / "omp_jit.so", env=machine(gpus="sm_90"))
    assert "loads only cubins and PTX" in done.stdout


def test_without_a_driver_only_the_hooks_are_imported():
    script = """
        import sys, pyoffload
        pyoffload.Runtime().close()
        print(sorted(name for name in sys.modules if name.startswith("pyoffload_cuda.")))
    """
    assert quiet_output(python(script, env=ABSENT)) == "['pyoffload_cuda.plugin']\n"


def test_forcing_ptx_applies_to_real_gpus_without_a_warning(machine):
    env = machine(gpus="sm_80") | {"CUDA_FORCE_PTX_JIT": "1"}
    done = pyoffload("check", "--json", SAMPLES / "cuda_sm80.cubin", env=env)
    assert "ignore cubins" in done.stdout and "no named NVIDIA GPU" not in done.stderr
