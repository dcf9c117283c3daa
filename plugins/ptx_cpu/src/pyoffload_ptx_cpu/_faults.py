"""Puts the fault of a launch into words."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyoffload.errors import KernelError, OffloadError, OutOfMemoryError
from pyoffload.rtl import MemoryFault, StrictBackend
from pyoffload_ptx_cpu._native import ffi, library
from pyoffload_ptx_cpu._translation.kernel import Description
from pyoffload_ptx_cpu._translation.layout import Site

_NULL_REACH = 64 << 10
_POISONED_HALF = int.from_bytes(StrictBackend.POISON, "little")
_EVERY_THREAD = "make every thread that it waits for reach it, or exit"


class MisalignedAccess(KernelError):
    """An address was not a multiple of the size of its access."""


class AssertionFailure(KernelError):
    """A kernel's `assert` failed."""


def plain_name(symbol: str) -> str:
    """Return ``tile`` for the mangled name of a static or shared variable inside a function."""
    if symbol.startswith("_Z"):
        for found in re.finditer(r"E([1-9][0-9]{0,2})(?=(\w+))", symbol):
            name, rest = found[2][: int(found[1])], found[2][int(found[1]) :]
            if len(name) == int(found[1]) and re.fullmatch(r"(_\d+_?)?", rest):
                return name
    return symbol


def _signed(value: int) -> int:
    return value - (value >> 63 << 64)


def _index(values: Sequence[int]) -> str:
    return f"({', '.join(map(str, values))})"


class Diagnosis:
    """`variables` has the module's variables by address, and `source_of` finds a site's line."""

    def __init__(
        self,
        fault: Any,
        description: Description,
        variables: Mapping[int, str],
        source_of: Callable[[Site], str],
    ) -> None:
        self._fault, self._description = fault, description
        self._variables, self._source_of = variables, source_of
        self._who = f"thread {_index(fault.thread)} of block {_index(fault.block)}"

    def error(self, time_limit: float | None) -> OffloadError:
        c, fault = library(), self._fault
        if fault.cause == c.PTX_NO_MEMORY:
            return OutOfMemoryError(
                "there is no room for the local memory of a block", remedy="use smaller blocks"
            )
        limit = f"passed the time limit of {time_limit or 0:g} s"
        endless = "look for a loop that never ends, or raise the limit"
        if fault.cause == c.PTX_NO_FAULT:  # It was stopped between two blocks.
            return KernelError(f"it {limit}", remedy=endless)
        if fault.cause in (c.PTX_BAD_ACCESS, c.PTX_MISALIGNED):
            return self._bad_access()
        where = self._where(self._description.sites[fault.site])
        text, value = ffi.string(fault.text).decode(errors="replace"), fault.value
        if fault.cause == c.PTX_ASSERTION:
            return AssertionFailure(f"{self._who} failed the assertion {text} {where}")
        other = self._other()
        count = f" for {value >> 16} threads" if value >> 16 else ""
        freed = "was already freed" if fault.near.freed else "did not come from the kernel's malloc"
        event, remedy = {
            c.PTX_STOPPED: (f"{limit} {where}", endless),
            c.PTX_TRAP: (f"ran a trap {where}", ""),
            c.PTX_BAD_FREE: (f"freed {value:#x} {where}, which {freed}", "free each block once"),
            c.PTX_BAD_CALL: (
                f"called {value:#x} {where}, which is no such function of this image",
                "take the function's address on the device, and construct objects with virtual "
                "functions there",
            ),
            c.PTX_BAD_BRANCH: (f"took branch {value} {where}, which its table lacks", ""),
            c.PTX_BAD_FORMAT: (
                f"gave printf the conversion {text!r} {where}",
                "use one of c, d, i, o, u, x, X, p, s, a, A, e, E, f, F, g and G",
            ),
            c.PTX_BAD_BARRIER: (f"named barrier {value} {where}", "use barriers 0 to 15"),
            c.PTX_BAD_MASK: (
                f"left itself out of the mask {value:#010x} {where}",
                "name every lane that runs the instruction",
            ),
            c.PTX_STUCK_AT_BARRIER: (
                f"waits{count} at barrier {value & 0xFFFF} {where}, which cannot complete{other}",
                _EVERY_THREAD,
            ),
            c.PTX_STUCK_IN_WARP: (
                f"waits for the lanes {value:#010x} {where}, which cannot all come{other}",
                _EVERY_THREAD,
            ),
            c.PTX_STACK_OVERFLOW: (f"overflowed its stack {where}", "recurse or allocate less"),
        }[fault.cause]
        return KernelError(f"{self._who} {event}", remedy=remedy)

    def _where(self, site: Site) -> str:
        if source := self._source_of(site):
            return f"at {source} (PTX line {site.line})"
        return f"at PTX line {site.line}, in {site.function}"

    def _other(self) -> str:
        if not self._fault.has_other:
            return ""
        where = self._where(self._description.sites[self._fault.other_site])
        return f": thread {_index(self._fault.other_thread)} waits {where}"

    def _culprit(self) -> tuple[Site, int]:
        """Of the accesses that were checked together, return the first bad one and its address."""
        fault, sites = self._fault, self._description.sites
        together = [site for site in sites[fault.site :] if site.leader == fault.site]
        together = together or [sites[fault.site]._replace(verb="read", size=1)]  # In printf.
        base = fault.value - min(site.offset for site in together)
        for site in together:
            if (
                not 0
                <= _signed((base + site.offset - fault.near.begin) % (1 << 64))
                <= fault.near.size - site.size
            ):
                return site, (base + site.offset) % (1 << 64)
        return together[0], (base + together[0].offset) % (1 << 64)

    def _bad_access(self) -> KernelError:
        c, fault, near = library(), self._fault, self._fault.near
        site, address = self._culprit()
        byte = _signed((address - near.begin) % (1 << 64))
        access = f"{self._who} {site.verb} {site.size} byte{'s' * (site.size > 1)}"
        where, name = self._where(site), self._name()
        if fault.cause == c.PTX_MISALIGNED:
            return MisalignedAccess(
                f"{access} at a misaligned address {where}: byte {byte} of {name or 'a buffer'}",
                remedy=f"align the data to {site.size} bytes, or access it in smaller parts",
            )
        if name:
            whole = f"{name}, which has {near.size} bytes"
            dynamic = (
                fault.space == c.PTX_SHARED and near.begin == self._description.shared[-1].offset
            )
            remedy = "correct the index" + ", or launch with more group_memory" * dynamic
            return KernelError(
                f"{access} out of bounds {where}: byte {byte} of {whole}", remedy=remedy
            )
        event = f"{access} at {address:#x} {where}"
        if near.begin:
            allocation = range(near.begin, near.begin + near.size)
            what = (
                f"{near.size} bytes from malloc"
                if near.kind == c.PTX_HEAP
                else f"an allocation of {near.size} bytes"
            )
            return MemoryFault(
                f"{event}, which is byte {byte} of {what}{' that was freed' * near.freed}",
                address=address,
                kind="freed" if near.freed else "out_of_bounds",
                allocation=allocation,
            )
        if abs(_signed(address)) < _NULL_REACH:
            return MemoryFault(f"{event}, through a null pointer", address=address, kind="null")
        if abs((address >> 32) - _POISONED_HALF) < 16:
            cause = f"{event}, through a pointer that it read from uninitialised device memory"
            return MemoryFault(cause, address=address, kind="poisoned")
        return MemoryFault(f"{event}, which is not global memory of this device", address=address)

    def _name(self) -> str:
        """Name what the access was in or beside, unless that is an allocation."""
        c, space, begin = library(), self._fault.space, self._fault.near.begin
        if space == c.PTX_SHARED:
            *static, dynamic = self._description.shared
            for variable in static:
                if variable.offset == begin:
                    return f"the shared variable {plain_name(variable.name)}"
            return f"the dynamic shared memory {plain_name(dynamic.name)}".rstrip()
        if space != c.PTX_GLOBAL:
            return "its own local memory" if space == c.PTX_LOCAL else "the kernel's parameters"
        name = None if self._fault.near.freed else self._variables.get(begin)
        return f"the variable {plain_name(name)}" if name else ""


def bad_copy(address: int, size: int, near: Any) -> MemoryFault:
    """Explain why the host cannot copy or fill that range. `near` is the allocation around it."""
    event = f"a copy of {size} bytes at {address:#x}"
    if not near.begin:
        return MemoryFault(f"{event} is not in memory of this device", address=address)
    allocation = range(near.begin, near.begin + near.size)
    what = f"an allocation of {near.size} bytes"
    return MemoryFault(
        f"{event} is in {what} that was freed" if near.freed else f"{event} runs out of {what}",
        address=allocation.stop if address in allocation and not near.freed else address,
        kind="freed" if near.freed else "out_of_bounds",
        allocation=allocation,
    )
