"""Starts and watches the process in which checks run."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyoffload.testing.conformance._rig import Settings

_GRACE_SECONDS = 10.0
"""The child keeps its own time limit, and shows where it hangs. This is for when it cannot."""
# With -m, a file such as queue.py in the current folder would hide the real module.
_START = f"""
import sys
sys.path[:] = filter(None, sys.path)
from {__package__}._child import main
main(*sys.argv[1:])
"""
_WATCHDOG = "Timeout ("


class Ended(Exception):
    """The process crashed or hung."""

    def __init__(self, reason: str, *, hung: bool) -> None:
        super().__init__(reason)
        self.hung = hung


class CheckProcess:
    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self._timeout = settings.timeout
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (until `kill`)
        self._seen = 0
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(self._timeout + _GRACE_SECONDS)
        self._replies = self._socket.makefile()
        # The child must find the plugins that we do, even those that pytest put on the path.
        path = [environment.get("PYTHONPATH"), *map(os.path.abspath, sys.path)]
        command = [sys.executable, "-c", _START]
        with theirs:
            self._child = subprocess.Popen(
                [*command, str(theirs.fileno()), json.dumps(settings)],
                env={
                    **os.environ,
                    **environment,
                    "PYTHONPATH": os.pathsep.join(filter(None, path)),
                },
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def ask(self, request: str) -> dict[str, Any]:
        self._seen = os.fstat(self._output.fileno()).st_size
        try:
            self._socket.sendall(f"{request}\n".encode())
            line = self._replies.readline()
        except TimeoutError:
            raise self._hang() from None
        except OSError:
            line = ""
        if not line:
            self.finish()
            raise Ended("the process exited in the middle of the check", hung=False)
        reply: dict[str, Any] = json.loads(line)
        return reply

    def finish(self) -> None:
        """Let the process exit as a program would, and raise Ended unless it does so cleanly."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        try:
            status = self._child.wait(self._timeout + _GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self._hang() from None
        if status and _WATCHDOG in self.output:
            raise self._hang()
        if status < 0:
            raise Ended(f"the process crashed: {signal.strsignal(-status)}", hung=False)
        if status:
            raise Ended(f"the process exited with status {status}", hung=False)
        if "Traceback (most recent call last)" in self.output:
            raise Ended("the process raised as it exited", hung=False)

    @property
    def output(self) -> str:
        """What the process has printed since the last request."""
        descriptor = self._output.fileno()
        size = os.fstat(descriptor).st_size - self._seen
        return os.pread(descriptor, size, self._seen).decode(errors="replace").strip()

    def kill(self) -> None:
        """End the process and any that its backend started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in the kernel.
            self._child.wait(_GRACE_SECONDS)
        self._replies.close()
        self._socket.close()
        self._output.close()

    def _hang(self) -> Ended:
        return Ended(f"it hung: no result after {self._timeout:g} s", hung=True)
