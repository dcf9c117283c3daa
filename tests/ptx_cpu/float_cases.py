"""Each floating-point instruction, beside exact arithmetic that is rounded once."""

import contextlib
import math
import operator
from fractions import Fraction

from tests.ptx_cpu import exact
from tests.ptx_cpu.exact import encode, flushed
from tests.ptx_cpu.instructions import Case
from tests.ptx_cpu.integer_cases import INTEGERS, ORDERS, limited

MODES = ("rn", "rz", "rm", "rp")
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
_OPERATIONS = {
    "add": (2, exact.total),
    "sub": (2, lambda a, b, mode: exact.total(a, -b, mode)),
    "mul": (2, lambda a, b, mode: exact.product(a, b)),
    "fma": (3, lambda a, b, c, mode: exact.total(exact.product(a, b), c, mode)),
    "mad": (3, lambda a, b, c, mode: exact.total(exact.product(a, b), c, mode)),
    "div": (2, lambda a, b, mode: exact.quotient(a, b)),
    "rcp": (1, lambda a, mode: exact.quotient(Fraction(1), a)),
    "sqrt": (1, lambda a, mode: exact.root(a)),
    "abs": (1, lambda a, mode: abs(a)),
    "neg": (1, lambda a, mode: -a),
}


def _rounded(value, t, words):
    if "sat" in words:
        value = min(value, 1) if value > 0 else 0
    if "relu" in words and value <= 0:
        value = 0
    bits = encode(value, t, next((mode for mode in MODES if mode in words), "rn"))
    if "satfinite" in words and abs(exact.decode(bits, t)) == math.inf:
        bits -= 1
    return encode(flushed(exact.decode(bits, t), t), t) if "ftz" in words else bits


def _case(spelling, count=None, function=None, ulps=0):
    """`function` takes the sources and the mode, and gives the exact result."""
    opcode, *words, t = spelling.split(".")
    if function is None:
        count, function = _OPERATIONS[opcode]
    scalar, mode = t.removesuffix("x2"), next((mode for mode in MODES if mode in words), "rn")

    def single(*values):
        value = function(*(flushed(v, scalar) if "ftz" in words else v for v in values), mode)
        return None if value is None else _rounded(value, scalar, words)

    def pair(*sources):
        low, high = (
            single(*(exact.decode(bits >> shift & 0xFFFF, scalar) for bits in sources))
            for shift in (0, 16)
        )
        return None if None in (low, high) else low | high << 16

    return Case(spelling, " ".join([t] * (count + 1)), single if t == scalar else pair, ulps)


def _rounding(t):
    for opcode in ("add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt"):
        yield from (_case(f"{opcode}.{mode}.{t}") for mode in MODES)
    yield from (_case(f"{opcode}.{t}") for opcode in ("add", "sub", "mul", "abs", "neg"))


def single_precision():
    yield from _rounding("f32")
    for opcode in ("add", "sub", "mul", "fma"):
        yield from (_case(f"{opcode}.{words}.f32") for words in ("rn.ftz", "rz.sat", "rm.ftz.sat"))
    for start in ("div.rn", "div.rp", "rcp.rn", "sqrt.rn", "abs", "neg"):
        yield _case(f"{start}.ftz.f32")


def double_precision():
    yield from _rounding("f64")


def half_precision():
    for t in HALVES:
        for opcode in ("add.rn", "sub", "mul", "fma.rn", "fma.rn.relu", "abs", "neg"):
            yield _case(f"{opcode}.{t}")
    for t in ("f16", "f16x2"):
        for opcode in ("add.ftz", "add.sat", "mul.ftz.sat", "fma.rn.ftz", "fma.rn.sat", "neg.ftz"):
            yield _case(f"{opcode}.{t}")


def _extreme(choose, words):
    def model(a, b, mode):
        numbers = [value for value in (a, b) if value == value]
        if len(numbers) < (2 if "NaN" in words else 1):
            return math.nan
        if "xorsign" in words:
            sign = -1 if exact.is_negative(a) != exact.is_negative(b) else 1
            return sign * choose(map(abs, numbers)) if len(numbers) == 2 else None
        return choose(numbers, key=lambda value: (value, not exact.is_negative(value)))

    return model


def _classes(t):
    def subnormal(a):
        return 0 < abs(a) < exact.least_normal(t)

    tests = {
        "finite": lambda a: abs(a) < math.inf,
        "infinite": lambda a: abs(a) == math.inf,
        "number": lambda a: a == a,
        "notanumber": lambda a: a != a,
        "normal": lambda a: abs(a) < math.inf and not subnormal(a),
        "subnormal": subnormal,
    }
    yield from (Case(f"testp.{name}.{t}", f"pred {t}", test) for name, test in tests.items())
    yield _case(
        f"copysign.{t}",
        2,
        lambda a, b, _: None if a != a else -abs(b) if exact.is_negative(a) else abs(b),
    )


def selection():
    for choose in (min, max):
        spellings = ["f64", "ftz.f32", "ftz.f16"]
        spellings += (f"{w}{t}" for w in ("", "NaN.", "xorsign.abs.") for t in ("f32", *HALVES))
        yield from (_case(f"{choose.__name__}.{s}", 2, _extreme(choose, s)) for s in spellings)
    yield from (*_classes("f32"), *_classes("f64"))
    yield Case("slct.b32.f32", "b32 b32 b32 f32", lambda a, b, c: a if c >= 0 else b)
    yield Case(
        "slct.ftz.b32.f32", "b32 b32 b32 f32", lambda a, b, c: a if flushed(c, "f32") >= 0 else b
    )


def comparisons():
    def unordered(a, b):
        return a != a or b != b

    tests = {"nan": unordered, "num": lambda a, b: not unordered(a, b)}
    for name, test in ORDERS.items():
        tests[name] = lambda a, b, test=test: not unordered(a, b) and test(a, b)
        tests[f"{name}u"] = lambda a, b, test=test: unordered(a, b) or test(a, b)
    for t in exact.FORMATS:
        yield from (Case(f"setp.{name}.{t}", f"pred {t} {t}", test) for name, test in tests.items())
    yield Case(
        "setp.eq.ftz.f32", "pred f32 f32", lambda a, b: flushed(a, "f32") == flushed(b, "f32")
    )
    yield Case("set.gt.s32.f64", "s32 f64 f64", lambda a, b: -(a > b))
    for t in ("f16", "bf16"):

        def less(a, b, shift, t=t):
            return operator.lt(*(exact.decode(bits >> shift & 0xFFFF, t) for bits in (a, b)))

        def both(true, less=less):
            return lambda a, b: true * less(a, b, 0) | true * less(a, b, 16) << 16

        pairs = f"{t}x2 {t}x2"
        yield Case(f"set.lt.{t}.f32", f"{t} f32 f32", lambda a, b, t=t: encode(int(a < b), t))
        yield Case(f"set.lt.{t}x2.{t}x2", f"{t}x2 {pairs}", both(encode(1, t)))
        yield Case(f"set.lt.u32.{t}x2", f"u32 {pairs}", both(0xFFFF))
        yield Case(
            f"setp.lt.{t}x2 %p7|$0, $1, $2;", f"pred {pairs}", lambda a, b, f=less: f(a, b, 16)
        )


def _conversion(spelling):
    _, *words, made, given = spelling.split(".")
    integral = next((word[:2] for word in words if word.endswith("i")), None)

    def model(a):
        a = flushed(a, given) if "ftz" in words and given == "f32" else a
        if integral and isinstance(a, Fraction):
            a = exact.to_integer(a, integral) or (-0.0 if a < 0 else 0.0)
        if made in exact.FORMATS:
            return _rounded(a, made, [word for word in words if word != "ftz" or made == "f32"])
        if a != a:
            return 2 ** (int(made[1:]) - 1) if "64" in spelling else 0
        return int(limited(a, made))

    return Case(spelling, f"{made} {given}", model)


def to_integers():
    for given in exact.FORMATS:
        for made in (*INTEGERS, *(["s8", "u8"] if given != "bf16" else [])):
            modes = MODES if made in ("s32", "u64") else ["rn", "rz"]
            yield from (_conversion(f"cvt.{mode}i.{made}.{given}") for mode in modes)
        yield from (_conversion(f"cvt.{mode}i.{given}.{given}") for mode in MODES)
    yield _conversion("cvt.rpi.ftz.s32.f32")


def to_floats():
    for made in exact.FORMATS:
        narrowed = [t for t in ("f32", "f64") if exact.width(t) > exact.width(made)]
        for given in ("s16", "s32", "u32", "s64", "u64", *narrowed):
            yield from (_conversion(f"cvt.{mode}.{made}.{given}") for mode in MODES)
    others = "f32.f16 f64.f16 f32.bf16 f64.bf16 f64.f32 ftz.f64.f32 rn.ftz.f32.f64 sat.f32.f32 "
    others += "ftz.f32.f32 rn.sat.f16.f32 rp.ftz.f16.f32 rn.relu.f16.f32 rn.satfinite.f16.f32 "
    others += "rn.relu.satfinite.bf16.f32 rn.bf16.f16 rn.f16.bf16 rn.sat.f32.s32"
    yield from (_conversion(f"cvt.{rest}") for rest in others.split())
    for t in ("f16", "bf16"):
        for words in ("rn", "rz.relu"):
            one = _conversion(f"cvt.{words}.{t}.f32").model
            yield Case(
                f"cvt.{words}.{t}x2.f32", f"{t}x2 f32 f32", lambda a, b, f=one: f(a) << 16 | f(b)
            )


def approximations():
    """These are within an ulp or two of the true value, which is closer than a GPU gets."""

    def of(function):
        def model(a, mode):
            with contextlib.suppress(ValueError, OverflowError):
                return function(float(a))
            return None

        return model

    functions = {"sin": math.sin, "cos": math.cos, "lg2": math.log2, "tanh": math.tanh}
    functions |= {"ex2": lambda a: 2**a, "rsqrt": lambda a: exact.quotient(1.0, math.sqrt(a))}
    for opcode, function in functions.items():
        yield _case(f"{opcode}.approx.f32", 1, of(function), ulps=2)
    for spelling in (
        "ex2.approx.ftz.f32",
        "ex2.approx.f16x2",
        "ex2.approx.ftz.bf16",
        "tanh.approx.f16",
    ):
        yield _case(spelling, 1, of(functions[spelling.partition(".")[0]]), ulps=1)
    yield _case("rsqrt.approx.f64", 1, of(functions["rsqrt"]), ulps=1)
    yield from map(
        _case, ["rcp.approx.f32", "rcp.approx.ftz.f64", "sqrt.approx.ftz.f32", "div.full.f32"]
    )

    def quick(a, b, mode):
        return exact.product(a, exact.quotient(0.0, b)) if abs(b) > 2**126 else exact.quotient(a, b)

    yield _case("div.approx.f32", 2, quick)


def atomic_sums():
    for t in ("f32", "f64", *HALVES):
        bits, keep = exact.width(t), ".noftz" * (t in HALVES)
        # Only in global memory are single-precision subnormals flushed.
        for space, place in ("global", "[at]"), ("shared", "[t]"):
            text = "{ .shared .align 8 .b8 cells[4096]; .reg .b64 kept; ld.b64 kept, [at]; "
            text += "mov.u32 %b32_7, %tid.x; mov.u64 t, cells; mad.wide.u32 t, %b32_7, 8, t; "
            text += f"st.{space}.b{bits} {place}, $1; red.{space}.add{keep}.{t} {place}, $2; "
            text += f"ld.{space}.b{bits} $0, {place}; st.b64 [at], kept; }}"
            flush = ".ftz" * (t == "f32" and space == "global")
            yield _case(f"add{flush}.{t}")._replace(text=text)
