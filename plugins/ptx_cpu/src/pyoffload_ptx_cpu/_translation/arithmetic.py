"""Translates the rows of the table, comparisons, conversions and moves."""

from __future__ import annotations

from collections.abc import Collection

from pyoffload_ptx_cpu._ptx.records import BITS, Group, Operand
from pyoffload_ptx_cpu._translation.emitter import Emitter, c_type
from pyoffload_ptx_cpu._translation.modifiers import match, require
from pyoffload_ptx_cpu._translation.table import FORMS

_INFINITY = {"f16": "0x7c00", "bf16": "0x7f80"}
_DIRECTED = ("rz", "rm", "rp")
_INTEGERS = "s8|s16|s32|s64|u8|u16|u32|u64"
_FLOATS = "f16|bf16|f32|f64"
_COMPARED = "b16|b32|b64|s16|s32|s64|u16|u32|u64|f16|bf16|f16x2|bf16x2|f32|f64"
_ORDERED = {
    "eq": "{a} == {b}",
    "lt": "{a} < {b}",
    "le": "{a} <= {b}",
    "gt": "{a} > {b}",
    "ge": "{a} >= {b}",
}
_INTEGER_TESTS = _ORDERED | {"ne": "{a} != {b}"}
_UNSIGNED_TESTS = {
    new: _ORDERED[old] for new, old in {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.items()
}
_FLOAT_TESTS = _ORDERED | {
    "ne": "({a} < {b} || {a} > {b})",
    "neu": "{a} != {b}",
    "equ": "!({a} < {b} || {a} > {b})",
    "ltu": "!({a} >= {b})",
    "leu": "!({a} > {b})",
    "gtu": "!({a} <= {b})",
    "geu": "!({a} < {b})",
    "num": "({a} == {a} && {b} == {b})",
    "nan": "({a} != {a} || {b} != {b})",
}
_TO_INTEGRAL = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_ONE = {"f32": "1", "f16": "0x3c00", "bf16": "0x3f80"}


def _is_float(type_: str) -> bool:
    return "f" in type_


def _halves(type_: str) -> tuple[int, ...]:
    """Return the shift of each value in a register."""
    return (0, 16) if type_.endswith("x2") else (0,)


def source(e: Emitter, operand: Operand, type_: str, flush: bool, shift: int = 0) -> str:
    """Read a value to compute with. A half becomes a double."""
    value, scalar = (
        e.read(operand, type_, wider=e.instruction.opcode == "cvt"),
        type_.removesuffix("x2"),
    )
    if scalar in _INFINITY:
        value = f"from_{scalar}({value} >> {shift})"
    return f"flush_{scalar}({value})" if flush and _is_float(type_) else value


def result(value: str, type_: str, modifiers: Collection[str]) -> str:
    """Apply what the modifiers do to a result. A half becomes its bits."""
    scalar = type_.removesuffix("x2")
    if not _is_float(scalar):
        return value
    if "sat" in modifiers or "relu" in modifiers:
        value = f"{'saturate' if 'sat' in modifiers else 'relu'}({value})"
    if scalar not in _INFINITY:
        return f"flush_{scalar}({value})" if "ftz" in modifiers else value
    mode = next((mode for mode in _DIRECTED if mode in modifiers), "rn")
    value = f"to_{scalar}({value}, ROUND_{mode})"
    for modifier, function in ("ftz", "flush_half"), ("satfinite", "finite_half"):
        value = f"{function}({value}, {_INFINITY[scalar]})" if modifier in modifiers else value
    return value


def _rounded(e: Emitter, mode: str, made: str, value: str, held: str, sources: list[str]) -> str:
    """Compute `value`, an expression of x0 to x2, with a directed rounding."""
    parameters = ", ".join(f"volatile {held} x{i}" for i in range(len(sources)))
    name = e.layout.rounded(f"ROUND_{mode}, {made}, ({parameters}), {value}")
    return f"{name}({', '.join(sources)})"


def _paired(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"{values[0]} | (u32)({values[1]}) << 16"


def compute(e: Emitter) -> None:
    modifiers = e.instruction.modifiers
    forms = FORMS.get(e.instruction.opcode, ())
    form = next((f for f in forms if match(modifiers, f.modifiers, f.types) is not None), None)
    if form is None:
        raise e.unsupported()
    given = [modifier for modifier in modifiers if modifier in BITS]
    main, bits = given[0], BITS[given[0]]
    kinds = {
        "t": main,
        "x": given[-1],
        "w": f"{main[0]}{2 * bits}",
        "u": "u32",
        "s": "s32",
        "p": "pred",
    }
    destination, *operands = e.operands(len(form.operands))
    made, *types = (kinds[letter] for letter in form.operands)
    words = {
        "T": "f64" if main.removesuffix("x2") in _INFINITY else c_type(main),
        "X": c_type(given[-1]),
        "U": f"u{bits}",
        "W": kinds["w"],
        "N": str(bits),
        "f": "f" * (main == "f32"),
        "carry": e.register("carry", "u8") if "{carry}" in form.expression else "",
    }
    # In slct, only the selector is flushed.
    flushed = "x" if "x" in form.operands else "t"
    flushes = ["ftz" in modifiers and letter == flushed for letter in form.operands[1:]]
    mode = next((mode for mode in _DIRECTED if mode in modifiers), "")
    code, values = "", []
    for shift in _halves(main):
        sources = [source(e, *each, shift) for each in zip(operands, types, flushes, strict=True)]
        names = ["x0", "x1", "x2"] if mode else sources
        value = form.expression.format(**words, **dict(zip("abcd", names, strict=False)))
        value = _rounded(e, mode, main, value, main, sources) if mode else value
        values.append(result(value, made, modifiers if flushed == "t" else ()))
    if "cc" in modifiers:
        carry = e.register("carry", "u8", writing=True)
        code, values = f"u128 sum = {values[0]}; {carry} = sum >> {bits} & 1; ", ["sum"]
    e.emit(code + e.write(destination, made, _paired(values)))


def compare(e: Emitter) -> None:
    """setp and set."""
    to_predicate = e.instruction.opcode == "setp"
    tests = "|".join(_FLOAT_TESTS | _UNSIGNED_TESTS)
    types = _COMPARED if to_predicate else f"s16|u16|s32|u32|f32|f16|bf16|f16x2|bf16x2 {_COMPARED}"
    test, join, flush, *given = require(e, f"{tests} and|or|xor? ftz?", types)
    made, type_ = given[0], given[-1]
    destination, a, b, *other = e.operands(4 if join else 3)
    known = (
        _FLOAT_TESTS
        if _is_float(type_)
        else _INTEGER_TESTS | (_UNSIGNED_TESTS if type_[0] == "u" else {})
    )
    if test not in known or (len(_halves(made)) > len(_halves(type_))):
        raise e.unsupported()
    outcomes = [
        known[test].format(
            a=source(e, a, type_, bool(flush), shift), b=source(e, b, type_, bool(flush), shift)
        )
        for shift in _halves(type_)
    ]
    # The second predicate is the upper halves' outcome, or else the opposite of the first.
    first, second = outcomes if len(outcomes) == 2 else (outcomes[0], f"!({outcomes[0]})")
    joined = (
        {"and": " & ", "or": " | ", "xor": " ^ "}[join] + e.read(other[0], "pred") if join else ""
    )
    p, q = e.with_predicate(destination)
    code = f"u8 p = ({first}){joined}; "
    if isinstance(destination, Group) or len(outcomes) == 2:
        code += f"u8 q = ({second}){joined}; "
    if to_predicate:
        e.emit(code + e.write(p, "pred", "p") + e.write(q, "pred", "q"))
        return
    if len(outcomes) == 2 and (BITS[made] != 32 or made == "f32"):
        raise e.unsupported()
    true = _ONE.get(made.removesuffix("x2"), "0xffff" if len(outcomes) == 2 else "-1")
    values = [f"({name} ? {true} : 0)" for name in "pq"[: len(outcomes)]]
    e.emit(code + e.write(destination, made, _paired(values)))


def _limits(type_: str) -> tuple[int, int]:
    size = 1 << BITS[type_]
    return (-size // 2, size // 2 - 1) if type_[0] == "s" else (0, size - 1)


def _constant(value: int) -> str:
    return f"-(s128){-value}ull" if value < 0 else f"(s128){value}ull"


def convert(e: Emitter) -> None:
    modifiers = e.instruction.modifiers
    if match(modifiers, "rn|rz relu? satfinite?", "f16x2|bf16x2 f32"):
        made = next(modifier for modifier in modifiers if modifier in BITS)
        destination, upper, lower = e.operands(3)
        halves = [result(e.read(each, "f32"), made, modifiers) for each in (lower, upper)]
        e.emit(e.write(destination, made, _paired(halves)))
        return
    pattern = "rn|rz|rm|rp|rni|rzi|rmi|rpi? ftz? sat|relu? satfinite?"
    mode, flush, limit, finite, made, type_ = require(e, pattern, f"{_INTEGERS}|{_FLOATS} " * 2)
    if (finite or limit == "relu") and made not in _INFINITY:
        raise e.unsupported()
    destination, operand = e.operands(2)
    value, code = source(e, operand, type_, bool(flush) and type_ == "f32"), ""
    if mode in _TO_INTEGRAL and _is_float(type_):
        value = f"__builtin_{_TO_INTEGRAL[mode]}{'f' * (type_ == 'f32')}({value})"
    if _is_float(made):
        if not _is_float(type_) and made in _INFINITY:
            value = f"integer_to_odd({value})"
        elif mode in _DIRECTED and made not in _INFINITY:
            held = "f64" if type_ in _INFINITY else c_type(type_)
            # Clang converts an integer by subtracting, which can make 0 negative.
            converted = "x0" if _is_float(type_) else f"x0 ? ({made})x0 : 0"
            value = _rounded(e, mode, made, converted, held, [value])
        elif made not in _INFINITY:
            value = f"({made}){value}"
        value = result(value, made, {mode, limit, finite, flush if made == "f32" else ""})
    elif _is_float(type_):
        if mode not in _TO_INTEGRAL:
            raise e.malformed("a conversion to an integer needs .rni, .rzi, .rmi or .rpi")
        low, high = _limits(made)
        of_nan = 1 << BITS[made] - 1 if type_ == "f64" or BITS[made] == 64 else 0
        code = f"f64 x = {value}; "
        value = (
            f"x != x ? ({made}){of_nan}ull : x <= {low}.0 ? ({made}){_constant(low)} : "
            f"x >= {high}.0 ? ({made}){high}ull : ({made})x"
        )
    elif limit:
        value = f"clamp({value}, {', '.join(map(_constant, _limits(made)))})"
    e.emit(code + e.write(destination, made, value, wider=True))


def move(e: Emitter) -> None:
    vector, type_ = require(e, "v2|v4?", "|".join(BITS))
    destination, origin = e.operands(2)
    packed = next(
        (o for o in (destination, origin) if isinstance(o, Group) and o.mark == "{"), None
    )
    if vector or packed is None:
        count = int(vector[1]) if vector else 1
        values = [e.read(each, type_) for each in e.elements(origin, count)]
        targets = e.elements(destination, count)
        code = "".join(f"{c_type(type_)} x{i} = {value}; " for i, value in enumerate(values))
        e.emit(code + "".join(e.write(each, type_, f"x{i}") for i, each in enumerate(targets)))
        return
    bits = BITS[type_] // max(len(packed.items), 1)
    if len(packed.items) not in (1, 2, 4) or bits < 8 or type_ == "pred":
        raise e.malformed(f"a .{type_} cannot have {len(packed.items)} parts")
    whole, part = f"b{BITS[type_]}", f"b{bits}"
    if packed is destination:
        code = f"{c_type(whole)} x = {e.read(origin, whole)}; "
        e.emit(
            code
            + "".join(
                e.write(each, part, f"x >> {i * bits}") for i, each in enumerate(packed.items)
            )
        )
    else:
        parts = (
            f"({c_type(whole)}){e.read(each, part)} << {i * bits}"
            for i, each in enumerate(packed.items)
        )
        e.emit(e.write(destination, whole, " | ".join(parts)))
