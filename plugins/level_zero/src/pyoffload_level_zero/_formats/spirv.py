"""Reads a SPIR-V module and checks its structure, since some drivers exit on a damaged one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pyoffload.errors import FormatError
from pyoffload.rtl import cached_property

MAGIC = b"\x03\x02\x23\x07"
_HEADER_WORDS = 5

_OP_NAME = 5
_OP_LINE = 8
_OP_MEMORY_MODEL = 14
_OP_ENTRY_POINT = 15
_OP_CAPABILITY = 17
_OP_TYPE_INT = 21
_OP_TYPE_FLOAT = 22
_OP_TYPE_POINTER = 32
_OP_FUNCTION = 54
_OP_FUNCTION_PARAMETER = 55
_OP_FUNCTION_END = 56
_OP_FUNCTION_CALL = 57
_OP_VARIABLE = 59
_OP_DECORATE = 71
_OP_LABEL = 248
_OP_RETURN = 253
_OP_NO_LINE = 317
_OP_TYPE_UNTYPED_POINTER = 4417
_OP_UNTYPED_VARIABLE = 4418
_OP_FUNCTION_POINTER = 5600

# The instructions that are read here, each with the fewest operands that it can have.
_STRUCTURE = {
    _OP_MEMORY_MODEL: 2,
    _OP_ENTRY_POINT: 3,
    _OP_CAPABILITY: 1,
    _OP_FUNCTION: 4,
    _OP_FUNCTION_END: 0,
    _OP_FUNCTION_CALL: 3,
    _OP_VARIABLE: 3,
    _OP_DECORATE: 2,
    _OP_UNTYPED_VARIABLE: 3,
    _OP_FUNCTION_POINTER: 3,
}
_SIGNATURES = {
    _OP_NAME: 2,
    _OP_TYPE_INT: 3,
    _OP_TYPE_FLOAT: 2,
    _OP_TYPE_POINTER: 3,
    _OP_TYPE_UNTYPED_POINTER: 2,
    _OP_FUNCTION: 4,
    _OP_FUNCTION_PARAMETER: 2,
}
_NO_EFFECT = {_OP_FUNCTION_PARAMETER, _OP_LABEL, _OP_LINE, _OP_NO_LINE, _OP_RETURN}

_KERNEL_MODEL = 6
_LINKAGE_ATTRIBUTES = 41
_IMPORT = 1
_WORKGROUP_STORAGE = 4
_FUNCTION_STORAGE = 7
_ADDRESSING = {1: "spirv32", 2: "spirv64"}
_OPENCL_MEMORY = 2

KERNEL = 6
FLOAT16 = 9
FLOAT64 = 10
INT64_ATOMICS = 12
IMAGE_BASIC = 13

ParameterKind = Literal["pointer", "int", "float", "local", "aggregate"]
"""local: a pointer to group memory. aggregate: a structure, vector, image or sampler."""


class KernelParameter(NamedTuple):
    kind: ParameterKind | None
    size: int | None
    name: str = ""
    element: str = ""
    """Known only for floats: compilers spell the pointer to any other type as one to integers."""


class Requirements(NamedTuple):
    """What a module asks of a device."""

    version: tuple[int, int]
    arch: str
    """The addressing model: spirv64, spirv32 or logical."""
    opencl_memory_model: bool
    capabilities: frozenset[int]
    imports: frozenset[str] = frozenset()
    exports: frozenset[str] = frozenset()


class Spirv:
    """A module whose instructions all fit, and that defines everything that it refers to."""

    def __init__(self, data: memoryview) -> None:
        if len(data) % 4 or len(data) < 4 * _HEADER_WORDS or data[:4] != MAGIC:
            raise FormatError(f"{len(data)} bytes are not a SPIR-V header and whole 32-bit words")
        self.data = data
        """The module, without any padding after it."""
        self.imports: set[str] = set()
        self.exports: set[str] = set()
        self._exported_functions: set[str] = set()
        self._kernels: dict[str, int] = {}
        self.requirements = self._read_structure()

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(sorted(self._kernels))

    @property
    def functions(self) -> set[str]:
        """The exported functions, but for kernels and the copy that clang makes of each."""
        copies = (f"__clang_ocl_kern_imp_{name}" for name in self._kernels)
        return self._exported_functions.difference(self._kernels, copies)

    def parameters(self, kernel: str) -> list[KernelParameter] | None:
        """Return the parameters of `kernel`, or None if there is no such kernel."""
        return self._signatures.get(self._kernels.get(kernel, 0))

    def is_empty(self, kernel: str) -> bool:
        """Return whether `kernel` only returns."""
        return self._kernels.get(kernel) in self._empty_functions

    def _instructions(
        self, wanted: dict[int, int], *, others: bool = False
    ) -> Iterator[tuple[int, memoryview]]:
        """Yield the opcode and operands of each instruction that `wanted` lists, or of all."""
        words = self.data.cast("I")
        position, end = _HEADER_WORDS, len(words)
        while position < end:
            first = words[position]
            following = position + (first >> 16)
            if not position < following <= end:
                if any(words[position:]):
                    problem = "has no length" if following == position else "is cut short"
                    raise FormatError(f"the SPIR-V instruction at byte {4 * position} {problem}")
                self.data = self.data[: 4 * position]
                return
            if (opcode := first & 0xFFFF) in wanted:
                if following - position <= wanted[opcode]:
                    raise FormatError(f"the SPIR-V instruction at byte {4 * position} is too short")
                yield opcode, words[position + 1 : following]
            elif others:
                yield opcode, words[position + 1 : following]
            position = following

    def _read_structure(self) -> Requirements:
        capabilities: set[int] = set()
        models = None
        defined: set[int] = set()
        needed: dict[int, str] = {}
        in_function = False
        for opcode, operands in self._instructions(_STRUCTURE):
            if opcode == _OP_DECORATE:
                if operands[1] == _LINKAGE_ATTRIBUTES:
                    name = needed[operands[0]] = _text(operands[2:-1])
                    (self.imports if operands[-1] == _IMPORT else self.exports).add(name)
            elif opcode in (_OP_VARIABLE, _OP_UNTYPED_VARIABLE):
                defined.add(operands[1])
            elif opcode in (_OP_FUNCTION_CALL, _OP_FUNCTION_POINTER):
                needed.setdefault(operands[2], "a function that it uses")
            elif opcode in (_OP_FUNCTION, _OP_FUNCTION_END):
                if in_function == (opcode == _OP_FUNCTION):
                    raise FormatError("the starts and ends of the SPIR-V functions do not pair up")
                if in_function := opcode == _OP_FUNCTION:
                    defined.add(operands[1])
                    if needed.get(operands[1]) in self.exports:
                        self._exported_functions.add(needed[operands[1]])
            elif opcode == _OP_CAPABILITY:
                capabilities.add(operands[0])
            elif opcode == _OP_ENTRY_POINT:
                name = needed[operands[1]] = _text(operands[2:])
                if operands[0] == _KERNEL_MODEL:
                    self._kernels[name] = operands[1]
            else:
                models = _ADDRESSING.get(operands[0], "logical"), operands[1] == _OPENCL_MEMORY
        if in_function:
            raise FormatError("the SPIR-V module is cut short inside a function")
        if models is None:
            raise FormatError("the SPIR-V module has no memory model")
        if absent := needed.keys() - defined:
            raise FormatError(f"the SPIR-V module is cut short: it lacks {needed[min(absent)]}")
        linkage = frozenset(self.imports), frozenset(self.exports)
        return Requirements(
            (self.data[6], self.data[5]), *models, frozenset(capabilities), *linkage
        )

    @cached_property
    def _empty_functions(self) -> set[int]:
        empty, candidate = set(), None
        for opcode, operands in self._instructions(_STRUCTURE, others=True):
            if opcode == _OP_FUNCTION_END and candidate:
                empty.add(candidate)
            if opcode not in _NO_EFFECT:
                candidate = operands[1] if opcode == _OP_FUNCTION else None
        return empty

    @cached_property
    def _signatures(self) -> dict[int, list[KernelParameter]]:
        names: dict[int, str] = {}
        types: dict[int, KernelParameter] = {}
        signatures: dict[int, list[KernelParameter]] = {}
        parameters: list[KernelParameter] = []
        aggregate = KernelParameter("aggregate", None)
        for opcode, operands in self._instructions(_SIGNATURES):
            if opcode == _OP_NAME:
                names[operands[0]] = _text(operands[1:])
            elif opcode == _OP_TYPE_INT:
                types[operands[0]] = KernelParameter("int", operands[1] // 8)
            elif opcode == _OP_TYPE_FLOAT:
                types[operands[0]] = KernelParameter("float", operands[1] // 8)
            elif opcode == _OP_FUNCTION:
                parameters = signatures[operands[1]] = []
            elif opcode == _OP_FUNCTION_PARAMETER:
                parameter = types.get(operands[0], aggregate)
                parameters.append(parameter._replace(name=names.get(operands[1], "")))
            elif operands[1] == _WORKGROUP_STORAGE:
                types[operands[0]] = KernelParameter("local", None)
            elif operands[1] != _FUNCTION_STORAGE:  # Such a pointer is a structure by value.
                pointee = types.get(operands[2] if opcode == _OP_TYPE_POINTER else 0, aggregate)
                element = f"float{8 * (pointee.size or 0)}" if pointee.kind == "float" else ""
                types[operands[0]] = KernelParameter("pointer", 8, element=element)
        return signatures


def _text(words: memoryview) -> str:
    text, terminator, _ = words.tobytes().partition(b"\0")
    if not terminator:
        raise FormatError("a name in the SPIR-V module has no end")
    return text.decode(errors="replace")
