"""Keeps queued copies away from the compiler's temporaries, which die before the queue runs.

libgomp queues copies of `firstprivate` values, of Fortran's descriptors, and in and out of the
scalars that hold an array's bounds. A GPU's driver forgives that, since it finishes a copy of
pageable memory before it returns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from pyoffload._native.ffi import address_of, ffi, memory_at
from pyoffload.gomp import _abi

LARGEST_SCALAR = 16

Role = Literal["data", "argument", "input", "scalar"]
"""An input is a scalar that a region only receives: GCC gives `firstprivate` the kind of copyin."""


def role_of(construct: Any, address: int, size: int) -> Role:
    """Say what a host range is to a `struct construct`, which may be null."""
    if not construct or construct.is_routine:
        return "data"
    addresses = _abi.ffi.cast("uintptr_t *", construct.addresses)
    for index in range(construct.count):
        kind, length = construct.kinds[index] & 0xFF, construct.sizes[index]
        if _abi.is_data(kind) and 0 <= address - addresses[index] < length:
            if not construct.region or length > LARGEST_SCALAR or size != length:
                return "data"
            return "scalar" if kind & _abi.FROM else "input"
    return "argument"


class Staged:
    """A copy of some host bytes, as they were when their construct was queued."""

    def __init__(self, host: int, size: int) -> None:
        self.host = memory_at(host, size)
        self.value = bytearray(self.host)
        self.address = address_of(ffi.from_buffer(self.value))


class Scalars:
    """Those that are queued. One that a region copies both ways and leaves alone is not written."""

    def __init__(self) -> None:
        self._sent: dict[int, Staged] = {}
        """By device address, until the copy back is queued."""
        self._written: dict[int, bytes] = {}
        """By host address, what the latest copy back has stored."""

    def send(self, host: int, size: int, returns_from: int) -> tuple[Staged, Callable[[], None]]:
        """Return what to copy from, and what to call before: an earlier region may yet write it."""
        seen = self._written.get(host)
        staged = Staged(host, size)
        if returns_from:
            self._sent[returns_from] = staged

        def catch_up() -> None:
            if (latest := self._written.get(host)) and latest is not seen and len(latest) == size:
                staged.value[:] = latest

        return staged, catch_up

    def receive(self, host: int, size: int, address: int) -> tuple[Staged, Callable[[], None]]:
        """Return what to copy to, and what to call afterwards."""
        sent, staged = self._sent.pop(address, None), Staged(host, size)

        def store() -> None:
            if sent is None or staged.value != sent.value:
                staged.host[:] = staged.value
                self._written[host] = bytes(staged.value)

        return staged, store

    def forget(self) -> None:
        """Call when no queue has work."""
        self._written.clear()
