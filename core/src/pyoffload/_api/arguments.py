"""Checks Python values against a kernel and packs them, the same way for every backend."""

from __future__ import annotations

import ctypes
import numbers
import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyoffload._api import structures
from pyoffload._api.array_types import element_check
from pyoffload._api.exports import memory_of
from pyoffload._api.host_arrays import described, host_item
from pyoffload._api.tensors import buffer_of
from pyoffload._text import counted
from pyoffload.errors import ArgumentError, ClosedError, MappingError
from pyoffload.rtl import Feature, Parameter

if TYPE_CHECKING:
    from pyoffload._device.modules import LoadedKernel
    from pyoffload._device.resource import Resource
    from pyoffload._device.worker import Worker

    Convert = Callable[[Any], int | float | bytes]

OPENMP_ENVIRONMENT = (1 << 64) - 1
"""The hidden argument of an OpenMP kernel that needs no launch environment."""

_CODES = {
    "i": {1: "b", 2: "h", 4: "i", 8: "q"},
    "u": {1: "B", 2: "H", 4: "I", 8: "Q"},
    "b": {1: "B"},
    "f": {2: "e", 4: "f", 8: "d"},
}
_CTYPES_KINDS = {
    **dict.fromkeys("bhilq", "i"),
    **dict.fromkeys("BHILQ?", "u"),
    **dict.fromkeys("fd", "f"),
}
_ACCEPTED = {
    "pointer": ("pointer",),
    "int": ("int",),
    "float": ("float",),
    "word": ("pointer", "int"),
}
"""By the kind of a parameter. The other kinds take any argument of their size."""
_value_of = operator.attrgetter("value")


class Packer:
    """Packs the arguments of one kernel. The checks run once for each combination of types."""

    def __init__(self, kernel: LoadedKernel) -> None:
        self._kernel = kernel
        self._context = kernel.module.context
        self._openmp = kernel.entry.convention == "openmp"
        self._hidden = kernel.hidden_argument
        self._element_checks = [
            (index, element_check(self._label(index), parameter))
            for index, parameter in enumerate(kernel.entry.signature or ())
            if parameter.element and not self._openmp
        ]
        self._plans: dict[tuple[type, ...], tuple[str, list[Convert | None]]] = {}

    def pack(
        self, arguments: Sequence[Any], queue: Worker | None
    ) -> tuple[str, list[Any], list[Resource]]:
        """Return the struct codes, the values, and the memory that those point into."""
        key = tuple(map(type, arguments))
        if (plan := self._plans.get(key)) is None:
            plan = self._plan(arguments)
            if not any(map(structures.is_aggregate, arguments)):  # Their types do not say enough.
                self._plans[key] = plan
        values: list[Any] = [OPENMP_ENVIRONMENT] if self._hidden == "FIRST" else []
        memory: list[Resource] = []
        mapped = self._context.table.by_object
        for index, convert in enumerate(plan[1]):
            argument = arguments[index]
            if convert:
                values.append(convert(argument))
            elif entry := mapped.get(id(argument)):
                values.append(entry.begin + entry.offset)
                memory.append(entry)
            else:
                values.append(self._address(index, argument, memory, queue))
        for index, check in self._element_checks:
            check(arguments[index])
        if self._hidden == "LAST":
            values.append(OPENMP_ENVIRONMENT)
        return plan[0], values, memory

    def _address(
        self, index: int, argument: Any, memory: list[Resource], queue: Worker | None
    ) -> int:
        context, label = self._context, self._label(index)
        if buffer := buffer_of(argument, label, context, queue):
            if buffer.device is not context.device:
                raise ArgumentError(
                    f"{described(argument, label)} is on {buffer.device}, not {context.device}",
                    remedy="copy it with device.copy",
                )
            if (held := memory_of(buffer)[1]).closed:
                closed = held.closed_error()
                raise ClosedError(
                    f"{described(argument, label)}: {closed.cause}", remedy=closed.remedy
                )
            memory.append(held)
            return buffer.address
        item = host_item(argument, label)
        if not item.size:
            return 0
        if entry := context.table.find(item.begin, item.size):
            memory.append(entry)
            return item.begin + entry.offset
        if allocation := context.heap.holder_of(item.begin, item.size):
            memory.append(allocation)
            return item.begin
        partly = " as a whole" if context.table.holds(item.begin) else ""
        raise MappingError(
            f"{described(argument, label)} is not mapped{partly} on {context.device}",
            remedy="launch inside `with device.map(to=[...], tofrom=[...])`"
            + "; it goes by value only where the kernel's signature says so"
            * structures.is_aggregate(argument),
        )

    def _plan(self, arguments: Sequence[Any]) -> tuple[str, list[Convert | None]]:
        codes = "P" * (self._hidden == "FIRST")
        converters = []
        for index, parameter in enumerate(self._parameters(len(arguments))):
            code, convert = self._classify(index, arguments[index], parameter)
            if code != "s":
                self._match(index, arguments[index], code, parameter)
            if self._openmp and convert and code != "P":
                code, convert = "Q", _widened(code, convert)
            if convert and parameter.signed is not None:
                convert = _within_sign(self._label(index), parameter, convert)
            codes += code
            converters.append(convert)
        return codes + "P" * (self._hidden == "LAST"), converters

    def _parameters(self, count: int) -> Sequence[Parameter]:
        signature = self._kernel.entry.signature
        if signature is None:
            return [Parameter()] * count
        if self._openmp:  # Its slots are all 64 bits wide, which says nothing of their types.
            signature = [Parameter()] * (len(signature) - (self._hidden != "NONE"))
        if len(signature) != count:
            expected = ", ".join(map(_spelt, signature))
            raise ArgumentError(
                f"{self._kernel.name} takes {counted(len(signature), 'argument')} and got {count}",
                remedy=f"pass ({expected})",
            )
        return signature

    def _classify(
        self, index: int, argument: Any, parameter: Parameter
    ) -> tuple[str, Convert | None]:
        """Return the struct code, and how to get the value; None stands for an array."""
        if argument is None:
            return "P", lambda _none: 0
        if structures.is_aggregate(argument):
            is_mapped = id(argument) in self._context.table.by_object
            label = self._label(index)
            if (data := structures.by_value(argument, parameter, label, is_mapped)) is not None:
                self._allow_structures(index, argument)
                return "s", lambda _argument: data
        if isinstance(argument, ctypes.c_void_p):
            return "P", lambda pointer: pointer.value or 0
        if isinstance(argument, ctypes._SimpleCData):
            kind, size = _CTYPES_KINDS.get(argument._type_, ""), ctypes.sizeof(argument)  # type: ignore[attr-defined]
            return self._scalar_code(index, argument, kind, size), _value_of
        if any(base.__name__ == "generic" for base in type(argument).__mro__):  # A NumPy scalar.
            kind = argument.dtype.kind
            code = self._scalar_code(index, argument, kind, argument.dtype.itemsize)
            return code, float if kind == "f" else int
        if isinstance(argument, int | float):
            return self._untyped_number(index, argument, parameter)
        return "P", None

    def _allow_structures(self, index: int, argument: Any) -> None:
        subject = f"{self._label(index)} is a {type(argument).__name__}, which cannot go by value"
        if self._openmp:
            raise ArgumentError(
                f"{subject} to a target region",
                remedy="map an array that holds it",
            )
        if Feature.STRUCTS not in self._context.backend.features:
            raise ArgumentError(
                f"{subject} on {self._context.device}",
                remedy="use a GPU, or a simulated one that executes the GPU's image; or change "
                "the kernel to take a pointer",
            )

    def _scalar_code(self, index: int, argument: Any, kind: str, size: int) -> str:
        if code := _CODES.get(kind, {}).get(size):
            return code
        raise ArgumentError(
            f"{self._label(index)} is a {type(argument).__name__}, which cannot go by value",
            remedy="pass an integer or a float of up to 64 bits, or a record or structure",
        )

    def _untyped_number(
        self, index: int, number: int | float, parameter: Parameter
    ) -> tuple[str, Convert]:
        label, size = self._label(index), parameter.size or 0
        # Where the image states only a size, the number's own type gives the kind.
        is_float = parameter.kind == "any" and isinstance(number, float)
        if (is_float or parameter.kind == "float") and size in _CODES["f"]:
            return _CODES["f"][size], _fitting_float(label, _CODES["f"][size])
        is_int = parameter.kind in ("int", "word", "any") and isinstance(number, int)
        if is_int and size in _CODES["u"]:
            return _CODES["u"][size], _fitting_int(label, 8 * size)
        if parameter.kind in ("pointer", "int", "word", "struct", "any"):
            raise self._mismatch(index, f"the Python {type(number).__name__} {number!r}", parameter)
        example = "float32" if isinstance(number, float) else "int32"
        raise ArgumentError(
            f"{label} is the Python {type(number).__name__} {number!r}, whose C type is ambiguous",
            remedy=f"say which, as in numpy.{example}({number!r}) or a ctypes scalar",
        )

    def _match(self, index: int, argument: Any, code: str, parameter: Parameter) -> None:
        kind = "pointer" if code == "P" else "float" if code in "efd" else "int"
        size = struct.calcsize(code)
        accepted = _ACCEPTED.get(parameter.kind or "", (kind,))
        if kind not in accepted or parameter.size not in (None, size):
            given = f"a {type(argument).__name__} ({_spelt(Parameter(kind, size))})"  # type: ignore[arg-type]
            raise self._mismatch(index, given, parameter)

    def _mismatch(self, index: int, given: str, parameter: Parameter) -> ArgumentError:
        wanted = "a mapped array or a Buffer" if parameter.kind == "pointer" else "that type"
        return ArgumentError(
            f"{self._label(index)} is {given}, but the kernel takes {_spelt(parameter)}",
            remedy=f"pass {wanted}",
        )

    def _label(self, index: int) -> str:
        return f"argument {index + 1} of {self._kernel.name}"


def extent(name: str, value: Any, unset: tuple[int, int, int]) -> tuple[int, int, int]:
    """Return `groups` or `group_size` in three dimensions."""
    if value is None:
        return unset
    if type(value) is int and 0 < value < 1 << 32:
        return value, 1, 1
    try:
        sizes = [operator.index(v) for v in (value if isinstance(value, Sequence) else [value])]
    except TypeError:
        sizes = []
    x, y, z = [*sizes, 1, 1, 1][:3]
    if not (1 <= len(sizes) <= 3 and all(0 < s < 1 << 32 for s in sizes) and x * y * z < 1 << 63):
        raise ArgumentError(
            f"{name} is {value!r}",
            remedy="pass one to three integers from 1 to 2**32 - 1, with a product under 2**63",
        )
    return x, y, z


def byte_count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 1 << 32:
        raise ArgumentError(f"{name} is {value!r}", remedy="pass a number of bytes under 2**32")
    return int(value)


def _spelt(parameter: Parameter) -> str:
    if parameter.kind == "pointer":
        form = "pointer"
    elif parameter.kind == "word":
        form = "pointer or int64"
    elif parameter.kind in ("struct", "any"):
        form = f"{'a struct of ' * (parameter.kind == 'struct')}{parameter.size} bytes"
    elif parameter.kind and parameter.size:
        form = f"{parameter.kind}{8 * parameter.size}"
    else:
        form = parameter.kind or (f"{parameter.size} bytes" if parameter.size else "a value")
    return f"{form} {parameter.name}".rstrip()


def _widened(code: str, convert: Convert) -> Convert:
    """OpenMP passes a scalar as its bits, in the low end of a 64-bit integer."""
    pack = struct.Struct(code).pack
    return lambda scalar: int.from_bytes(pack(convert(scalar)), "little")


def integer_range(bits: int, signed: bool | None) -> tuple[int, int]:
    """Signatures rarely tell signed from unsigned, and then either reading will do."""
    least = 0 if signed is False else -(1 << bits - 1)
    return least, (1 << bits - bool(signed)) - 1


def _fitting_int(label: str, bits: int) -> Convert:
    least, most = integer_range(bits, None)

    def convert(number: int) -> int:
        if not least <= number <= most:
            raise ArgumentError(f"{label} is {number}, which does not fit in {bits} bits")
        return number % (1 << bits)

    return convert


def _within_sign(label: str, parameter: Parameter, convert: Convert) -> Convert:
    bits = 8 * (parameter.size or 8)
    least, most = integer_range(bits, parameter.signed)
    kind = f"{'int' if parameter.signed else 'uint'}{bits}"

    def checked(argument: Any) -> Any:
        number = int(getattr(argument, "value", argument))
        if not least <= number <= most:
            raise ArgumentError(
                f"{label} is {number}, which does not fit in {bits} bits as the kernel's {kind}",
                remedy=f"pass a number from {least} to {most}, or widen the parameter",
            )
        return convert(argument)

    return checked


def _fitting_float(label: str, code: str) -> Convert:
    pack = struct.Struct("<" + code).pack

    def convert(number: float) -> float:
        try:
            pack(number)
        except (OverflowError, struct.error):
            raise ArgumentError(f"{label} is {number}, which is too large for its type") from None
        return float(number)

    return convert
