"""All the OpenMP test programs from the compilers that CI has no time for, and their GPU images."""

import shlex

import pytest

from tests.compilers import toolchains
from tests.compilers.test_every_compiler import EVERYDAY, MANDATORY
from tests.compilers.test_spirv import on_driver  # noqa: F401 (a fixture)
from tests.compilers.toolchains import NOT_IN_CI, SOURCES
from tests.hip import software_driver as hip_driver
from tests.openmp.catalogue import programs
from tests.openmp.running import run
from tests.support import amd, nvidia, tools
from tests.support.cli import pyoffload as command
from tests.support.processes import quiet_output

pytestmark = pytest.mark.compilers

_NO_ROUTINE = "its omp.h or its libomptarget lacks a routine"
_STEPS = ("strided_special_cases", "strided_updates", "strided_updates_with_start")
_ICX = {
    **dict.fromkeys((*_STEPS, "strided_blocks"), "it does not describe strided sections"),
    "firstprivate": "it has no long double on a device",
    "lesser_routines": "its omp_invalid_device is another number",
    "teams": "it does not run `single` and tasks properly in `target parallel`",
}
LEFT_OUT = {
    **{c: dict.fromkeys(_STEPS, "it drops a step") for c in NOT_IN_CI if c != "clang-23"},
    "clang-23": {},
    "icx-x86_64": {**_ICX, "declare_target": "it does not translate function pointers on a CPU"},
    "icx-spir64": {
        **_ICX,
        **dict.fromkeys(("async_routines", "nowait"), "a kernel calls usleep"),
        **dict.fromkeys(("accessible_memory", "unified_memory"), "the device lacks unified memory"),
        "classes": "a kernel's `new` has no memory",
        "several_devices": "the driver has one",
    },
}
LEFT_OUT["clang-15"] |= {
    **dict.fromkeys(("accessible_memory", "async_routines", "data_regions"), _NO_ROUTINE),
    **dict.fromkeys(("lesser_routines", "memory_routines", "repeated_arguments"), _NO_ROUTINE),
    **dict.fromkeys(("repeated_mappings", "several_devices", "shared_allocations"), _NO_ROUTINE),
    "declare_target": "it has no enter clause",
    "classes": "members_are_mapped_through_this fails on its own runtime too",
    "lambdas": "captured_pointers_are_translated fails on its own runtime too",
    "teams": "collapsed_loops_multiply_matrices fails on its own runtime too",
}
LEFT_OUT["clang-16"] |= {
    **dict.fromkeys(("accessible_memory", "async_routines"), _NO_ROUTINE),
    **dict.fromkeys(("lesser_routines", "memory_routines"), _NO_ROUTINE),
    "data_regions": "use_device_addr_renames_the_variable fails on its own runtime too",
    "teams": "collapsed_loops_multiply_matrices fails on its own runtime too",
    "declare_target": "it ignores the indirect clause",
}
LEFT_OUT["clang-17"] |= {"declare_target": "it ignores the indirect clause"}


def builds(*names):
    cases = [(c, p) for c in names for p in programs() if p.name not in LEFT_OUT[c]]
    ids = [f"{program.name}-{compiler}" for compiler, program in cases]
    return pytest.mark.parametrize(("compiler", "program"), cases, ids=ids)


def check(program, compiler, variables, *options, target="x86_64"):
    flags = "-w", "-pthread", "-fopenmp-version=51", *program.flags
    built = toolchains.build(compiler, program.source, *flags, target=target)
    done = run(built, options=options, env=variables | MANDATORY)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line[3:] for line in done.stdout.splitlines() if line[:3] == "ok "] == program.cases


@builds(*NOT_IN_CI, "icx-x86_64")
@pytest.mark.parametrize("mode", ["--no-strict", "--strict"])
def test_on_a_cpu(compiler, program, mode):
    compiler = compiler.removesuffix("-x86_64")
    check(program, compiler, toolchains.environment(compiler), mode)


@builds("icx-spir64")
def test_on_level_zero(compiler, program, on_driver):  # noqa: F811
    check(program, "icx", on_driver, target=compiler.removeprefix("icx-"))


@pytest.mark.parametrize("compiler", [*NOT_IN_CI, "icx"])
def test_the_flags_for_a_strict_device(compiler):
    path = toolchains.command(compiler)
    line = shlex.split(quiet_output(command("flags", "--for", "strict", "--compiler", path)))
    program = nvidia.cached(path, "-O1", SOURCES / "everyday.c", *line)
    done = run(program, options=["--strict"], env=toolchains.environment(compiler))
    assert done.stdout == EVERYDAY
    # The program reads two stale values on purpose, and only clang's code is instrumented.
    assert ("the host read byte 0 of value" in done.stderr) == (compiler != "icx")
    # Before 21, ThreadSanitizer's pass skips an element of a local array even if the array escapes.
    sees_local_arrays = compiler in ("clang-21", "clang-23")
    assert ("the host read byte 252 of counts" in done.stderr) == sees_local_arrays


def for_gpu(compiler, source, *flags):
    runtime = toolchains.INSTALLED / "pyomp-20/numba/openmp/libs/openmp/lib"
    own = {
        "clang-15": [
            "-Wl,--opt-level=O0"
        ],  # ptxas refuses the debug information that it optimises.
        "clang-20": [f"-L{runtime}", f"--libomptarget-nvptx-bc-path={runtime}"],
    }.get(compiler, [])
    language = ["--driver-mode=g++"] * (source.suffix == ".cpp")
    words = *language, "-O2", "-w", "-fopenmp", "-D_GNU_SOURCE", *flags, *own, source
    return nvidia.cached(toolchains.command(compiler), *words)


GPU_PROGRAMS = [p for p in programs() if p.name in ("target_regions", "structs", "mappers")]


def check_on_gpu(compiler, flags, options, variables):
    done = run(for_gpu(compiler, SOURCES / "everyday.c", *flags), options=options, env=variables)
    assert quiet_output(done) == EVERYDAY
    for program in GPU_PROGRAMS:
        built = for_gpu(compiler, program.source, "-fopenmp-version=51", *flags, *program.flags)
        done = run(built, options=options, env=variables)
        assert done.stdout == "".join(f"ok {case}\n" for case in program.cases), done.stderr


@pytest.mark.parametrize("compiler", ["clang-15", "clang-16", "clang-20"])
def test_nvidia_images(compiler):
    flags = shlex.split(quiet_output(command("flags", "--for", "sm_80")))
    flags.append(f"--cuda-path={tools.TOOLS / 'cuda'}")
    check_on_gpu(compiler, flags, ["--simulate", "sm_80"], MANDATORY)


@pytest.mark.parametrize("compiler", ["clang-16", "clang-20"])
def test_amd_images(compiler):
    # Clang 16 cannot read the bitcode of a newer ROCm.
    old = toolchains.INSTALLED / "rocm-5/usr/lib/x86_64-linux-gnu"
    rocm = old if compiler == "clang-16" else amd.rocm() / "lib"
    flags = "--offload-arch=gfx1100", f"--rocm-device-lib-path={rocm}/amdgcn/bitcode"
    check_on_gpu(compiler, flags, [], hip_driver.environment() | MANDATORY)
