"""What target constructs need of Python: their first run, their tool events and their errors.

Each request of standin/constructs.c starts with the construct's site.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._device.caller import FortranLocation, Location
from pyoffload._device.program import fortran_procedure, region_place
from pyoffload._engine.items import PART, WHOLE, MapItem, name_at
from pyoffload._native.abis import ABIS, USE_A_KNOWN_COMPILER
from pyoffload.errors import (
    ArgumentError,
    MappingError,
    OffloadError,
    SymbolError,
    UnavailableError,
)
from pyoffload.openmp import _intel
from pyoffload.openmp._abi import ffi, source_location, standin
from pyoffload.openmp._registrations import with_argument_version

if TYPE_CHECKING:
    from pyoffload._device.observers import TargetKind
    from pyoffload.openmp._session import Session

_KINDS: tuple[TargetKind, ...] = ("target", "enter_data", "exit_data", "update")
"""In the order of `enum engine_construct`."""
_UNCHECKED = contextlib.nullcontext()
_BELOW_MEMBERS = (1 << 48) - 1 & ~(1 << 44)
"""The bits of a map type, less the parent's index and the mark of a strided section."""
_DESCRIPTIONS = {
    "target": "target region",
    "enter_data": "start of a data mapping",
    "exit_data": "end of a data mapping",
    "update": "target update",
}


class Site(NamedTuple):
    kind: TargetKind
    region: int
    kernel: str
    location: Location


def serve(request: str, session: Session, caller: int, words: list[int]) -> int:
    source, fortran_name, construct, region, *arguments = words
    kernel = session.regions[region][1] if region in session.regions else ""
    site = site_of(construct, region, kernel, source_location(source, fortran_name), caller)
    try:
        return REQUESTS[request](session, site, *arguments)
    except OffloadError as error:
        location, what = site.location, _DESCRIPTIONS[site.kind]
        if location.file:
            place = f"{location}: in the {what}" + " (build with -g for its line)" * (
                not location.line
            )
        else:
            known = f" at line {location.line} of {location.function}" if location.line else ""
            place = f"in a {what}{known}"
            if not (known and isinstance(location, FortranLocation)):  # -g adds no names to it.
                place += " (build with -g for file and variable names)"
        error.cause = f"{place}: {error.cause}"
        raise


@functools.lru_cache(maxsize=4096, typed=True)
def site_of(construct: int, region: int, kernel: str, location: Location, caller: int) -> Site:
    # With no debug information, a kernel's name still holds its function and its line.
    if not (location.file and location.line) and (place := region_place(kernel)):
        location = location._replace(line=place.line, function=place.function)
    if isinstance(location, FortranLocation):
        location = location._replace(function=fortran_procedure(location.function))
    return Site(_KINDS[construct], region, kernel, location._replace(address=caller))


def _prepare(session: Session, site: Site, number: int, version: int) -> int:
    if reason := session.reason_for_host(number, site.region):
        if site.kind == "target" and (tools := session.state.tools):
            about = {"location": site.location, "kernel": site.kernel, "fallback": reason}
            with tools.target({"kind": "target", "device": None, **about}):
                pass
        return int(standin().ON_HOST)
    context = session.context(number)
    if site.kind == "target":
        registered = session.regions[site.region][0] if site.kernel else None
        if registered is None:
            with_argument_version(ABIS, version)
            raise SymbolError(
                f"no registered binary has the region at {site.region:#x}",
                remedy="give the link command the same -fopenmp-targets as the compile commands",
            )
        registered.accept_version(version)
        session.publish_stride_units()
        if registered.program is None:
            raise session.refusal(site.region)
        kernel = registered.program.kernel(site.kernel, session.states[number])
        context.bind(site.region, kernel, kernel.hidden_argument, _intel.foreign_types(kernel))
    return int(standin().ON_DEVICE)


def _observe(session: Session, site: Site, address: int) -> int:
    context, call = session.call_at(address)
    checks: contextlib.AbstractContextManager[None] = _UNCHECKED
    if context.checker:
        items = list(map(MapItem.of, call.items[0 : call.count]))
        checks = context.checker.construct(site.location, site.kind, items)
    with context.construct(site.kind, lambda: site.location, site.kernel), checks:
        if session.info:
            listed = [MapItem.of(i) for i in call.items[0 : call.count] if not i.type & PART]
            session.info.arguments(context, site.kind, site.location, listed)
        if not context.engine.lib.engine_perform(call):
            context.engine.check(call)
    return True


def _translate(session: Session, site: Site, address: int) -> int:
    """Perform a construct that has map types which are not LLVM's."""
    context, call = session.call_at(address)
    items = call.items[0 : call.count]
    is_intels = site.kind == "target" and call.kernel.foreign_types
    for item in items:
        known = standin().LLVM_MAP_TYPES | WHOLE | PART | (_intel.TYPES if is_intels else 0)
        if unknown := item.type & ~known & _BELOW_MEMBERS:
            raise UnavailableError(
                f"{MapItem.of(item)} has the map type {unknown:#x}, which is a vendor's extension "
                "or a later compiler's, and is not supported",
                remedy=USE_A_KNOWN_COMPILER,
            )
    zeros = _intel.translate(context.kernels[site.region], call.launch, items) if is_intels else ()
    try:
        return _observe(session, site, address)
    finally:
        del zeros


def _raise_failure(session: Session, _site: Site, address: int) -> int:
    context, call = session.call_at(address)
    context.engine.check(call)
    return False


def _refuse_strides(_session: Session, _site: Site, problem: int, name: int) -> int:
    if problem == standin().STRIDES_AMBIGUOUS_MEMBER:
        section = name_at(ffi.cast("char *", name)) or "a section"
        raise MappingError(
            f"clang does not say where in its struct {section} lies",
            remedy="update each strided member in a directive of its own",
        )
    raise ArgumentError(
        "a strided section is not described in a form that is known",
        remedy="build with clang, or update contiguous sections",
    )


REQUESTS: dict[str, Callable[..., int]] = {
    "prepare construct": _prepare,
    "observe construct": _observe,
    "translate construct": _translate,
    "construct failed": _raise_failure,
    "refuse strides": _refuse_strides,
}
