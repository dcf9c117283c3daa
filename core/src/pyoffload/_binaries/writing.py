"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import os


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
