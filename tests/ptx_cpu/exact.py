"""Floating-point formats in exact arithmetic. A value is a Fraction, or a float that is no
nonzero finite number."""

import math
from fractions import Fraction

FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}


def width(type_):
    return 8 if type_ == "pred" else int("".join(filter(str.isdigit, type_[:4]))) << ("x2" in type_)


def least_normal(type_):
    return Fraction(2) ** (2 - 2 ** (FORMATS[type_][0] - 1))


def decode(bits, type_):
    exponent_bits, fraction_bits = FORMATS[type_]
    rest, fraction = divmod(bits, 2**fraction_bits)
    negative, exponent = divmod(rest, 2**exponent_bits)
    if exponent == 2**exponent_bits - 1:
        value = math.nan if fraction else math.inf
    elif exponent:
        value = (
            (1 + Fraction(fraction, 2**fraction_bits)) * least_normal(type_) * 2 ** (exponent - 1)
        )
    else:
        value = Fraction(fraction, 2**fraction_bits) * least_normal(type_) or 0.0
    return -value if negative else value


def is_negative(value):
    return value < 0 or (value == 0 and math.copysign(1, value) < 0)


def to_integer(value, mode):
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def encode(value, type_, mode="rn"):
    """Round to the format, and return the bits. Every NaN gives the same."""
    exponent_bits, fraction_bits = FORMATS[type_]
    infinity = (2**exponent_bits - 1) << fraction_bits
    if value != value:
        return infinity + 1
    sign = is_negative(value) << exponent_bits + fraction_bits
    if abs(value) == math.inf:
        return sign + infinity
    scaled = Fraction(value) / least_normal(type_)
    binade = max(int(abs(scaled)).bit_length() - 1, 0)
    steps = abs(to_integer(scaled * 2**fraction_bits / 2**binade, mode))
    overflows = mode in ("rn", "rm" if sign else "rp")
    return sign + min((binade << fraction_bits) + steps, infinity - (not overflows))


def flushed(value, type_):
    return (-0.0 if is_negative(value) else 0.0) if abs(value) < least_normal(type_) else value


def _token(value):
    """A float that behaves as the value does beside a zero, an infinity or a NaN."""
    return value if isinstance(value, float) else -1.0 if value < 0 else 1.0


def product(a, b):
    return a * b if isinstance(a, Fraction) and isinstance(b, Fraction) else _token(a) * _token(b)


def quotient(a, b):
    return product(a, 1 / b if b else math.copysign(math.inf, b))


def total(a, b, mode):
    if not math.isfinite(_token(a)) or not math.isfinite(_token(b)):
        return _token(a) + _token(b)
    if exact := Fraction(a) + Fraction(b):
        return exact
    negative = is_negative(a) if is_negative(a) == is_negative(b) else mode == "rm"
    return -0.0 if negative else 0.0


def root(a):
    if a < 0 or isinstance(a, float):
        return math.nan if a < 0 else a
    scaled = int(a * 4**700)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole**2 != scaled), 2**701)
