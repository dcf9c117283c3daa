"""The instructions that only compute a value, each as a C expression.

A row has the opcode with its modifiers, the types, the operands and the expression. Alternatives
are joined by ``|``, and ``?`` makes a modifier optional. An instruction that matches no row, with
every one of its modifiers, is refused.

Operands, the destination first: t has the instruction's type and x its second type, w is twice as
wide as t, u is a u32, s an s32 and p a predicate. In the expression, {a} to {d} are the sources.
{T} is t's C type and {N} its bits, {U} is T without a sign, {W} is twice as wide, and {f} is the
suffix of C's math functions. `arithmetic.py` adds what .rz, .rm, .rp, .ftz, .sat and .relu do, and
applies an expression to each half of a pair.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

_SIGNED, _UNSIGNED = "s16|s32|s64", "u16|u32|u64"
_INTEGERS, _BITS = f"{_SIGNED}|{_UNSIGNED}", "b16|b32|b64"
_WORDS, _32 = "s32|s64|u32|u64", "s32|u32"
_F16, _BF16 = "f16|f16x2", "bf16|bf16x2"
_HALVES = f"{_F16}|{_BF16}"
_VALUES = f"{_INTEGERS}|{_BITS}|f32|f64"
_ROUNDING = "rn|rz|rm|rp"

_LOW = "({U})({a} * {b})"
_HIGH = "({U})(({W}){a} * {b} >> {N})"
_PRODUCT_24 = "(s64)(({T})({a} << 8) >> 8) * (({T})({b} << 8) >> 8)"
_S32 = "INT32_MIN, INT32_MAX"
_FUNNEL = "((u64){b} << 32 | {a})"
_TOP_BIT = "bit_length(({U})({a} < 0 ? ~{a} : {a}))"
_EXTEND = "extract_bits({a}, 0, %s, 32, ({T})-1 < 0)"
_QUICK_DIVISION = "__builtin_fabsf({b}) > 0x1p126f ? {a} * (0 / {b}) : {a} / {b}"
_FMA = "__builtin_fma{f}({a}, {b}, {c})"
_NAN_WINS = "{a} != {a} || {b} != {b} ? as_f32(0x7fffffff) : "
_XOR_SIGN = "(!__builtin_signbit({a}) != !__builtin_signbit({b}) ? -1 : 1) * "


def _dot(count: int, first: int) -> str:
    """Multiply the `count` parts of a by the bytes of b from `first`."""
    size = 32 // count
    part = f"(({{T}})({{a}} << %d) >> {32 - size}) * (({{X}})({{b}} << %d) >> 24)"
    return " + ".join(
        ["{c}", *(part % (32 - size - size * i, 24 - 8 * (first + i)) for i in range(count))]
    )


_PERMUTATIONS = {
    "f4e": "0x6543543243213210",
    "b4e": "0x0123701267015670",
    "rc8": "0x3333222211110000",
    "ecl": "0x3333322232113210",
    "ecr": "0x3210221011100000",
    "rc16": "0x3232101032321010",
}

# fmt: off
_ROWS = [
    ("add",             _INTEGERS,  "ttt",   "{a} + {b}"),
    ("add sat",         "s32",      "ttt",   f"clamp((s64){{a}} + {{b}}, {_S32})"),
    ("sub",             _INTEGERS,  "ttt",   "{a} - {b}"),
    ("sub sat",         "s32",      "ttt",   f"clamp((s64){{a}} - {{b}}, {_S32})"),
    ("mul lo",          _INTEGERS,  "ttt",   _LOW),
    ("mul hi",          _INTEGERS,  "ttt",   _HIGH),
    ("mul wide",        "s16|u16|s32|u32", "wtt",  "({W}){a} * {b}"),
    ("mad lo",          _INTEGERS,  "tttt",  _LOW + " + {c}"),
    ("mad hi",          _INTEGERS,  "tttt",  _HIGH + " + {c}"),
    ("mad hi sat",      "s32",      "tttt",  f"clamp((s64)(s32){_HIGH} + {{c}}, {_S32})"),
    ("mad wide",        "s16|u16|s32|u32", "wttw", "({W}){a} * {b} + {c}"),
    ("mul24 lo",        _32,        "ttt",   _PRODUCT_24),
    ("mul24 hi",        _32,        "ttt",   _PRODUCT_24 + " >> 16"),
    ("mad24 lo",        _32,        "tttt",  _PRODUCT_24 + " + {c}"),
    ("mad24 hi",        _32,        "tttt",  f"({_PRODUCT_24} >> 16) + {{c}}"),
    # What a division by zero gives is unspecified, but it must not trap.
    ("div",             _SIGNED,    "ttt",   "!{b} ? -1 : {b} == -1 ? -{a} : {a} / {b}"),
    ("div",             _UNSIGNED,  "ttt",   "!{b} ? -1 : {a} / {b}"),
    ("rem",             _SIGNED,    "ttt",   "!{b} ? -1 : {b} == -1 ? 0 : {a} % {b}"),
    ("rem",             _UNSIGNED,  "ttt",   "!{b} ? -1 : {a} % {b}"),
    ("abs",             _SIGNED,    "tt",    "{a} < 0 ? -{a} : {a}"),
    ("neg",             _SIGNED,    "tt",    "-{a}"),
    ("min",             _INTEGERS,  "ttt",   "{a} < {b} ? {a} : {b}"),
    ("max",             _INTEGERS,  "ttt",   "{a} > {b} ? {a} : {b}"),
    ("min relu",        "s32",      "ttt",   "clamp({a} < {b} ? {a} : {b}, 0, INT32_MAX)"),
    ("max relu",        "s32",      "ttt",   "clamp({a} > {b} ? {a} : {b}, 0, INT32_MAX)"),
    ("sad",             _INTEGERS,  "tttt",  "{c} + ({a} < {b} ? {b} - {a} : {a} - {b})"),
    ("dp4a",            f"{_32} {_32}", "utxu", _dot(4, 0)),
    ("dp2a lo",         f"{_32} {_32}", "utxu", _dot(2, 0)),
    ("dp2a hi",         f"{_32} {_32}", "utxu", _dot(2, 2)),

    # With .cc, bit N of the expression is the carry. After a subtraction it is set if there was no
    # borrow: the manual does not say so, but nvcc's 128-bit division reads it with addc.
    ("add cc",          _WORDS,     "ttt",   "(u128)({U}){a} + ({U}){b}"),
    ("addc cc?",        _WORDS,     "ttt",   "(u128)({U}){a} + ({U}){b} + {carry}"),
    ("sub cc",          _WORDS,     "ttt",   "(u128)({U}){a} + ({U})~{b} + 1"),
    ("subc cc?",        _WORDS,     "ttt",   "(u128)({U}){a} + ({U})~{b} + {carry}"),
    ("mad lo cc",       _WORDS,     "tttt",  f"(u128){_LOW} + ({{U}}){{c}}"),
    ("mad hi cc",       _WORDS,     "tttt",  f"(u128){_HIGH} + ({{U}}){{c}}"),
    ("madc lo cc?",     _WORDS,     "tttt",  f"(u128){_LOW} + ({{U}}){{c}} + {{carry}}"),
    ("madc hi cc?",     _WORDS,     "tttt",  f"(u128){_HIGH} + ({{U}}){{c}} + {{carry}}"),

    ("and",             f"{_BITS}|pred", "ttt", "{a} & {b}"),
    ("or",              f"{_BITS}|pred", "ttt", "{a} | {b}"),
    ("xor",             f"{_BITS}|pred", "ttt", "{a} ^ {b}"),
    ("not",             _BITS,      "tt",    "~{a}"),
    ("not",             "pred",     "tt",    "!{a}"),
    ("cnot",            _BITS,      "tt",    "!{a}"),
    ("lop3",            "b32",      "ttttu", "look_up({a}, {b}, {c}, {d})"),
    ("shl",             _BITS,      "ttu",   "{b} < {N} ? {a} << {b} : 0"),
    ("shr",             f"{_BITS}|{_UNSIGNED}", "ttu", "{b} < {N} ? {a} >> {b} : 0"),
    ("shr",             _SIGNED,    "ttu",   "{a} >> at_most({b}, {N} - 1)"),
    ("shf l wrap",      "b32",      "tttu",  _FUNNEL + " << ({c} & 31) >> 32"),
    ("shf l clamp",     "b32",      "tttu",  _FUNNEL + " << at_most({c}, 32) >> 32"),
    ("shf r wrap",      "b32",      "tttu",  _FUNNEL + " >> ({c} & 31)"),
    ("shf r clamp",     "b32",      "tttu",  _FUNNEL + " >> at_most({c}, 32)"),
    ("popc",            "b32|b64",  "ut",    "__builtin_popcountll({a})"),
    ("clz",             "b32|b64",  "ut",    "{N} - bit_length({a})"),
    ("bfind",           _WORDS,     "ut",    _TOP_BIT + " - 1"),
    ("bfind shiftamt",  _WORDS,     "ut",    f"{_TOP_BIT} ? {{N}} - {_TOP_BIT} : -1"),
    ("fns",             "b32",      "ttus",  "nth_set_bit({a}, {b}, {c})"),
    ("brev",            "b32|b64",  "tt",    "reverse_bits({a}) >> (64 - {N})"),
    ("bfe",             _WORDS,     "ttuu",  "extract_bits({a}, {b}, {c}, {N}, ({T})-1 < 0)"),
    ("bfi",             "b32|b64",  "tttuu", "insert_bits({a}, {b}, {c}, {d})"),
    ("bmsk clamp",      "b32",      "tuu",   "ones(at_most({b}, 32)) << at_most({a}, 32)"),
    ("bmsk wrap",       "b32",      "tuu",   "ones({b} & 31) << ({a} & 31)"),
    ("szext clamp",     _32,        "ttu",   _EXTEND % "at_most({b}, 32)"),
    ("szext wrap",      _32,        "ttu",   _EXTEND % "{b} & 31"),
    ("prmt",            "b32",      "tttt",  "permute({a}, {b}, {c})"),
    *((f"prmt {mode}",  "b32",      "tttt",  f"permute({{a}}, {{b}}, {rows} >> 16 * ({{c}} & 3))")
      for mode, rows in _PERMUTATIONS.items()),
    ("selp",            _VALUES,    "tttp",  "{c} ? {a} : {b}"),
    ("slct",            f"{_VALUES} s32", "tttx", "{c} >= 0 ? {a} : {b}"),
    ("slct ftz?",       f"{_VALUES} f32", "tttx", "{c} >= 0 ? {a} : {b}"),

    *(row for opcode, sign in (("add", "+"), ("sub", "-"), ("mul", "*")) for row in [
        (f"{opcode} {_ROUNDING}? ftz? sat?", "f32", "ttt", f"{{a}} {sign} {{b}}"),
        (f"{opcode} {_ROUNDING}?",           "f64", "ttt", f"{{a}} {sign} {{b}}"),
        (f"{opcode} rn? ftz? sat?",          _F16,  "ttt", f"{{a}} {sign} {{b}}"),
        (f"{opcode} rn?",                    _BF16, "ttt", f"{{a}} {sign} {{b}}"),
    ]),
    (f"fma|mad {_ROUNDING} ftz? sat?", "f32", "tttt", _FMA),
    (f"fma|mad {_ROUNDING}",    "f64",  "tttt", _FMA),
    ("fma rn ftz? sat|relu?",   _F16,   "tttt", "sum_to_odd({a} * {b}, {c})"),
    ("fma rn relu?",            _BF16,  "tttt", "sum_to_odd({a} * {b}, {c})"),
    (f"div {_ROUNDING}|full ftz?", "f32", "ttt", "{a} / {b}"),
    ("div approx ftz?",         "f32",  "ttt",  _QUICK_DIVISION),
    (f"div {_ROUNDING}",        "f64",  "ttt",  "{a} / {b}"),
    (f"rcp {_ROUNDING}|approx ftz?", "f32|f64", "tt", "1 / {a}"),
    (f"sqrt {_ROUNDING}|approx ftz?", "f32", "tt", "__builtin_sqrtf({a})"),
    (f"sqrt {_ROUNDING}",       "f64",  "tt",   "__builtin_sqrt({a})"),
    ("rsqrt approx ftz?",       "f32|f64", "tt", "1 / __builtin_sqrt({a})"),
    ("sin approx ftz?",         "f32",  "tt",   "__builtin_sinf({a})"),
    ("cos approx ftz?",         "f32",  "tt",   "__builtin_cosf({a})"),
    ("lg2 approx ftz?",         "f32",  "tt",   "__builtin_log2f({a})"),
    ("ex2 approx ftz?",         f"f32|{_HALVES}", "tt", "__builtin_exp2{f}({a})"),
    ("tanh approx",             f"f32|{_HALVES}", "tt", "__builtin_tanh{f}({a})"),
    ("abs ftz?",                f"f32|f64|{_HALVES}", "tt", "__builtin_fabs{f}({a})"),
    ("neg ftz?",                f"f32|f64|{_HALVES}", "tt", "-{a}"),
    ("copysign",                "f32|f64", "ttt", "__builtin_copysign{f}({b}, {a})"),
    *(row for opcode in ("min", "max") for row in [
        (f"{opcode} ftz?",      f"f32|f64|{_HALVES}", "ttt", f"{opcode}_{{T}}({{a}}, {{b}})"),
        (f"{opcode} ftz? NaN",  f"f32|{_HALVES}", "ttt",
         f"{_NAN_WINS}{opcode}_{{T}}({{a}}, {{b}})"),
        (f"{opcode} ftz? xorsign abs", f"f32|{_HALVES}", "ttt",
         f"{_XOR_SIGN}{opcode}_{{T}}(__builtin_fabs({{a}}), __builtin_fabs({{b}}))"),
    ]),
    ("testp finite",     "f32|f64", "pt", "__builtin_isfinite({a})"),
    ("testp infinite",   "f32|f64", "pt", "__builtin_isinf({a})"),
    ("testp number",     "f32|f64", "pt", "{a} == {a}"),
    ("testp notanumber", "f32|f64", "pt", "{a} != {a}"),
    ("testp normal",     "f32|f64", "pt", "__builtin_isnormal({a}) || {a} == 0"),
    ("testp subnormal",  "f32|f64", "pt", "{a} != 0 && flush_{T}({a}) == 0"),
]
# fmt: on


class Form(NamedTuple):
    modifiers: str
    types: str
    operands: str
    expression: str


FORMS: dict[str, list[Form]] = defaultdict(list)
for _spelling, *_rest in _ROWS:
    _opcodes, _, _modifiers = _spelling.partition(" ")
    for _opcode in _opcodes.split("|"):
        FORMS[_opcode].append(Form(_modifiers, *_rest))
