"""Waits for a launcher that `pyoffload run --strict` started, and fails a run that went unchecked.

A shell or a static launcher ends in ways that the preload cannot see, so somebody must outlive it.
The processes of the run append to a ledger, as openmp/standin/verdict.c describes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from pyoffload._cli import complain
from pyoffload._native.libraries import STANDIN

_CHECKED, _ESCAPED = b"c", b"e"
_PR_SET_PDEATHSIG = 1
# Job control stops and continues the whole group, and this process with it.
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT}
_AWAITED = signal.valid_signals() - _JOB_CONTROL - {signal.SIGKILL, signal.SIGSTOP}
# LLVM's runtime takes several times as long to load.
_SECONDS_BETWEEN_LOOKS = 0.01
_PAUSE_PER_SECOND_OF_LOOKING = 30


def supervise(become_program: Callable[[], NoReturn], ledgers: list[str]) -> int:
    """Run the program in a child. Return the run's status, or die of the program's signal."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    supervisor, prctl = os.getpid(), ctypes.CDLL(None).prctl
    if (program := os.fork()) == 0:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != supervisor:
            os._exit(1)
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        become_program()
    with contextlib.closing(_Witness()) as witness:
        status = _await(program, witness, ledgers)
    entries = b""
    with contextlib.suppress(FileNotFoundError), open(ledgers[0], "rb") as ledger:
        entries = ledger.read()
        os.unlink(ledgers[0])
    if status < 0:
        _die_of(-status)
    if status == 0 and (failure := _verdict(entries)):
        complain("error", failure)
        return 1
    return status


def _verdict(entries: bytes) -> str:
    if _ESCAPED in entries:
        return "--strict did not check the whole run: a program escaped, as is said above"
    if _CHECKED in entries:
        return ""
    return (
        "--strict checked nothing, because no program of this run used a strict device; build "
        "with -fopenmp -fopenmp-targets=TRIPLE for this machine, leave offloading enabled, and "
        "put `pyoffload run` after any launcher that is static or that leaves this machine"
    )


class _Witness:
    """An idle process in our group. A signal that it got too has reached the program already."""

    def __init__(self) -> None:
        questions, self._questions = os.pipe()
        self._answers, answers = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.close(self._questions)
                while number := os.read(questions, 1):
                    os.write(answers, b"y" if signal.sigtimedwait(number, 0) else b"n")
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    def got(self, number: int) -> bool:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, bytes([number]))
        return os.read(self._answers, 1) == b"y"

    def close(self) -> None:
        os.close(self._questions)
        os.close(self._answers)
        os.waitpid(self._pid, 0)


def _await(program: int, witness: _Witness, ledgers: list[str]) -> int:
    escaped: set[int] = set()
    pause = _SECONDS_BETWEEN_LOOKS
    while True:
        ended, status = os.waitpid(program, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if caught := signal.sigtimedwait(_AWAITED, pause):
            number = caught.si_signo
            if number not in (signal.SIGCHLD, signal.SIGPIPE) or caught.si_code <= 0:
                _pass_on(number, caught.si_pid, program, witness)
            continue
        start = time.process_time()
        for process in _family(program):
            if process not in escaped and (name := _name_if_escaped(process)):
                escaped.add(process)
                _report_escape(name, ledgers)
        spent = time.process_time() - start
        pause = max(_SECONDS_BETWEEN_LOOKS, spent * _PAUSE_PER_SECOND_OF_LOOKING)


def _pass_on(number: int, sender: int, program: int, witness: _Witness) -> None:
    if not witness.got(number) and sender not in (program, os.getpid()):
        with contextlib.suppress(PermissionError):
            os.kill(program, number)


def _family(process: int) -> Iterator[int]:
    yield process
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{process}/task"):
            for child in _read(process, f"task/{thread}/children").split():
                yield from _family(int(child))


def _name_if_escaped(process: int) -> str:
    """Return the name of a process that holds a libomptarget and not the stand-in."""
    environment = b"\0" + _read(process, "environ")
    if b"/" + STANDIN.encode() in environment or b"\0PYOFFLOAD_LEAVE_RUN=1\0" in environment:
        return ""
    # A linker maps the library too, but not as code.
    code = [line for line in _read(process, "maps").splitlines() if b" r-xp " in line]
    if any(STANDIN.encode() in line for line in code):
        return ""
    if not any(b"/libomptarget.so" in line for line in code):
        return ""
    return os.fsdecode(_read(process, "cmdline").partition(b"\0")[0]) or f"process {process}"


def _report_escape(name: str, ledgers: list[str]) -> None:
    complain(
        "warning",
        f"{name} runs on LLVM's runtime and not on pyoffload: its launcher dropped LD_PRELOAD; "
        "put `pyoffload run` between the two",
    )
    for path in ledgers:
        ledger = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        with open(ledger, "wb") as file:
            file.write(_ESCAPED)


def _read(process: int, name: str) -> bytes:
    try:
        with open(f"/proc/{process}/{name}", "rb") as file:
            return file.read()
    except OSError:  # It has ended, or is another user's.
        return b""


def _die_of(number: int) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the program's.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os._exit(128 + number)
