"""No program of a run reaches LLVM's runtime unnoticed, and --strict never passes unchecked."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pyoffload as package
from tests.openmp.running import CPU, SCENES, run
from tests.support import compilers
from tests.support.cli import PYOFFLOAD
from tests.support.processes import quiet_output
from tests.support.sources import compile_c
from tests.support.tools import require

ONE_DEVICE = ["--simulate", CPU]
OFFLOADED = "device device of 1\n"
NOTHING = "pyoffload: error: --strict checked nothing"
ESCAPED = "runs on LLVM's runtime and not on pyoffload"
WAYS = "execve execvpe execle fexecve execv execvp execl execlp posix_spawn posix_spawnp vfork"


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("launcher") / "launcher", SCENES / "launcher.c")


@pytest.fixture(scope="module")
def static_launcher(tmp_path_factory):
    output = tmp_path_factory.mktemp("launcher") / "static"
    return compile_c(output, "-static", SCENES / "launcher.c", compiler="gcc")


@pytest.fixture(scope="module")
def guest_on_llvm(build):
    """A program that finds LLVM's runtime with no help from its environment."""
    return build("guest.c", f"-Wl,-rpath,{compilers.llvm_runtime(22).parent}")


@pytest.fixture(autouse=True)
def no_ledger_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    assert not list(tmp_path.glob("pyoffload-run-*"))


@pytest.mark.parametrize("way", [*WAYS.split(), "system", "popen"])
def test_every_way_to_start_a_program_keeps_the_preload(launcher, process, way):
    assert quiet_output(run(launcher, way, process, "offload", options=ONE_DEVICE)) == OFFLOADED


@pytest.mark.parametrize("way", ["system", "popen"])
def test_a_repaired_command_has_the_same_shell(launcher, way):
    assert quiet_output(run(launcher, way, "echo", "$0 $#")) == "sh 0\n"


def test_the_repair_keeps_what_the_launcher_chose(launcher):
    done = run(launcher, "execve", shutil.which("env"), "-0")
    seen = dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])
    assert {name for name in seen if "PYOFFLOAD_RUN_" not in name} == {"KEPT", "LD_PRELOAD"}
    assert seen["LD_PRELOAD"].startswith("libm.so.6:")


@pytest.mark.parametrize("script", ["export LD_PRELOAD=libm.so.6; $0 $1; exit $?", "env -i $0 $1"])
def test_a_job_script_cannot_hide_a_bug(script):
    bug = compilers.cached_build(SCENES / "../../host/bugs/unmapped_member.c", 22)
    done = run("sh", "-c", script, bug, options=["--strict"])
    assert done.returncode != 0
    assert "host memory" in done.stderr


def test_exec_needs_little_stack_and_survives_a_null_path(tmp_path):
    program = compile_c(tmp_path / "handler", SCENES / "crash_handler.c", "-Wl,-z,now")
    assert quiet_output(run(program)) == "handled\n"


def test_exec_binds_no_symbol(tmp_path):
    """That saves the vector registers, which overflows a small stack only with AVX-512."""
    program = compile_c(tmp_path / "handler", SCENES / "crash_handler.c", "-Wl,-z,now")
    done = run(program, env={"LD_DEBUG": "bindings", "PATH": str(tmp_path)})
    _, after_start = done.stderr.split(f"transferring control: {program}")
    assert (done.returncode, after_start.count("binding file")) == (signal.SIGUSR1, 0)


@pytest.mark.parametrize("launcher", [[], ["env", "-u", "LD_PRELOAD"]])
def test_a_program_with_a_shared_address_sanitizer_starts(tmp_path, launcher):
    if not os.path.isabs(subprocess.getoutput(f"{require('gcc')} -print-file-name=libasan.so")):
        pytest.skip("needs GCC's libasan")
    (source := tmp_path / "bug.c").write_text(
        "#include <stdlib.h>\nint main(int n, char **v) { return ((char *)calloc(n, !!v))[n]; }"
    )
    program = compile_c(tmp_path / "bug", "-fsanitize=address", source, compiler="gcc")
    assert "heap-buffer-overflow" in run(*launcher, program).stderr


def test_a_child_may_leave_on_purpose():
    done = run("env", "-i", "PYOFFLOAD_LEAVE_RUN=1", shutil.which("env"))
    assert done.stdout == "PYOFFLOAD_LEAVE_RUN=1\n"


@pytest.mark.parametrize("command", [["true"], ["sh", "-c", "/bin/true; exit 0"]])
def test_a_strict_run_without_device_code_fails(command):
    done = run(*command, options=["--strict"])
    assert done.returncode == 1
    assert NOTHING in done.stderr


def test_a_strict_run_whose_regions_stay_on_the_host_fails(process):
    done = run(process, "offload", options=["--strict"], env={"OMP_TARGET_OFFLOAD": "disabled"})
    assert (done.returncode, done.stdout) == (1, "host host of 0\n")
    assert NOTHING in done.stderr


@pytest.mark.parametrize(("strict", "status"), [(True, 0), (False, 1)])
def test_a_strict_device_of_the_python_api_counts(strict, status):
    script = f"import pyoffload; pyoffload.Runtime(strict={strict}).devices[0].allocate(4)"
    done = run(
        sys.executable, "-c", script, options=["--strict"], env={"PYOFFLOAD_PLUGINS": "host"}
    )
    assert (done.returncode, NOTHING in done.stderr) == (status, not strict)


@pytest.mark.parametrize(
    ("ranks", "offloading", "status"), [(2, "default", 0), (1, "default", 1), (2, "disabled", 1)]
)
def test_a_rank_that_leaves_offloading_to_the_others_only_warns(
    tmp_path, ranks, offloading, status
):
    (source := tmp_path / "idle.c").write_text(
        "int main(int n, char **v) {\nif (n > 1)\n#pragma omp target\n;\nreturn !v; }"
    )
    settings = {"OMPI_COMM_WORLD_SIZE": str(ranks), "OMP_TARGET_OFFLOAD": offloading}
    done = run(compilers.cached_build(source, 22), options=["--strict"], env=settings)
    assert done.returncode == status
    assert "--strict checked nothing" in done.stderr


def test_a_check_counts_after_the_program_has_become_another(tmp_path):
    (source := tmp_path / "again.c").write_text(
        "#include <unistd.h>\nint main(int n, char **v) {\nif (n > 1) return 0;\n"
        '#pragma omp target\n;\nreturn execl(*v, *v, "again", NULL); }'
    )
    quiet_output(run(compilers.cached_build(source, 22), options=["--strict"]))


def test_a_check_counts_wherever_in_the_run_it_is_made(process, guest):
    inner = [*PYOFFLOAD, "run", "--strict", "--", process, "offload"]
    for command in (["sh", "-c", f"{process} offload; true"], [guest, "offload_in_a_child"], inner):
        done = run(*command, options=["--strict", *ONE_DEVICE], env={"CHILD": f"{process} offload"})
        assert quiet_output(done) == OFFLOADED


@pytest.mark.parametrize(
    ("script", "status"), [("exit 7", 7), ("kill $$", -signal.SIGTERM), ("kill -9 $$", -9)]
)
def test_a_launchers_failure_is_passed_on_as_it_is(script, status):
    done = run("sh", "-c", script, options=["--strict"])
    assert (done.returncode, done.stderr) == (status, "")


def test_a_launcher_that_cannot_start_is_bad_usage():
    done = run("/nonexistent", options=["--strict"])
    assert (done.returncode, done.stderr.count("error")) == (2, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_a_supervised_run_ends_its_program(number):
    command = [*PYOFFLOAD, "run", "--strict", "--", "sh", "-c", "echo; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(number)
        assert job.stdout.read() == b""
    assert job.returncode == -number


def test_a_static_launcher_that_keeps_the_environment_is_checked(static_launcher, process):
    done = run(static_launcher, "keeping", process, "offload", options=["--strict", *ONE_DEVICE])
    assert (done.returncode, done.stdout) == (0, OFFLOADED)


@pytest.mark.parametrize("outer", [[], ["env"]])
def test_a_static_launcher_that_drops_it_is_never_silent(static_launcher, guest_on_llvm, outer):
    command = [*outer, static_launcher, "execv", guest_on_llvm, "close_and_leave"]
    ordinary, strict = run(*command), run(*command, options=["--strict"])
    assert (ordinary.returncode, strict.returncode) == (0, 1)
    assert "is statically linked" in ordinary.stderr
    assert "pyoffload: error: --strict " in strict.stderr


def test_one_escape_fails_a_run_that_checked_other_programs(
    static_launcher, guest_on_llvm, process, tmp_path
):
    script = f"{process} offload; {static_launcher} execv {guest_on_llvm} await_input"
    command = [*PYOFFLOAD, "run", "--strict", "--", "sh", "-c", script]
    log = tmp_path / "log"
    with (
        open(log, "w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output) as job,
    ):
        while ESCAPED not in log.read_text():
            assert job.poll() is None
            time.sleep(0.01)
    assert job.returncode == 1
    assert "did not check the whole run" in log.read_text()


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1)])
def test_llvms_runtime_in_front_of_ours_is_an_escape(guest_on_llvm, options, status):
    preload = f"LD_PRELOAD={compilers.llvm_runtime(22)}"
    done = run("env", preload, guest_on_llvm, "close_and_leave", options=options)
    assert done.returncode == status
    assert f"{ESCAPED}: another libomptarget comes first" in done.stderr


def test_a_set_group_id_program_is_an_escape(guest_on_llvm, tmp_path):
    others = [1] if os.getuid() == 0 else sorted(set(os.getgroups()) - {os.getgid()})
    if not others:
        pytest.skip("needs a second group")
    program = shutil.copy(guest_on_llvm, tmp_path)
    os.chown(program, -1, others[0])
    os.chmod(program, 0o2755)
    done = run("env", program, "close_and_leave", options=["--strict"])
    assert done.returncode == 1
    assert f"{ESCAPED}: it is set-user-ID or set-group-ID" in done.stderr


@pytest.mark.parametrize(
    ("name", "damage", "problem"),
    [
        ("libpyoffload-openmp.so", lambda data: data[:5000], "cut short"),
        ("libpyoffload-engine.so", lambda data: bytes(len(data)), "damaged"),
        ("libomptarget.so.22.1", lambda data: data[:18] + b"\xf3" + data[19:], "another processor"),
    ],
)
def test_a_library_that_would_not_load_stops_the_run(tmp_path, name, damage, problem):
    copy = shutil.copytree(Path(package.__file__).parent, tmp_path / "pyoffload")
    (library,) = copy.rglob(name)
    library.write_bytes(damage(library.read_bytes()))
    done = run("echo", "started", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stdout) == (2, "")
    assert f"cannot preload {library}" in done.stderr
    assert problem in done.stderr
