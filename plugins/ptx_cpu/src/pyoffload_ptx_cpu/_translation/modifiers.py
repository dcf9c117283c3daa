"""Matches an instruction's modifiers, so that none is ever ignored by accident."""

from __future__ import annotations

import functools

from pyoffload_ptx_cpu._ptx.records import BITS
from pyoffload_ptx_cpu._translation.emitter import Emitter


@functools.lru_cache(4096)
def match(modifiers: tuple[str, ...], pattern: str, types: str) -> tuple[str, ...] | None:
    """Return what stands for each word of `pattern` and then of `types`, or None if they differ.

    A word lists alternatives, as ``rn|rz`` does. If it ends with ``?``, it may come out as "".
    """
    given_types = [modifier for modifier in modifiers if modifier in BITS]
    rest = [modifier for modifier in modifiers if modifier not in BITS]
    chosen = []
    for word in pattern.split():
        found = next((each for each in word.rstrip("?").split("|") if each in rest), "")
        if found:
            rest.remove(found)
        elif not word.endswith("?"):
            return None
        chosen.append(found)
    if rest or len(given_types) != len(types.split()):
        return None
    if any(
        given not in word.split("|") for given, word in zip(given_types, types.split(), strict=True)
    ):
        return None
    return (*chosen, *given_types)


def require(emitter: Emitter, pattern: str, types: str = "") -> tuple[str, ...]:
    if (chosen := match(emitter.instruction.modifiers, pattern, types)) is None:
        raise emitter.unsupported()
    return chosen
