"""Waits for a launcher that `pyoffload run --strict` started, and fails a run that went unchecked.

A shell or a static launcher ends in ways that the preload cannot see, so somebody must outlive it.
The processes of the run append to a ledger, as _embedding/native/verdict.c describes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from pyoffload._cli import complain
from pyoffload._native.libraries import STANDIN

_CHECKED, _ESCAPED, _BUG = b"c", b"e", b"b"
_PR_SET_PDEATHSIG = 1
_AWAITED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_WANTS_TERMINAL = signal.SIGTTIN, signal.SIGTTOU
_SIGSET_BYTES = 128
_WATCH = 0  # In place of a signal's number, for the witness.
# LLVM's runtime takes several times as long to load.
_SECONDS_BETWEEN_LOOKS = 0.01
_PAUSE_PER_SECOND_OF_LOOKING = 30
_SECONDS_BETWEEN_WATCHES = 0.1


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
    _let_go_of_files()
    with contextlib.closing(_Witness(program)) as witness:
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


def _let_go_of_files() -> None:
    """A pipe or a lock must end when the program closes it. Only standard error is needed here."""
    with contextlib.suppress(OSError):
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)


def _verdict(entries: bytes) -> str:
    if _BUG in entries:
        return "the run fails for the mapping errors that are reported above"
    if _ESCAPED in entries:
        return "--strict did not check the whole run: a program escaped, as is said above"
    if _CHECKED in entries:
        return ""
    return (
        "--strict checked nothing, because no program of this run used a strict device; build "
        "with clang's -fopenmp -fopenmp-targets=TRIPLE for this machine or with GCC, leave "
        "offloading enabled, and put `pyoffload run` after any launcher that is static or that "
        "leaves this machine"
    )


class _Witness:
    """An idle process in our group. A signal that it got too was sent to the whole group."""

    def __init__(self, program: int) -> None:
        questions, self._questions = os.pipe()
        self._answers, answers = os.pipe()
        supervisor = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._questions)
                self._serve(questions, answers, supervisor, program)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    @staticmethod
    def _serve(questions: int, answers: int, supervisor: int, program: int) -> None:
        while number := os.read(questions, 1):
            if number[0] != _WATCH:
                caught = signal.sigtimedwait(number, 0)
                os.write(answers, b"y" if caught and caught.si_pid != supervisor else b"n")
                continue
            while not select.select([questions], [], [], _SECONDS_BETWEEN_WATCHES)[0]:
                if _is_stopped(supervisor) and not _is_stopped(program):
                    os.kill(supervisor, signal.SIGCONT)

    def got(self, number: int) -> bool:
        self._ask(number)
        return os.read(self._answers, 1) == b"y"

    def watch(self) -> None:
        """Until the next question, continue us if somebody continues or kills only the program."""
        self._ask(_WATCH)

    def _ask(self, number: int) -> None:
        if _is_stopped(self.pid):  # The group was stopped, and we alone were continued.
            os.kill(self.pid, signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._questions, bytes([number]))

    def close(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._questions)
        os.close(self._answers)


def _await(program: int, witness: _Witness, ledgers: list[str]) -> int:
    escaped: set[int] = set()
    pause = _SECONDS_BETWEEN_LOOKS
    # sigtimedwait makes up a signal if its time runs out while the process is stopped.
    signals = ctypes.CDLL(None).signalfd(-1, b"\xff" * _SIGSET_BYTES, 0)
    while True:
        if caught := signal.sigtimedwait(_AWAITED, 0):
            number = caught.si_signo
            if number not in (signal.SIGCHLD, signal.SIGPIPE) or caught.si_code <= 0:
                _pass_on(number, caught.si_pid, program, witness)
            continue
        changed, status = os.waitpid(program, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if changed:
            if os.WSTOPSIG(status) not in _WANTS_TERMINAL or not _lend_terminal(program):
                witness.watch()
                _stop(os.WSTOPSIG(status))
            continue
        if select.select([signals], [], [], pause)[0]:
            continue
        start = time.process_time()
        family = list(_family(program))
        if _has_left_our_job(program) and any(map(_is_stopped, family[1:])):
            _lend_terminal(program)
        for process in family:
            if process not in escaped and (name := _name_if_escaped(process)):
                escaped.add(process)
                _report_escape(name, ledgers)
        spent = time.process_time() - start
        pause = max(_SECONDS_BETWEEN_LOOKS, spent * _PAUSE_PER_SECOND_OF_LOOKING)


def _pass_on(number: int, sender: int, program: int, witness: _Witness) -> None:
    to_group = witness.got(number)
    if sender in (program, witness.pid, os.getpid()):
        return
    with contextlib.suppress(PermissionError, ProcessLookupError):
        if not to_group:
            os.kill(program, number)
        elif _has_left_our_job(program):
            os.killpg(program, number)


def _has_left_our_job(program: int) -> bool:
    """Whether it made a group of its own, as `timeout` does. In our place it would lead ours."""
    return os.getpgrp() == os.getpid() and os.getpgid(program) == program


def _lend_terminal(program: int) -> bool:
    """Bring such a group to the foreground if ours is there, since it stops at a read otherwise."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        if _has_left_our_job(program) and os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
            os.tcsetpgrp(terminal.fileno(), program)
            os.killpg(program, signal.SIGCONT)
            return True
    return False


def _stop(number: int) -> None:
    """Stop as the program did, so that a shell sees it. Return once continued."""
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])


def _is_stopped(process: int) -> bool:
    return _read(process, "stat").rpartition(b") ")[2].startswith(b"T")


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
