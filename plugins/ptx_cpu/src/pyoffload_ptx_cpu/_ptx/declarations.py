"""Parses variables, parameters and their initial values."""

from __future__ import annotations

import dataclasses
import math
import re
import struct

from pyoffload_ptx_cpu._ptx.records import (
    BITS,
    Name,
    Number,
    Relocation,
    Variable,
    malformed,
    unsupported,
)
from pyoffload_ptx_cpu._ptx.tokens import Tokens

SPACES = {".reg", ".param", ".local", ".shared", ".global", ".const"}
_OPAQUE = {"texref", "samplerref", "surfref"}
_LARGEST = 1 << 40
_PLAIN_BYTES = re.compile(r"\{([0-9, ]+)\}")
_OCTAL = re.compile(r"\b0[0-9]")


def bits_of(number: Number, type_: str, line: int) -> int:
    """Return the bits that a constant has as a value of that type."""
    width = BITS[type_]
    if type_ in ("f32", "f64") and number.float_bits not in (0, width):
        packed = number.value.to_bytes(number.float_bits // 8, "little")
        (value,) = struct.unpack("<f" if width == 64 else "<d", packed)
        try:
            return int.from_bytes(struct.pack("<d" if width == 64 else "<f", value), "little")
        except OverflowError:
            return 0xFF800000 if value < 0 else 0x7F800000
    if number.float_bits not in ((width,) if type_[0] == "f" else (0, width)):
        raise malformed(line, f"this constant is not a .{type_}")
    return int(number.value != 0) if type_ == "pred" else number.value % (1 << width)


def name_with_offset(tokens: Tokens, name: str) -> Name:
    if tokens.accept("+") or tokens.text == "-":
        return Name(name, tokens.integer(-(1 << 63), (1 << 64) - 1))
    return Name(name)


def parameters(tokens: Tokens) -> list[Variable]:
    found: list[Variable] = []
    if tokens.accept("("):
        while not tokens.accept(")"):
            if found:
                tokens.expect(",")
            found.append(_declarator(tokens, _attributes(tokens)))
    return found


def variables(tokens: Tokens, linkage: str = "") -> list[Variable]:
    common = _attributes(tokens)
    common.linkage = linkage
    found = [_declarator(tokens, common)]
    while tokens.accept(","):
        found.append(_declarator(tokens, common))
    tokens.expect(";")
    return found


def _attributes(tokens: Tokens) -> Variable:
    if tokens.text not in SPACES:
        raise tokens.unexpected("a state space, such as .param")
    variable = Variable("", tokens.line, tokens.take()[1:])
    opaque = False
    while tokens.kind == "directive":
        word = tokens.take()[1:]
        if word == "align":
            alignment = tokens.integer(1, 1 << 16)
            if alignment.bit_count() != 1:
                raise malformed(variable.line, "an alignment must be a power of two")
            if not variable.is_pointer:  # After .ptr, it is about what is pointed to.
                variable.alignment = alignment
        elif word in BITS:
            variable.type = word
        elif word in ("v2", "v4"):
            variable.lanes = int(word[1])
        elif word == "ptr" or (variable.is_pointer and f".{word}" in SPACES):
            variable.is_pointer = True
        elif word == "attribute" and tokens.accept("(") and tokens.accept(".managed"):
            tokens.expect(")")
            variable.is_managed = True
        elif word in _OPAQUE:
            opaque = True
        else:
            raise unsupported(variable.line, f"a variable with .{word}")
    if bool(variable.type) == opaque:
        raise tokens.unexpected("one type")
    variable.size = BITS.get(variable.type, 8) // 8 * variable.lanes
    variable.alignment = max(variable.alignment, variable.size)
    return variable


def _declarator(tokens: Tokens, common: Variable) -> Variable:
    variable = dataclasses.replace(common, name=tokens.take_a("name"), relocations=[])
    if tokens.accept("<"):
        variable.count = tokens.integer()
        variable.name += "<"
        tokens.expect(">")
    shape: list[int] = []
    while tokens.accept("["):
        shape.append(0 if tokens.text == "]" else tokens.integer())
        tokens.expect("]")
        if len(shape) > 16:
            raise unsupported(variable.line, "an array of more than 16 dimensions")
    variable.is_array = bool(shape)
    row = variable.size * math.prod(shape[1:])
    variable.size *= math.prod(shape)
    if max(row, variable.size) > _LARGEST:
        raise malformed(variable.line, f"{variable.name} is larger than any GPU's memory")
    if not tokens.accept("="):
        return variable
    if not variable.type:
        tokens.skip_braces()
        return variable
    if variable.space not in ("global", "const"):
        raise malformed(variable.line, f"a .{variable.space} variable cannot have an initial value")
    data = bytearray()
    _initial(tokens, variable, [*shape, *[variable.lanes] * (variable.lanes > 1)], data)
    variable.initial = bytes(data)
    if shape and not shape[0] and row:
        variable.size = -(-len(data) // row) * row
    if len(data) > variable.size:
        raise malformed(variable.line, f"{variable.name} has too many initial values")
    return variable


def _initial(tokens: Tokens, variable: Variable, shape: list[int], data: bytearray) -> None:
    if not shape:
        return _element(tokens, variable, data)
    size = BITS[variable.type] // 8
    if len(shape) == size == 1 and _plain_bytes(tokens, data):
        return None
    start, row = len(data), size * math.prod(shape[1:])
    tokens.expect("{")
    count = 0
    while not tokens.accept("}"):
        if count:
            tokens.expect(",")
        if len(data) > start + count * row:
            raise malformed(tokens.line, f"a row of {variable.name} has too many initial values")
        if start + count * row > 1 << 28:
            raise unsupported(tokens.line, "an initial value of more than 256 MiB")
        data += bytes(start + count * row - len(data))
        _initial(tokens, variable, shape[1:], data)
        count += 1
    return None


def _plain_bytes(tokens: Tokens, data: bytearray) -> bool:
    """Read a list of decimal bytes at once: libraries have tables of millions."""
    found = _PLAIN_BYTES.match(tokens.source, tokens.start)
    if not found or _OCTAL.search(found[1]):
        return False
    try:
        data += bytes(map(int, found[1].split(",")))
    except ValueError:
        return False
    tokens.skip_to(found.end())
    return True


def _element(tokens: Tokens, variable: Variable, data: bytearray) -> None:
    size, line, shift = BITS[variable.type] // 8, tokens.line, 0
    number = None if tokens.kind == "name" else tokens.number()
    masked = number is not None and tokens.accept("(")  # 0xff00(x) is the second byte of x.
    if number is not None and masked:
        shift = number.value.bit_length() - 8
        if shift < 0 or shift % 8 or number != Number(0xFF << shift) or size != 1:
            raise malformed(line, "a mask must select one byte")
        number = None if tokens.kind == "name" else Number(tokens.number().value >> shift)
    if number is None:
        name = tokens.take()
        if name == "generic" and tokens.accept("("):
            name = tokens.take_a("name")
            tokens.expect(")")
        target = name_with_offset(tokens, name)
        if size != 8 and not masked:
            raise malformed(line, f"the address of {name} does not fit in a .{variable.type}")
        variable.relocations.append(Relocation(len(data), size, target, shift))
    if masked:
        tokens.expect(")")
    data += (0 if number is None else bits_of(number, variable.type, line)).to_bytes(size, "little")
