"""A registered binary: its images, loaded on first use, and the kernels and symbols in them."""

from __future__ import annotations

import functools
import re
import threading
from typing import TYPE_CHECKING

from pyoffload._device.caller import Location
from pyoffload._device.resource import Resource, call_all
from pyoffload._images.payloads import REGION_PREFIX
from pyoffload._text import suggestion
from pyoffload.errors import NoImageError, OffloadError, SymbolError

if TYPE_CHECKING:
    from pyoffload._device.modules import LoadedKernel, LoadedModule
    from pyoffload._device.registration import Placement, Registration
    from pyoffload._device.state import DeviceState
    from pyoffload.rtl import Symbol

_OPENMP_REGION = REGION_PREFIX + r"[0-9a-f]+_[0-9a-f]+_(.+)_l(\d+)(?:_\d+)?"


class Program(Resource):
    """It is listed in `programs`, with the others of its runtime, until it is closed."""

    def __init__(
        self, name: str, registration: Registration, programs: dict[Program, None]
    ) -> None:
        super().__init__()
        self.name = name
        self.registration = registration
        self.devices = tuple(registration.placements)
        self._locks = {device: threading.RLock() for device in self.devices}
        self._modules: dict[Placement, LoadedModule] = {}
        self._programs = programs
        programs[self] = None
        for device, placements in registration.placements.items():
            device.placements.update(dict.fromkeys(placements))

    def __str__(self) -> str:
        return f"the library {self.name}"

    def placements(self, device: DeviceState) -> list[Placement]:
        self.check()
        if device not in self.registration.placements:
            raise NoImageError(
                f"{device} took no image of {self.name}:\n{self.registration.explain([device])}",
                remedy=f"use one of library.devices: {', '.join(map(str, self.devices))}",
            )
        return self.registration.placements[device]

    def module(self, placement: Placement) -> LoadedModule:
        """Return the loaded image. One with imports gets the device's other images loaded first."""
        try:
            return self.load(placement)
        except SymbolError:
            pending = [
                (program, other)
                for program in list(self._programs)
                for other in program.registration.placements.get(placement.device, ())
                if other is not placement
            ]
        # An exporter may have imports of its own, so go round until nothing more loads.
        while len(rest := [pair for pair in pending if not _loads(*pair)]) < len(pending):
            pending = rest
        return self.load(placement)

    def load(self, placement: Placement) -> LoadedModule:
        self.check()  # Before the lock, which a fork may have left taken.
        with self._locks[placement.device]:
            self.check()
            module = self._modules.get(placement)
            if module is None or module.closed:
                placement.executable(self.name)  # Before the device is opened in vain.
                context = placement.device.context()
                module = context.load(placement, placement.executable(self.name), self.name)
                self._modules[placement] = module
            return module

    def kernel(self, name: str, device: DeviceState) -> LoadedKernel:
        placements = self.placements(device)
        listing = [p for p in placements if name in p.kernels]
        for placement in listing or [p for p in placements if p.may_hold(name)]:
            if kernel := self.module(placement).kernel(name):
                return kernel
        if listing and device.executes == "cpu":
            raise SymbolError(
                f"{device} runs the CPU image of {self.name}, which lacks the kernel {name!r}",
                remedy="give the CPU image the same kernels as the GPU images",
            )
        known = sorted({_short_name(kernel) for p in placements for kernel in p.kernels})
        hint = suggestion(name, known) or (f"it has {', '.join(known[:10])}" if known else "")
        raise SymbolError(
            f"{self.name} has no kernel {name!r} on {device}",
            remedy=self.registration.refusal_of_kernel(name, device) or hint,
        )

    def symbol(self, name: str, device: DeviceState) -> tuple[LoadedModule, Symbol]:
        for placement in self.placements(device):
            module = self.module(placement)
            if symbol := module.symbol(name):
                return module, symbol
        raise SymbolError(
            f"{self.name} has no symbol {name!r} on {device}",
            remedy="check that it is exported: not static, and not mangled by C++",
        )

    def full_name(self, name: str, device: DeviceState) -> str:
        """Return the kernel's own name, given that or the function that an OpenMP region is in."""
        placements = self.placements(device)
        if any(name in placement.kernels for placement in placements):
            return name
        regions = sorted({k for p in placements for k in p.kernels if _short_name(k) == name})
        if len(regions) > 1:
            raise SymbolError(
                f"the function {name!r} of {self.name} has {len(regions)} target regions",
                remedy=f"name one of {', '.join(regions)}",
            )
        return regions[0] if regions else name

    def close(self, *, wait: bool = True) -> None:
        """Unload the images, after the queued work that uses them."""
        if self.inherited:
            return
        self.closed = True
        self._programs.pop(self, None)
        for device, placements in self.registration.placements.items():
            for placement in placements:
                device.placements.pop(placement, None)
        for lock in self._locks.values():
            with lock:  # A load that is under way finishes first.
                pass
        modules, self._modules = list(self._modules.values()), {}
        call_all(module.close for module in reversed(modules))


def _loads(program: Program, placement: Placement) -> bool:
    try:
        program.load(placement)
    except OffloadError:  # Whoever uses that library will hear of it.
        return False
    return True


def region_place(kernel: str) -> Location | None:
    """Return the function and the line that the name of an OpenMP region holds."""
    region = re.fullmatch(_OPENMP_REGION, kernel)
    return Location("", int(region[2][:18]), region[1]) if region else None


@functools.lru_cache(maxsize=1 << 16)
def _short_name(kernel: str) -> str:
    """Return the function that an OpenMP region is in, else the kernel's own name."""
    if (place := region_place(kernel)) is None:
        return kernel
    if mangled := re.fullmatch(r"_ZL?(\d+)(.*)", place.function):  # A C++ function at file scope.
        return mangled[2][: int(mangled[1][:6])]
    return fortran_procedure(place.function)


def fortran_procedure(function: str) -> str:
    """Undo flang's mangling, as in _QMmodulePprocedure."""
    mangled = re.fullmatch(r"_Q(?:(?:[MSF][a-z0-9_]*)*P|Q)([a-z0-9_]+)", function)
    return mangled[1] if mangled else function
