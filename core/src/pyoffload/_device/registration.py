"""Decides which image of a binary each device of a runtime takes, and keeps the reasons."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pyoffload._binaries.selection import Choice, choose
from pyoffload._debug import MODULE
from pyoffload._forks import cached_property
from pyoffload._images.signatures import how_to_execute
from pyoffload.errors import NoImageError
from pyoffload.rtl import Image, Verdict

if TYPE_CHECKING:
    from pyoffload._device.state import DeviceState
    from pyoffload._images.records import Unit
    from pyoffload._native.abis import Abi
    from pyoffload.rtl import KernelDescription

_MOST_LINES = 40


@dataclasses.dataclass
class Origin:
    """What the host binary tells of its OpenMP images."""

    abi: Abi | None = None
    constructors: Sequence[str] = ()
    """The kernels that construct and destroy variables, in the order of their definitions."""


class Placement:
    """The image that a device took from one unit, and the one that it executes, if any."""

    def __init__(self, device: DeviceState, unit: Unit, choice: Choice, origin: Origin) -> None:
        assert choice.image
        self.device = device
        self.image = choice.image
        self.origin = origin
        self._unit = unit
        self._verdicts = choice.verdicts

    @property
    def code(self) -> Image | None:
        if not self.device.simulated:
            return self.image
        return self.gpu_code if self.device.executes == "gpu" else self.cpu_code

    @cached_property
    def cpu_code(self) -> Image | None:
        executor = self.device.executors.get("cpu")
        return choose(self._unit, executor).image if executor else None

    @property
    def gpu_code(self) -> Image | None:
        return self._gpu_answer if isinstance(self._gpu_answer, Image) else None

    @cached_property
    def _gpu_answer(self) -> Image | Verdict | None:
        """The code of the best image that the vendor's rules accept and that can be executed."""
        executor, refusal = self.device.executors.get("gpu"), None
        for image in self._accepted() if executor else ():
            answer = executor and executor.plugin.ask("pyoffload_executable_code", image=image)
            if isinstance(answer, Image):
                return answer
            refusal = refusal or answer
        return refusal

    def _accepted(self) -> list[Image]:
        accepted = [pair for pair in self._verdicts if pair[1].accepted]
        return [image for image, _ in sorted(accepted, key=lambda p: p[1].rank, reverse=True)]

    def describe(self, kernel: str) -> KernelDescription | None:
        """Return what the image that the device took states of a kernel."""
        ask = functools.partial(self.device.target.plugin.ask, "pyoffload_describe_kernel")
        stated: KernelDescription | None = ask(image=self.image, name=kernel)
        # Portable code states more of the parameters than machine code does.
        code = self.gpu_code if self.device.executes == "gpu" else None
        if stated and code and code is not self.image and (other := ask(image=code, name=kernel)):
            return dataclasses.replace(stated, signature=other.signature)
        return stated

    @cached_property
    def kernels(self) -> frozenset[str]:
        return frozenset(self.image.kernels)

    def may_hold(self, kernel: str) -> bool:
        """A real backend has the last word, but a simulated GPU runs only what its image lists."""
        return kernel in self.kernels or self.code is self.image or not self.kernels

    def executable(self, library: str) -> Image:
        if code := self.code:
            return code
        device, executes = self.device, self.device.executes
        took = f"{device} took the {self.image} image of {library}, but cannot run it"
        if len(device.executors) > 1 and (self.gpu_code or self.cpu_code):
            needed = "gpu" if self.gpu_code else "cpu"
            raise NoImageError(
                f"{took}: that needs it to execute {needed.upper()} images, and it executes "
                f"{str(executes).upper()} images, as it was opened before or for another binary",
                remedy=f'say which, with --execute {needed} or Runtime(execute="{needed}")',
            )
        reasons, remedies = [], []
        if isinstance(refusal := self._gpu_answer, Verdict):
            reasons.append(refusal.reason)
            remedies.append(refusal.remedy)
        if "cpu" in device.executors:
            device.opener("cpu")  # With no executor at all, that is the thing to say.
            reasons.append("the binary has no CPU image for this machine to execute in its place")
            remedies.append("add a CPU image, with -fopenmp-targets or `pyoffload pack`")
        if "gpu" not in device.executors and (how := how_to_execute(device.target.plugin.name)):
            remedies.append(f"execute the GPU's image: do not ask for the CPU's, and {how}")
        raise NoImageError(
            f"{took}: {', and '.join(reasons) or 'its executor does not know that kind of image'}",
            remedy="; or ".join(remedies),
        )


class Registration:
    def __init__(
        self, units: Sequence[Unit], devices: Iterable[DeviceState], origin: Origin
    ) -> None:
        self._units = units
        self.placements: dict[DeviceState, list[Placement]] = {}
        for device in devices:
            for unit in units:
                if image := (choice := choose(unit, device.target)).image:
                    placement = Placement(device, unit, choice, origin)
                    self.placements.setdefault(device, []).append(placement)
                    if MODULE.on:
                        MODULE.log(f"{device} takes {image}")
                elif MODULE.on:
                    for image, verdict in choice.verdicts:
                        if image in choice.own:
                            MODULE.log(f"{device} passes over {image}: {_why(verdict)}")

    def explain(self, devices: Iterable[DeviceState], units: Sequence[Unit] = ()) -> str:
        """List each image, each device and its verdict. Devices that agree share a line."""
        lines = []
        devices = list(devices)
        for unit in units or self._units:
            reasons: dict[Image, dict[str, list[str]]] = {image: {} for image in unit.images}
            for device in devices:
                for image, verdict in choose(unit, device.target).verdicts:
                    reasons[image].setdefault(_why(verdict), []).append(str(device))
            for image, by_reason in reasons.items():
                said = (f"\n    {', '.join(who)}: {why}" for why, who in by_reason.items())
                lines.append(f"  {image}{''.join(said)}")
        distinct = list(dict.fromkeys(lines))
        if len(distinct) > _MOST_LINES:
            rest = len(distinct) - _MOST_LINES
            distinct[_MOST_LINES:] = [f"  and {rest} more, which `pyoffload check` lists"]
        return "\n".join(distinct)

    def refusal_of_kernel(self, kernel: str, device: DeviceState) -> str:
        """Explain why a kernel that the binary has did not reach the device, or return ""."""
        holding = [u for u in self._units if any(kernel in image.kernels for image in u.images)]
        if not holding:
            return ""
        return f"only images that it did not take have it:\n{self.explain([device], holding)}"


def _why(verdict: Verdict) -> str:
    return "; ".join(filter(None, (verdict.reason, verdict.remedy)))
