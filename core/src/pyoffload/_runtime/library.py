"""A registered binary: which image each device took, loaded on first use."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._images.payloads import REGION_PREFIX
from pyoffload._runtime.buffer import Buffer
from pyoffload._runtime.caller import Location
from pyoffload._runtime.kernel import Kernel
from pyoffload._runtime.resource import Resource, call_all
from pyoffload._text import suggestion
from pyoffload.errors import ArgumentError, NoImageError, OffloadError, SymbolError

if TYPE_CHECKING:
    from pyoffload._runtime.device import Device
    from pyoffload._runtime.modules import LoadedKernel, LoadedModule
    from pyoffload._runtime.registration import Placement, Registration
    from pyoffload._runtime.runtime import Runtime
    from pyoffload.rtl import Image, Symbol

_OPENMP_REGION = REGION_PREFIX + r"[0-9a-f]+_[0-9a-f]+_(.+)_l(\d+)(?:_\d+)?"


class _Lifetime(Resource):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def __str__(self) -> str:
        return f"the library {self._name}"


class Library:
    """Get one from `Runtime.load`. Where a method takes a device, the default is the first."""

    def __init__(self, runtime: Runtime, name: str, registration: Registration) -> None:
        self.name = name
        self.devices = tuple(registration.placements)
        """Those that took an image."""
        self._runtime = runtime
        self._registration = registration
        self._lifetime = _Lifetime(name)
        self._locks = {device: threading.RLock() for device in self.devices}
        self._modules: dict[Placement, LoadedModule] = {}

    def images(self, device: Device | None = None) -> tuple[Image, ...]:
        """Return the image that the device took from each unit."""
        return tuple(placement.image for placement in self._placements(device))

    def kernel(self, name: str, device: Device | None = None) -> Kernel:
        """Return a kernel. An OpenMP region also answers to its function's name, if unique."""
        if not isinstance(name, str):
            raise ArgumentError(f"{name!r} is no kernel name", remedy="pass a string")
        placements = self._placements(device)
        device = placements[0].device
        kernel = Kernel(self, self._full_name(name, placements), device)
        # A simulated device with nothing to execute still knows its kernels; the launch raises.
        if not any(p.code is None and p.may_hold(kernel.name) for p in placements):
            kernel._bind()
        return kernel

    def symbol(self, name: str, device: Device | None = None) -> Buffer:
        """Return the device's copy of a global variable, or a function as a buffer of size 0."""
        device = self._placements(device)[0].device
        if found := self._loaded_symbol(name, device):
            module, symbol = found
            return Buffer(module.context, module, symbol.address, symbol.size, self)
        raise SymbolError(
            f"{self.name} has no symbol {name!r} on {device}",
            remedy="check that it is exported: not static, and not mangled by C++",
        )

    def native_binary(self, device: Device | None = None) -> bytes | None:
        """Return what the driver compiled the first image to, if it tells."""
        return self._module(self._placements(device)[0]).native.native_binary

    def close(self) -> None:
        """Unload the images, after the queued work that uses them."""
        if self._lifetime.inherited:
            return
        self._lifetime.close()
        self._runtime._libraries.pop(self, None)
        for lock in self._locks.values():
            with lock:  # A load that is under way finishes first.
                pass
        modules, self._modules = list(self._modules.values()), {}
        call_all(module.close for module in reversed(modules))

    def __enter__(self) -> Library:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Library {self.name} on {', '.join(map(str, self.devices))}>"

    def _placements(self, device: Device | None) -> list[Placement]:
        self._lifetime.check()
        if device is None:
            device = self.devices[0]
        if not any(device is known for known in self._runtime.devices):
            raise ArgumentError(
                f"{device!r} is no device of this runtime", remedy="pass one of library.devices"
            )
        if device not in self._registration.placements:
            raise NoImageError(
                f"{device} took no image of {self.name}:\n{self._registration.explain([device])}",
                remedy=f"use one of library.devices: {', '.join(map(str, self.devices))}",
            )
        return self._registration.placements[device]

    def _module(self, placement: Placement) -> LoadedModule:
        """Return the loaded image. One with imports gets the device's other images loaded first."""
        try:
            return self._load(placement)
        except SymbolError:
            pending = [
                (library, other)
                for library in list(self._runtime._libraries)
                for other in library._registration.placements.get(placement.device, ())
                if other is not placement
            ]
        # An exporter may have imports of its own, so go round until nothing more loads.
        while len(rest := [pair for pair in pending if not _loads(*pair)]) < len(pending):
            pending = rest
        return self._load(placement)

    def _load(self, placement: Placement) -> LoadedModule:
        self._lifetime.check()
        with self._locks[placement.device]:
            self._lifetime.check()
            module = self._modules.get(placement)
            if module is None or module.closed:
                code = placement.executable(self.name)
                module = placement.device._context().load(placement.image, code, self.name)
                self._modules[placement] = module
            return module

    def _loaded_kernel(self, name: str, device: Device) -> LoadedKernel:
        placements = self._placements(device)
        listing = [p for p in placements if name in p.kernels]
        for placement in listing or [p for p in placements if p.may_hold(name)]:
            if kernel := self._module(placement).kernel(name):
                return kernel
        if listing and listing[0].code is not listing[0].image:
            raise SymbolError(
                f"{device} runs the CPU image of {self.name}, which lacks the kernel {name!r}",
                remedy="give the CPU image the same kernels as the GPU images",
            )
        known = sorted({_short_name(kernel) for p in placements for kernel in p.kernels})
        hint = suggestion(name, known) or (f"it has {', '.join(known[:10])}" if known else "")
        raise SymbolError(
            f"{self.name} has no kernel {name!r} on {device}",
            remedy=self._registration.refusal_of_kernel(name, device) or hint,
        )

    def _loaded_symbol(self, name: str, device: Device) -> tuple[LoadedModule, Symbol] | None:
        for placement in self._placements(device):
            module = self._module(placement)
            if symbol := module.symbol(name):
                return module, symbol
        return None

    def _full_name(self, name: str, placements: Sequence[Placement]) -> str:
        if any(name in placement.kernels for placement in placements):
            return name
        regions = sorted({k for p in placements for k in p.kernels if _short_name(k) == name})
        if len(regions) > 1:
            raise SymbolError(
                f"the function {name!r} of {self.name} has {len(regions)} target regions",
                remedy=f"name one of {', '.join(regions)}",
            )
        return regions[0] if regions else name


def _loads(library: Library, placement: Placement) -> bool:
    try:
        library._load(placement)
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
    return place.function
