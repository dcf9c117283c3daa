"""The environment variables that tune the backend."""

from __future__ import annotations

import os
from typing import NamedTuple

from pyoffload.rtl import MemoryKind, PoolLimits, setting

_MEGABYTE = 1 << 20
_POOL_FIELDS = (1, 4, 256)
_DEFAULT_POOLS = {"device": _POOL_FIELDS, "host": _POOL_FIELDS, "shared": (8, 4, 256)}
_KINDS: tuple[MemoryKind, ...] = ("device", "host", "shared")
_MODES = ("inorder", "async", "async_ordered", "sync")


class Settings(NamedTuple):
    build_options: str
    pools: dict[MemoryKind, PoolLimits]
    synchronous: bool
    """Whether each command is waited for, which helps to find the one that fails."""
    cache_size: int

    @classmethod
    def from_environment(cls) -> Settings:
        pools = setting(
            "LIBOMPTARGET_LEVEL_ZERO_MEMORY_POOL",
            _parse_pools,
            _parse_pools(""),
            expected="0, or groups of all|device|host|shared[,largest MB[,chunks[,pool MB]]]",
        )
        mode = setting(
            "LIBOMPTARGET_LEVEL_ZERO_COMMAND_MODE",
            lambda text: _MODES[_MODES.index(text.lower())],
            "inorder",
            expected="inorder or sync",
        )
        cache_size = setting(
            "PYOFFLOAD_LEVEL_ZERO_CACHE_MB", _natural, 1024, expected="a number of megabytes"
        )
        options = os.environ.get("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", "")
        return cls(options, pools, mode == "sync", cache_size * _MEGABYTE)


def _parse_pools(text: str) -> dict[MemoryKind, PoolLimits]:
    given: dict[str, list[int]] = {}
    numbers: list[int] | None = None
    for word in filter(None, map(str.strip, ("all,0" if text == "0" else text).split(","))):
        if word.lower() in ("all", *_KINDS):
            numbers = given[word.lower()] = []
        elif numbers is None or len(numbers) == len(_POOL_FIELDS):
            raise ValueError(word)
        else:
            numbers.append(_natural(word))
    pools = {}
    for kind in _KINDS:
        numbers = given.get("all", given.get(kind, list(_DEFAULT_POOLS[kind])))
        largest, chunks, size = (*numbers, *_POOL_FIELDS[len(numbers) :])
        if largest and not chunks:
            raise ValueError(text)
        pools[kind] = PoolLimits(
            largest=largest * _MEGABYTE, chunks_per_block=chunks or 1, size=size * _MEGABYTE
        )
    return pools


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(text)
    return int(text)
