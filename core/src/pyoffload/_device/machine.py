"""Works out which devices a runtime has: the real ones, or those of a simulated machine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._binaries.targets import Target, parse_specs
from pyoffload._debug import DEVICE
from pyoffload._images.signatures import how_to_get
from pyoffload.errors import DeviceSpecError, UnavailableError
from pyoffload.rtl import BackendOptions

if TYPE_CHECKING:
    from pyoffload.rtl._plugins import Plugins


class Slot(NamedTuple):
    target: Target
    executor: Target | None
    options: BackendOptions


def real_slots(plugins: Plugins, strict: bool, time_limit: float | None) -> list[Slot]:
    """Return the devices that can launch, GPUs first."""
    options = BackendOptions(strict=strict, time_limit=time_limit if strict else None)
    slots = []
    for plugin in plugins:
        for info in plugin.devices if plugin.info.launches else ():
            if info.open and (info.strict or not strict):
                slots.append(Slot(Target(plugin, info), None, options))
            elif DEVICE.on:
                why = "it cannot be strict" if info.open else "it cannot launch"
                DEVICE.log(f"leaving out {plugin.name} {info.arch}: {why}")
    return sorted(slots, key=lambda slot: slot.target.info.kind != "gpu")


def simulated_slots(
    plugins: Plugins, specs: str | Iterable[str], strict: bool | None, time_limit: float | None
) -> list[Slot]:
    """Return exactly the devices listed. GPUs are strict unless `strict` says otherwise."""
    targets = parse_specs(specs, plugins)
    if not targets:
        raise DeviceSpecError("no device to simulate", remedy="list specs such as sm_86,gfx906")
    executor = _executor(plugins)
    slots = []
    for target in targets:
        runner = target if target.info.open else executor
        able = bool(runner and runner.info.strict)
        if strict and runner and not able:
            raise UnavailableError(
                f"the {runner.plugin.name} plugin cannot run {target.info.arch} as a strict device",
                remedy="leave it out, or turn strict off",
            )
        is_strict = able and (target.info.kind == "gpu" if strict is None else strict)
        options = BackendOptions(strict=is_strict, time_limit=time_limit if is_strict else None)
        slots.append(Slot(target, None if target.info.open else executor, options))
    return slots


def why_no_device(plugins: Plugins, strict: bool) -> UnavailableError:
    """Tell apart no backend, no driver, and no device of the kind asked for."""
    if not any(plugin.info.launches for plugin in plugins.found):
        return UnavailableError(
            "no backend that can launch kernels is installed",
            remedy=how_to_get("host"),
        )
    if strict and any(plugin.state == "ready" for plugin in plugins if plugin.info.launches):
        return UnavailableError(
            "no device here can be strict",
            remedy=f"turn strict off, or {how_to_get('host')}",
        )
    return UnavailableError(
        f"no installed backend has a driver and a device:\n{unusable_plugins(plugins)}",
        remedy="fix one of these; `pyoffload plugins` shows more",
    )


def unusable_plugins(plugins: Plugins) -> str:
    """List the plugins that were meant to offer devices and do not, with the reasons."""
    launchers = (plugin for plugin in plugins.found if plugin.info.launches)
    return "\n".join(f"  {p.name}: {p.problem}" for p in launchers if p.problem)


def _executor(plugins: Plugins) -> Target | None:
    for plugin in plugins:
        if (info := plugin.ask("pyoffload_executor")) and info.open:
            return Target(plugin, info)
    return None
