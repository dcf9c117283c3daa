"""Sends an image's requests for teams and threads to native/teams.c, by renaming its imports."""

from __future__ import annotations

import functools
import os
import struct
import warnings
from typing import Any

from pyoffload.errors import OffloadWarning
from pyoffload.rtl import Elf, NativeLibrary
from pyoffload_host._native import ffi, packaged

LIBRARY = "device-teams.so"

_DYNAMIC_SYMBOLS, _SYMBOL_SIZE = 11, 24
_QUESTIONS = {f"omp_get_{name}" for name in ("team_num", "num_teams", "thread_num", "num_threads")}
_FLANGS_OWN = "omp_get_team_num_"
"""How flang_runtime.c asks for itself, so that the program's own question can be told apart."""
_CALLS = (
    "fork_call",
    "fork_teams",
    "push_num_teams",
    "push_num_teams_51",
    "push_num_threads",
    *(f"for_static_init_{kind}" for kind in ("4", "4u", "8", "8u")),
)
# Each new name is as long as the old, so that it fits in the same place.
_GRANTING = {
    **{f"__kmpc_{name}": f"__pyof_{name}" for name in _CALLS},
    **{
        name: f"pyo{name[3:]}"
        for name in (*_QUESTIONS, "omp_get_max_threads", "omp_get_thread_limit", _FLANGS_OWN)
    },
}
_WARNING = {"__kmpc_push_num_teams": "__pyow_push_num_teams"}
# These ask libomp for the team's number behind our back.
_UNSERVED = ("__kmpc_dist_", "__kmpc_team_static_init", "omp_get_num_teams_")
_callbacks: list[Any] = []
"""Keeps alive each one that LIBRARY was given. Threads that race may give it one each."""


def redirect(elf: Elf, *, grants: bool) -> bool:
    """Change a writable image whose geometry may matter, and say whether it now needs LIBRARY."""
    imports = {s.name: i for i, s in enumerate(elf.symbols(dynamic=True)) if not s.section}
    table = next((s for s in elf.sections if s.type == _DYNAMIC_SYMBOLS), None)
    if not table or "__kmpc_fork_teams" not in imports:
        return False
    if _FLANGS_OWN in imports and "omp_get_team_num" not in imports:
        return False
    asks = not _QUESTIONS.isdisjoint(imports)
    if not grants or any(name.startswith(_UNSERVED) for name in imports):
        new_names = _WARNING if asks else {}
    elif asks:
        new_names = _GRANTING
    else:
        has_clauses = any(name.startswith("__kmpc_push_num_teams") for name in imports)
        new_names = {**_GRANTING, "__kmpc_fork_teams": "__pyon_fork_teams"} if has_clauses else {}
    names = elf.sections[table.link].data
    renamed = {old: new for old, new in new_names.items() if old in imports}
    for old, new in renamed.items():
        (start,) = struct.unpack_from("=I", table.data, imports[old] * _SYMBOL_SIZE)
        names[start : start + len(new)] = new.encode()
    return bool(renamed)


@functools.cache
def hear_of_shortfalls() -> None:
    """Make LIBRARY warn in this process."""
    library = NativeLibrary(packaged(LIBRARY), mode=os.RTLD_NOW | os.RTLD_GLOBAL)
    callback = ffi.callback("void(*)(char *, int, int, int)", _warn)
    _callbacks.append(callback)
    ffi.cast("void **", library.address("pyoffload_on_shortfall"))[0] = callback


def _warn(source: Any, teams: int, threads: int, most: int) -> None:
    _, file, _, line, *_ = [*os.fsdecode(ffi.string(source)).split(";"), "", "", ""]
    place = f"{file}:{line}: " if file not in ("", "unknown") else ""
    clauses = [f"num_teams({teams})"] * (teams > 0) + [f"thread_limit({threads})"] * (threads > 0)
    warnings.warn(
        f"{place}a region asks for {' '.join(clauses)}, but an ordinary device gives it at most "
        f"{most} threads in all, so code that counts on that geometry skips work; use --strict or "
        "--simulate, which grant it",
        OffloadWarning,
        stacklevel=1,
    )
