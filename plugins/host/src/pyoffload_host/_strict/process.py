"""Starts the process in which a strict device's kernels run, and talks to it."""

from __future__ import annotations

import contextlib
import enum
import os
import select
import signal
import socket
import struct
import threading
from typing import NamedTuple

from pyoffload.errors import BackendError
from pyoffload_host._native import packaged
from pyoffload_host._strict.sockets import Socket, connect, socket_pair

_MESSAGE = struct.Struct("=4Q")
_CONTROL_DESCRIPTOR = 3
_NEW_CHANNEL, _INTERRUPT, _QUIT = range(3)
_OUTPUT = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("=2i", 1, 2))]
_SECONDS_TO_END = 3.0
_LONGEST_POLL = 2**31 - 1


class Request(enum.IntEnum):
    """See native/channel.c."""

    THREAD = 0
    MAP = 1
    PROTECT = 2
    OPEN = 3
    FIND = 4
    CLOSE = 5
    READ = 6
    WRITE = 7
    LAUNCH = 8


class Reply(NamedTuple):
    first: int
    second: int
    data: bytes


class Ending(NamedTuple):
    """How the process ended."""

    report: bytes
    """What native/crash.c said, if it had the chance."""
    status: int | None
    """The exit code, or minus the signal. None if the application collected it first."""
    requests: int
    """How many were in progress."""


class ProcessEnded(Exception):
    """The process ended during a request that its `thread` was serving.

    `time_limit` is the limit that this request passed, if it did.
    """

    def __init__(self, ending: Ending, thread: int, time_limit: float | None) -> None:
        self.ending = ending
        self.thread = thread
        self.time_limit = time_limit


class _Channel:
    def __init__(self, connection: Socket) -> None:
        self.connection = connection
        self.thread = 0

    def send(self, request: Request, first: int, second: int, data: bytes) -> None:
        message = _MESSAGE.pack(request, first, second, len(data)) + data
        try:
            sent = self.connection.sendmsg([message], _OUTPUT, socket.MSG_NOSIGNAL)
        except OSError:  # The application may have closed its output.
            sent = 0
        if sent < len(message):
            self.connection.sendall(message[sent:], socket.MSG_NOSIGNAL)

    def receive(self) -> Reply:
        _, first, second, size = _MESSAGE.unpack(self._read(_MESSAGE.size))
        return Reply(first, second, self._read(size) if size else b"")

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError
            data += more
        return data


class Process:
    """One process. Any number of threads can each have a request in progress."""

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self._parent = os.getpid()
        self._idle: list[_Channel] = []
        self._busy: set[_Channel] = set()
        self._ending_lock = threading.Lock()
        self._reconnecting = threading.Lock()
        self._address = f"pyoffload-device-{os.urandom(12).hex()}"
        program = packaged("pyoffload-device")
        self._control, theirs = socket_pair()
        with theirs:
            try:
                self.pid = os.posix_spawn(
                    program,
                    [program, str(self._parent)],
                    {**_environment(), "PYOFFLOAD_RUN_SOCKET": self._address},
                    file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), _CONTROL_DESCRIPTOR)],
                    # Those that are sent to the whole job are for the application to handle.
                    setsigmask=signal.valid_signals(),
                )
            except OSError as error:
                self._control.close()
                raise BackendError(
                    f"cannot start a strict device's process: {error}",
                    remedy="install pyoffload-host in a folder from which programs can run",
                ) from None
        with contextlib.suppress(OSError):
            os.sched_setaffinity(self.pid, _cores_of_all_threads())

    def ask(
        self,
        request: Request,
        first: int = 0,
        second: int = 0,
        data: bytes = b"",
        *,
        time_limit: float | None = None,
    ) -> Reply:
        """Return the reply, or raise ProcessEnded."""
        channel = None
        passed = None
        try:
            channel = self._channel()
            self._busy.add(channel)
            channel.send(request, first, second, data)
            if time_limit is None or _readable(channel.connection, time_limit):
                reply = channel.receive()
                self._busy.remove(channel)
                self._idle.append(channel)
                return reply
            passed = time_limit
            self._tell(_INTERRUPT, channel.thread)
        except ConnectionError:
            pass
        except BaseException:
            if channel:  # Such as Ctrl-C. Nobody would wait for the kernel, so it must not go on.
                self._end(patience=0)
                channel.connection.close()
            raise
        ending = self._end(_SECONDS_TO_END)
        if channel:
            channel.connection.close()
        raise ProcessEnded(ending, channel.thread if channel else 0, passed)

    def close(self) -> None:
        if os.getpid() == self._parent:
            with contextlib.suppress(ConnectionError):
                self._tell(_QUIT)
            self._end(_SECONDS_TO_END)
        self._control.close()
        while self._idle:
            self._idle.pop().connection.close()

    def _channel(self) -> _Channel:
        try:
            while not (channel := self._idle.pop()).connection.is_intact():
                channel.connection.close()
        except IndexError:
            return self._new_channel()
        return channel

    def _control_socket(self) -> Socket:
        with self._reconnecting:
            if not self._control.is_intact():
                self._control.close()
                self._control = connect(self._address, self.pid)
            return self._control

    def _new_channel(self) -> _Channel:
        ours, theirs = socket_pair()
        try:
            with theirs:
                self._tell(_NEW_CHANNEL, descriptors=(theirs.fileno(),))
            channel = _Channel(ours)
            channel.send(Request.THREAD, 0, 0, b"")
            channel.thread = channel.receive().first
        except BaseException:
            ours.close()
            raise
        return channel

    def _tell(self, order: int, value: int = 0, descriptors: tuple[int, ...] = ()) -> None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("=i", d)) for d in descriptors]
        message = _MESSAGE.pack(order, value, 0, 0)
        self._control_socket().sendmsg([message], rights, socket.MSG_NOSIGNAL)

    def _end(self, patience: float) -> Ending:
        """Collect the process's last words, kill it if it lingers, and reap it."""
        with self._ending_lock:
            if self.ending is None:
                report = b""
                with contextlib.suppress(ConnectionError):
                    while self._control.is_intact() and _readable(self._control, patience):
                        if not (more := self._control.recv(4096)):
                            break
                        report += more
                    else:
                        self._kill()
                self.ending = Ending(report, self._reap(), len(self._busy))
            return self.ending

    def _kill(self) -> None:
        with contextlib.suppress(ChildProcessError):
            # Asked first: once the application has collected it, the number may be another's.
            if not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                os.kill(self.pid, signal.SIGKILL)

    def _reap(self) -> int | None:
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:
            return None


def _environment() -> dict[str, str]:
    # The application's libomptarget and its OMPT tool stay with the application.
    hosts_own = ("libomptarget", "libpyoffload")
    preloads = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    kept = [path for path in preloads if not os.path.basename(path).startswith(hosts_own)]
    changes = {"LD_PRELOAD": ":".join(kept), "PYOFFLOAD_LEAVE_RUN": "1", "OMP_TOOL": "disabled"}
    return {**os.environ, **changes}


def _cores_of_all_threads() -> set[int]:
    """Under OMP_PROC_BIND this thread has one core, which is all that a child would inherit."""
    cores = set()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            cores |= os.sched_getaffinity(int(thread))
    return cores or os.sched_getaffinity(0)


def _readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(min(seconds * 1000, _LONGEST_POLL)))
