"""What a strict backend reports when a kernel touches memory that it may not."""

from __future__ import annotations

from pyoffload.errors import KernelError


class MemoryFault(KernelError):
    """A bad access. The core adds the variable and the clause that would fix it."""

    def __init__(self, cause: str, *, address: int) -> None:
        super().__init__(cause)
        self.address = address
