"""Words what the shadow memory has found. Imported only when it has found something."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pyoffload._device.caller import Location
from pyoffload._images.lines import line_at
from pyoffload._observers import host_memory
from pyoffload._observers._bindings import ffi
from pyoffload._observers.findings import Finding
from pyoffload._observers.spelling import C
from pyoffload.rtl import Backend, StrictBackend

if TYPE_CHECKING:
    from pyoffload._observers.sections import Mapped

_DEVICE_SHIFT = 48
_WARNINGS = ("perhaps_padding", "perhaps_probe", "freed")
_PUBLIC_KINDS = {
    "perhaps_padding": "never_copied",
    "left_out": "never_copied",
    "read_outside": "out_of_bounds",
    "write_outside": "out_of_bounds",
    "perhaps_probe": "stale_on_host",
    "lost": "stale_on_host",
    "read_in_flight": "in_flight",
    "write_in_flight": "in_flight",
    "freed": "freed_while_mapped",
}


def finding_of(record: Any, mapped: Mapped | None, backends: Mapping[int, Backend]) -> Finding:
    """`record` is a `struct shadow_finding`. Only a queued copy has no mapping."""
    kind = ffi.string(ffi.cast("enum shadow_kind", record.kind)).removeprefix("SHADOW_").lower()
    case = _Case(record, mapped, backends)
    message, remedy = getattr(case, kind)()
    if intent := _possible_intent(kind, mapped):
        remedy = f"unless {intent}, {remedy}"
    if not case.location.file:
        remedy += " (build with -gline-tables-only for source lines)"
    return Finding(
        _PUBLIC_KINDS.get(kind, kind),
        "warning" if intent or _may_be_harmless(kind, record, mapped) else "error",
        case.variable,
        case.location,
        message,
        remedy,
        case.written_at,
        case.mapped_at,
    )


def _possible_intent(kind: str, mapped: Mapped | None) -> str:
    """Say why the program may mean to read an old copy, if its directives give a reason."""
    if mapped is None:
        return ""
    if kind == "stale_on_device" and mapped.skipped_in:
        return f"the strided update at {mapped.skipped_in} is meant to skip it"
    if kind in ("stale_on_host", "lost") and mapped.skipped_back:
        return f"the strided update at {mapped.skipped_back} is meant to skip it"
    if kind == "lost" and mapped.is_by_defaultmap:
        return "`defaultmap` is meant to keep the host's value"
    if kind == "lost" and mapped.may_be_working_copy:
        return "the kernel is meant to work on a copy"
    return ""


def _may_be_harmless(kind: str, record: Any, mapped: Mapped | None) -> bool:
    if kind == "stale_on_device" and mapped:
        # A program may free the host's copy, reuse its memory and go on with the device's.
        return bool(record.freed_at) and not mapped.copied_nothing_in
    if kind == "left_out" and mapped:
        return _is_devices_own(record, mapped)
    return kind in _WARNINGS


def _is_devices_own(record: Any, mapped: Mapped) -> bool:
    """Kernels fill it, and may move the corners that they left out, as a halo exchange does."""
    return not (record.writer or mapped.was_sent or mapped.asks_for_return)


def locate(site: int, backends: Mapping[int, Backend]) -> Location:
    """Return the line of a site, as native/shadow.h has it."""
    device, call = site >> _DEVICE_SHIFT, site % (1 << _DEVICE_SHIFT) - 1
    if not site:
        return Location()
    if device:
        backend = backends.get(device)
        code = backend.code_at(call) if isinstance(backend, StrictBackend) else None
    else:
        code = host_memory.binary_at(call)
    file, line = (code and line_at(*code)) or ("", 0)
    return Location(file, line, "", site)


class _Case:
    """Has a method for each `enum shadow_kind`, which returns the message and the remedy."""

    def __init__(self, record: Any, mapped: Mapped | None, backends: Mapping[int, Backend]) -> None:
        self._record, self._mapped = record, mapped
        self._syntax = mapped.section.syntax if mapped else C
        self._name = mapped.name_at(record.address - record.host) if mapped else ""
        self._what = self._name or "..."
        self.variable = self._syntax.variable(self._name)
        self.location = locate(record.site, backends)
        self.written_at = locate(record.writer, backends)
        self.mapped_at = mapped.section.location if mapped else Location()
        self._freed_at = locate(record.freed_at, backends)
        self._subject = self.variable or f"the data at {record.base:#x}"
        self._byte = f"byte {record.address - record.base} of {self._subject}"

    def stale_on_device(self) -> tuple[str, str]:
        syntax, mapped = self._syntax, self._mapped
        when = f"at {self.written_at}" if self._record.writer else "before its first offload call"
        message = f"a kernel read {self._byte}, which the host changed {when} and has not copied in"
        if self._record.freed_at:
            return (
                f"{message}; that memory was freed at {self._freed_at}, while it was mapped",
                f"add `{syntax.unmap('delete', self._what)}` before it is freed",
            )
        if mapped and mapped.copied_nothing_in:
            message += (
                f"; the clause at {mapped.copied_nothing_in} copied nothing, because it was "
                f"already mapped{self._since()}"
            )
        return message, f"add `{syntax.update('to', self._what)}` after the host's write"

    def never_copied(self) -> tuple[str, str]:
        syntax, mapped = self._syntax, self._mapped
        message = f"a kernel read {self._byte}, which was never copied in"
        if self._record.writer:
            message += f"; the host wrote it at {self.written_at}, when it was already mapped"
            return message, f"add `{syntax.update('to', self._what)}` after the host's write"
        if mapped and mapped.was_sent:
            message += ", although other parts of it were"
            return (
                message,
                f"copy all that the kernel reads, as with `{syntax.clause('to', self._what)}`",
            )
        clause = syntax.clause("tofrom" if mapped and mapped.asks_for_return else "to", self._what)
        return (
            f"{message}: it is mapped{self._at(self.mapped_at)} without a copy",
            f"use `{clause}` there, or write it on the device first",
        )

    def perhaps_padding(self) -> tuple[str, str]:
        message, remedy = self.never_copied()
        return message, f"unless that is a struct's padding, {remedy}"

    def left_out(self) -> tuple[str, str]:
        if not (self._mapped and _is_devices_own(self._record, self._mapped)):
            return self.never_copied()
        clause, where = self._syntax.clause("to", self._what), self._at(self.mapped_at)
        return (
            f"a kernel read {self._byte}, which was never copied in, and which no kernel has "
            "written although they wrote most of it",
            f"unless that value goes unused, write it too, or use `{clause}`{where}",
        )

    def read_outside(self) -> tuple[str, str]:
        return self._outside("read")

    def write_outside(self) -> tuple[str, str]:
        return self._outside("wrote")

    def stale_on_host(self) -> tuple[str, str]:
        syntax, mapped = self._syntax, self._mapped
        message = f"the host read {self._byte}, but only the device has {self._result()}"
        remedy = f"add `{syntax.update('from', self._what)}` before the host's read"
        if mapped and mapped.copied_nothing_back:
            message += (
                f"; the clause at {mapped.copied_nothing_back} copied nothing, because it is still "
                f"mapped{self._since()}"
            )
            remedy += ", or end that mapping first"
        return message, remedy

    def lost(self) -> tuple[str, str]:
        assert self._mapped
        ended = self._at(self._mapped.ended_at)
        return (
            f"the host read {self._byte}, but {self._result()} was not copied back when the "
            f"mapping ended{ended}",
            f"use `{self._mapped.clause_that_returns(self._what)}`{ended}",
        )

    def perhaps_probe(self) -> tuple[str, str]:
        message, remedy = self.lost()
        return message, f"unless that tests whether the device shares the host's memory, {remedy}"

    def overwritten(self) -> tuple[str, str]:
        assert self._mapped
        return (
            f"the host read {self._byte}, but what it wrote there at {self.written_at} was "
            f"overwritten by the copy back{self._at(self._mapped.returned_at)}",
            f"add `{self._syntax.update('to', self._what)}` after the host's write",
        )

    def read_in_flight(self) -> tuple[str, str]:
        return self._in_flight("read", "writing")

    def write_in_flight(self) -> tuple[str, str]:
        return self._in_flight("wrote", "using")

    def freed(self) -> tuple[str, str]:
        return (
            f"the host freed {self._subject}, which is still mapped{self._since()}, so new data at "
            "that address would count as present",
            f"add `{self._syntax.unmap('delete', self._what)}` before it is freed",
        )

    def _outside(self, verb: str) -> tuple[str, str]:
        record, syntax = self._record, self._syntax
        first = record.host - record.base
        wider = syntax.clause("", syntax.section(self.variable or "array"))
        return (
            f"a kernel {verb} {self._byte}, and only bytes {first} to {first + record.size - 1} "
            f"are mapped{f', by {self._name}' * bool(self._name)}{self._at(self.mapped_at)}",
            "correct the index, or "
            + (
                f"widen the section, as in {wider}" if syntax.has_sections else "map a larger array"
            ),
        )

    def _in_flight(self, verb: str, use: str) -> tuple[str, str]:
        if self._mapped:
            self.written_at = self.mapped_at
        work = "nowait construct" if self._mapped else "queued copy"
        return (
            f"the host {verb} {self._byte}, which the {work}{self._at(self.written_at)} may still "
            f"be {use}",
            f"add `{self._syntax.wait}` before the host's access",
        )

    def _result(self) -> str:
        writer = "a kernel" if self._record.writer >> _DEVICE_SHIFT else "a copy"
        return f"the value that {writer} wrote{self._at(self.written_at)}"

    def _since(self) -> str:
        return f" by {self.mapped_at}" if self.mapped_at.file else ""

    @staticmethod
    def _at(location: Location) -> str:
        return f" at {location}" if location.file else ""
