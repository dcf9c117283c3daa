"""Names the files that tools write, so that no process overwrites another's."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re

from pyoffload.errors import ArgumentError

_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
)
_SIGNATURE = re.compile(rb'\{\s*("otherData":\s*\{\s*)?"format":\s*"pyoffload-(trace|report)"')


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


def create(path: str, flags: int = os.O_TRUNC) -> int:
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o666)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def prepare(path: str) -> None:
    """Before a run, refuse a path that will not do, and clear away an earlier run's output."""
    own = with_rank(path)
    if os.path.isdir(path):
        raise _unwritable(os.path.abspath(path), "it is a folder")
    if is_stream(own):
        return
    folder, name = os.path.split(own)
    stem, extension = map(re.escape, os.path.splitext(name))
    tags = "rank|pid" if rank() is None else "pid"  # Other ranks clear their own, or have begun.
    related = re.compile(rf"{stem}(\.({tags})\d+)*{extension}")
    try:
        if os.path.exists(own) and os.path.getsize(own) and not _is_output(own):
            raise ArgumentError(
                f"will not replace {own}, which is not a pyoffload trace or report",
                remedy="name another file, or remove this one first",
            )
        for found in filter(related.fullmatch, os.listdir(folder)):
            with contextlib.suppress(FileNotFoundError):
                _clear(os.path.join(folder, found), follow_link=found == name)
    except OSError as error:
        raise _unwritable(own, error.strerror) from None
    if not os.access(own if os.path.exists(own) else folder, os.W_OK):
        raise _unwritable(own, "it is read-only")


def claim(path: str) -> str:
    """Return this process's name for a prepared path. Only the first to ask gets the plain one."""
    path = with_rank(path)
    while not (is_stream(path) or _take(path)):
        path = _tagged(path, f"pid{os.getpid()}")
    return path


def is_stream(path: str) -> bool:
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def _is_output(path: str) -> bool:
    """Judge by content, because a name proves nothing about who wrote a file."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return bool(_SIGNATURE.match(file.read(100)))


def _clear(path: str, *, follow_link: bool) -> None:
    if not _is_output(path):
        return
    if not os.path.islink(path):
        os.unlink(path)
    elif follow_link:
        os.truncate(path, 0)


def _take(path: str) -> bool:
    """Take a file that is absent or empty. A lock keeps it ours until the process ends."""
    if os.path.exists(path) and (not os.path.isfile(path) or os.path.getsize(path)):
        return False
    descriptor = create(path, flags=0)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    except OSError:  # Some cluster file systems have no locks.
        pass
    return not os.fstat(descriptor).st_size  # Its last holder may have written since we looked.


def _tagged(path: str, tag: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{tag}{extension}"


def _unwritable(path: str, reason: str | None) -> ArgumentError:
    return ArgumentError(
        f"cannot write {path}: {reason}", remedy="name a file in a folder that you can write to"
    )
