"""`check`: holds binaries to a list of devices and a policy."""

from __future__ import annotations

import os
from collections.abc import Iterable

from pyoffload._binaries.gate import Demand, Gate
from pyoffload._binaries.inspection import scan_or_raise
from pyoffload._binaries.policy import Policy
from pyoffload._binaries.reading import Source
from pyoffload._binaries.report import CheckReport
from pyoffload._binaries.spec_lists import entries_of
from pyoffload._binaries.targets import Target, named_targets, promises_of
from pyoffload._images.globs import Globs, glob_list
from pyoffload.errors import DeviceSpecError, UnavailableError
from pyoffload.rtl._plugins import Plugins

_HERE = "native"  # As CMake and the compilers call this machine's GPUs.


def check(
    *sources: Source,
    devices: str | Iterable[str] | None = None,
    include: Globs = (),
    allow_partial: bool = False,
    exclude: Globs = (),
    require: Globs = (),
    alternatives: Globs = (),
    require_native: bool = False,
    built_for: str | Iterable[str] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    write_baseline: str | os.PathLike[str] | None = None,
) -> CheckReport:
    """Say which image each device takes from files, folders or bytes, without loading any.

    `devices` holds specs such as ``"sm_86"``. Without them or `built_for`, they are this machine's
    GPUs. The report passes if every verdict is ``all``. The other arguments change that as the
    options of `pyoffload check` do.
    """
    policy = Policy(
        devices=None if devices is None else tuple(entries_of(devices)),
        built_for=None if built_for is None else tuple(entries_of(built_for)),
        include=glob_list(include),
        exclude=glob_list(exclude),
        require=glob_list(require),
        alternatives=glob_list(alternatives),
        require_native=require_native,
        allow_partial=allow_partial,
        baseline=None if baseline is None else os.fspath(baseline),
        write_baseline=None if write_baseline is None else os.fspath(write_baseline),
    )
    plugins = Plugins.discover()
    gate = Gate(demands_of(policy, plugins), policy)
    listings = scan_or_raise(sources, plugins, policy.include, policy.exclude)
    report = gate.judge(listings)
    for error in (error for listing in listings for error in listing.errors):
        raise error
    return report


def demands_of(policy: Policy, plugins: Plugins) -> dict[str, Demand]:
    demands: dict[str, Demand] = {}
    if policy.devices is not None or policy.built_for is None:
        demands |= targets_to_check(policy.devices, plugins)
    if policy.built_for is not None:
        entries = _with_this_machine(policy.built_for, plugins)
        if not (promises := promises_of(entries, plugins)):
            raise DeviceSpecError("the build list is empty", remedy="name an architecture")
        demands |= {promise.name: promise for promise in promises}
    return demands


def targets_to_check(specs: str | Iterable[str] | None, plugins: Plugins) -> dict[str, Target]:
    if specs is None:
        return _this_machine(plugins)
    entries = list(entries_of(specs))
    named = [entry for entry in entries if entry.lower() != _HERE]
    targets = dict(named_targets(named, plugins))
    if named != entries:
        targets |= _this_machine(plugins)
    if not targets:
        raise DeviceSpecError("the list of devices is empty", remedy="name at least one")
    return targets


def _with_this_machine(entries: Iterable[str], plugins: Plugins) -> list[str]:
    return [
        name
        for entry in entries_of(entries)
        for name in (_this_machine(plugins) if entry.lower() == _HERE else [entry])
    ]


def _this_machine(plugins: Plugins) -> dict[str, Target]:
    here = [Target(p, device) for p in plugins for device in p.devices if device.kind == "gpu"]
    if not here:
        problems = [f"\n  {p.name}: {p.problem.cause}" for p in plugins if p.problem]
        remedy = "name the devices to check against, with --device (devices= in Python)"
        if not list(plugins):
            remedy = "install the plugin for your GPU's vendor (plugins/ in the source tree)"
        raise UnavailableError(f"found no GPU in this machine{''.join(problems)}", remedy=remedy)
    return {target.info.arch: target for target in here}
