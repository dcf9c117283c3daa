"""A kernel on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyoffload._api.arguments import Packer, extent
from pyoffload._api.queue import Queue, worker_of
from pyoffload._device import caller
from pyoffload.rtl import Launch

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pyoffload._api.device import Device
    from pyoffload._api.library import Library
    from pyoffload._device.modules import LoadedKernel
    from pyoffload._device.program import Program
    from pyoffload._device.state import DeviceState


class Kernel:
    """Get one from `Library.kernel`."""

    def __init__(self, library: Library, program: Program, name: str, state: DeviceState) -> None:
        self.library = library
        self.name = name
        self.device: Device = state.device
        self._program = program
        self._state = state
        self._bound: tuple[LoadedKernel, Packer, tuple[int, int, int]] | None = None
        # A simulated device with nothing to execute still knows its kernels; the launch raises.
        if not any(p.code is None and p.may_hold(name) for p in program.placements(state)):
            self._bind()

    def launch(
        self,
        *arguments: Any,
        groups: int | Sequence[int] | None = None,
        group_size: int | Sequence[int] | None = None,
        queue: Queue | None = None,
    ) -> None:
        """Run the kernel and wait for it, or put it on `queue`.

        An argument is a mapped array, a Buffer, None, or a NumPy or ctypes scalar. A Python number
        will do where the backend knows the signature. `groups` and `group_size` have up to three
        dimensions. A grid kernel takes 1 for what is left out, an OpenMP kernel lets the backend
        choose, and a plain C function is called once whatever they are.
        """
        bound = self._bound
        if bound is None or bound[0].module.closed:
            bound = self._bind()
        kernel, packer, unset = bound
        context = kernel.module.context
        types, values, memory = packer.pack(arguments)
        launch = Launch(
            types, values, extent("groups", groups, unset), extent("group_size", group_size, unset)
        )
        if queue is None and context.tools is None:
            context.launch(kernel, launch, memory)
            return
        worker = worker_of(queue, context)
        with context.construct("target", caller.location, self.name):
            context.launch(kernel, launch, memory, worker)

    def _bind(self) -> tuple[LoadedKernel, Packer, tuple[int, int, int]]:
        """Load the image, at first use and again after a reset of the device."""
        kernel = self._program.kernel(self.name, self._state)
        unset = (0, 1, 1) if kernel.entry.convention == "openmp" else (1, 1, 1)
        self._bound = kernel, Packer(kernel), unset
        return self._bound

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.device}>"
