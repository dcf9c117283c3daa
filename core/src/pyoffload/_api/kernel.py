"""A kernel on a device."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload._api.arguments import Packer, byte_count, extent
from pyoffload._api.buffer import Buffer
from pyoffload._api.launcher import Launcher, can_launch
from pyoffload._api.queue import Queue, worker_of
from pyoffload._api.tensors import hand_back
from pyoffload._device import caller
from pyoffload.errors import OffloadError
from pyoffload.rtl import KernelAttributes, KernelDescription, Launch, Parameter

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pyoffload._api.device import Device
    from pyoffload._api.library import Library
    from pyoffload._device.modules import LoadedKernel
    from pyoffload._device.program import Program
    from pyoffload._device.state import DeviceState


class _Binding(NamedTuple):
    kernel: LoadedKernel
    packer: Packer
    unset: tuple[int, int, int]
    """The extent of a launch that gives none."""
    launcher: Launcher | None


class Kernel:
    """Get one from `Library.kernel`."""

    def __init__(self, library: Library, program: Program, name: str, state: DeviceState) -> None:
        self.library = library
        self.name = name
        self.device: Device = state.device
        self._program = program
        self._state = state
        self._bound: _Binding | None = None
        # A simulated device with nothing to execute still knows its kernels; the launch raises.
        if not any(p.code is None and p.may_hold(name) for p in program.placements(state)):
            self._bind()

    @property
    def attributes(self) -> KernelAttributes:
        """Its largest group, static shared memory and registers, as far as they are known."""
        return self._description().attributes

    @property
    def signature(self) -> Sequence[Parameter] | None:
        """Its parameters, if the image or the backend states them."""
        return self._description().signature

    def launch(
        self,
        *arguments: Any,
        groups: int | Sequence[int] | None = None,
        group_size: int | Sequence[int] | None = None,
        queue: Queue | None = None,
        group_memory: int = 0,
    ) -> None:
        """Run the kernel and wait for it, or put it on `queue`.

        An argument is a mapped array, a Buffer, None, or a NumPy or ctypes scalar. A Python number
        will do where the backend knows the signature. `groups` and `group_size` have up to three
        dimensions. A grid kernel takes 1 for what is left out, an OpenMP kernel lets the backend
        choose, and a plain C function is called once whatever they are.

        A GPU also takes ctypes structures, NumPy records and complex numbers by value, and gives
        each group `group_memory` bytes of dynamic shared memory.
        """
        bound = self._bound
        if bound is None or bound.kernel.module.closed:
            bound = self._bind()
        kernel, packer, unset, launcher = bound
        context = kernel.module.context
        worker = None if queue is None else worker_of(queue, context)
        types, values, memory = packer.pack(arguments, worker)
        if launcher:
            launcher.learn(arguments, types, values)
        launch = Launch(
            types, values, extent("groups", groups, unset), extent("group_size", group_size, unset)
        )
        if group_memory != 0:
            launch.group_memory = byte_count("group_memory", group_memory)
        if queue is None and context.tools is None:
            context.launch(kernel, launch, memory)
            return
        if context.checker and worker:
            for buffer in filter(None, map(self._buffer_of, arguments)):
                what = f"the launch of {self.name}"
                context.note_use(what, buffer.address, buffer.size, "kernel", worker)
        with context.construct("target", caller.location, self.name):
            context.launch(kernel, launch, memory, worker)
        hand_back(memory, worker)

    def _buffer_of(self, argument: Any) -> Buffer | None:
        """Return the device memory that an argument stands for, to the byte."""
        if isinstance(buffer := getattr(argument, "buffer", argument), Buffer):
            return buffer
        with contextlib.suppress(OffloadError):  # It is a scalar.
            return self.device.mapped(argument)
        return None

    def _description(self) -> KernelDescription:
        if self._bound:
            entry = self._bound.kernel.entry
            return KernelDescription(signature=entry.signature, attributes=entry.attributes)
        placements = self._program.placements(self._state)
        stated = (p.describe(self.name) for p in placements if self.name in p.kernels)
        return next(filter(None, stated), KernelDescription())

    def _bind(self) -> _Binding:
        """Load the image, at first use and again after a reset of the device."""
        kernel = self._program.kernel(self.name, self._state)
        unset = (0, 1, 1) if kernel.entry.convention == "openmp" else (1, 1, 1)
        launcher = None
        if can_launch(kernel):
            launcher = Launcher(kernel, functools.partial(Kernel.launch, self))
            vars(self)["launch"] = launcher.function  # It hides the method, and calls it at need.
        self._bound = _Binding(kernel, Packer(kernel), unset, launcher)
        return self._bound

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.device}>"
