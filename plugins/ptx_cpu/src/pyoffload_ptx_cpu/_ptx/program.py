"""The texts of one image, linked by name."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

from pyoffload_ptx_cpu._ptx.parser import Unit, is_defined, parse_body
from pyoffload_ptx_cpu._ptx.records import Body, Function, Instruction, Name, Scope, Variable


class Program:
    def __init__(self, texts: Sequence[str]) -> None:
        self.digest = hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()
        self._linked = Scope()
        self.units = [Unit(text, self._linked) for text in texts]
        self.unit_of = {
            item: unit
            for unit in self.units
            for item in unit.definitions
            if unit.scope.find(item.name) is item  # A weak definition may have lost to another.
        }
        self.definitions = list(self.unit_of)
        """The variables and functions. A compiled kernel refers to one by its place here."""
        self._bodies: dict[Function, Body] = {}
        self._address_taken: list[Function] | None = None

    def find(self, name: str) -> Variable | Function | None:
        """Return what the host knows by `name`: a public definition, or else a private one."""
        for scope in (self._linked, *(unit.scope for unit in self.units)):
            found = scope.names.get(name)
            if isinstance(found, Variable | Function) and is_defined(found):
                return found
        return None

    def body(self, function: Function) -> Body:
        if function not in self._bodies:
            self._bodies[function] = parse_body(function, self.unit_of[function].text)
        return self._bodies[function]

    def instructions(self, function: Function) -> Iterator[Instruction]:
        return (s for s in self.body(function).statements if isinstance(s, Instruction))

    def address_taken(self) -> list[Function]:
        """Return the functions that an indirect call could reach. This parses the whole program."""
        if self._address_taken is None:
            self._address_taken = self._find_address_taken()
        return self._address_taken

    def _find_address_taken(self) -> list[Function]:
        named: set[object] = set()
        for item, unit in self.unit_of.items():
            if isinstance(item, Variable):
                named.update(unit.scope.find(each.target.text) for each in item.relocations)
                continue
            for instruction in self.instructions(item):
                if instruction.opcode in ("mov", "cvta"):
                    names = (o.text for o in instruction.operands[1:] if isinstance(o, Name))
                    named.update(map(instruction.scope.find, names))
        functions = (item for item in self.definitions if isinstance(item, Function))
        return [function for function in functions if function in named and not function.is_kernel]
