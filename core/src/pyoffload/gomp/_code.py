"""One device's copies of the binaries, and the kernels that start their regions."""

from __future__ import annotations

import functools
import os
import struct
import threading
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._binaries.reading import unit_of
from pyoffload._binaries.selection import choose
from pyoffload._device.modules import LoadedKernel, LoadedModule
from pyoffload._device.registration import Origin, Placement
from pyoffload._images.files import map_file
from pyoffload._images.records import Image, Unit
from pyoffload._native.ffi import address_of, ffi
from pyoffload._native.libraries import GOMP_REGIONS, packaged_library
from pyoffload.errors import BackendError, OffloadError
from pyoffload.gomp._abi import plugin
from pyoffload.gomp._image import borrowed_variables, image_of
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from collections.abc import Mapping

    from pyoffload._device.context import Context
    from pyoffload._device.state import DeviceState
    from pyoffload.gomp._binary import Binary
    from pyoffload.rtl import Symbol
    from pyoffload.rtl._plugins import Plugins


class Identity(NamedTuple):
    """What on_device/regions.c answers."""

    type: int
    number: int
    devices: int


class Copy(NamedTuple):
    module: LoadedModule
    bias: int


@functools.cache
def regions_image(plugins: Plugins) -> Image:
    return unit_of([map_file(packaged_library(GOMP_REGIONS))], plugins).images[0]


class Code:
    """`taken` has the binaries, each with the GPU image that the device accepted, if any."""

    def __init__(
        self,
        device: DeviceState,
        context: Context,
        plugins: Plugins,
        identity: Identity,
        libgomp: str,
        taken: Mapping[Binary, Image | None],
    ) -> None:
        self._device, self._context, self._plugins, self._taken = device, context, plugins, taken
        self._number = identity.number
        self._lock = threading.RLock()
        self._copies: dict[Binary, Copy] = {}
        self._loading: set[Binary] = set()
        self._kernels: dict[int, LoadedKernel] = {}
        self._regions = self._load(regions_image(plugins), None, GOMP_REGIONS)
        self.unread_pointer = self._symbol("unread_pointer").address
        self._write("identity", struct.pack("=3i", *identity))
        self._write("libgomp_path", os.fsencode(libgomp) + b"\0")
        for key, name in (
            (plugin().OPENACC_KERNEL, "openacc_region"),
            (plugin().OPENMP_KERNEL, "openmp_region"),
        ):
            kernel = self._regions.kernel(name)
            assert kernel
            context.bind(key, kernel, "NONE")

    def has_copy(self, binary: Binary) -> bool:
        return binary in self._copies

    def copy_of(self, binary: Binary) -> Copy:
        with self._lock:
            if binary not in self._copies:
                self._loading.add(binary)
                try:
                    self._copies[binary] = self._make_copy(binary)
                finally:
                    self._loading.remove(binary)
            return self._copies[binary]

    def kernel(self, key: int, binary: Binary, region: int) -> LoadedKernel:
        """Return the kernel that starts regions, under the name and the image of this one."""
        if (kernel := self._kernels.get(region)) is None:
            entry, name = self._context.kernels[key].entry, region_name(binary, region)
            kernel = self._kernels[region] = LoadedKernel(name, entry, self.copy_of(binary).module)
        return kernel

    def unload(self, binary: Binary) -> None:
        with self._lock:
            binary.record.shifts[self._number] = 0
            self._kernels.clear()
            if copy := self._copies.pop(binary, None):
                copy.module.close(wait=False)
                for other in list(self._copies):  # Its imports may lead into that copy.
                    if not other.variables and not other.imports.isdisjoint(binary.exports):
                        self.unload(other)

    def _make_copy(self, binary: Binary) -> Copy:
        image = unit_of([image_of(binary.elf, self._bindings(binary))], self._plugins).images[0]
        try:
            module = self._load(image, self._taken.get(binary), binary.path)
        except OffloadError as error:
            error.cause = f"{self._device} cannot load its copy of {binary}: {error.cause}"
            raise
        section, symbol = binary.elf.section(".dynamic"), module.symbol(".dynamic")
        bias = symbol.address - section.address if symbol and section else None
        if bias is None or (bias and not binary.is_movable):
            module.close()
            raise BackendError(
                f"{self._device} cannot put {binary} at the address that it was linked for",
                remedy="build it with -fPIE -pie",
            )
        if Feature.UNIFIED_MEMORY in self._context.backend.features:
            # The loader has copied the libraries' originals, which nobody has initialised.
            for _, offset, size in borrowed_variables(binary.elf):
                self._context.backend.copy(
                    bias + offset, binary.bias + offset, size, "to_device", None
                )
        return Copy(module, bias)

    def _bindings(self, binary: Binary) -> dict[str, int]:
        """Lead its calls to the device's routines, and to the device's copies of the others."""
        bound = {}
        for other in list(self._taken):
            if other not in self._loading and (names := binary.imports & other.exports.keys()):
                bias = self.copy_of(other).bias
                bound.update({name: bias + other.exports[name] for name in names})
        for name in binary.imports:
            if name.startswith(("acc_", "omp_")) and (
                s := self._regions.symbol(f"on_device_{name}")
            ):
                bound[name] = s.address
        return bound

    def _load(self, code: Image, taken: Image | None, name: str) -> LoadedModule:
        unit = Unit([code])
        choice = choose(unit, self._device.target)._replace(image=taken or code)
        return self._context.load(Placement(self._device, unit, choice, Origin()), code, name)

    def _symbol(self, name: str) -> Symbol:
        symbol = self._regions.symbol(name)
        assert symbol
        return symbol

    def _write(self, variable: str, value: bytes) -> None:
        """Beneath the runtime, since no tool should take it for the program's copy."""
        symbol = self._symbol(variable)
        assert len(value) <= symbol.size
        source = address_of(ffi.from_buffer(value))
        self._context.backend.copy(symbol.address, source, len(value), "to_device", None)


def region_name(binary: Binary, region: int) -> str:
    place = f"{os.path.basename(binary.path)}+{region - binary.bias:#x}"
    return binary.function_at(region) or place
