"""What a strict backend and the core tell each other about bad uses of memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from pyoffload.errors import KernelError
from pyoffload.rtl._backend import Backend, MemoryKind, PoolLimits


class StrictBackend(Backend):
    """A device that catches bad accesses, and raises MemoryFault for them."""

    POISON = (0x7FFA7FAD).to_bytes(4, "little")
    """What `allocate` repeats over new memory, and the core looks for in copies to the host.

    It is a NaN in every floating-point format, and no valid address.
    """

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        # A pool would hide the end of each allocation, and its release.
        return PoolLimits(largest=0)

    def narrow(self, address: int, padding: int) -> None:
        """Treat the first `padding` bytes of a new allocation as out of bounds."""


class MemoryFault(KernelError):
    """A bad access. The core adds the variable and the clause that would fix it.

    Where `address` lies is its `kind`: "unmapped" is outside the device, "null" is near 0,
    "out_of_bounds" is beside `allocation`, and "freed" is in what was `allocation`. "poisoned"
    means that the pointer itself came from memory that nothing had written.

    `name_pointer` takes a variable's name and a byte offset in what it is or points to. It
    returns the expression for the pointer stored there, such as ``s.data``, or None.
    """

    def __init__(
        self,
        cause: str,
        *,
        address: int = 0,
        kind: Literal["unmapped", "null", "out_of_bounds", "freed", "poisoned"] = "unmapped",
        allocation: range | None = None,
        name_pointer: Callable[[str, int], str | None] | None = None,
        remedy: str = "",
    ) -> None:
        super().__init__(cause, remedy=remedy)
        self.address = address
        self.kind = kind
        self.allocation = allocation
        self.name_pointer = name_pointer
