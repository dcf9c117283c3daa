"""What a strict backend and the core tell each other about bad uses of memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from pyoffload._images.elf import Elf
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

    def view(self, address: int, size: int) -> int | None:
        """Return where this process can read a live device range. See `Feature.VIEWS`."""
        return None

    def watch_accesses(
        self, library: str, settings: bytes, saw_overrun: Callable[[], bool]
    ) -> bool:
        """Load the core's hooks where instrumented CPU images will find them, and say so.

        `settings` goes into the library's variable `pyoffload_settings`. No page may hold two
        allocations. Once `saw_overrun()`, the hooks have reported a write just outside one.
        """
        return False

    def code_at(self, address: int) -> tuple[Elf, int] | None:
        """Return the loaded image that holds an instruction, and its address in that file."""
        return None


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
