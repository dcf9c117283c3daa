"""The runtime lives in somebody else's process: its descriptors, signals, exit and Python."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.openmp.running import SCENES, fatal_message, run
from tests.support.cli import PYOFFLOAD
from tests.support.packages import advertise
from tests.support.processes import python, quiet_output
from tests.support.sources import EMPTY_LIBRARY, SHARED, compile_c
from tests.tools.watching import slices

OUTPUTS = ["--trace", "trace.json", "--report-json", "report.json"]
MODES = pytest.mark.parametrize("mode", [[], ["--strict"]], ids=["ordinary", "strict"])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kernels_in_both_outputs():
    with open("report.json") as file:
        reported = sum(r["calls"] for r in json.load(file)["regions"] if r["kind"] == "target")
    assert reported == sum(each["cat"] == "kernel" for each in slices("trace.json"))
    return reported


@MODES
def test_descriptors_that_the_program_reuses_are_its_own(guest, tmp_path, mode):
    done = run(guest, "reuse_descriptors", options=[*mode, *OUTPUTS])
    assert quiet_output(done) == "9 device\n"
    assert [file.read_text() for file in tmp_path.glob("own*")] == ["the program's"] * 12
    assert kernels_in_both_outputs() == 3


def test_a_strict_device_closes_after_the_program_has_closed_its_sockets(guest):
    assert quiet_output(run(guest, "close_and_leave", options=["--strict"])) == "device\n"


@MODES
def test_closed_standard_streams_stay_closed(guest, mode):
    quiet_output(run(guest, "close_standard_streams", options=[*mode, "--report", *OUTPUTS]))
    assert kernels_in_both_outputs() == 3


def test_a_program_that_clears_its_environment_keeps_the_options_of_run(guest):
    done = run(guest, "clear_the_environment", options=["--strict", "--simulate", "host"])
    assert quiet_output(done) == "device of 1, still clear\n"


def test_a_strict_devices_process_ends_when_the_program_execs(guest):
    done = run("env", guest, "exec_a_waiter", options=["--strict"])
    assert quiet_output(done) == "alone\n"


@pytest.mark.parametrize("launcher", [[], ["env"]], ids=["direct", "supervised"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_that_the_program_handles_arrives_once_and_spares_its_device(
    guest, launcher, send
):
    names = ["HUP", "INT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "ABRT", "PIPE", "RTMIN"]
    command = [*PYOFFLOAD, "run", "--strict", "--", *launcher, guest, "handle_signals"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as job:
        assert job.stdout.readline() == b"device 0\n"
        for count, name in enumerate(names, 1):
            send(job.pid, signal.Signals[f"SIG{name}"])
            job.stdin.write(b"\n")
            assert job.stdout.readline() == b"device %d\n" % count, name
    assert job.returncode == 0


@MODES
@pytest.mark.parametrize("scene", ["queue_regions", "queue_after_a_region"])
def test_queued_regions_finish_at_exit(guest, scene, mode):
    assert quiet_output(run(guest, scene, options=mode)) == "all ran\n"


@pytest.mark.parametrize("scene", ["queue_with_a_local", "leave_another_threads_queue"])
def test_queued_regions_that_cannot_finish_are_dropped_aloud(guest, scene):
    done = run(guest, scene)
    assert done.returncode == 0, done.stderr
    (line,) = done.stderr.splitlines()
    assert "nowait constructs were dropped" in line


def test_a_library_is_unloaded_after_its_queued_regions(build):
    script = """
        import ctypes, sys, pyoffload.openmp
        pyoffload.openmp.load(sys.argv[1]).main(2, (ctypes.c_char_p * 2)(b"", b"queue_regions"))
    """
    assert quiet_output(python(script, build("guest.c", *SHARED))) == "all ran\n"


DRIVEN = """
import ctypes
from pyoffload.tools import Tool

class Driven(Tool):
    def __init__(self):
        self.call = ctypes.CDLL({driver!r}).driver_call

    def target(self, event):
        self.call()

    def device_finalize(self, event):
        self.call()
"""


@pytest.mark.parametrize("place", ["program", "library"])
def test_a_late_driver_outlives_static_destructors_and_the_close(build, tmp_path, place):
    driver = compile_c(tmp_path / "driver.so", *SHARED, "-pthread", SCENES / "late_driver.c")
    (tmp_path / "driven.py").write_text(DRIVEN.format(driver=str(driver)))
    advertise(tmp_path, "driven", {"driven": "driven:Driven"}, group="pyoffload.tools")
    if place == "program":
        program = build("late_exit.cpp")
    else:
        (tmp_path / "main.c").write_text("int main(void);")
        library = build("late_exit.cpp", *SHARED)
        program = compile_c(tmp_path / "host", "main.c", library, "-Wl,--allow-shlib-undefined")
    done = run(program, env={"PYTHONPATH": str(tmp_path)})
    assert quiet_output(done) == "main ends\nresident 41\nworker ends\ndriver ends\n"


@pytest.fixture(scope="module")
def libpython():
    return run("sh", "-c", "printf %s $PYOFFLOAD_RUN_LIBPYTHON").stdout


@pytest.mark.parametrize("which", ["the same", "another"])
def test_a_python_that_starts_after_ours_is_refused_by_name(guest, libpython, tmp_path, which):
    if which == "another":
        libpython = compile_c(tmp_path / "libpython3.99.so.1.0", *EMPTY_LIBRARY)
    done = run(guest, "python_after_offloading", env={"LIBPYTHON": str(libpython)})
    assert "a libpython of its own" in fatal_message(done)


def test_a_python_that_the_program_opened_privately_is_joined(guest, libpython):
    settings = {"LIBPYTHON": libpython, "PATH": os.path.dirname(sys.executable)}
    # Such a Python could not import an extension module before ours makes its symbols global.
    done = run(guest, "python_before_offloading", env=settings)
    assert quiet_output(done) == "python\ndevice\n"


def test_dlopen_still_searches_the_callers_run_path(build, tmp_path):
    program = shutil.copy(build("guest.c", "-Wl,-rpath,$ORIGIN/beside"), tmp_path)
    (tmp_path / "beside").mkdir()
    compile_c(tmp_path / "beside" / "libneighbour.so", *EMPTY_LIBRARY)
    assert quiet_output(run(program, "open_by_run_path")) == "found\n"
