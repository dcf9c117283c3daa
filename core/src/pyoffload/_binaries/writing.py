"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import os


def write_output(path: str, data: bytes) -> None:
    """Write to a path that the user named, which may be a link or a device such as /dev/stdout."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
    else:
        replace_file(os.path.realpath(path), data)


def replace_file(path: str, data: bytes | memoryview) -> None:
    """Write by renaming, which follows no link at `path` and spares a mapping of the old file."""
    partial = os.path.join(os.path.dirname(path), f".pyoffload-{os.urandom(8).hex()}")
    try:
        with open(partial, "xb") as file:
            file.write(data)
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
