"""Finding HIP and its GPUs, and saying why there are none."""

import errno
import json
import shutil

import pytest

from tests.hip import spy
from tests.support import amd
from tests.support.cli import pyoffload
from tests.support.processes import python, quiet_output
from tests.support.tools import SAMPLES

ABSENT = {"PYOFFLOAD_HIP_LIBRARY": "/absent/libamdhip64.so"}
HIP_7_1 = {"SPY_HIP_VERSION": "70125424"}


def listing(command, env):
    return json.loads(pyoffload(command, "--json", env=env).stdout)[command]


def gpus(env):
    return [d for d in listing("devices", env) if d["kind"] == "gpu"]


def plugin(env):
    return next(plugin for plugin in listing("plugins", env) if plugin["name"] == "hip")


def test_each_gpu_is_listed_once(machine):
    found = [(gpu["rtl"], gpu["arch"], gpu["properties"]["rocm"]) for gpu in gpus(machine())]
    assert found == [("hip", "gfx1100", "6.3")] * 2


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"HIP_VISIBLE_DEVICES": "2,0"}, [2, 0]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, [2]),
    ],
)
def test_visible_devices_choose_and_order(machine, variables, names):
    """The emulated GPUs differ in their memory."""
    sizes = [gpu["properties"]["memory"] for gpu in gpus(machine(gpus=3) | variables)]
    assert sizes == [(8 + number) << 30 for number in names]


def test_hip_7_is_preferred_and_the_search_path_serves_without_rocm_path(machine, tmp_path):
    env = machine(gpus=1) | HIP_7_1 | {"ROCM_PATH": ""}
    env["LD_LIBRARY_PATH"] += f":{tmp_path}"
    for major in 6, 7:
        shutil.copy(spy.library(), tmp_path / f"libamdhip64.so.{major}")
    found = plugin(env)
    assert (found["state"], found["libraries"][0]["name"]) == ("ready", "libamdhip64.so.7")
    assert gpus(env)[0]["properties"]["rocm"] == "7.1"


def test_a_hip_that_is_already_loaded_wins(machine, tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(spy.library(), tmp_path / "lib" / "libamdhip64.so.7")
    script = """
        import ctypes, sys, pyoffload
        ctypes.CDLL(sys.argv[1])
        print(pyoffload.Runtime().devices[0].properties["rocm"])
    """
    env = machine(gpus=1) | HIP_7_1 | {"ROCM_PATH": str(tmp_path)}
    assert quiet_output(python(script, amd.rocm() / "lib/libamdhip64.so", env=env)) == "6.3\n"


@pytest.mark.parametrize(
    ("settings", "variables", "reason", "remedy"),
    [
        ({}, ABSENT, "cannot load /absent", "unset PYOFFLOAD_HIP_LIBRARY"),
        ({}, {"PYOFFLOAD_HIP_LIBRARY": "libm.so.6"}, "is not HIP's runtime", "ROCm 6 or 7"),
        ({"kfd_errno": errno.ENOENT}, {}, "there is no /dev/kfd", "amdgpu kernel driver"),
        ({"kfd_errno": errno.EACCES}, {}, "no permission to open /dev/kfd", "join the group"),
        ({"kfd_errno": errno.EINVAL}, {}, "/dev/kfd (Invalid argument)", "dmesg"),
        ({"render_errno": errno.EACCES}, {}, "permission to open /dev/dri/renderD128", "render"),
        ({"gpus": 0}, {}, "found no GPU that it supports", "rocminfo"),
        ({}, {"HIP_VISIBLE_DEVICES": "5"}, "HIP_VISIBLE_DEVICES='5'", "unset it"),
        ({}, {"ROCR_VISIBLE_DEVICES": ""}, "ROCR_VISIBLE_DEVICES=''", "unset it"),
        ({}, {"CUDA_VISIBLE_DEVICES": "5"}, "CUDA_VISIBLE_DEVICES='5'", "CUDA's variable too"),
    ],
)
def test_each_reason_for_no_device_is_told_apart(machine, settings, variables, reason, remedy):
    found = plugin(machine(**settings) | variables)
    assert found["state"] == "formats-only"
    assert reason in found["reason"] and remedy in found["remedy"]


@pytest.mark.parametrize(("number", "version"), [("50731921", "5.7"), ("80000000", "8.0")])
def test_another_major_version_is_refused(machine, number, version):
    env = machine() | {"PYOFFLOAD_HIP_LIBRARY": spy.library(), "SPY_HIP_VERSION": number}
    assert plugin(env)["reason"].endswith(f"is HIP {version}")


def test_a_broken_hip_is_named_and_not_the_absent_ones(tmp_path):
    (tmp_path / "lib").mkdir()
    (broken := tmp_path / "lib" / "libamdhip64.so.7").write_text("cut short")
    found = plugin({"ROCM_PATH": str(tmp_path), "PYOFFLOAD_PLUGINS": "hip"})
    if found["state"] == "ready":
        pytest.skip("this machine has an AMD GPU")
    assert f"cannot load {broken} (file too short)" in found["reason"]


def test_a_gpu_that_is_newer_than_the_rules_leaves_the_others_usable(machine):
    env = machine() | {"PYOFFLOAD_HIP_LIBRARY": spy.library(), "SPY_HIP_PROCESSOR": "gfx1999"}
    script = """
        import pyoffload
        print([d.properties["ordinal"] for d in pyoffload.Runtime().devices if d.rtl == "hip"])
    """
    done = python(script, env=env, warnings="default")
    assert done.stdout == "[1]\n"
    assert "leaving out AMD GPU 0: its driver has a gfx1999" in done.stderr


def test_the_stubs_rules_get_this_hips_version(machine):
    done = pyoffload("check", "--json", SAMPLES / "hip_generic.hipfb", env=machine(gpus=1))
    assert "needs ROCm 6.4, not ROCm 6.3" in done.stdout


def test_spirv_is_refused_before_hip_sees_it(machine):
    done = pyoffload("check", "--json", SAMPLES / "hip_amdgcnspirv.hipfb", env=machine(gpus=1))
    assert "loads only code objects" in done.stdout


def test_without_hip_only_the_hooks_are_imported():
    script = """
        import sys, pyoffload
        pyoffload.Runtime().close()
        print(sorted(name for name in sys.modules if name.startswith("pyoffload_hip.")))
    """
    assert quiet_output(python(script, env=ABSENT)) == "['pyoffload_hip.plugin']\n"


def test_a_forked_child_is_told_that_hip_is_lost(machine):
    script = """
        import os, pyoffload
        runtime = pyoffload.Runtime()
        runtime.devices[0].allocate(4).read()
        if not os.fork():
            print(pyoffload.Runtime().devices[0].rtl, flush=True)
            os._exit(0)
        os.wait()
        print(len(runtime.devices[0].allocate(4).read()))
    """
    done = python(script, env=machine(gpus=1), warnings="default", timeout=60)
    assert (done.returncode, done.stdout) == (0, "host\n4\n"), done.stderr
    assert "HIP cannot be used after a fork; use 'spawn'" in done.stderr


def test_a_forked_child_hears_nothing_where_there_was_no_gpu(machine):
    script = """
        import os, pyoffload
        pyoffload.Runtime().close()
        if not os.fork():
            print(pyoffload.Runtime().devices[0].rtl, flush=True)
            os._exit(0)
        os.wait()
    """
    env = machine(kfd_errno=errno.ENOENT)
    assert quiet_output(python(script, env=env, warnings="default", timeout=60)) == "host\n"


def test_loading_hip_on_another_thread_warns_of_its_crash(machine):
    script = """
        import os, threading, pyoffload
        thread = threading.Thread(target=lambda: pyoffload.Runtime().devices)
        thread.start(), thread.join()
        os._exit(0)
    """
    done = python(script, env=machine(gpus=1), warnings="default")
    assert "make the first Runtime on the main thread" in done.stderr
