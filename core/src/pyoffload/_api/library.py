"""A registered binary, as Python code uses it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._api.buffer import Buffer
from pyoffload._api.device import Device, state_of_device
from pyoffload._api.kernel import Kernel
from pyoffload.errors import ArgumentError

if TYPE_CHECKING:
    from pyoffload._device.program import Program
    from pyoffload._device.state import DeviceState
    from pyoffload.rtl import Image


class Library:
    """Get one from `Runtime.load`. Where a method takes a device, the default is the first."""

    def __init__(self, program: Program, all_devices: Sequence[Device]) -> None:
        self.name = program.name
        self.devices: tuple[Device, ...] = tuple(state.device for state in program.devices)
        """Those that took an image."""
        self._program = program
        self._all_devices = all_devices

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names in the images that any device took, sorted. Asking loads nothing."""
        placements = (
            p for device in self._program.devices for p in self._program.placements(device)
        )
        return tuple(sorted({name for placement in placements for name in placement.kernels}))

    def images(self, device: Device | None = None) -> tuple[Image, ...]:
        """Return the image that the device took from each unit."""
        return tuple(p.image for p in self._program.placements(self._state(device)))

    def executed(self, device: Device | None = None) -> tuple[Image | None, ...]:
        """Return the code that the device runs for each of those. None if it can run none."""
        return tuple(p.code for p in self._program.placements(self._state(device)))

    def kernel(self, name: str, device: Device | None = None) -> Kernel:
        """Return a kernel. An OpenMP region also answers to its function's name, if unique."""
        if not isinstance(name, str):
            raise ArgumentError(f"{name!r} is no kernel name", remedy="pass a string")
        state = self._state(device)
        return Kernel(self, self._program, self._program.full_name(name, state), state)

    def symbol(self, name: str, device: Device | None = None) -> Buffer:
        """Return the device's copy of a global variable, or a function as a buffer of size 0."""
        module, symbol = self._program.symbol(name, self._state(device))
        return Buffer(module.context, module, symbol.address, symbol.size, self)

    def native_binary(self, device: Device | None = None) -> bytes | None:
        """Return what the driver compiled the first image to, if it tells."""
        first = self._program.placements(self._state(device))[0]
        return self._program.module(first).native.native_binary

    def close(self) -> None:
        """Unload the images, after the queued work that uses them."""
        self._program.close()

    def __enter__(self) -> Library:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Library {self.name} on {', '.join(map(str, self.devices))}>"

    def _state(self, device: Device | None) -> DeviceState:
        self._program.check()
        if device is None:
            device = self.devices[0]
        if not any(device is known for known in self._all_devices):
            raise ArgumentError(
                f"{device!r} is no device of this runtime", remedy="pass one of library.devices"
            )
        return state_of_device(device)


def program_of(library: Library) -> Program:
    """Return what the rest of the core works with."""
    return library._program  # noqa: SLF001
