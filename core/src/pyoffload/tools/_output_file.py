"""A tool's file, inside a program that may close any descriptor and reuse its number."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import resource

_FIRST_UNRESERVED_DESCRIPTOR = 3


class OutputFile:
    """It is locked while it is open, which tells other runs that somebody is writing it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = -1
        self._identity = (0, 0)
        self._largest = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        self.is_ours = self._open()
        """False if another holds the lock."""

    @property
    def size(self) -> int:
        return os.fstat(self._checked()).st_size

    def write(self, data: bytes, offset: int) -> None:
        try:
            if 0 <= self._largest < offset + len(data):  # Trying would kill the program by SIGXFSZ.
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            descriptor = self._checked()
            written = os.pwrite(descriptor, data, offset)
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], offset + written)
        except OSError as error:
            raise write_error(self.path, error) from None

    def truncate(self, size: int) -> None:
        os.ftruncate(self._checked(), size)

    def close(self) -> None:
        was_open, descriptor, self._descriptor = self._is_open(), self._descriptor, -1
        if was_open:
            os.close(descriptor)

    def __del__(self) -> None:
        with contextlib.suppress(Exception):  # The interpreter may be going too.
            self.close()

    def _is_open(self) -> bool:
        try:
            status = os.fstat(self._descriptor)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def _checked(self) -> int:
        if not self._is_open():
            before = self._identity
            if not self._open() or self._identity != before:
                self.close()
                self._identity = before
                raise OSError(errno.ESTALE, "the program closed it, and it has been replaced since")
        return self._descriptor

    def _open(self) -> bool:
        flags = os.O_WRONLY | (os.O_CREAT if self._identity == (0, 0) else 0)
        descriptor = os.open(self.path, flags, 0o666)
        # With its own output closed, the program would print into this file.
        if descriptor < _FIRST_UNRESERVED_DESCRIPTOR:
            low = descriptor
            try:
                descriptor = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _FIRST_UNRESERVED_DESCRIPTOR)
            finally:
                os.close(low)
        status = os.fstat(descriptor)
        reopened = self._identity == (status.st_dev, status.st_ino)
        self._descriptor, self._identity = descriptor, (status.st_dev, status.st_ino)
        # A child that the program forked may still hold our earlier lock.
        return try_lock(descriptor) or reopened


def try_lock(descriptor: int) -> bool:
    """Lock a file until it is closed, or return False if another has done so."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Some cluster file systems have no locks.
        pass
    return True


def write_error(path: str, error: OSError) -> OSError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "make room, or name a file elsewhere" if full else "name another file"
    return OSError(error.errno, f"cannot write {path}: {error.strerror}; {remedy}")
