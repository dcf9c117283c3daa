"""LLVM's bitstream: nested blocks of records, packed without regard to bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyoffload._images.bounds import bytes_at
from pyoffload.errors import FormatError

_END_BLOCK, _ENTER_BLOCK, _DEFINE_ABBREVIATION, _PLAIN_RECORD = range(4)
_LITERAL, _FIXED, _VARIABLE, _ARRAY, _CHARACTER, _BLOB = range(6)
_CHARACTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
_BLOCK_INFO, _SELECT_BLOCK = 0, 1
_MAX_OPERANDS = 64
_MAX_ABBREVIATIONS = 1024

_Abbreviation = list[tuple[int, int]]


class Record(NamedTuple):
    code: int
    values: list[int]
    blob: memoryview
    """Its closing run of bytes, where it was stored as one. These are not in `values`."""


class Block:
    """One block. Reading is slow, so a nested block costs nothing until it is iterated."""

    def __init__(
        self,
        data: memoryview,
        kind: int = -1,
        width: int = 2,
        shared: dict[int, list[_Abbreviation]] | None = None,
    ) -> None:
        self.kind = kind
        self._data = data
        self._width = width
        self._shared = {} if shared is None else shared
        self._position = 0

    def __iter__(self) -> Iterator[Record | Block]:
        self._position = 0
        abbreviations = list(self._shared.get(self.kind, ()))
        defined = abbreviations
        while self._position < 8 * len(self._data):
            action = self._fixed(self._width)
            if action == _END_BLOCK:
                return
            if action == _ENTER_BLOCK:
                yield from self._enter()
            elif action == _DEFINE_ABBREVIATION:
                if len(defined) == _MAX_ABBREVIATIONS:
                    raise FormatError("a bitcode block defines too many abbreviations")
                defined.append(self._abbreviation())
            else:
                record = self._record(action, abbreviations)
                if self.kind == _BLOCK_INFO and record.code == _SELECT_BLOCK and record.values:
                    defined = self._shared.setdefault(record.values[0], [])
                yield record

    def records(self) -> Iterator[Record]:
        return (item for item in self if isinstance(item, Record))

    def _enter(self) -> Iterator[Block]:
        kind, width = self._variable(8), self._variable(4)
        if not 2 <= width <= 32 or self.kind == _BLOCK_INFO:
            raise FormatError("a bitcode block is corrupt")
        self._position += -self._position % 32
        block = Block(self._aligned_bytes(4 * self._fixed(32)), kind, width, self._shared)
        if kind == _BLOCK_INFO:
            for _ in block:  # It defines abbreviations for the other blocks.
                pass
        else:
            yield block

    def _abbreviation(self) -> _Abbreviation:
        count = self._variable(5)
        if not 0 < count <= _MAX_OPERANDS:
            raise FormatError("a bitcode abbreviation is corrupt")
        operands = []
        for _ in range(count):
            if self._fixed(1):
                operands.append((_LITERAL, self._variable(8)))
                continue
            encoding = self._fixed(3)
            width = self._variable(5) if encoding in (_FIXED, _VARIABLE) else 1
            if not _FIXED <= encoding <= _BLOB or width > 64:
                raise FormatError("a bitcode abbreviation is corrupt")
            operands.append((encoding, width) if width else (_LITERAL, 0))
        return operands

    def _record(self, action: int, abbreviations: Sequence[_Abbreviation]) -> Record:
        blob = self._data[:0]
        if action == _PLAIN_RECORD:
            code = self._variable(6)
            return Record(code, [self._variable(6) for _ in range(self._variable(6))], blob)
        if action - 4 >= len(abbreviations):
            raise FormatError("a bitcode record uses an abbreviation that is not defined")
        operands = iter(abbreviations[action - 4])
        code, values = self._scalar(*next(operands)), []
        for encoding, width in operands:
            if encoding == _BLOB:
                blob = self._aligned_bytes(self._variable(6))
            elif encoding != _ARRAY:
                values.append(self._scalar(encoding, width))
            elif (element := next(operands, (_LITERAL, 0))) == (_FIXED, 8):
                count = self._variable(6)
                blob = memoryview(self._fixed(8 * count).to_bytes(count, "little"))
            elif element[0] == _LITERAL:  # Any length would fit in no bits at all.
                raise FormatError("a bitcode array has no element type")
            else:
                values += [self._scalar(*element) for _ in range(self._variable(6))]
        return Record(code, values, blob)

    def _scalar(self, encoding: int, width: int) -> int:
        if encoding == _LITERAL:
            return width
        if encoding == _FIXED:
            return self._fixed(width)
        if encoding == _VARIABLE:
            return self._variable(width)
        if encoding == _CHARACTER:
            return _CHARACTERS[self._fixed(6)]
        raise FormatError("a bitcode abbreviation is corrupt")

    def _fixed(self, width: int) -> int:
        start, end = self._position, self._position + width
        if end > 8 * len(self._data):
            raise FormatError("the bitcode is truncated or corrupt")
        self._position = end
        bits = int.from_bytes(self._data[start >> 3 : end + 7 >> 3], "little")
        return bits >> (start & 7) & (1 << width) - 1

    def _variable(self, width: int) -> int:
        value, more = 0, 1 << width - 1
        for step in range(32):
            chunk = self._fixed(width)
            value |= (chunk & more - 1) << step * (width - 1)
            if not chunk & more:
                return value
        raise FormatError("a number in the bitcode never ends")

    def _aligned_bytes(self, size: int) -> memoryview:
        self._position += -self._position % 32
        data = bytes_at(self._data, self._position // 8, size, "a bitcode block")
        self._position += 8 * (size + -size % 4)
        return data
