"""Target constructs: translates their items for the mapping table, and launches their kernels."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pyoffload._native.ffi import address_of, ffi
from pyoffload._runtime.arguments import OPENMP_ENVIRONMENT
from pyoffload._runtime.caller import Location
from pyoffload._runtime.library import region_place
from pyoffload._runtime.map_items import (
    ATTACH,
    FROM,
    POINTER_SIZE,
    PRESENT,
    PTR_AND_OBJ,
    TO,
    MapItem,
    Mapping,
    held_items,
)
from pyoffload._runtime.resource import Resource, call_all
from pyoffload.errors import OffloadError, SymbolError, UnavailableError
from pyoffload.openmp import _calls, _replay
from pyoffload.openmp._items import (
    LITERAL,
    PRIVATE,
    RETURN_PARAM,
    TARGET_PARAM,
    Clauses,
    source_location,
)
from pyoffload.openmp._registrations import USE_A_KNOWN_CLANG
from pyoffload.rtl import Launch

if TYPE_CHECKING:
    from pyoffload._runtime.context import Context
    from pyoffload._runtime.events import TargetKind
    from pyoffload._runtime.memory import Allocation
    from pyoffload._runtime.modules import LoadedKernel
    from pyoffload.openmp._plans import Recording
    from pyoffload.openmp._session import Session

_RUN_ON_HOST = -1
_ARGUMENTS = ffi.typeof("uint64_t *")
_NO_GEOMETRY = (0,) * 6
_WORD = (1 << 64) - 1
_LAMBDA_CAPTURE = LITERAL | PTR_AND_OBJ


def target(
    session: Session, caller: int, source: int, number: int, items: int, region: int, *geometry: int
) -> int:
    """Run a target region. `geometry` is three team counts, then three thread counts."""
    registered, name = session.regions.get(region, (None, ""))

    def locate() -> Location:
        return _location(source, caller, name)

    try:
        if reason := session.reason_for_host(number, region):
            if hub := session.runtime._hub:
                with hub.target(
                    kind="target", device=None, location=locate(), kernel=name, fallback=reason
                ):
                    pass
            return _RUN_ON_HOST
        context = session.context(number)
        if registered is None:
            raise SymbolError(
                f"no registered binary has the region at {region:#x}",
                remedy="give the link command the same -fopenmp-targets as the compile commands",
            )
        if registered.library is None:
            raise session.refusal(region)
        kernel = registered.library._loaded_kernel(name, context.device)
        clauses = Clauses(items, source)
        with context.construct("target", locate, name):
            if session.info:
                session.info.arguments(context, "kernel", locate(), clauses.listed)
            work = functools.partial(_run, context, kernel, clauses, geometry)
            _recorded(session, context, clauses, region, geometry, work)
    except OffloadError as error:
        _place(error, "target region", locate())
        raise
    return 0


def relayed_launch(_session: Session, caller: int, serial: int, source: int, frame: int) -> int:
    """Run a target region on resident data, whose guards C has checked."""
    recording = _replay.recording_of(serial)
    assert recording.launch
    kernel, recorded = recording.launch
    context, items = kernel.module.context, recording.clauses.mapped
    values = ffi.unpack(ffi.cast(_ARGUMENTS, frame), len(recorded.types))
    locate = functools.partial(_location, source, caller, kernel.name)
    try:
        with context.construct("target", locate, kernel.name):
            if context.hub or context.sentry:
                context.table.announce(items, recording.matches)
            launch = Launch(recorded.types, values, recorded.groups, recorded.group_size)
            context.launch(kernel, launch)
    except BaseException as error:
        if isinstance(error, OffloadError):
            _place(error, "target region", locate())
        return _replay.postpone(error)
    return 0


def enter_data(session: Session, caller: int, source: int, number: int, items: int) -> None:
    _data_construct(session, "enter_data", _enter, caller, source, number, items)


def exit_data(session: Session, caller: int, source: int, number: int, items: int) -> None:
    _data_construct(session, "exit_data", _exit, caller, source, number, items)


def update(session: Session, caller: int, source: int, number: int, items: int) -> None:
    _data_construct(session, "update", _update, caller, source, number, items)


def unknown_kernel_arguments(_session: Session, caller: int, source: int, version: int) -> None:
    error = UnavailableError(
        f"its kernel arguments have version {version}, and only version 3 is supported",
        remedy=USE_A_KNOWN_CLANG,
    )
    _place(error, "target region", _location(source, caller))
    raise error


_DESCRIPTIONS = {
    "enter_data": "start of a data mapping",
    "exit_data": "end of a data mapping",
    "update": "target update",
}


def _data_construct(
    session: Session,
    kind: TargetKind,
    work: Callable[[Session, Context, Clauses], None],
    caller: int,
    source: int,
    number: int,
    items: int,
) -> None:
    def locate() -> Location:
        return _location(source, caller)

    try:
        if session.reason_for_host(number):
            return
        context = session.context(number)
        clauses = Clauses(items, source)
        with context.construct(kind, locate):
            if session.info:
                session.info.arguments(context, kind, locate(), clauses.listed)
            work(session, context, clauses)
    except OffloadError as error:
        _place(error, _DESCRIPTIONS[kind], locate())
        raise


def _enter(_session: Session, context: Context, clauses: Clauses) -> None:
    found = context.table.enter(clauses.mapped)
    _calls.note_entry(context, clauses.mapped, found)
    for index, item in enumerate(clauses.listed):
        if item.flags & RETURN_PARAM and not item.flags & (LITERAL | PRIVATE):
            clauses.give_back(index, _device_base(item, found[clauses.positions[index]]))


def _exit(_session: Session, context: Context, clauses: Clauses) -> None:
    _calls.note_exit(context, clauses.mapped)
    context.table.exit(clauses.mapped, lenient=True)


def _update(session: Session, context: Context, clauses: Clauses) -> None:
    def work(recording: Recording | None) -> None:
        if recording:
            recording.keep(context.table.find(item.begin, 0) for item in clauses.mapped)
        context.table.update(clauses.mapped, lenient=True)

    _recorded(session, context, clauses, 0, _NO_GEOMETRY, work)


def _recorded(
    session: Session,
    context: Context,
    clauses: Clauses,
    region: int,
    geometry: Sequence[int],
    work: Callable[[Recording | None], None],
) -> None:
    """Do the work of a construct, with a recording for replay if one is due."""
    replayer = None if session.info else session.replayers.get(context)
    if not (replayer and (recording := replayer.recording(clauses, region, geometry))):
        work(None)
        return
    succeeded = False
    try:
        work(recording)
        succeeded = True
    finally:
        replayer.finish(recording, succeeded)


def _run(
    context: Context,
    kernel: LoadedKernel,
    clauses: Clauses,
    geometry: Sequence[int],
    recording: Recording | None,
) -> None:
    found = context.table.enter(clauses.mapped)
    held = held_items(clauses.mapped, found)
    scratch = _Scratch(context)
    try:
        types, values = _arguments(clauses, found, scratch)
        launch = Launch(types, values, _extent(geometry[:3]), _extent(geometry[3:]))
        memory: list[Resource] = [*{mapping.memory for mapping in found if mapping}]
        private = [copy for _, copy in scratch.copies]
        if recording:
            recording.launching(kernel, launch, found, held, private)
        context.launch(kernel, launch, [*memory, *private])
        if recording:
            recording.launched()
    except BaseException:
        # The device may be gone, and what it holds is not worth copying back.
        with contextlib.suppress(OffloadError):
            undone = [i._replace(flags=i.flags & ~(FROM | PRESENT)) for i in held]
            context.table.exit(undone, lenient=True)
        raise
    else:
        context.table.exit(held, lenient=True)
    finally:
        scratch.close()


def _arguments(
    clauses: Clauses, found: Sequence[Mapping | None], scratch: _Scratch
) -> tuple[str, list[int]]:
    types, values = "P", [OPENMP_ENVIRONMENT]
    for item, position in zip(clauses.listed, clauses.positions, strict=True):
        flags = item.flags
        if flags & _LAMBDA_CAPTURE == _LAMBDA_CAPTURE:
            scratch.translate_capture(item)
        if not flags & TARGET_PARAM:
            continue
        if flags & LITERAL:
            code, value = "Q", item.base
        elif flags & PRIVATE:
            code, value = "P", scratch.private_copy(item)
        else:
            code, value = "P", _device_base(item, found[position])
        types += code
        values.append(value & _WORD)
    return types, values


class _Scratch:
    """The device copies of one launch's firstprivate items, which no table knows."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.copies: list[tuple[MapItem, Allocation]] = []

    def private_copy(self, item: MapItem) -> int:
        """Return the device address of the item's base."""
        if not item.size:
            return item.base
        # For a private pointer, `base` is the variable and `begin` is what it points to.
        begin = item.base if item.flags & ATTACH else item.begin
        copy = self._context.allocate(item.size, "device")
        self.copies.append((item._replace(begin=begin), copy))
        if item.flags & (TO | ATTACH):
            self._context.copy(copy.begin, begin, item.size, "to_device", copy, item)
        if item.flags & ATTACH and (pointee := self._context.table.find(item.begin, 0)):
            self._store(copy.begin, _device_base(item, pointee), copy, item)
        return copy.begin + item.base - begin

    def translate_capture(self, item: MapItem) -> None:
        """Point a field of a lambda's device copy at the device copy of what it captured."""
        field, table = item.base, self._context.table
        # For `this`, clang gives the field's address where it means the field's value.
        captured = item.host_base() if item.begin == field else item.begin
        if (pointee := table.find(captured, 0)) is None:
            return
        value = captured + pointee.offset
        for closure, copy in self.copies:
            if closure.begin <= field < closure.begin + closure.size:
                self._store(copy.begin + field - closure.begin, value, copy, item)
                return
        table.attach(field, value)

    def close(self) -> None:
        if self.copies:
            call_all(copy.close for _, copy in self.copies)

    def _store(self, address: int, value: int, copy: Allocation, item: MapItem) -> None:
        staged = ffi.new("intptr_t *", value)
        item = item._replace(owner=staged)
        self._context.copy(address, address_of(staged), POINTER_SIZE, "to_device", copy, item)


def _device_base(item: MapItem, mapping: Mapping | None) -> int:
    return item.host_base() + (mapping.offset if mapping else 0)


def _extent(counts: Sequence[int]) -> tuple[int, int, int]:
    """Clang writes -1 where there is no teams construct, and 0 where there is no count."""
    x, y, z = counts
    return 1 if x < 0 else x, y or 1, z or 1


def _location(source: int, caller: int, kernel: str = "") -> Location:
    location = source_location(source)
    # With no debug information, a kernel's name still holds its function and its line.
    if not location.file:
        location = region_place(kernel) or location
    return location._replace(address=caller)


def _place(error: OffloadError, construct: str, location: Location) -> None:
    if location.file:
        place = f"{location}: in the {construct}"
    else:
        known = f" at line {location.line} of {location.function}" if location.line else ""
        place = f"in a {construct}{known} (build with -g for file and variable names)"
    prefix(error, place)


def prefix(error: OffloadError, place: str) -> None:
    error.cause = f"{place}: {error.cause}"
