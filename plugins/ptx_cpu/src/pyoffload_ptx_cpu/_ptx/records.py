"""What the parser makes of PTX, and the two ways in which PTX is turned down."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pyoffload.errors import FormatError, UnavailableError

BITS = {
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(["f16", "bf16"], 16),
    **dict.fromkeys(["f16x2", "bf16x2", "f32"], 32),
    "f64": 64,
    "b128": 128,
    "pred": 8,
}

_NUMBERED = re.compile(r"(0|[1-9][0-9]{0,9})\Z")


def malformed(line: int, problem: str) -> FormatError:
    return FormatError(f"PTX line {line}: {problem}", remedy="see what ptxas says of it")


def unsupported(line: int, what: str) -> UnavailableError:
    return UnavailableError(
        f"PTX line {line}: {what} cannot be executed on a CPU",
        remedy="run this kernel on a GPU, or execute a CPU image with --execute cpu",
    )


class Name(NamedTuple):
    text: str
    offset: int = 0


class Number(NamedTuple):
    value: int
    float_bits: int = 0
    """32 or 64 if `value` is the bits of a float."""


class Group(NamedTuple):
    """Operands in ``{}``, ``[]`` or ``()``, two joined by ``|``, or one after ``!``."""

    mark: str
    items: tuple[Operand, ...]


Operand = Name | Number | Group


class Relocation(NamedTuple):
    """`size` bytes of an initial value that are an address, shifted right by `shift` bits."""

    position: int
    size: int
    target: Name
    shift: int


@dataclass(eq=False)
class Variable:
    name: str
    line: int
    space: str
    type: str = ""
    """Empty for a texture, a sampler or a surface."""
    lanes: int = 1
    size: int = 0
    alignment: int = 1
    is_array: bool = False
    is_pointer: bool = False
    is_managed: bool = False
    linkage: str = ""
    count: int = 0
    """For ``%r<5>``, how many numbered variables it stands for."""
    initial: bytes = b""
    relocations: list[Relocation] = field(default_factory=list)


@dataclass(eq=False)
class Label:
    targets: tuple[str, ...] = ()
    """The labels that a ``.branchtargets`` lists."""


@dataclass(eq=False)
class Function:
    name: str
    line: int
    scope: Scope
    is_kernel: bool
    linkage: str
    results: list[Variable]
    parameters: list[Variable]
    tuning: dict[str, tuple[int, ...]]
    """Such as ``maxntid``."""
    body_start: int | None = None
    """Where its statements are in the text. They are parsed only when a kernel needs them."""
    body_line: int = 0


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: dict[str, Variable | Label | Function] = {}

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def find(self, name: str) -> Variable | Label | Function | None:
        for scope in self.outwards():
            if found := scope.names.get(name) or scope._numbered(name):  # noqa: SLF001
                return found
        return None

    def _numbered(self, name: str) -> Variable | None:
        """Make ``%r3`` of ``%r<5>``, on first use."""
        for split in range(len(name.rstrip("0123456789")), len(name)):
            family = self.names.get(name[:split] + "<")
            number = _NUMBERED.match(name, split)
            if isinstance(family, Variable) and number and int(number[1]) < family.count:
                member = self.names[name] = replace(family, name=name, count=0)
                return member
        return None


class Instruction(NamedTuple):
    line: int
    scope: Scope
    guard: Operand | None
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    source: tuple[int, int] | None
    """The file's number and the line, from the last ``.loc``."""

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


class Body(NamedTuple):
    scopes: list[Scope]
    """Each after the one that encloses it."""
    statements: list[Instruction | Label]
