"""Each integer instruction, beside what the PTX manual says of it in Python's own integers."""

import math
import operator
from fractions import Fraction

from tests.ptx_cpu.instructions import Case

INTEGERS = [f"{kind}{bits}" for kind in "su" for bits in (16, 32, 64)]
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
JOINS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def limited(value, type_):
    size = 2 ** int(type_[1:])
    low, high = (-size // 2, size // 2 - 1) if type_[0] == "s" else (0, size - 1)
    return max(low, min(value, high))


def _field(value, start, length, signed=False):
    field = value >> start & 2**length - 1
    return field - 2**length if signed and length and field >> length - 1 else field


def _from_bits(bits):
    return sum(bit << place for place, bit in enumerate(bits))


def _arithmetic(t):
    n, wide = int(t[1:]), f"{t[0]}{2 * int(t[1:])}"
    two, three = f"{t} {t} {t}", f"{t} {t} {t} {t}"
    yield Case(f"add.{t}", two, operator.add)
    yield Case(f"sub.{t}", two, operator.sub)
    yield Case(f"mul.lo.{t}", two, operator.mul)
    yield Case(f"mul.hi.{t}", two, lambda a, b: a * b >> n)
    yield Case(f"mad.lo.{t}", three, lambda a, b, c: a * b + c)
    yield Case(f"mad.hi.{t}", three, lambda a, b, c: (a * b >> n) + c)
    yield Case(f"div.{t}", two, lambda a, b: math.trunc(Fraction(a, b)) if b else None)
    yield Case(f"rem.{t}", two, lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else None)
    yield Case(f"min.{t}", two, min)
    yield Case(f"max.{t}", two, max)
    yield Case(f"sad.{t}", three, lambda a, b, c: abs(a - b) + c)
    if n < 64:
        yield Case(f"mul.wide.{t}", f"{wide} {t} {t}", operator.mul)
        yield Case(f"mad.wide.{t}", f"{wide} {t} {t} {wide}", lambda a, b, c: a * b + c)
    if t[0] == "s":
        yield Case(f"abs.{t}", f"{t} {t}", abs)
        yield Case(f"neg.{t}", f"{t} {t}", operator.neg)


def _of_32_bits(t):
    def product(a, b):
        return _field(a, 0, 24, t == "s32") * _field(b, 0, 24, t == "s32")

    def dot(size, first, other):
        return lambda a, b, c: (
            c
            + sum(
                _field(a, size * i, size, t == "s32")
                * _field(b, 8 * (first + i), 8, other == "s32")
                for i in range(32 // size)
            )
        )

    two, three = f"{t} {t} {t}", f"{t} {t} {t} {t}"
    yield Case(f"mul24.lo.{t}", two, product)
    yield Case(f"mul24.hi.{t}", two, lambda a, b: product(a, b) >> 16)
    yield Case(f"mad24.lo.{t}", three, lambda a, b, c: product(a, b) + c)
    yield Case(f"mad24.hi.{t}", three, lambda a, b, c: (product(a, b) >> 16) + c)
    yield Case(
        f"szext.clamp.{t}", f"{t} {t} count", lambda a, b: _field(a, 0, min(b, 32), t == "s32")
    )
    yield Case(f"szext.wrap.{t}", f"{t} {t} count", lambda a, b: _field(a, 0, b % 32, t == "s32"))
    for other in ("s32", "u32"):
        yield Case(f"dp4a.{t}.{other}", three, dot(8, 0, other))
        yield Case(f"dp2a.lo.{t}.{other}", three, dot(16, 0, other))
        yield Case(f"dp2a.hi.{t}.{other}", three, dot(16, 2, other))


def arithmetic():
    for t in INTEGERS:
        yield from _arithmetic(t)
    yield from (*_of_32_bits("s32"), *_of_32_bits("u32"))
    two = "s32 s32 s32"
    yield Case("add.sat.s32", two, lambda a, b: limited(a + b, "s32"))
    yield Case("sub.sat.s32", two, lambda a, b: limited(a - b, "s32"))
    yield Case("mad.hi.sat.s32", f"{two} s32", lambda a, b, c: limited((a * b >> 32) + c, "s32"))
    yield Case("min.relu.s32", two, lambda a, b: max(min(a, b), 0))
    yield Case("max.relu.s32", two, lambda a, b: max(a, b, 0))


def _carries(t, opcode, operands, exact_value):
    """$4 gives the carry in. One case keeps the sum, and one the carry out."""
    n, borrows = int(t[1:]), opcode.startswith("sub")
    types, spare = f"{t} {t} {t} {t} {t}", f"%b{n}_7"
    start = f"sub.cc.{t} {spare}, 0, $4;" if borrows else f"add.cc.{t} {spare}, $4, -1;"
    text = f"{start} {opcode}.cc.{t} $0, {operands};"
    carry_out = f"subc.{t} $0, 0, 0; neg.s{n} $0, $0;" if borrows else f"addc.{t} $0, 0, 0;"

    def total(a, b, c, carry):
        incoming = (carry != 0) * opcode.partition(".")[0].endswith("c")
        return exact_value(a, b, c, 2**n) + (-incoming if borrows else incoming)

    yield Case(text, types, total)
    yield Case(f"{text} {carry_out}", types, lambda *row: not 0 <= total(*row) < 2**n)


def carries():
    no_borrow = "sub.cc.u32 $0, $1, $2; addc.u32 $0, 0, 0;"
    yield Case(no_borrow, "u32 u32 u32", operator.ge)
    for t in ("u32", "s32", "u64", "s64"):
        for c in ("", "c"):
            yield from _carries(t, f"add{c}", "$1, $2", lambda a, b, _, m: a % m + b % m)
            yield from _carries(t, f"sub{c}", "$1, $2", lambda a, b, _, m: a % m - b % m)
            yield from _carries(t, f"mad{c}.lo", "$1, $2, $3", lambda a, b, c, m: a * b % m + c % m)
            yield from _carries(
                t, f"mad{c}.hi", "$1, $2, $3", lambda a, b, c, m: a * b // m % m + c % m
            )


def _logic(n):
    b = f"b{n}"
    yield from (Case(f"{name}.{b}", f"{b} {b} {b}", join) for name, join in JOINS.items())
    yield Case(f"not.{b}", f"{b} {b}", operator.invert)
    yield Case(f"cnot.{b}", f"{b} {b}", operator.not_)
    yield Case(f"shl.{b}", f"{b} {b} count", lambda a, by: a << min(by, n))
    yield from (
        Case(f"shr.{k}{n}", f"{b} {k}{n} count", lambda a, by: a >> min(by, n)) for k in "bsu"
    )
    yield Case(f"selp.{b}", f"{b} {b} {b} pred", lambda a, b, c: a if c else b)
    yield Case(f"slct.{b}.s32", f"{b} {b} {b} s32", lambda a, b, c: b if c < 0 else a)


def _fields(n):
    def extracted(signed):
        def model(a, start, length):
            start, length = start % 256, length % 256
            sign = signed and length and a >> min(start + length - 1, n - 1) & 1
            inside = range(min(length, n - start))
            return _from_bits(a >> start + i & 1 if i in inside else sign for i in range(n))

        return model

    def inserted(a, b, start, length):
        field = range(start % 256, start % 256 + length % 256)
        return _from_bits((a >> i - field.start if i in field else b >> i) & 1 for i in range(n))

    def top(a):
        return next((i for i in reversed(range(n)) if a >> i & 1 != (a < 0)), -1)

    b = f"b{n}"
    yield Case(f"popc.{b}", f"u32 {b}", int.bit_count)
    yield Case(f"clz.{b}", f"u32 {b}", lambda a: len(f"{a:0{n}b}".partition("1")[0]))
    yield Case(f"brev.{b}", f"{b} {b}", lambda a: int(f"{a:0{n}b}"[::-1], 2))
    yield Case(f"bfi.{b}", f"{b} {b} {b} count count", inserted)
    for t in (f"s{n}", f"u{n}"):
        yield Case(f"bfe.{t}", f"{t} {t} count count", extracted(t[0] == "s"))
        yield Case(f"bfind.{t}", f"u32 {t}", top)
        yield Case(
            f"bfind.shiftamt.{t}", f"u32 {t}", lambda a: n - 1 - top(a) if top(a) >= 0 else -1
        )


_BYTE_CHOICES = {
    "f4e": lambda c, i: c + i,
    "b4e": lambda c, i: (c - i) % 8,
    "rc8": lambda c, i: c,
    "ecl": max,
    "ecr": min,
    "rc16": lambda c, i: c % 2 * 2 + i % 2,
}


def _permuted(choice):
    def model(a, b, c):
        picks = [choice(c % 4, i) if choice else c >> 4 * i & 15 for i in range(4)]
        data = (b << 32 | a).to_bytes(8, "little")
        return int.from_bytes(
            [255 * (data[p - 8] > 127) if p > 7 else data[p] for p in picks], "little"
        )

    return model


def _nth_set(mask, base, offset):
    places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    found = [i for i in places if mask >> i & 1][max(abs(offset) - 1, 0) :]
    return found[0] if found else -1


def bits():
    for n in (16, 32, 64):
        yield from _logic(n)
    yield from (*_fields(32), *_fields(64))
    yield from (Case(f"{name}.pred", "pred pred pred", join) for name, join in JOINS.items())
    yield Case("not.pred", "pred pred", operator.not_)
    three, funnel = "b32 b32 b32 b32", "b32 b32 b32 count"
    for mode, by in ("wrap", lambda c: c % 32), ("clamp", lambda c: min(c, 32)):
        yield Case(f"shf.l.{mode}.b32", funnel, lambda a, b, c, by=by: b << by(c) | a >> 32 - by(c))
        yield Case(f"shf.r.{mode}.b32", funnel, lambda a, b, c, by=by: b << 32 - by(c) | a >> by(c))
        yield Case(
            f"bmsk.{mode}.b32", "b32 count count", lambda a, b, by=by: 2 ** by(b) - 1 << by(a)
        )
    yield Case("prmt.b32", three, _permuted(None))
    yield from (Case(f"prmt.b32.{m}", three, _permuted(c)) for m, c in _BYTE_CHOICES.items())
    for function in (lambda a, b, c: a & b | ~c), (lambda a, b, c: a ^ b & ~c):
        yield Case(f"lop3.b32 $0, $1, $2, $3, {function(0xF0, 0xCC, 0xAA) & 255};", three, function)
    for offset in (-3, -1, 0, 1, 4):
        text = f"and.b32 $2, $2, 31; fns.b32 $0, $1, $2, {offset};"
        yield Case(text, "b32 b32 u32", lambda a, b, offset=offset: _nth_set(a, b % 32, offset))
    yield Case("mov.b64 $0, {$1, $2};", "b64 b32 b32", lambda a, b: b << 32 | a)
    yield Case("mov.b64 {_, $0}, $1;", "b32 b64", lambda a: a >> 32)
    yield Case("mov.b64 {_, _, $0, _}, $1;", "b16 b64", lambda a: a >> 32)


def comparisons():
    unsigned = {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
    for t in INTEGERS:
        for name, test in (ORDERS | (unsigned if t[0] == "u" else {})).items():
            yield Case(f"setp.{name}.{t}", f"pred {t} {t}", test)
        yield Case(f"set.lt.u32.{t}", f"u32 {t} {t}", lambda a, b: -(a < b))
        yield Case(f"set.ge.f32.{t}", f"f32 {t} {t}", lambda a, b: 0x3F800000 * (a >= b))
    for name, join in JOINS.items():
        text, types = f"setp.lt.{name}.s32", "pred s32 s32 pred"
        yield Case(text, types, lambda a, b, c, join=join: join(a < b, c))
        yield Case(
            f"{text} %p7|$0, $1, $2, !$3;", types, lambda a, b, c, join=join: join(a >= b, not c)
        )


def conversions():
    types = ["s8", "u8", *INTEGERS]
    for made in types:
        for given in types:
            yield Case(f"cvt.{made}.{given}", f"{made} {given}", int)
            if any(
                limited(x, made) != x for x in (limited(-(2**64), given), limited(2**64, given))
            ):
                yield Case(
                    f"cvt.sat.{made}.{given}", f"{made} {given}", lambda a, t=made: limited(a, t)
                )
    # A wider register takes the result extended by its own sign, and gives its low bits.
    yield Case("cvt.s8.u32 $0, $1;", "s32 u32", lambda a: _field(a, 0, 8, True))
    yield Case("cvt.u8.s32 $0, $1;", "s32 s32", lambda a: a % 256)
    yield Case("cvt.s64.s16 $0, $1;", "s64 u32", lambda a: _field(a, 0, 16, True))


def _atomic(operation, t, model):
    """One case keeps what is left in memory, and one what was there before."""
    operands = "$2, $3" if operation == "cas" else "$2"
    text = f"st.b{t[1:]} [at], $1; atom.{operation}.{t} $0, [at], {operands};"
    text = f"{{ .reg .b64 kept; ld.b64 kept, [at]; {text} AFTER st.b64 [at], kept; }}"
    types = f"{t} {t} {t} {t}"
    yield Case(text.replace("AFTER", f"ld.b{t[1:]} $0, [at];"), types, model)
    yield Case(text.replace("AFTER", ""), types, lambda a, b, c: a)


def atomics():
    for t in ("u32", "s32", "u64", "s64"):
        yield from _atomic("min", t, lambda a, b, c: min(a, b))
        yield from _atomic("max", t, lambda a, b, c: max(a, b))
        yield from _atomic("add", t, lambda a, b, c: a + b) if t != "s64" else ()
    for t in ("b32", "b64"):
        for name, join in JOINS.items():
            yield from _atomic(name, t, lambda a, b, c, join=join: join(a, b))
        yield from _atomic("exch", t, lambda a, b, c: b)
    for t in ("b16", "b32", "b64"):
        yield from _atomic("cas", t, lambda a, b, c: c if a == b else a)
    yield from _atomic("inc", "u32", lambda a, b, c: a + 1 if a < b else 0)
    yield from _atomic("dec", "u32", lambda a, b, c: a - 1 if 0 < a <= b else b)
