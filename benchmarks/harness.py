"""Measures two things side by side and prints the row. Each benchmark's `main` calls `compare`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

Measurement = Callable[[], float]
"""Does the work once, and returns the seconds that it took."""


def timed(work: Callable[[], object], *, repeat: int = 1) -> Measurement:
    """Return a measurement of the mean wall time of `repeat` calls."""

    def measure() -> float:
        start = time.perf_counter()
        for _ in range(repeat):
            work()
        return (time.perf_counter() - start) / repeat

    return measure


def compare(
    work: str,
    ours: Measurement,
    theirs: Measurement,
    *,
    peer: str,
    goal: float | None = None,
    rounds: int = 15,
) -> float:
    """Print both medians, and the median of each round's ratio, which drift does not bend.

    Return that ratio.
    """
    ours(), theirs()  # Caches, pools and thread teams warm up.
    pairs = []
    for round_ in range(rounds):
        if round_ % 2:
            pairs.append((ours(), theirs()))
        else:
            peer_seconds = theirs()
            pairs.append((ours(), peer_seconds))
    ratio = statistics.median(mine / other for mine, other in pairs)
    mine, other = (_duration(statistics.median(side)) for side in zip(*pairs, strict=True))
    row(work, mine, f"{other} ({peer})", f"{ratio:.2f}", verdict(ratio, goal))
    return ratio


def verdict(ratio: float, goal: float | None) -> str:
    return "" if goal is None else f"{goal:g}" + (" (missed)" if ratio > goal else "")


def header() -> None:
    row("Work", "pyoffload", "Peer", "Ratio", "Goal")
    row(*["---"] * 5)


def row(work: str, ours: str, theirs: str = "", ratio: str = "", goal: str = "") -> None:
    """Print one row of a Markdown table. Use it directly for what is no time, or was skipped."""
    print(f"| {work} | {ours} | {theirs} | {ratio} | {goal} |", flush=True)


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / scale:.3g} {unit}"
