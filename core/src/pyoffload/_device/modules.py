"""An image that is loaded on a device."""

from __future__ import annotations

import itertools
import threading
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._debug import MODULE
from pyoffload._device.resource import InFlight, Resource

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.rtl import EntryPoint, Image, Module, Symbol

_ids = itertools.count(1)


class LoadedKernel(NamedTuple):
    name: str
    entry: EntryPoint
    module: LoadedModule


class LoadedModule(Resource):
    __slots__ = ("_kernels", "_lock", "context", "id", "image", "library", "native")

    def __init__(self, context: Context, native: Module, image: Image, library: str) -> None:
        self.context = context
        self.native = native
        self.image = image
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
                entry = InFlight([self]).run(self.native.kernel, name)
                self._kernels[name] = LoadedKernel(name, entry, self) if entry else None
            return self._kernels[name]

    def symbol(self, name: str) -> Symbol | None:
        self.check()
        return InFlight([self]).run(self.native.symbol, name)

    def _release(self) -> None:
        if MODULE.on:
            MODULE.log(f"unloading {self.image} of {self.library} from {self.context.device}")
        self._kernels.clear()
        try:
            self.native.close()
        finally:
            if tools := self.context.tools:
                tools.module("device_unload", self)
