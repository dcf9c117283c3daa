"""Runs single instructions on edge cases, and compares each result with a model's."""

import itertools
import math
import random
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.ptx_cpu import exact
from tests.ptx_cpu.support import HEADER

ROWS = 512


class Case(NamedTuple):
    text: str
    """A spelling, or statements in which $0 is the result and $1 to $4 are the sources."""
    types: str
    """Of the result, then of each source."""
    model: Callable
    """From the sources' values to an integer, or the bits of a float. None accepts anything."""
    ulps: int = 0


def _edges(type_):
    if type_ == "pred":
        return [0, 1]
    if type_ == "count":
        return [0, 1, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255, 256, 259, 2**32 - 1]
    if type_.endswith("x2"):
        halves = _edges(type_[:-2])
        return [low | high << 16 for low, high in zip(halves, halves[5:] + halves[:5], strict=True)]
    top = 1 << exact.width(type_)
    if type_ not in exact.FORMATS:
        ties = [2049, 257, 65520, 2**24 + 1, 2**24 + 3, 2**53 + 1, 2**62 + 2**54 + 1, 2**23]
        near = [0, 1, 2, 127, 128, -1, -2, -129, top // 2, top // 2 - 1, top // 2 + 1, *ties]
        return sorted({value % top for value in near})
    one, normal = (exact.encode(v, type_) for v in (1, exact.least_normal(type_)))
    infinity = exact.encode(math.inf, type_)
    bits = [0, 1, normal - 1, normal, one, one + 1, infinity - 1, infinity, infinity + 1]
    bits += (exact.encode(Fraction(value), type_) for value in ("1/2", "3/2"))
    return [sign + each for each in bits for sign in (0, top // 2)]


_LANDMARKS = [2.5, 127.5, 128, 255.5, 65504, 65520, 2**15, 2**31, 2**32, 2**63, 2**64, 2**-25]
_LANDMARKS += [1 + 2**-11, 1 + 2**-8, 1 + 2**-24, 1 + 3 * 2**-11, 2**-126, 2**-150, 2**128, 2**-14]


def _random(type_, chance):
    if type_ in ("pred", "count") or chance.random() < 0.15:
        return chance.choice(_edges(type_))
    if type_.endswith("x2"):
        return _random(type_[:-2], chance) | _random(type_[:-2], chance) << 16
    bits = exact.width(type_)
    if type_ not in exact.FORMATS or chance.random() < 0.3:
        return chance.getrandbits(chance.choice([bits, bits, bits // 2]))
    value = chance.choice([chance.choice(_LANDMARKS), chance.uniform(0, 4)])
    return (exact.encode(value * chance.choice([1, -1]), type_) + chance.randint(-1, 1)) % 2**bits


def _rows(types):
    chance = random.Random(" ".join(types))
    rows = list(itertools.product(*map(_edges, types)))
    rows = rows if len(rows) < ROWS else chance.sample(rows, ROWS // 2)
    return rows + [tuple(_random(t, chance) for t in types) for _ in range(ROWS - len(rows))]


def _value(bits, type_):
    if type_ in exact.FORMATS:
        return exact.decode(bits, type_)
    return (
        bits - (bits >> exact.width(type_) - 1 << exact.width(type_)) if type_[0] == "s" else bits
    )


def _width(type_):
    return 32 if type_ == "count" else exact.width(type_)


def _register(type_, index):
    return f"%p{index}" if type_ == "pred" else f"%b{max(_width(type_), 16)}_{index}"


def kernel_text(cases):
    """Each thread has five words for each case: the result, then the sources."""
    lines = [HEADER, ".visible .entry k(.param .u64 data) {", ".reg .pred %p<8>; .reg .b64 at, t;"]
    lines += (f".reg .b{bits} %b{bits}_<8>;" for bits in (16, 32, 64))
    lines.append("ld.param.u64 at, [data]; mov.u32 %b32_0, %tid.x;")
    lines.append(f"mad.wide.u32 at, %b32_0, {40 * len(cases)}, at;")
    for number, case in enumerate(cases):
        types = case.types.split()
        registers = [_register(type_, index) for index, type_ in enumerate(types)]
        for index, (type_, register) in enumerate(zip(types, registers, strict=True)):
            place = f"[at+{40 * number + 8 * index}]"
            if index and type_ == "pred":
                lines.append(f"ld.u64 t, {place}; setp.ne.u64 {register}, t, 0;")
            elif index:
                lines.append(f"ld.b{max(_width(type_), 16)} {register}, {place};")
        text = case.text if "$" in case.text else f"{case.text} {', '.join(registers)};"
        for index, register in enumerate(registers):
            text = text.replace(f"${index}", register)
        lines.append(text)
        if types[0] == "pred":
            lines.append(f"selp.u64 t, 1, 0, %p0; st.u64 [at+{40 * number}], t;")
        else:
            lines.append(f"st.b{_width(types[0])} [at+{40 * number}], {registers[0]};")
    return "\n".join([*lines, "ret; }"])


def _agree(got, wanted, type_, ulps):
    if type_.endswith("x2"):
        halves = zip(divmod(got, 1 << 16), divmod(wanted, 1 << 16), strict=True)
        return all(_agree(*half, type_[:-2], ulps) for half in halves)
    if type_ in exact.FORMATS and (value := exact.decode(wanted, type_)) != value:
        return (value := exact.decode(got, type_)) != value
    return abs(got - wanted) <= ulps


def disagreements(gpu, cases):
    """Return, for each case that goes wrong, its first wrong result."""
    data = np.zeros((ROWS, len(cases), 5), np.uint64)
    sources = {types: _rows(types) for types in {tuple(case.types.split()[1:]) for case in cases}}
    for number, case in enumerate(cases):
        types = tuple(case.types.split()[1:])
        data[:, number, 1 : 1 + len(types)] = np.array(sources[types], np.uint64)
    gpu.run(gpu.load(kernel_text(cases)).kernel("k"), data, block=ROWS)
    values = {
        types: [list(map(_value, row, types)) for row in rows] for types, rows in sources.items()
    }
    wrong = []
    for number, case in enumerate(cases):
        made, *types = case.types.split()
        answers = [case.model(*row) for row in values[tuple(types)]]
        assert sum(answer is not None for answer in answers) > ROWS // 10, case.text
        for (got, *row), answer in zip(data[:, number].tolist(), answers, strict=True):
            if answer is not None and not _agree(got, answer % 2 ** _width(made), made, case.ulps):
                given = ", ".join(map(hex, row[: len(types)]))
                wrong.append(f"{case.text} of {given} gave {got:#x}, not {answer:#x}")
                break
    return wrong
