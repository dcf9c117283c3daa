"""Works out which devices a runtime has: the real ones, or those of a simulated machine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from pyoffload._binaries.targets import Target, parse_specs
from pyoffload._debug import DEVICE
from pyoffload._images.signatures import how_to_execute, how_to_get
from pyoffload.errors import ArgumentError, DeviceSpecError, UnavailableError
from pyoffload.rtl import BackendOptions

if TYPE_CHECKING:
    from pyoffload.rtl._plugins import Plugins

Execute = Literal["cpu", "gpu"]


class Slot(NamedTuple):
    target: Target
    executors: dict[Execute, Target | None]
    """For a simulated device: the images that it may execute, and the device that would."""
    options: BackendOptions


def real_slots(plugins: Plugins, strict: bool, time_limit: float | None) -> list[Slot]:
    """Return the devices that can launch, GPUs first."""
    options = BackendOptions(strict=strict, time_limit=time_limit if strict else None)
    slots = []
    for plugin in plugins:
        for info in plugin.devices if plugin.info.launches else ():
            if info.open and (info.strict or not strict):
                slots.append(Slot(Target(plugin, info), {}, options))
            elif DEVICE.on:
                why = "it cannot be strict" if info.open else "it cannot launch"
                DEVICE.log(f"leaving out {plugin.name} {info.arch}: {why}")
    return sorted(slots, key=lambda slot: slot.target.info.kind != "gpu")


def simulated_slots(
    plugins: Plugins,
    specs: str | Iterable[str],
    strict: bool | None,
    time_limit: float | None,
    execute: Execute | None = None,
) -> list[Slot]:
    """Return exactly the devices listed. GPUs are strict unless `strict` says otherwise."""
    targets = parse_specs(specs, plugins)
    if not targets:
        raise DeviceSpecError("no device to simulate", remedy="list specs such as sm_86,gfx906")
    if execute not in (None, "cpu", "gpu"):
        raise ArgumentError(f"execute is {execute!r}", remedy='pass "gpu", "cpu" or None')
    slots = []
    for target in targets:
        executors = {} if target.info.open else _executors(plugins, target, execute)
        runners = list(filter(None, executors.values())) if executors else [target]
        unable = [runner.plugin.name for runner in runners if not runner.info.strict]
        able = bool(runners) and not unable
        if strict and unable:
            raise UnavailableError(
                f"the {unable[0]} plugin cannot run {target.info.arch} as a strict device",
                remedy="leave it out, or turn strict off",
            )
        is_strict = able and (target.info.kind == "gpu" if strict is None else strict)
        options = BackendOptions(
            strict=is_strict,
            time_limit=time_limit if is_strict else None,
            simulates=bool(executors),
        )
        slots.append(Slot(target, executors, options))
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


def gpu_executor(plugins: Plugins, target: Target) -> Target | None:
    return _first_offer(plugins, "pyoffload_gpu_executor", device=target.info)


def _executors(
    plugins: Plugins, target: Target, execute: Execute | None
) -> dict[Execute, Target | None]:
    executors: dict[Execute, Target | None] = {}
    if execute != "gpu":
        executors["cpu"] = _first_offer(plugins, "pyoffload_executor")
    if execute != "cpu" and (own := gpu_executor(plugins, target)):
        executors["gpu"] = own
    if not executors:
        raise UnavailableError(
            f"no plugin here executes the code of {target.info.arch}",
            remedy=how_to_execute(target.plugin.name) or "execute its CPU image",
        )
    return executors


def _first_offer(plugins: Plugins, hook: str, **arguments: object) -> Target | None:
    for plugin in plugins:
        if (info := plugin.ask(hook, **arguments)) and info.open:
            return Target(plugin, info)
    return None
