"""Text for people: names from binaries made harmless, sizes, counts and suggestions."""

from __future__ import annotations

from collections.abc import Iterable


def printable(text: str, *, keep: str = "") -> str:
    """Spell out control characters, so that a name from a binary cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def byte_size(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    scaled = size / 1024
    for unit in ("KiB", "MiB", "GiB"):
        if scaled < 1024:
            return f"{scaled:.1f} {unit}"
        scaled /= 1024
    return f"{scaled:.1f} TiB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def natural_order(text: str) -> str:
    """Return a sort key under which sm_90 comes before sm_100."""
    import re

    return re.sub("[0-9]+", lambda number: number[0].zfill(20), text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "did you mean ...?" with the nearest of `known`, or "" when none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings)
    return f"did you mean {' or '.join(spellings[name] for name in nearest)}?" if nearest else ""


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Lay rows out in aligned columns of plain text."""
    texts = (list(map(str, row)) for row in (header, *rows))
    cells = [row if "".join(row).isprintable() else list(map(printable, row)) for row in texts]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
