"""A report as a few kinds of block, which print as plain text or as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyoffload._text import printable, table

# What Markdown cannot take for markup, a link, a mention or an emoji.
_HARMLESS = re.compile(r"(?:[A-Za-z0-9 ,;()]|(?<=\d)\.(?=\d)|(?<=[a-z])_(?=\d)|:(?= )|[+-](?=\d))*")


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Lines(NamedTuple):
    """Text whose indentation matters."""

    lines: Sequence[str]


class Title(NamedTuple):
    text: str
    """It stands directly above the next block, or is the last line."""


Block = Table | Lines | Title


def as_text(blocks: Iterable[Block]) -> str:
    pieces, indent = [], ""
    for block in filter(_has_content, blocks):
        if isinstance(block, Title):
            pieces += [printable(block.text), "\n"]
            indent = "  "
            continue
        lines = table(*block).split("\n") if isinstance(block, Table) else block.lines
        pieces += ["\n".join(indent + printable(line) for line in lines), "\n\n"]
    return "".join(pieces[:-1])


def as_markdown(blocks: Iterable[Block]) -> str:
    """Names from a binary go in code spans and blocks, where nothing is markup."""
    pieces = []
    for block in filter(_has_content, blocks):
        if isinstance(block, Title):
            pieces.append(f"**{_inline(block.text)}**")
        elif isinstance(block, Table):
            header, *rows = (_row(map(_cell, row)) for row in (block.header, *block.rows))
            pieces.append("\n".join([header, _row("---" for _ in block.header), *rows]))
        else:
            text = "\n".join(map(printable, block.lines))
            fence = _backticks(text, 3)
            pieces.append(f"{fence}text\n{text}\n{fence}")
    return "\n\n".join(pieces)


def at_most(lines: Sequence[str], limit: int | None, noun: str = "") -> list[str]:
    """Return `lines`, or the first of them and a last line that counts the rest."""
    if limit is None or len(lines) <= limit + 1:
        return list(lines)
    return [*lines[:limit], f"and {len(lines) - limit} more{noun and ' '}{noun}"]


def _has_content(block: Block) -> bool:
    return bool(block[-1])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(value: object) -> str:
    # Parsers disagree on a backslash before an escaped bar.
    return _inline(str(value)).replace("\\|", "\\x5c|").replace("|", "\\|")


def _inline(text: str) -> str:
    text = printable(text).strip()
    if _HARMLESS.fullmatch(text):
        return text
    fence = _backticks(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)
