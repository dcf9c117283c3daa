"""`run --strict` stays as a launcher's parent, and the job behaves as if it had not."""

import contextlib
import fcntl
import os
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest

from tests.support.cli import PYOFFLOAD
from tests.support.tools import require

READER = ["sh", "-c", "echo $$; read line; exit 7"]


@contextlib.contextmanager
def supervised(*command, **options):
    """Yield the job, and the process number that it prints first."""
    options = {"stdin": subprocess.PIPE, "start_new_session": True, **options}
    command = [*PYOFFLOAD, "run", "--strict", "--", *command]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, **options) as job:
        program = int(job.stdout.readline())
        try:
            yield job, program
        except BaseException:
            os.killpg(job.pid, signal.SIGKILL)
            raise


def await_state(process, states):
    while Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] not in states:
        time.sleep(0.01)


def stop_signal(job):
    return os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WEXITED).si_status


@pytest.mark.parametrize("resume", [os.kill, os.killpg])
def test_a_job_survives_being_stopped_and_continued(resume):
    with supervised(*READER) as (job, program):
        for _ in range(5):
            await_state(job.pid, "S")
            os.killpg(job.pid, signal.SIGSTOP)
            assert stop_signal(job) == signal.SIGSTOP
            await_state(program, "T")
            time.sleep(0.05)  # Outlasts the parent's wait. Less would only weaken the test.
            resume(job.pid, signal.SIGCONT)
            await_state(program, "S")
    assert job.returncode == 7


@pytest.mark.parametrize("whom", ["run", "program"])
def test_a_program_that_stops_itself_stops_the_job(whom):
    with supervised("sh", "-c", "echo $$; kill -STOP $$; exit 7") as (job, program):
        assert stop_signal(job) == signal.SIGSTOP
        os.kill(job.pid if whom == "run" else program, signal.SIGCONT)
    assert job.returncode == 7


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_program_that_handles_ctrl_z_gets_it_and_goes_on(send):
    script = "trap 'exit 7' TSTP; echo $$; while :; do :; done"
    # In a session of its own the group would be orphaned, and the signal would stop nobody.
    own_group = {"start_new_session": False, "preexec_fn": os.setpgrp}
    with supervised("sh", "-c", script, **own_group) as (job, _):
        send(job.pid, signal.SIGTSTP)
        assert job.wait() == 7


@pytest.mark.parametrize(("typed", "statuses"), [(b"line\n", {7}), (b"\x03", {130, -2})])
def test_a_launcher_that_makes_its_own_group_keeps_the_terminal(typed, statuses):
    keyboard, terminal = os.openpty()
    options = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    command = READER if typed != b"\x03" else ["sh", "-c", "echo $$; exec sleep 600"]
    with (
        open(keyboard, "wb", buffering=0) as keys,
        open(terminal),
        supervised(require("timeout"), "600", *command, **options) as (job, child),
    ):
        await_state(os.getpgid(child), "S")  # `timeout` is ready for signals once it waits.
        keys.write(typed)
        assert job.wait() in statuses


def test_a_pipe_ends_when_the_program_closes_it():
    with supervised("sh", "-c", "echo $$; exec >&-; read line; exit 7") as (job, _):
        assert job.stdout.read() == b""
    assert job.returncode == 7
