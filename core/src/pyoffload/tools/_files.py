"""Names the files that tools write, so that no process overwrites another's."""

from __future__ import annotations

import contextlib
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


def prepare(path: str) -> str:
    """Before a run, refuse a path that will not do, and remove an earlier run's files."""
    path = os.path.abspath(path)
    if os.path.isdir(path):
        raise _unwritable(path, "it is a folder")
    if is_stream(path):
        return path
    folder, name = os.path.split(path)
    stem, extension = map(re.escape, os.path.splitext(name))
    ranks = r"(\.rank\d+)?" if rank() is None else rf"\.rank{rank()}"
    earlier = re.compile(rf"{stem}{ranks}(\.pid\d+)?{extension}")
    try:
        for found in filter(earlier.fullmatch, os.listdir(folder)):
            if not os.path.islink(stale := os.path.join(folder, found)):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(stale)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if not os.access(folder, os.W_OK):
        raise _unwritable(path, "its folder is read-only")
    return path


def claim(path: str) -> str:
    """Return this process's name for a prepared path. Only the first to ask gets the plain one."""
    path = with_rank(path)
    if is_stream(path) or os.path.islink(path):
        return path
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
    except FileExistsError:
        return _tagged(path, f"pid{os.getpid()}")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    return path


def is_stream(path: str) -> bool:
    return path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path))


def _tagged(path: str, tag: str) -> str:
    stem, extension = os.path.splitext(path)
    return f"{stem}.{tag}{extension}"


def _unwritable(path: str, reason: str | None) -> ArgumentError:
    return ArgumentError(
        f"cannot write {path}: {reason}", remedy="name a file in a folder that you can write to"
    )
