"""An image that is loaded on a device."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import threading
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._binaries.abi import abi_of_image
from pyoffload._debug import MODULE
from pyoffload._device.resource import InFlight, Resource, call_all
from pyoffload._forks import cached_property
from pyoffload._images.payloads import CPU, REGION_PREFIX
from pyoffload._native.abis import ABIS, Abi
from pyoffload.errors import UnavailableError
from pyoffload.rtl import KernelAttributes, Launch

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


def _line_of(constructor: str) -> int:
    digits = constructor.rpartition("_l")[2].partition("_")[0]
    return int(digits[:9]) if digits.isdecimal() else 0


class LoadedKernel(NamedTuple):
    name: str
    entry: EntryPoint
    module: LoadedModule

    @property
    def hidden_argument(self) -> str:
        """Where it takes OpenMP's launch environment: "NONE", "FIRST" or "LAST"."""
        if self.entry.convention != "openmp" or self.entry.choose_grid:
            return "NONE"
        return str(self.module.abi.hidden_argument)


class LoadedModule(Resource):
    """`image` is what the device took, and `executed` what it runs for that."""

    def __init__(
        self, context: Context, placement: Placement, executed: Image, library: str
    ) -> None:
        self.context = context
        self.image = placement.image
        self.executed = executed
        self._placement = placement
        self.library = library
        self.openmp: OpenMpImage | None = None
        self._destructors: list[str] = []
        traits = context.backend.gpu_traits()
        if traits and executed.vendor != CPU:
            self._refuse_untested_gpu_runtime()
        self.native: Module = context.backend.load(executed)
        try:
            if traits and _may_be_owed(placement.kernels, traits):
                from pyoffload._device import openmp_gpu

                self.openmp = openmp_gpu.OpenMpImage(context.backend, self.native, traits, self.abi)
                self.openmp.start(context.device.index, placement.device.device_count)
            self._construct_variables()
        except BaseException:
            self._unload()
            raise
        self.id = next(_ids)
        self._kernels: dict[str, LoadedKernel | None] = {}
        self._lock = threading.Lock()
        super().__init__(context)

    def __str__(self) -> str:
        return f"the library {self.library}"

    @property
    def abi(self) -> Abi:
        return self._placement.origin.abi or self._abi_of_image

    @cached_property
    def _abi_of_image(self) -> Abi:
        # PTX does not name its compiler, and the machine code beside it may.
        return abi_of_image(self.executed if self.executed.vendor == CPU else self.image)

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
        is_cpu_region = name.startswith(REGION_PREFIX) and self.executed.vendor == CPU
        if is_cpu_region and self.abi.cpu_arguments == "array":
            entry = self.native.array_kernel(name)
        else:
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

    def _refuse_untested_gpu_runtime(self) -> None:
        vendor = self.image.vendor
        known = [abi.compiler for abi in ABIS if vendor in abi.gpus]
        has_regions = any(name.startswith(REGION_PREFIX) for name in self._placement.kernels)
        if known and has_regions and vendor not in self.abi.gpus:
            raise UnavailableError(
                f"the {self.image} image of {self.library} is from {self.abi.compiler}, whose "
                "device runtime for this GPU is not supported",
                remedy=f"run a CPU image in its place, or build with one of {', '.join(known)}",
            )

    def _construct_variables(self) -> None:
        """Some compilers give each C++ variable two kernels, and leave them to the runtime."""
        names = [
            name
            for name in self._placement.kernels
            if name.endswith(("_ctor", "_dtor")) and name.startswith(REGION_PREFIX)
        ]
        for name in sorted(names, key=self._order_of_definition):
            if name.endswith("_dtor"):
                self._destructors.append(name)
            else:
                self._run_once(name)

    def _order_of_definition(self, constructor: str) -> tuple[int, int]:
        """The host's entries tell. Without them, a CPU's code lies in that order."""
        if constructor in (listed := self._placement.origin.constructors):
            return listed.index(constructor), 0
        symbol = self.native.symbol(constructor) if self.executed.vendor == CPU else None
        return symbol.address if symbol else 0, _line_of(constructor)

    def _run_once(self, name: str) -> None:
        if entry := self.native.kernel(name):
            self.context.backend.launch(entry, Launch("", (), (1, 1, 1), (1, 1, 1)), None)

    def _unload(self) -> None:
        steps = [functools.partial(self._run_once, name) for name in reversed(self._destructors)]
        self._destructors = []
        call_all([*steps, *([self.openmp.close] if self.openmp else []), self.native.close])

    def _release(self) -> None:
        if MODULE.on:
            MODULE.log(f"unloading {self.image} of {self.library} from {self.context.device}")
        self._kernels.clear()
        try:
            self._unload()
        finally:
            if tools := self.context.tools:
                tools.module("device_unload", self)
