"""Watches a strict device's constructs, copies and launches, and explains its faults."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from pyoffload._device import caller
from pyoffload._device.caller import Location
from pyoffload._device.mapping import MapEntry
from pyoffload._engine.items import (
    ALWAYS,
    ATTACH,
    FIRSTPRIVATE,
    FROM,
    IMPLICIT,
    LITERAL,
    PART,
    POINTER_SIZE,
    TO,
    WHOLE,
)
from pyoffload._observers import extents, poison
from pyoffload._observers.discards import Discards
from pyoffload._observers.findings import Finding, Findings
from pyoffload._observers.queue_order import QueueOrder
from pyoffload._observers.sections import Construct, Mapped, MappedSection
from pyoffload._observers.shadow import DeviceShadow, library, report_findings
from pyoffload._observers.spelling import syntax_of
from pyoffload.errors import KernelError, MappingError
from pyoffload.rtl import MemoryFault, StrictBackend

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.heap import Memory
    from pyoffload._device.observers import TargetKind, Use
    from pyoffload._device.worker import Worker
    from pyoffload._engine.items import MapItem
    from pyoffload.rtl import Direction, Image, Launch

_REMEMBERED = 8192


class _Current(threading.local):
    construct: Construct | None = None


class StrictChecker:
    def __init__(self, context: Context) -> None:
        self.findings = Findings()
        self._context = context
        self._backend = context.backend
        self._shadow = DeviceShadow(self._backend, self.findings)
        self._discards = Discards(self._shadow)
        self._order = QueueOrder(self.findings)
        self._mappings: dict[Memory, Mapped] = {}
        self._unmapped: deque[MappedSection] = deque(maxlen=_REMEMBERED)
        self._unmatched: deque[tuple[int, str]] = deque(maxlen=_REMEMBERED)
        self._skipped_back: list[Mapped] = []
        self._current = _Current()

    @contextlib.contextmanager
    def construct(
        self, location: Location, kind: TargetKind = "target", items: Sequence[MapItem] = ()
    ) -> Iterator[None]:
        """Note where the work that this thread does meanwhile comes from, and check its items."""
        construct = Construct(location, kind)
        outer, self._current.construct = self._current.construct, construct
        try:
            report_findings()
            for item in items:
                self._check_extent(item, construct)
            yield
        finally:
            self._current.construct = outer

    def loading(self, image: Image) -> None:
        self._shadow.prepare_for(image.data)

    def mapped(self, entry: MapEntry) -> None:
        """A mapping entered the table, and nothing is copied yet."""
        if entry.native.permanent:  # It is associated with memory that was there before.
            section = MappedSection.of(entry.item, entry.offset, Location())
            mapped = self._mappings[entry] = Mapped(section, was_sent=True, is_associated=True)
            self._shadow.track(mapped, "VARIABLE" if entry.item.name else "ASSOCIATED")
            return
        if (padding := entry.native.padding) and isinstance(self._backend, StrictBackend):
            self._backend.narrow(entry.address, padding)
        section = MappedSection.of(entry.item, entry.offset, self._location())
        mapped = Mapped(section, bool(entry.item.flags & FROM))
        mapped.launches_before = self._discards.launches
        self._mappings[entry] = mapped
        construct = mapped.made_by = self._current.construct
        mapped.is_by_defaultmap = entry.item.flags & (IMPLICIT | FROM) == IMPLICIT
        is_too_long = construct is not None and entry.begin in construct.too_long
        self._shadow.track(mapped, "MAPPED", is_too_long=is_too_long)

    def matched(
        self, kind: TargetKind, items: Sequence[MapItem], found: Sequence[MapEntry | None]
    ) -> None:
        """Each of a construct's items has `found` its entry, if it has one."""
        for item, entry in zip(items, found, strict=True):
            if entry is None and kind == "update":
                self._report_absence(item)
            elif entry is None and kind != "exit_data":  # The pointer keeps its host value.
                self._unmatched.append((item.begin, item.name))
            elif entry and item.size and not item.flags & ATTACH and kind != "update":
                self._note_match(kind, item, entry)
        if kind == "update":
            self._note_strides(items, found)

    def unmapped(self, entry: MapEntry) -> None:
        """A mapping left the table. Queued work may still use it."""
        self._unmapped.append(self._section(entry))
        if mapped := self._mappings.get(entry):
            self._shadow.unmapped(mapped)
            mapped.ended_at = where = self._location()
            mapped.has_own_exit = where[:2] != mapped.section.location[:2] and bool(where.address)

    def queuing(self, use: Use, queue: Worker | None) -> None:
        if self._current.construct is None:
            self._order.note(use, queue)

    def synchronized(self, memory: Memory | None = None) -> None:
        """The host waits for all queued work, or for all that uses `memory`."""
        self._order.forget(range(memory.address, memory.address + memory.size) if memory else None)

    def releasing(self, memory: Memory) -> None:
        """Device memory is about to be freed."""
        self.synchronized(memory)
        if (mapped := self._mappings.pop(memory, None)) is None:
            return
        is_lost = not (self._context.closed or mapped.is_associated)
        try:
            if is_lost and (construct := self._current.construct):
                self._discards.unmapping(mapped, construct)
        finally:
            self._shadow.untrack(mapped, may_be_read=is_lost)

    def copy(
        self, target: int, source: int, size: int, direction: Direction, copy: Callable[[], None]
    ) -> None:
        """Call `copy`, which does the copy that is described. Runs when that is due."""
        address = source if direction == "to_host" else target
        mapped = self._shadow.at(address)
        if mapped and address + size - mapped.section.offset > mapped.section.host.stop:
            mapped = None  # The backend will refuse it.
        twin = address - mapped.section.offset if mapped else 0
        try:
            if direction == "to_host":
                self._discards.copied_back()
            if mapped and direction == "to_host" and target == twin:
                self._copy_back(mapped, target, size, copy)
                return
            copy()
        except MemoryFault as fault:
            sections = [mapped.section] if mapped else []
            raise self._explained(fault, sections, [], {}) from None
        lib, construct = library(), self._current.construct
        if direction == "to_host":
            lib.shadow_host_wrote(target, size, self._location().address)
        elif mapped and direction == "to_device" and source == twin:
            mapped.was_sent, mapped.copied_nothing_in = True, None
            lib.shadow_copied_in(mapped.region, twin, size)
            self._note_use(mapped, twin, size, writes=False)
        elif mapped and construct and size == POINTER_SIZE:
            lib.shadow_attached(mapped.region, twin)
        elif mapped:
            lib.shadow_device_wrote(mapped.region, twin, size, self._location().address)

    def launch(self, kernel: str, launch: Launch, run: Callable[[], None]) -> None:
        """Call `run`, which launches the kernel and waits for it."""
        self._shadow.before_launch()
        skipped, self._skipped_back = self._skipped_back, []
        for mapped in skipped:
            mapped.skipped_back = None
        self._discards.launched([value for value in launch.values if type(value) is int])
        try:
            run()
        except KernelError as error:
            self._discards.copied_back()
            report_findings()
            raise self._explain(error, kernel, launch) from None
        if self._shadow.sees_kernels:
            report_findings()

    def close(self) -> None:
        self._shadow.close()

    def _check_extent(self, item: MapItem, construct: Construct) -> None:
        if item.size <= 0 or item.flags & (LITERAL | FIRSTPRIVATE | WHOLE | ATTACH):
            return
        location, kind = construct.location, construct.kind
        syntax = syntax_of(location)
        if not (overrun := extents.overrun_of(item, syntax)):
            return
        finding = Finding("too_long", "warning", syntax.variable(item.name), location, *overrun)
        enters, is_present = kind in ("target", "enter_data"), self._context.table.holds(item.begin)
        copies = not (is_present and not item.flags & ALWAYS) if enters else is_present
        if copies and item.flags & (TO | FROM):
            self.findings.made.append(finding._replace(severity="error"))
            raise MappingError(finding.message, remedy=finding.remedy)
        if enters and not is_present:  # With no copy, its host addresses are only names.
            construct.too_long.add(item.begin)
            self.findings.add(finding)

    def _note_match(self, kind: TargetKind, item: MapItem, entry: MapEntry) -> None:
        construct = self._current.construct
        if not (mapped := self._mappings.get(entry)):
            return
        whole = mapped.section.variable
        is_new = construct and mapped.made_by is construct
        if item.name and (
            not whole or (is_new and item.name.startswith((f"{whole}.", f"{whole}->")))
        ):
            mapped.section.members[item.begin] = item.name
        if construct is None:
            return
        if is_new:
            if kind == "target" and item.flags & FROM:  # The kernel may run for long.
                self._note_use(mapped, item.begin, item.size, writes=True)
        elif not item.flags & (ALWAYS | IMPLICIT):
            if item.flags & TO and kind != "exit_data":
                mapped.copied_nothing_in = construct.location
            if item.flags & FROM and kind != "enter_data":
                mapped.copied_nothing_back = construct.location

    def _note_strides(self, items: Sequence[MapItem], found: Sequence[MapEntry | None]) -> None:
        """A strided section arrives as parts of one name, with gaps between them."""
        sections: defaultdict[tuple[Mapped, str, int], list[MapItem]] = defaultdict(list)
        for item, entry in zip(items, found, strict=True):
            if entry and (mapped := self._mappings.get(entry)):
                sections[mapped, item.name, item.flags & (TO | FROM | PART)].append(item)
        for (mapped, _, flags), runs in sections.items():
            has_gaps = flags & PART and runs[1:] and runs[0].begin + runs[0].size < runs[1].begin
            skipped = self._location() if has_gaps else None
            if flags & TO:
                mapped.skipped_in = skipped
            if flags & FROM:
                if skipped and not mapped.skipped_back:
                    self._skipped_back.append(mapped)
                mapped.skipped_back = skipped

    def _note_use(self, mapped: Mapped, begin: int, size: int, *, writes: bool) -> None:
        """Tell the thread that queued this construct, if one did, to keep off a host range."""
        if library().shadow_in_task():
            name = mapped.name_at(begin - mapped.section.host.start)
            section = mapped.section._replace(name=name, location=self._location(), members={})
            label = self._shadow.label(Mapped(section), "queued")
            library().shadow_task_uses(section.base, begin, size, writes, label)

    def _copy_back(self, mapped: Mapped, begin: int, size: int, copy: Callable[[], None]) -> None:
        lib, construct, location = library(), self._current.construct, self._location()
        is_update = construct is None or construct.kind == "update"
        change = lib.shadow_copying_back(mapped.region, begin, size, is_update)
        copy()
        lib.shadow_copied_back(mapped.region, begin, size, location.address)
        mapped.returned_at, mapped.returned_in, mapped.copied_nothing_back = (
            location,
            construct,
            None,
        )
        self._note_use(mapped, begin, size, writes=change.changes_host)
        if construct and change.changes_host:
            construct.has_result = True
        if (first := poison.first_poison(begin, size)) is not None:
            self._report_poison(mapped, first)
        elif change.overwritten and construct:
            self._report_overwrite(mapped, change.overwritten, change.writer)

    def _report_absence(self, item: MapItem) -> None:
        if not (item.size and self._current.construct):
            return
        syntax = syntax_of(self._location())
        self._warn(
            "not_mapped",
            syntax.variable(item.name),
            f"the update of {item.name or item} does nothing, because that is not mapped on "
            f"{self._context.device}",
            f"check the name, or put `{syntax.region('tofrom', item.name or '...')}` around it",
        )

    def _report_poison(self, mapped: Mapped, address: int) -> None:
        # Never an error: a correct program may leave part of its output, or all, unwritten.
        if any(finding.kind == "never_copied" for finding in self.findings.made):
            return
        section, arguments = mapped.section, map(self._shadow.at, self._discards.pointers)
        self._warn(
            "uninitialised",
            section.variable,
            f"{self._context.device} copied uninitialised memory back over {section}, starting at "
            f"byte {address - section.base}",
            poison.remedy_for(mapped, filter(None, arguments), self._shadow),
            mapped_at=section.location,
        )

    def _report_overwrite(self, mapped: Mapped, address: int, writer: int) -> None:
        from pyoffload._observers.stale_data import locate

        section, written_at = mapped.section, locate(writer, {})
        name = mapped.name_at(address - section.host.start)
        variable = section.syntax.variable(name)
        when = f"at {written_at}" if written_at.file else "since its last transfer"
        self._warn(
            "overwritten",
            variable,
            f"the copy back overwrote byte {address - section.base} of {variable or section}, "
            f"which the host had changed {when}",
            f"to keep the host's value, add `{section.syntax.update('to', name or '...')}` after "
            "its write",
            written_at=written_at,
            mapped_at=section.location,
        )

    def _warn(self, kind: str, variable: str, message: str, remedy: str, **more: Location) -> None:
        location = self._location()
        self.findings.add(Finding(kind, "warning", variable, location, message, remedy, **more))

    def _explain(self, error: KernelError, kernel: str, launch: Launch) -> KernelError:
        error.cause = f"kernel {kernel} failed on {self._context.device}: {error.cause}"
        if not isinstance(error, MemoryFault):
            self._note_fault(error)
            return error
        # A queued kernel's mappings may have left the table already.
        leaving = (m for m in list(self._mappings) if isinstance(m, MapEntry) and m.closed)
        entries = [*self._context.table.entries(), *leaving]
        mapped = list(map(self._section, entries))
        unmapped, names = list(self._unmapped)[::-1], dict(self._unmatched.copy())
        pointers = {value: names.get(value, "") for value in launch.values if type(value) is int}
        return self._explained(error, mapped, unmapped, pointers)

    def _explained(
        self,
        fault: MemoryFault,
        mapped: list[MappedSection],
        unmapped: list[MappedSection],
        arguments: dict[int, str],
    ) -> MemoryFault:
        from pyoffload._observers.blame import blame

        syntax = syntax_of(self._location())
        finding, fault.remedy = blame(fault, mapped, unmapped, arguments, syntax)
        if finding:
            fault.cause += f"\n{finding}"
        self._note_fault(fault)
        return fault

    def _note_fault(self, error: KernelError) -> None:
        location = self._location()
        self.findings.made.append(
            Finding("fault", "error", "", location, error.cause, error.remedy)
        )

    def _section(self, entry: MapEntry) -> MappedSection:
        mapped = self._mappings.get(entry)
        section = (
            mapped.section
            if mapped
            else MappedSection.of(entry.item, entry.offset, self._location())
        )
        return section._replace(attached=frozenset(entry.attached_pointers()))

    def _location(self) -> Location:
        construct = self._current.construct
        return construct.location if construct else caller.python_location()
