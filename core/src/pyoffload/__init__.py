"""LLVM's offload runtime as a Python plugin framework.

Errors are in `pyoffload.errors`, and the plugin API is `pyoffload.rtl`.
"""

__version__ = "0.1.0"

# Each name is imported on first use: `pyoffload run` passes through here and needs none of them.
_HOMES = {
    "Array": "_api.array",
    "Binary": "_images.records",
    "Buffer": "_api.buffer",
    "CheckReport": "_binaries.report",
    "CheckResult": "_binaries.results",
    "DataRegion": "_api.data_region",
    "Device": "_api.device",
    "Event": "_api.queue",
    "Image": "_images.records",
    "Kernel": "_api.kernel",
    "Library": "_api.library",
    "MemoryStatistics": "_device.heap",
    "Queue": "_api.queue",
    "Runtime": "_api.runtime",
    "Unit": "_images.records",
    "check": "_binaries.checking",
    "extract": "_binaries.extraction",
    "inspect": "_binaries.inspection",
    "pack": "_binaries.packing",
}
_MODULES = ("acc", "errors", "openmp", "rtl", "testing", "tools")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyoffload._api.array import Array as Array
    from pyoffload._api.buffer import Buffer as Buffer
    from pyoffload._api.data_region import DataRegion as DataRegion
    from pyoffload._api.device import Device as Device
    from pyoffload._api.kernel import Kernel as Kernel
    from pyoffload._api.library import Library as Library
    from pyoffload._api.queue import Event as Event
    from pyoffload._api.queue import Queue as Queue
    from pyoffload._api.runtime import Runtime as Runtime
    from pyoffload._binaries.checking import check as check
    from pyoffload._binaries.extraction import extract as extract
    from pyoffload._binaries.inspection import inspect as inspect
    from pyoffload._binaries.packing import pack as pack
    from pyoffload._binaries.report import CheckReport as CheckReport
    from pyoffload._binaries.results import CheckResult as CheckResult
    from pyoffload._device.heap import MemoryStatistics as MemoryStatistics
    from pyoffload._images.records import Binary as Binary
    from pyoffload._images.records import Image as Image
    from pyoffload._images.records import Unit as Unit
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _MODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*_HOMES, *_MODULES, "__version__"]
