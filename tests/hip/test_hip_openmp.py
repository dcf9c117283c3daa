"""LLVM's own plugin is right on the emulation, and this runtime asks the same of the GPU."""

import json
import shlex

import pytest

from tests.hip.programs import NAMES, SOURCES, build
from tests.openmp.catalogue import cases_of
from tests.openmp.running import fatal_message, run
from tests.support import amd, compilers
from tests.support.cli import pyoffload
from tests.support.processes import execute

ONLY_GPUS = {"PYOFFLOAD_PLUGINS": "hip", "OMP_TARGET_OFFLOAD": "mandatory"}
RIGHT = {
    "tasks_and_vtables": "4 400 4\n",
    "regions": """\
device 1 of 2
constructed 12
short 4 x 32
middling 8 x 256
long 8 x 256
reduced 799980000 40000.000
counted 200 203
dynamic 302
indirect 2114
shared 19
bare 605
""",
    "lifetime": """\
main: constructed 1 time, knew its device 1, sum 820
exit: constructed 1 time, knew its device 1, sum 1275
""",
}


def right_output(name):
    return RIGHT.get(name) or "".join(f"ok {case}\n" for case in cases_of(SOURCES[name]))


def traced(path):
    """Return each dispatch, less what two runtimes may do differently."""
    dispatches = [json.loads(line) for line in path.read_text().splitlines()]
    for dispatch in dispatches:
        del dispatch["environment"][6:8]  # The address of the indirect functions' table.
        if dispatch["kernel"] == "amdgcn.device.init":  # LLVM 22 writes it only afterwards.
            del dispatch["environment"]
    # At exit, the devices close in either order.
    ends = [d for d in dispatches if d["kernel"] == "amdgcn.device.fini"]
    return [d for d in dispatches if d not in ends], sorted(ends, key=str)


@pytest.mark.parametrize(("name", "version"), [*((name, 22) for name in NAMES), ("regions", 19)])
def test_a_program_behaves_as_under_llvm(machine, tmp_path, name, version):
    program, gpus = build(name, version), 1 if name == "lifetime" else 2
    theirs = machine(gpus=gpus, trace=tmp_path / "llvm") | ONLY_GPUS
    theirs["LD_LIBRARY_PATH"] += f":{compilers.llvm_runtime(version).parent}"
    expected = execute(program, env=theirs)
    assert (expected.returncode, expected.stdout) == (0, right_output(name)), expected.stderr
    done = run(program, env=machine(gpus=gpus, trace=tmp_path / "ours") | ONLY_GPUS)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", expected.stdout)
    assert traced(tmp_path / "llvm")[0] and traced(tmp_path / "ours") == traced(tmp_path / "llvm")
    if (name, version) == ("regions", 22):  # An observed launch has its geometry chosen in Python.
        env = machine(trace=tmp_path / "observed") | ONLY_GPUS
        assert run(program, options=["--trace", tmp_path / "timeline"], env=env).returncode == 0
        assert traced(tmp_path / "observed") == traced(tmp_path / "llvm")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_image_is_constructed_and_destroyed_once_and_knows_its_device(machine, tmp_path, level):
    program = build("lifetime", 22, flags=[level])
    done = run(program, env=machine(trace=tmp_path / "trace") | ONLY_GPUS)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", RIGHT["lifetime"])
    kernels = [json.loads(line)["kernel"] for line in (tmp_path / "trace").read_text().splitlines()]
    assert (len(kernels), kernels[::3]) == (4, ["amdgcn.device.init", "amdgcn.device.fini"])


def test_the_flags_build_a_program_whose_second_thread_offloads_first(machine):
    """HIP 6.3 by itself would then crash at exit."""
    flags = shlex.split(pyoffload("flags", "--for", "gfx1100").stdout)
    program = amd.openmp(SOURCES["lifetime"].with_name("second_thread.c"), 22, "-O2", *flags)
    done = run(program, env=machine(gpus=1) | ONLY_GPUS)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "2\n")


def test_a_heap_that_does_not_fit_names_its_variable(machine):
    env = machine() | ONLY_GPUS | {"LIBOMPTARGET_HEAP_SIZE": str(9 << 30)}
    assert "set LIBOMPTARGET_HEAP_SIZE" in fatal_message(run(build("regions", 19), env=env))


def test_the_stack_follows_llvms_variable(machine):
    def with_stack(size):
        env = machine(gpus=1) | ONLY_GPUS | {"LIBOMPTARGET_STACK_SIZE": str(size)}
        return run(build("lifetime", 22), env=env)

    assert "beyond the stack" in with_stack(2048).stderr
    assert "set LIBOMPTARGET_STACK_SIZE to fewer" in fatal_message(with_stack(1 << 30))
