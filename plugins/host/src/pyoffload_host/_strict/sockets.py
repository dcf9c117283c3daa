"""Sockets inside a program that may close any descriptor and reuse its number."""

from __future__ import annotations

import fcntl
import os
import socket
import struct

from pyoffload.errors import BackendError

# Above the program's standard streams, and the number that the other process expects its socket at.
_LOWEST_DESCRIPTOR = 4
_CREDENTIALS = struct.Struct("=3i")


class Socket(socket.socket):
    """Takes over a new socket."""

    _identity = (0, 0)

    def __init__(self, new: socket.socket) -> None:
        with new:
            descriptor = fcntl.fcntl(new, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
        super().__init__(fileno=descriptor)
        status = os.fstat(descriptor)
        self._identity = status.st_dev, status.st_ino
        self.setblocking(True)  # Whatever default timeout the application has set.

    def is_intact(self) -> bool:
        """Whether the descriptor is still this socket."""
        try:
            status = os.fstat(self.fileno())
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def close(self) -> None:
        if self.is_intact():
            super().close()
        else:
            self.detach()

    def __del__(self) -> None:
        self.close()  # Without a warning: a forked child drops its parent's devices unclosed.


def socket_pair() -> tuple[Socket, Socket]:
    try:
        first, second = socket.socketpair()
        with first, second:
            return Socket(first), Socket(second)
    except OSError as error:
        raise _exhausted(error) from None


def connect(name: str, process: int) -> Socket:
    """Return a connection to the abstract socket of `process`, or raise ConnectionError."""
    try:
        connection = Socket(socket.socket(socket.AF_UNIX))
    except OSError as error:
        raise _exhausted(error) from None
    connection.connect(f"\0{name}")
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    if _CREDENTIALS.unpack(peer)[0] != process:
        raise ConnectionRefusedError
    return connection


def _exhausted(error: OSError) -> BackendError:
    return BackendError(
        f"cannot connect to a strict device's process: {error}", remedy="raise ulimit -n"
    )
