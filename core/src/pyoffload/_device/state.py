"""One device of a runtime, which is opened on first use and again after a reset."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload._debug import DEVICE
from pyoffload._device.context import Context
from pyoffload._device.resource import Resource, without_waiting
from pyoffload._forks import delaying_forks
from pyoffload._images.signatures import how_to_get
from pyoffload._native.standin import report_check
from pyoffload.errors import BackendError, UnavailableError
from pyoffload.rtl import Backend, BackendOptions

if TYPE_CHECKING:
    from pyoffload._device.machine import Execute, Slot
    from pyoffload._device.observers import Device
    from pyoffload._device.registration import Placement


class DeviceState:
    """`observe` gives each new context its observers."""

    def __init__(
        self, device: Device, slot: Slot, runtime: Resource, observe: Callable[[Context], None]
    ) -> None:
        self.device = device
        self.target, self.executors, self.options = slot
        self.simulated = self.target.info.open is None
        self.device_count = 1
        """Of its runtime."""
        self.placements: dict[Placement, None] = {}
        """What it took of the binaries that are registered."""
        self._executes: Execute | None = None
        self.opening = threading.RLock()
        self.newest_context: Context | None = None
        """Set before the tools have heard of it, and so before other threads may use it."""
        self._ready_context: Context | None = None
        self._runtime = runtime
        self._observe = observe

    def __str__(self) -> str:
        return str(self.device)

    def context(self) -> Context:
        context = self._ready_context
        if context is None or context.closed:
            self._runtime.check()  # Before the lock, which a fork may have left taken.
            with self.opening:
                self._runtime.check()
                context = self.newest_context
                if context is None or context.closed:
                    context = self._open()
                self._ready_context = context
        return context

    @property
    def executes(self) -> Execute | None:
        """Which images a simulated device executes. It has one memory, so this holds while open.

        Given the choice, it is the GPU's if one binary can run only so, and none needs the CPU's.
        """
        if len(self.executors) < 2:
            return next(iter(self.executors), None)
        if self.newest_context and not self.newest_context.closed:
            return self._executes
        placements = list(self.placements)
        needs_gpu = any(not p.cpu_code and p.gpu_code for p in placements)
        needs_cpu = needs_gpu and any(p.cpu_code and not p.gpu_code for p in placements)
        return "gpu" if needs_gpu and not needs_cpu else "cpu"

    def opener(self, executes: Execute | None) -> Callable[[BackendOptions], Backend]:
        runner = self.executors[executes] if executes else self.target
        if runner is None or runner.info.open is None:
            raise UnavailableError(
                f"{self} gives verdicts only, because no plugin offers to execute for it",
                remedy=f"{how_to_get('host')}; `pyoffload plugins` shows its state",
            )
        return runner.info.open

    def reset(self) -> None:
        self._runtime.check()
        if context := self.newest_context:
            context.was_reset = True
            # A backend that has crashed may not be able to clean up.
            with contextlib.suppress(BackendError):
                try:
                    context.close()
                except KeyboardInterrupt:  # The next use forgets this context, so end it now.
                    with without_waiting():
                        context.close()
                    raise

    def close(self) -> None:
        with self.opening:
            context = self.newest_context
        if context:
            context.close()

    def _open(self) -> Context:
        if DEVICE.on:
            DEVICE.log(f"opening {self}", strict=self.options.strict)
        self._executes = self.executes
        with delaying_forks():
            backend = self.opener(self._executes)(self.options)
        if not isinstance(backend, Backend):
            raise BackendError(
                f"opening {self} gave {backend!r}, which is no Backend", remedy="update the plugin"
            )
        try:
            context = Context(self.device, backend)
            self._observe(context)
            self.newest_context = context
        except BaseException:
            backend.close()
            raise
        if self.options.strict:
            report_check()
        if context.tools:
            context.tools.device_initialize(self.device)
        return context
