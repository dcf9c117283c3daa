"""Decides which image of a binary each device of a runtime takes, and keeps the reasons."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pyoffload._binaries.selection import choose
from pyoffload._debug import MODULE
from pyoffload._forks import cached_property
from pyoffload.errors import NoImageError

if TYPE_CHECKING:
    from pyoffload._device.state import DeviceState
    from pyoffload._images.records import Unit
    from pyoffload.rtl import Image

_MOST_LINES = 40


class Placement:
    """The image that a device took from one unit, and the one that it executes, if any."""

    def __init__(self, device: DeviceState, image: Image, code: Image | None) -> None:
        self.device = device
        self.image = image
        self.code = code

    @cached_property
    def kernels(self) -> frozenset[str]:
        return frozenset(self.image.kernels)

    def may_hold(self, kernel: str) -> bool:
        """A real backend has the last word, but a simulated GPU runs only what its image lists."""
        return kernel in self.kernels or self.code is self.image or not self.kernels

    def executable(self, library: str) -> Image:
        if self.code is None:
            self.device.opener()  # With no executor at all, that is the thing to say.
            raise NoImageError(
                f"{self.device} took the {self.image} image of {library}, but cannot run it: a "
                "simulated device executes the CPU image of the same binary, and there is none "
                "for this machine",
                remedy="add one, with -fopenmp-targets or `pyoffload pack`",
            )
        return self.code


class Registration:
    def __init__(self, units: Sequence[Unit], devices: Iterable[DeviceState]) -> None:
        self._units = units
        self.placements: dict[DeviceState, list[Placement]] = {}
        for device in devices:
            for unit in units:
                if image := choose(unit, device.target).image:
                    placement = Placement(device, image, _code(unit, image, device))
                    self.placements.setdefault(device, []).append(placement)
                    if MODULE.on:
                        MODULE.log(f"{device} takes {image}")

    def explain(self, devices: Iterable[DeviceState], units: Sequence[Unit] = ()) -> str:
        """List each image, each device and its verdict. Devices that agree share a line."""
        lines = []
        devices = list(devices)
        for unit in units or self._units:
            reasons: dict[Image, dict[str, list[str]]] = {image: {} for image in unit.images}
            for device in devices:
                for image, verdict in choose(unit, device.target).verdicts:
                    reason = "; ".join(filter(None, (verdict.reason, verdict.remedy)))
                    reasons[image].setdefault(reason, []).append(str(device))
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


def _code(unit: Unit, image: Image, device: DeviceState) -> Image | None:
    if not device.simulated:
        return image
    return choose(unit, device.executor).image if device.executor else None
