"""Splits PTX into tokens, from any place in the text."""

from __future__ import annotations

import re
import struct

from pyoffload.errors import FormatError
from pyoffload_ptx_cpu._ptx.records import Number, malformed

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf'{_STRING}|"[^\n]*|(//[^\n]*|/\*[\s\S]*?(?:\*/|\Z))')
_TOKEN = re.compile(
    rf"""(\s*)(?:
      (?P<name>[A-Za-z_$%][\w$]*)
    | (?P<directive>\.\w+(?:::\w+)*)
    | (?P<number>\d+\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]\d+|\d\w*)
    | (?P<string>{_STRING})
    | (?P<mark>\S)
    | (?P<end>\Z))""",
    re.ASCII | re.VERBOSE,
)
_BRACE = re.compile(rf'{_STRING}|"[^\n]*|[{{}}]')
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|[1-9]\d{0,19}|(0[0-7]{0,22}))U?")
_FLOAT_BITS = re.compile(r"0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_DECIMAL = re.compile(r"\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")


def without_comments(text: str) -> str:
    """Keep the line ends, so that lines keep their numbers."""
    return _COMMENT.sub(
        lambda found: " " + "\n" * found[1].count("\n") if found[1] else found[0], text
    )


class Tokens:
    """`text` is the next token, `kind` the name of its pattern, and `line` where it is."""

    def __init__(self, source: str, position: int = 0, line: int = 1) -> None:
        self.source, self.start, self.line = source, position, line
        self.text = self.kind = ""
        self.skip_to(position)

    def take(self) -> str:
        taken = self.text
        token = _TOKEN.match(self.source, self.start + len(taken))
        assert token and token.lastgroup
        self.kind = token.lastgroup
        self.text, self.start = token[self.kind], token.end(1)
        self.line += token[1].count("\n")
        return taken

    def skip_to(self, position: int) -> None:
        self.line += self.source.count("\n", self.start, position)
        self.start, self.text = position, ""
        self.take()

    def accept(self, text: str) -> bool:
        return self.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")

    def take_a(self, kind: str) -> str:
        if self.kind != kind:
            raise self.unexpected(f"a {kind}")
        return self.take()

    def unexpected(self, wanted: str) -> FormatError:
        found = ascii(self.text[:40]) if self.text else "the end of the text"
        return malformed(self.line, f"expected {wanted}, and found {found}")

    def number(self) -> Number:
        negative = self.accept("-")
        if integer := _INTEGER.fullmatch(self.text):
            value = int(integer[1], 8 if integer[2] else 0)
            if value >> 64:
                raise self.unexpected("a number of at most 64 bits")
            self.take()
            return Number(-value if negative else value)
        if found := _FLOAT_BITS.fullmatch(self.text):
            value, bits = int(found[1] or found[2], 16), 32 if found[1] else 64
        elif self.kind == "number" and not self.text.isdigit() and _DECIMAL.fullmatch(self.text):
            value, bits = int.from_bytes(struct.pack("<d", float(self.text)), "little"), 64
        else:
            raise self.unexpected("a number")
        self.take()
        return Number(value ^ negative << bits - 1, bits)

    def integer(self, least: int = 0, most: int = (1 << 63) - 1) -> int:
        line, number = self.line, self.number()
        if number.float_bits or not least <= number.value <= most:
            raise malformed(line, f"expected an integer from {least} to {most}")
        return number.value

    def skip_braces(self) -> None:
        if self.text != "{":
            raise self.unexpected("`{`")
        depth = 0
        for found in _BRACE.finditer(self.source, self.start):
            depth += (found[0] == "{") - (found[0] == "}")
            if not depth:
                return self.skip_to(found.end())
        raise malformed(self.line, "this `{` is never closed, so the text may be cut short")

    def skip_statement(self) -> None:
        while not self.accept(";"):
            if not self.take():
                raise self.unexpected("`;`")
