"""`pyoffload run` leaves the program's process as the program expects it."""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import pyoffload as package
from tests.openmp.running import ABORTED, CPU, SCENES, fatal_message, run
from tests.support import compilers, tools
from tests.support.cli import PYOFFLOAD, pyoffload
from tests.support.processes import quiet_output
from tests.support.sources import compile_c

OFFLOADED = "device device of 4\n"
UNUSED = "registered no device image"


def test_streams_and_exit_status_are_passed_on(process):
    done = run(process, "echo_and_exit_7", input="typed\n")
    assert (done.returncode, done.stdout) == (7, "device typed\n")
    assert done.stderr == "to standard error\n"


def test_a_large_mapper_needs_no_large_stack(build):
    assert quiet_output(run(build("small_stack.c", "-pthread"))) == "2\n"


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_are_passed_on_untouched(separator):
    words = ["--strict", "", "two words", "--", "-h"]
    done = pyoffload("run", *separator, "printf", "[%s]", *words)
    assert done.stdout == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_ends_the_program_after_it_has_offloaded(process, number):
    command = [*PYOFFLOAD, "run", "--", process, "wait_for_a_signal"]

    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=listen) as program:
        assert program.stdout.readline() == b"device\n"
        program.send_signal(number)
        assert program.wait(30) == -number


def test_python_takes_neither_the_locale_nor_a_signal(process):
    done = run(process, "state_before_and_after", env={"LC_ALL": "C.UTF-8"})
    before, after = quiet_output(done).splitlines()
    assert before == after
    assert before.split()[0] == "C"
    assert str(int(signal.SIGPIPE)) not in before.split()


def test_the_environment_gains_only_our_variables():
    given = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), "LD_PRELOAD": "libm.so.6"}
    done = subprocess.run([*PYOFFLOAD, "run", "env"], env=given, capture_output=True, text=True)
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert {name for name in seen if not name.startswith("PYOFFLOAD_RUN_")} == given.keys()
    assert seen["LD_PRELOAD"].startswith("libm.so.6:")


def test_the_exec_comes_before_any_heavy_import():
    done = run("true", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyoffload._native.libraries" in imported
    assert not imported & {"pluggy", "ctypes", "_cffi_backend", "pyoffload.rtl"}


def test_the_program_imports_nothing_heavy(process):
    done = run(process, "offload", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pluggy" in imported
    assert not imported & {"elftools", "structlog", "rich", "numpy", "pycparser"}
    assert "pyoffload.rtl._gpu_backend" not in imported


def test_children_offload_here_and_their_parent_is_not_warned(process):
    script = f"{process} offload; /bin/true; {process} offload; exit 0"
    done = run("bash", "-c", script, options=["--simulate", CPU])
    assert quiet_output(done) == "device device of 1\n" * 2


@pytest.mark.parametrize(("inner", "count"), [((), 1), (("--simulate", f"{CPU},{CPU}"), 2)])
def test_an_inner_run_keeps_the_options_that_it_does_not_give(process, inner, count):
    done = run(*PYOFFLOAD, "run", *inner, "--", process, "offload", options=["--simulate", CPU])
    assert quiet_output(done) == f"device device of {count}\n"


def test_another_pythons_settings_do_not_reach_ours(process, tmp_path):
    (tmp_path / "pluggy.py").write_text("raise SystemExit('the wrong pluggy')")
    settings = ["PYTHONHOME=/nonexistent", f"PYTHONPATH={tmp_path}"]
    assert quiet_output(run("env", *settings, process, "offload")) == OFFLOADED


def test_modules_in_the_working_folder_are_not_imported(process, tmp_path):
    (tmp_path / "pluggy.py").write_text("raise SystemExit('the wrong pluggy')")
    assert quiet_output(run(process, "offload", cwd=tmp_path)) == OFFLOADED


def test_a_child_that_drops_our_variables_is_told(process):
    done = run("env", "-u", "PYOFFLOAD_RUN_LIBPYTHON", process, "offload")
    assert "let it keep the PYOFFLOAD_RUN_ variables" in fatal_message(done)


def test_a_python_without_libpython_names_the_package(process):
    absent = "PYOFFLOAD_RUN_LIBPYTHON=/nonexistent/libpython3.11.so.1.0"
    message = fatal_message(run("env", absent, process, "offload"))
    assert "has no shared libpython" in message
    assert "apt install libpython3.11;" in message


def test_a_child_forked_before_the_first_call_has_its_own_devices(process):
    assert quiet_output(run(process, "fork_then_offload")) == f"{OFFLOADED}child 0\n{OFFLOADED}"


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_a_child_forked_later_cannot_offload_or_harm_its_parent(process, options):
    done = run(process, "offload_then_fork", options=options)
    assert done.stdout == f"{OFFLOADED}4 devices\nchild 0\nchild {ABORTED}\n{OFFLOADED}"
    assert done.returncode == 0
    assert "in a forked child" in done.stderr


def test_exit_handlers_can_still_offload(process):
    assert quiet_output(run(process, "offload_at_exit")) == "5 at exit\n"


@pytest.mark.parametrize(
    ("scene", "status"),
    [("exit_while_a_thread_offloads", 3), ("exit_in_a_kernel", 4), ("exit_during_a_kernel", 5)],
)
def test_exit_does_not_wait_for_work_in_flight(process, scene, status):
    done = run(process, scene)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize("flags", [["-fopenmp"], ["-static"]], ids=["gcc", "static"])
def test_a_program_without_device_code_gets_a_warning(tmp_path, flags):
    source = tmp_path / "plain.c"
    source.write_text("int main(void) {\n#pragma omp parallel\n;\nreturn 5;\n}")
    compile_c(tmp_path / "plain", *flags, "-Wno-unknown-pragmas", source, compiler="gcc")
    done = run(tmp_path / "plain")
    assert done.returncode == 5
    assert done.stderr.startswith("pyoffload: warning: ")
    assert ("statically linked" if "-static" in flags else UNUSED) in done.stderr


LOAD_WITH_CTYPES = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).count_devices())"


def test_a_python_script_offloads_with_the_options_of_run(library):
    script = LOAD_WITH_CTYPES + "; print(ctypes.CDLL(sys.argv[1]).advance())"
    done = run(sys.executable, "-c", script, library(), options=["--simulate", f"{CPU},{CPU}"])
    assert quiet_output(done) == "2\n1\n"


def test_an_interpreter_without_pyoffload_says_so(library, tmp_path):
    venv.create(tmp_path, symlinks=True)
    done = run(tmp_path / "bin" / "python", "-I", "-c", LOAD_WITH_CTYPES, library())
    assert "install pyoffload for that interpreter" in fatal_message(done)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no program to run"),
        (["--", "/nonexistent"], "cannot run /nonexistent: No such file"),
        (["--", "library.c"], "write ./library.c"),
        (["--simulate", "sm86x", "--", "true"], "sm86x"),
        (["--simulate", "", "--", "true"], "names no device"),
        (["--time-limit", "soon", "--", "true"], "positive number of seconds"),
        (["--time-limit", "1", "--", "true"], "add --strict"),
        (["--bind", "rank", "--", "true"], "local-rank"),
    ],
)
def test_bad_usage_is_refused_before_the_program_starts(arguments, complaint):
    done = pyoffload("run", *arguments, cwd=SCENES)
    assert done.returncode == 2
    assert complaint in done.stderr


def test_the_installation_may_have_a_space_in_its_path(process, tmp_path):
    shutil.copytree(Path(package.__file__).parent, tmp_path / "two words" / "pyoffload")
    environment = {"PYTHONPATH": str(tmp_path / "two words")}
    assert quiet_output(run(process, "offload", env=environment)) == OFFLOADED
    assert "two words" in run("cat", "/proc/self/maps", env=environment).stdout


def test_a_program_needs_no_compiler_and_no_cache(process):
    environment = {
        "CC": "/nonexistent",
        "PYOFFLOAD_CACHE_DIR": "/dev/null/x",
        "TMPDIR": "/dev/null",
    }
    for options in ([], ["--strict"]):
        assert quiet_output(run(process, "offload", options=options, env=environment)) == OFFLOADED


BIND = ["--bind", "local-rank"]


@pytest.mark.parametrize(
    ("variable", "rank", "device"),
    [("SLURM_LOCALID", 2, 2), ("SLURM_LOCALID", 4, 0), ("MPI_LOCALRANKID", 7, 3)],
)
def test_local_ranks_share_the_devices_in_turn(process, variable, rank, device):
    environment = {variable: str(rank), "OMP_DEFAULT_DEVICE": "1"}
    done = run(process, "default_device", options=BIND, env=environment)
    assert quiet_output(done) == f"default {device} used {device} then 0\n"


def test_a_rank_means_nothing_without_bind(process):
    done = run(process, "default_device", env={"SLURM_LOCALID": "2", "OMP_DEFAULT_DEVICE": "1"})
    assert quiet_output(done) == "default 1 used 1 then 0\n"


def test_bind_without_a_launcher_warns(process):
    done = run(process, "default_device", options=BIND)
    assert done.stdout == "default 0 used 0 then 0\n"
    assert done.stderr.count("found no local rank") == 1


@pytest.mark.parametrize("inside", [True, False], ids=["mpirun-run", "run-mpirun"])
def test_open_mpi_ranks_get_their_own_devices(build, inside):
    mpirun = [tools.require("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    program = build("ranks.c", "-l:libmpi.so.40")
    ours = [*PYOFFLOAD, "run", *BIND, "--"]
    done = subprocess.run(
        [*mpirun, *ours, program] if inside else [*ours, *mpirun, program],
        env={**os.environ, "PYOFFLOAD_HOST_DEVICES": "2", "OMPI_MCA_btl": "^tcp,openib"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["0 on device 0", "1 on device 1", "2 on device 0"]
    assert "pyoffload" not in done.stderr


@pytest.mark.parametrize("strictness", [[], ["--no-strict"]])
def test_a_multi_vendor_binary_runs_on_a_simulated_machine(tmp_path, strictness):
    compilers.require(22)
    tools.require_machine("x86_64", "the CPU image of omp_multi.exe")
    program = shutil.copy(tools.SAMPLES / "omp_multi.exe", tmp_path)
    os.chmod(program, 0o755)
    for number, arch in enumerate(["sm_86", "gfx906"]):
        done = run(
            program,
            options=["--simulate", "sm_86,gfx906", *strictness],
            env={"OMP_DEFAULT_DEVICE": str(number), "LIBOMPTARGET_INFO": "16"},
        )
        assert done.returncode == 0, done.stderr
        launches = done.stderr.splitlines()
        assert len(launches) == 2
        assert all(arch in line and "simulated" in line for line in launches)
