"""What a CPU image exports and imports."""

from __future__ import annotations

from pyoffload.rtl import Elf

OPENMP_PREFIX = "__omp_offloading_"
# pyoffload_kernel.h exports two strings beside each grid kernel.
TYPES_SUFFIX = "_pyoffload_types"
PARAMETERS_SUFFIX = "_pyoffload_parameters"

_DATA, _FUNCTION, _INDIRECT_FUNCTION = 1, 2, 10


class Exports:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        symbols = list(elf.symbols(dynamic=True))
        defined = [s for s in symbols if s.section and s.binding]
        self.imports = {s.name for s in symbols if not s.section}
        self.functions = {s.name for s in defined if s.type in (_FUNCTION, _INDIRECT_FUNCTION)}
        self.variables = {s.name: s for s in defined if s.type == _DATA}

    def text(self, name: str) -> str | None:
        """Return the value of the constant string `name`, or None."""
        symbol = self.variables.get(name)
        if symbol is None or symbol.section >= len(self._elf.sections):
            return None
        section = self._elf.sections[symbol.section]
        start = symbol.value - section.address
        return bytes(section.data[start : start + symbol.size - 1]).decode(errors="replace")


def kernel_names(data: memoryview) -> list[str]:
    """Return the OpenMP regions and grid kernels. Nothing marks a plain function as a kernel."""
    exports = Exports(Elf(data))
    return [
        name
        for name in exports.functions
        if name.startswith(OPENMP_PREFIX) or name + TYPES_SUFFIX in exports.variables
    ]
