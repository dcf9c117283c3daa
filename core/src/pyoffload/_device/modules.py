"""An image that is loaded on a device."""

from __future__ import annotations

import dataclasses
import itertools
import threading
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._debug import MODULE
from pyoffload._device.resource import InFlight, Resource, call_all
from pyoffload._images.payloads import REGION_PREFIX
from pyoffload.rtl import KernelAttributes

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload._device.openmp_gpu import OpenMpImage
    from pyoffload._device.registration import Placement
    from pyoffload.rtl import EntryPoint, GpuTraits, Image, Module, Symbol

_ids = itertools.count(1)


def _may_be_owed(kernels: frozenset[str], traits: GpuTraits) -> bool:
    """Whether an image may need what `openmp_gpu` does. One that lists no kernels may."""
    runners = traits.constructor, traits.destructor
    return not kernels or any(name.startswith(REGION_PREFIX) or name in runners for name in kernels)


class LoadedKernel(NamedTuple):
    name: str
    entry: EntryPoint
    module: LoadedModule


class LoadedModule(Resource):
    """`image` is what the device took, and `executed` what it runs for that."""

    def __init__(
        self, context: Context, placement: Placement, executed: Image, library: str
    ) -> None:
        self.context = context
        self.image = placement.image
        self.executed = executed
        self._placement = placement
        self.native: Module = context.backend.load(executed)
        self.openmp: OpenMpImage | None = None
        if (traits := context.backend.gpu_traits()) and _may_be_owed(placement.kernels, traits):
            from pyoffload._device import openmp_gpu

            self.openmp = openmp_gpu.OpenMpImage(context.backend, self.native, traits)
            try:
                self.openmp.start(context.device.index, placement.device.device_count)
            except BaseException:
                self._unload()
                raise
        self.library = library
        self.id = next(_ids)
        self._kernels: dict[str, LoadedKernel | None] = {}
        self._lock = threading.Lock()
        super().__init__(context)

    def __str__(self) -> str:
        return f"the library {self.library}"

    def kernel(self, name: str) -> LoadedKernel | None:
        self.check()
        with self._lock:
            if name not in self._kernels:
                entry = InFlight([self]).run(self._entry_point, name)
                self._kernels[name] = LoadedKernel(name, entry, self) if entry else None
            return self._kernels[name]

    def symbol(self, name: str) -> Symbol | None:
        self.check()
        return InFlight([self]).run(self.native.symbol, name)

    def _entry_point(self, name: str) -> EntryPoint | None:
        """Return the backend's answer, completed by what the image states."""
        entry = self.native.kernel(name)
        # A CPU image's region can have other parameters than the GPU's.
        is_twin = entry and entry.convention == "openmp" and self.executed is not self.image
        if entry and not is_twin and (stated := self._placement.describe(name)):
            known = {
                key: value for key, value in vars(entry.attributes).items() if value is not None
            }
            signature = stated.signature if entry.signature is None else entry.signature
            attributes = KernelAttributes(**vars(stated.attributes) | known)
            entry = dataclasses.replace(entry, signature=signature, attributes=attributes)
        return self.openmp.adopt(name, entry) if entry and self.openmp else entry

    def _unload(self) -> None:
        call_all([self.openmp.close, self.native.close] if self.openmp else [self.native.close])

    def _release(self) -> None:
        if MODULE.on:
            MODULE.log(f"unloading {self.image} of {self.library} from {self.context.device}")
        self._kernels.clear()
        try:
            self._unload()
        finally:
            if tools := self.context.tools:
                tools.module("device_unload", self)
