"""The same few programs from every compiler, through every door."""

import re

import numpy as np
import pytest

import pyoffload
from pyoffload._binaries.reading import read_units
from pyoffload.rtl._plugins import Plugins
from tests.compilers import toolchains
from tests.compilers.toolchains import CLANGS, EVERY, SOURCES, binary, environment, prebuilt
from tests.openmp.running import CPU, fatal_message, run
from tests.support import compilers, tools
from tests.support.cli import pyoffload as command
from tests.support.processes import execute, python, quiet_output
from tests.support.sources import SHARED, compile_c

EVERYDAY = """\
the host keeps 1
arguments 1099511627777.5 3
sum 4352, last 131
counts 0, then 189
"""
BLOCK = "........i.k...o.q......."
MANDATORY = {"OMP_TARGET_OFFLOAD": "mandatory"}

every_compiler = pytest.mark.parametrize("compiler", EVERY)
both_modes = pytest.mark.parametrize("mode", ["--no-strict", "--strict"])


@every_compiler
@both_modes
def test_a_program_runs(compiler, mode):
    variables = environment(compiler) | MANDATORY
    done = run(binary("everyday.c", compiler), options=[mode], env=variables)
    assert quiet_output(done) == EVERYDAY


@every_compiler
def test_a_strict_device_names_a_short_section(compiler):
    program = binary("everyday.c", compiler)
    message = fatal_message(run(program, 100, options=["--strict"], env=environment(compiler)))
    assert re.search(r"everyday\.c:\d+: in the target region", message)
    assert "map(values[0:<length>])" in message


@every_compiler
def test_unified_memory_is_required(compiler):
    done = run(binary("unified.c", compiler), env=environment(compiler) | MANDATORY)
    assert quiet_output(done) == "the host sees 2\n"


@every_compiler
def test_the_checking_commands_find_every_region(compiler):
    program = binary("everyday.c", compiler)
    (unit,) = read_units(program, Plugins.discover())
    (image,) = unit.images
    assert (len(unit.entries), list(unit.entries)) == (5, sorted(image.kernels))
    assert command("check", program, "--device", CPU).returncode == 0


@pytest.mark.parametrize("strict", [False, True])
def test_libraries_of_every_clang_share_a_process(strict):
    script = """
        import ctypes, sys, numpy as np, pyoffload, pyoffload.openmp
        runtime = pyoffload.Runtime(strict=sys.argv[1] == "True")
        libraries = [pyoffload.openmp.load(path, runtime) for path in sys.argv[2:]]
        device, values = libraries[0].device, np.ones(5)
        with device.map(tofrom=[values]):
            for library in libraries:
                library.scale(values, np.int64(5), 2.0)
            print(values[4])
        print(values[4])
        for library in libraries:
            block, destroyed = ctypes.create_string_buffer(25), device.allocate(4, "shared")
            destroyed.view()[:] = bytes(4)
            library.fetch_block(block)
            print(library.watch(ctypes.c_void_p(destroyed.address)), block.value.decode(), end=" ")
            library.close()
            print(destroyed.view().cast("i")[0])
    """
    libraries = [binary("library.cpp", compiler) for compiler in CLANGS]
    before, after, *lines = quiet_output(python(script, strict, *libraries)).splitlines()
    assert (float(before), float(after)) == (1, 2 ** len(CLANGS))
    assert dict(zip(CLANGS, lines, strict=True)) == dict.fromkeys(CLANGS, f"123 {BLOCK} 321")


@pytest.mark.parametrize("compiler", CLANGS)
@pytest.mark.parametrize("extracted", [False, True])
def test_a_runtime_launches_regions_itself(compiler, extracted, tmp_path):
    path = binary("library.cpp", compiler)
    if extracted:
        assert command("extract", path, "-o", tmp_path).returncode == 0
        (path,) = tmp_path.iterdir()
    values, order = np.arange(3.0), np.zeros(1, np.int32)
    with pyoffload.Runtime(strict=extracted) as runtime:
        library = runtime.load(path)
        with library.devices[0].map(tofrom=[values, order]):
            library.kernel("scale").launch(np.int64(3), values, np.float64(10))
            library.kernel("watch").launch(None, order)
    assert (list(values), order[0]) == ([0, 10, 20], 123)


def test_an_absent_pointer_can_become_null():
    script = """
        import sys, numpy as np, pyoffload.openmp
        library, values = pyoffload.openmp.load(sys.argv[1]), np.ones(1)
        library.absent_pointer.restype = np.ctypeslib.as_ctypes_type(np.int64)
        print(library.absent_pointer(values))
        with library.device.map(to=[values]):
            print(library.absent_pointer(values) == library.device.mapped(values).address)
    """
    assert quiet_output(python(script, prebuilt("library.clang-23"))) == "0\nTrue\n"


@pytest.mark.parametrize("form", ["plain", "nowait", "mapper", "nowait mapper"])
def test_the_older_entry_points(form, tmp_path):
    shim = compile_c(tmp_path / "older.so", *SHARED, SOURCES / "older_calls.c", "-ldl")
    program, variables = binary("everyday.c", "clang-16"), {"LD_PRELOAD": str(shim)}
    variables |= {"OLDER_FORM": form, **MANDATORY}
    assert quiet_output(run(program, env=variables)) == EVERYDAY
    compilers.require(19)
    (tmp_path / "libomptarget.so.16").symlink_to(compilers.llvm_runtime(19))
    assert execute(program, env=variables | {"LD_LIBRARY_PATH": str(tmp_path)}).stdout == EVERYDAY


def stub_library(folder, soname):
    """Make a libomptarget to link against, which has LLVM's symbols under another soname."""
    compilers.require(22)
    listing = execute(tools.require("nm"), "-D", "--defined-only", compilers.llvm_runtime(22))
    names = set(re.findall(r" T ((?:__tgt|omp_target)\w+)", listing.stdout))
    (folder / "stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    (folder / "versions").write_text("VERS1.0 { global: *; };")
    linking = f"-Wl,-soname,{soname},--version-script={folder / 'versions'}"
    return compile_c(folder / "libomptarget.so", *SHARED, linking, folder / "stub.c")


def relinked(compiler, soname, folder):
    stub, program = stub_library(folder, soname), folder / "program"
    clang = (
        toolchains.command(compiler)
        if compiler in toolchains.NOT_IN_CI
        else tools.require(compiler)
    )
    flags = (
        "-O1",
        "-fopenmp",
        f"-fopenmp-targets={CPU}-unknown-linux-gnu",
        "-nogpulib",
        f"-L{folder}",
    )
    quiet_output(execute(clang, *flags, SOURCES / "everyday.c", "-o", program))
    stub.unlink()
    assert set(re.findall(rb"libomptarget\.so[.\w]*", program.read_bytes())) == {soname.encode()}
    return program


def snapshots():
    """A snapshot may have the ABI of the release that it leads to, or of the one before."""
    for version in range(17, 24):
        for suffix in {17: ["git"], 18: ["git", ".0git"]}.get(version, [".0git"]):
            # Those of 17 and 18 look alike, so a snapshot of 18 is taken for the release.
            for release in (version, version - 1)[: 1 if version == 18 else 2]:
                marks = [pytest.mark.compilers] * (f"clang-{release}" in toolchains.NOT_IN_CI)
                yield pytest.param(
                    f"clang-{release}", f"libomptarget.so.{version}{suffix}", marks=marks
                )


@pytest.mark.parametrize(("compiler", "soname"), list(snapshots()))
def test_a_program_relinked_to_rocms_soname(compiler, soname, tmp_path):
    program = relinked(compiler, soname, tmp_path)
    assert f"{soname}: cannot open shared object file" in execute(program).stderr
    assert quiet_output(run(program, env=MANDATORY)) == EVERYDAY
    child = run("sh", "-c", '"$0"', program, options=["--strict"], env=MANDATORY)
    assert quiet_output(child) == EVERYDAY


def test_the_prebuilt_files_have_their_build_lines():
    lines = (toolchains.PREBUILT / "build-lines.txt").read_text().splitlines()[1:]
    files = {path.name for path in toolchains.PREBUILT.iterdir()} - {"build-lines.txt"}
    assert (
        {line.rpartition("/")[2] for line in lines}
        == files
        == dict(toolchains.build_lines()).keys()
    )
