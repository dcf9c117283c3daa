"""Unmodified OpenMP programs, on their NVIDIA images."""

import functools
import json
import platform
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import ArgumentError, UnavailableError
from tests.openmp.running import fatal_message, run
from tests.ptx_cpu.support import HEADER
from tests.support import compilers, nvidia, tools
from tests.support.cli import pyoffload as command

PROGRAMS = Path(__file__).with_name("programs")
CPU_IMAGE = f"-fopenmp-targets=nvptx64-nvidia-cuda,{platform.machine()}-unknown-linux-gnu"
# With no host version of a region, one may call what only the device runtime defines.
GPU_ONLY = "-fopenmp-extensions", "-fopenmp-offload-mandatory"
EXPECTED = """\
device 1 of 2
constructed 12
short 4 x 32
middling 3125 x 32
long 3200 x 128
reduced 799980000 40000.000
generic
counted 200 203
dynamic 302
indirect 2114
shared 19
bare 605
"""


@functools.cache
def flags():
    return shlex.split(command("flags", "--for", "sm_80").stdout)


def build(name, version=22, *more):
    compilers.require(version)
    return nvidia.openmp(PROGRAMS / name, version, *GPU_ONLY, *more, *flags())


def simulate(program, *words, options=(), machine="sm_80", **more):
    return run(program, *words, options=["--simulate", machine, *options], **more)


@pytest.mark.parametrize(
    ("version", "level", "strict"),
    [
        (22, "-O2", "--strict"),
        (22, "-O2", "--no-strict"),
        (19, "-O2", "--strict"),
    ],
)
def test_an_image_gets_all_that_it_is_owed(version, level, strict):
    done = simulate(build("regions.cpp", version, level), options=[strict], machine="sm_80,sm_86")
    assert (done.returncode, done.stderr) == (0, "")
    before, *destroyed = done.stdout.split("destroyed ")
    assert before == EXPECTED
    # On each device. Clang gives all destructors one priority, so their order says nothing.
    assert sorted(destroyed) == ["1\n", "1\n", "2\n", "2\n"]


def test_an_image_that_is_not_optimised():
    """It keeps the whole device runtime, the RPC client too, and calls through pointers."""
    done = simulate(build("mistakes.c", 22, "-O0"), "memory")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_environment_caps_teams_and_threads():
    env = {"OMP_NUM_TEAMS": "7", "OMP_TEAMS_THREAD_LIMIT": "64"}
    done = simulate(build("regions.cpp", 22, "-O2"), machine="sm_80,sm_80", env=env)
    assert "short 4 x 32\nmiddling 7 x 32\nlong 7 x 64\n" in done.stdout


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            "short",
            r"wrote 4 bytes .* AT .*\nthat is byte 396 of values, and only bytes 0 to 395 are",
        ),
        ("unmapped", r"AT .*\nvalues points to host memory .*\nadd map\(tofrom: values\["),
        ("spin", r"passed the time limit of 0.5 s at mistakes.c"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    lines = (PROGRAMS / "mistakes.c").read_text().splitlines()
    line = next(i for i, text in enumerate(lines, 1) if text.endswith(f"// {mistake}"))
    options = ["--time-limit", "0.5"] if mistake == "spin" else []
    said = fatal_message(simulate(build("mistakes.c", 22, "-O1"), mistake, options=options))
    assert re.search(r"kernel __omp_offloading_\w+ failed .*: thread \(\d+, 0, 0\) of block", said)
    assert re.search(message.replace("AT", f"at mistakes.c:{line}"), said), said


def test_only_a_region_that_needs_rpc_is_refused():
    program = build("mistakes.c", 22, "-O1")
    assert "LLVM's RPC (__llvm_rpc_client)" in fatal_message(simulate(program, "rpc"))
    assert simulate(program, "memory").returncode == 0


def test_without_the_flags_the_refusal_names_them():
    program = nvidia.openmp(PROGRAMS / "mistakes.c", 22, "-O1", *GPU_ONLY, *flags()[:-1])
    said = fatal_message(simulate(program, "memory"))
    assert "holds only machine code" in said and " ".join(flags()[-2:]) in said


def test_traces_and_reports_say_what_was_executed(tmp_path):
    files = ["--trace", tmp_path / "trace", "--report-json", tmp_path / "report", "--report"]
    done = simulate(build("mistakes.c", 22, "-O1"), "memory", options=files)
    assert "sm_80 cubin (ran sm_80 kept-ptx)" in done.stderr
    (region,) = json.loads((tmp_path / "report").read_text())["regions"]
    assert (region["image"]["kind"], region["executed"]["kind"]) == ("cubin", "kept-ptx")
    assert (tmp_path / "trace").read_text().count('"executed":"sm_80 kept-ptx"') >= 2


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_a_cpu_device_does_not_drop_group_memory(tmp_path, options):
    (source := tmp_path / "memory.c").write_text(
        "int main(void) {\n#pragma omp target teams ompx_dyn_cgroup_mem(64)\n  {}\n}\n"
    )
    program = compilers.cached_build(source, 22, ["-fopenmp-extensions"])
    assert "64 bytes of dynamic group memory" in fatal_message(run(program, options=options))


def test_execute_chooses_between_the_images_of_one_program(tmp_path):
    (source := tmp_path / "which.c").write_text(
        "int main(void) { int gpu = 0;\n#pragma omp target map(gpu)\n"
        "#ifdef __NVPTX__\n gpu = 7;\n#else\n gpu = 3;\n#endif\n return gpu; }\n"
    )
    both = ["-fopenmp", CPU_IMAGE, "-Xopenmp-target=nvptx64-nvidia-cuda", "-march=sm_80"]
    program = nvidia.openmp(source, 22, "-O1", *both, *flags()[-2:])
    choices = [], ["--execute", "cpu"], ["--execute", "gpu"]
    assert [simulate(program, options=options).returncode for options in choices] == [3, 3, 7]


def test_a_region_runs_from_python(tmp_path):
    (source := tmp_path / "total.c").write_text(
        "void total(double *sum, int n, float *x) {\n"
        "#pragma omp target teams distribute parallel for reduction(+ : sum[0 : 1]) map(x[0 : n])\n"
        "  for (int i = 0; i < n; i++) *sum += x[i];\n}\n"
    )
    library = nvidia.openmp(source, 22, "-O1", "-shared", "-fPIC", *flags())
    x, total = np.arange(5000, dtype="f"), np.zeros(1)
    with pyoffload.Runtime(simulate="sm_80") as runtime:
        kernel = runtime.load(library).kernel("total")
        with kernel.device.map(to=x, tofrom=total):
            kernel.launch(np.int32(x.size), total, x, groups=9)
            with pytest.raises(ArgumentError, match="one dimension"):
                kernel.launch(np.int32(x.size), total, x, groups=(3, 3))
    assert total[0] == x.sum()


def test_an_image_of_clang_23_is_refused_by_name():
    name = "__omp_offloading_1_2_f_l3"
    text = f"{HEADER}.weak .global .b8 {name}_kernel_environment[40]; .weak .entry {name}() {{}}"
    with pyoffload.Runtime(simulate="sm_90") as runtime:
        library = runtime.load(text.encode())
        with pytest.raises(UnavailableError, match=r"clang 23 or later.*build with clang"):
            library.kernel("f")


def test_the_flags_for_a_cpu_and_gpus_build_an_image_for_each(tmp_path):
    compilers.require(22)
    line = shlex.split(command("flags", "--for", "host,sm_80,sm_90,gfx90a").stdout)
    (source := tmp_path / "empty.c").touch()
    plan = ["clang-22", "-ccc-print-bindings", "-nogpulib", "-nogpuinc", "-c", *line, source]
    steps = subprocess.run(plan, capture_output=True, text=True, check=True).stderr
    compiled = Counter(re.findall(r'"(\w+)-[\w-]+" - "clang", inputs: \["\S*empty\.c"', steps))
    assert compiled == {platform.machine(): 2, "nvptx64": 2, "amdgcn": 1}


def test_flags():
    def said(*words):
        done = command("flags", "--for", *words)
        return done.returncode, done.stdout or done.stderr

    keep = "-foffload-lto -gline-tables-only"
    assert said("A100") == (0, f"-fopenmp --offload-arch=sm_80 {keep}\n")
    assert said("gfx906") == (0, "-fopenmp --offload-arch=gfx906\n")
    triple = f"{platform.machine()}-unknown-linux-gnu"
    assert said("strict")[1].startswith(f"-fopenmp -fopenmp-targets={triple} -gline-tables-only ")
    for words, cause in [
        (["pvc"], "knows no OpenMP flags"),
        (["sm_80", "--compiler", "no-such-compiler"], "cannot run the compiler"),
        (["sm_80", "--compiler", tools.require("gcc")], "build with clang 15 to 23"),
    ]:
        status, message = said(*words)
        assert status == 2 and cause in message
    assert said("sm_80", "--compiler", tools.require("clang-19")) == said("sm_80")
