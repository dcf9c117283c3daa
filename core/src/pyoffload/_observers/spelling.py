"""Spells the clauses and directives that advice names, in the language of the program.

All advice gets its code from here. Another language is a subclass of `Syntax`, and a line in
`syntax_of`. Map types and directions are given by OpenMP's names.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyoffload._device.caller import (
    FortranLocation,
    FortranOpenAccLocation,
    Location,
    OpenAccLocation,
)


class Syntax:
    """OpenMP in C and C++."""

    has_sections = True
    """Whether the program names the part of an array that it maps."""
    wait = "taskwait"
    """What waits for the work that was started without waiting."""
    always = "always"
    untranslated = "is_device_ptr or firstprivate"
    """The ways of passing an address that leave it as it is."""

    def variable(self, expression: str) -> str:
        """Drop the section from an expression such as ``s.data[0:n]``."""
        return re.sub(r"(\[[^\[\]]*:[^\[\]]*\])+$", "", expression)

    def section(self, variable: str) -> str:
        """All that `variable` points to, whose length only the reader knows."""
        return f"{variable}[0:<length>]"

    def member(self, variable: str, member: str) -> str:
        return f"{variable}.{member}"

    def clause(self, map_type: str, what: str) -> str:
        """`map_type` is to, from, tofrom, alloc, release, or "" for whichever it has now."""
        return f"map({map_type}: {what})" if map_type else f"map({what})"

    def region(self, map_type: str, what: str) -> str:
        """What keeps data mapped around several kernels."""
        return f"target data {self.clause(map_type, what)}"

    def joint_region(self, parts: Sequence[tuple[str, str]]) -> str:
        """One region with a clause for each map type and its variables."""
        return " ".join([self.region(*parts[0]), *(self.clause(*part) for part in parts[1:])])

    def unmap(self, map_type: str, what: str) -> str:
        """What ends a mapping that has no region."""
        return f"target exit data {self.clause(map_type, what)}"

    def update(self, direction: str, what: str) -> str:
        return f"target update {direction}({what})"

    def device_address(self, what: str) -> str:
        """What gives the host the address of a device copy."""
        return f"use_device_ptr({what})"

    def device_function(self, name: str) -> str:
        """What gives the device its own copy of a function."""
        return f"declare target enter({name})"


class FortranSyntax(Syntax):
    """OpenMP in Fortran."""

    untranslated = "is_device_ptr, has_device_addr or firstprivate"

    def variable(self, expression: str) -> str:
        """Drop the section from an expression such as ``f%v(:,1:size(w))``."""
        depth = 0
        for index in reversed(range(len(expression) * expression.endswith(")"))):
            depth += (expression[index] == ")") - (expression[index] == "(")
            if not depth:
                return expression[:index] if ":" in expression[index:] else expression
        return expression

    def section(self, variable: str) -> str:
        return f"{variable}(<first>:<last>)"

    def member(self, variable: str, member: str) -> str:
        return f"{variable}%{member}"

    def device_address(self, what: str) -> str:
        return f"use_device_addr({what})"


class OpenAccSyntax(Syntax):
    """OpenACC in C and C++."""

    wait = "acc wait"
    untranslated = "deviceptr or firstprivate"
    _CLAUSES = (("to", "copyin"), ("from", "copyout"), ("alloc", "create"), ("release", "delete"))

    def clause(self, map_type: str, what: str) -> str:
        return f"{dict(self._CLAUSES).get(map_type, 'copy')}({what})"

    def region(self, map_type: str, what: str) -> str:
        return f"acc data {self.clause(map_type, what)}"

    def unmap(self, map_type: str, what: str) -> str:
        return f"acc exit data {'copyout' if map_type == 'from' else 'delete'}({what})"

    def update(self, direction: str, what: str) -> str:
        return f"acc update {'device' if direction == 'to' else 'self'}({what})"

    def device_address(self, what: str) -> str:
        return f"host_data use_device({what})"

    def device_function(self, name: str) -> str:
        return f"acc routine({name})"


class FortranOpenAccSyntax(OpenAccSyntax, FortranSyntax):
    """OpenACC in Fortran."""


class PythonSyntax(Syntax):
    has_sections = False
    wait = "queue.synchronize()"
    untranslated = "an integer or a ctypes pointer"

    def section(self, variable: str) -> str:
        return variable

    def clause(self, map_type: str, what: str) -> str:
        return f"{'from_' if map_type == 'from' else map_type or 'tofrom'}=[{what}]"

    def region(self, map_type: str, what: str) -> str:
        return f"with device.map({self.clause(map_type, what)})"

    def joint_region(self, parts: Sequence[tuple[str, str]]) -> str:
        return f"with device.map({', '.join(self.clause(*part) for part in parts)})"

    def unmap(self, map_type: str, what: str) -> str:
        return f"device.unmap({self.clause(map_type, what)})"

    def update(self, direction: str, what: str) -> str:
        return f"device.update({self.clause(direction, what)})"

    def device_address(self, what: str) -> str:
        return f"device.mapped({what}).address"

    def device_function(self, name: str) -> str:
        return f"library.symbol({name!r})"


C, FORTRAN, PYTHON = Syntax(), FortranSyntax(), PythonSyntax()
OPENACC, FORTRAN_OPENACC = OpenAccSyntax(), FortranOpenAccSyntax()


def syntax_of(location: Location) -> Syntax:
    """Return the language of the construct or call at `location`."""
    if isinstance(location, OpenAccLocation):
        return FORTRAN_OPENACC if isinstance(location, FortranOpenAccLocation) else OPENACC
    if isinstance(location, FortranLocation):
        return FORTRAN
    # Only compiled code has a return address, and only Python has a line without one.
    return PYTHON if location.file and not location.address else C
