"""Names the files that tools write, so that no process overwrites another's."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import time
import warnings
import zlib
from collections.abc import Collection, Iterator

from pyoffload.errors import ArgumentError, OffloadWarning
from pyoffload.tools._output_file import OutputFile, try_lock

_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
)
_SIGNATURE = re.compile(rb'\{\s*("otherData":\s*\{\s*)?"format":\s*"pyoffload-(trace|report)"')
_MOST_STAMPS = 4000
"""They travel in an environment variable, whose size is limited."""
_SECONDS_FOR_FOLDER_LOCK = 5

_claimed: dict[str, OutputFile] = {}


def rank() -> int | None:
    """Return this process's MPI rank, if a launcher gave it one."""
    # Slurm gives a rank to the batch script too, but a task count only to what srun starts.
    slurm = ("SLURM_PROCID",) if "SLURM_STEP_NUM_TASKS" in os.environ else ()
    values = (os.environ.get(name, "") for name in (*_RANK_VARIABLES, *slurm))
    return next((int(value) for value in values if value.isdecimal()), None)


def with_rank(path: str | os.PathLike[str]) -> str:
    """Return the absolute path for this rank: ``trace.json`` becomes ``trace.rank3.json``."""
    path, number = os.path.abspath(path), rank()
    if number is None or f"rank{number}" in os.path.basename(path).split(".")[1:]:
        return path
    return path if is_stream(path) else _tagged(path, f"rank{number}")


def create(path: str) -> OutputFile:
    """Return an empty file: `path`, or one beside it if somebody is still writing that."""
    if file := _claimed.pop(path, None):
        return file
    file = _open(path)
    while not file.is_ours:
        file.close()
        file = _open(_tagged(file.path, f"pid{os.getpid()}"))
    if file.path != path:
        _warn_of_live_file(path)
    file.truncate(0)
    return file


def prepare(path: str) -> list[int]:
    """Before a run, refuse a path that will not do, and return the stamps of earlier outputs.

    Those stay until the run has something to put in their place.
    """
    own = with_rank(path)
    if os.path.isdir(path):
        raise _unwritable(os.path.abspath(path), "it is a folder")
    if is_stream(own):
        return []
    stamps = []
    try:
        if os.path.exists(own) and os.path.getsize(own) and not _is_output(own):
            raise ArgumentError(
                f"will not replace {own}, which is not a pyoffload trace or report",
                remedy="name another file, or remove this one first",
            )
        for found in filter(_is_output, _family(own)):
            with contextlib.suppress(FileNotFoundError), open(found, "rb") as file:
                if try_lock(file.fileno()):
                    stamps.append(_stamp(found))
                elif found == own:
                    _warn_of_live_file(own)
    except OSError as error:
        raise _unwritable(own, error.strerror) from None
    if not os.access(own if os.path.exists(own) else os.path.dirname(own), os.W_OK):
        raise _unwritable(own, "it is read-only")
    if len(stamps) > _MOST_STAMPS:
        _clear(own, set(stamps))
        return []
    return stamps


def claim(path: str, stamps: Collection[int]) -> str:
    """Clear away the earlier outputs, and return this process's name for a prepared path.

    Only the first to ask gets the plain one.
    """
    own = with_rank(path)
    if is_stream(own):
        return own
    if stamps:
        with _alone_in(os.path.dirname(own)) as alone:
            # Without a lock, another rank could be creating the very file that we remove.
            _clear(path if alone else own, set(stamps), every_rank=alone)
    while not _take(own):
        own = _tagged(own, f"pid{os.getpid()}")
    return own


def is_stream(path: str) -> bool:
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def _is_output(path: str) -> bool:
    """Judge by content, because a name proves nothing about who wrote a file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return bool(_SIGNATURE.match(file.read(100)))


def _family(path: str, *, every_rank: bool = False) -> list[str]:
    """Return the files that the processes of a run may have made of one name."""
    folder, name = os.path.split(path)
    stem, extension = map(re.escape, os.path.splitext(name))
    tags = "rank|pid" if every_rank or rank() is None else "pid"
    related = re.compile(rf"{stem}(\.({tags})\d+)*{extension}")
    return [os.path.join(folder, found) for found in filter(related.fullmatch, os.listdir(folder))]


def _stamp(path: str) -> int:
    status = os.stat(path)
    facts = os.path.basename(path), status.st_ino, status.st_size, status.st_mtime_ns
    return zlib.crc32(ascii(facts).encode())


def _clear(path: str, stamps: set[int], *, every_rank: bool = False) -> None:
    for found in _family(path, every_rank=every_rank):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if _stamp(found) not in stamps:
                continue
            if not os.path.islink(found):
                os.unlink(found)
            elif found in (path, with_rank(path)):
                os.truncate(found, 0)


@contextlib.contextmanager
def _alone_in(folder: str) -> Iterator[bool]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _lock_soon(descriptor)
    finally:
        os.close(descriptor)


def _lock_soon(descriptor: int) -> bool:
    deadline = time.monotonic() + _SECONDS_FOR_FOLDER_LOCK
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.002)
        except OSError:
            break
        else:
            return True
    return False


def _take(path: str) -> bool:
    """Take a file that is absent or empty, and keep it for `create`."""
    if os.path.exists(path) and (not os.path.isfile(path) or os.path.getsize(path)):
        return False
    file = _open(path)
    if not file.is_ours or file.size:  # Its last holder may have written since we looked.
        file.close()
        return False
    _claimed[path] = file
    return True


def _open(path: str) -> OutputFile:
    try:
        return OutputFile(path)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _warn_of_live_file(path: str) -> None:
    message = f"{path} is still being written, so this run writes {_tagged(path, 'pidN')}"
    warnings.warn(message, OffloadWarning, stacklevel=2)


def _tagged(path: str, tag: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{tag}{extension}"


def _unwritable(path: str, reason: str | None) -> ArgumentError:
    return ArgumentError(
        f"cannot write {path}: {reason}", remedy="name a file in a folder that you can write to"
    )
