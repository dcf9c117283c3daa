"""LLVM's offload runtime as a Python plugin framework.

Errors are in `pyoffload.errors`, and the plugin API is `pyoffload.rtl`.
"""

__version__ = "0.1.0"

# Each name is imported on first use: `pyoffload run` passes through here and needs none of them.
_HOMES = {
    "Binary": "_images.records",
    "Buffer": "_runtime.buffer",
    "CheckReport": "_binaries.results",
    "CheckResult": "_binaries.results",
    "DataRegion": "_runtime.data_region",
    "Device": "_runtime.device",
    "Event": "_runtime.queue",
    "Image": "_images.records",
    "Kernel": "_runtime.kernel",
    "Library": "_runtime.library",
    "MemoryStatistics": "_runtime.pool",
    "Queue": "_runtime.queue",
    "Runtime": "_runtime.runtime",
    "Unit": "_images.records",
    "check": "_binaries.checking",
    "extract": "_binaries.extraction",
    "inspect": "_binaries.inspection",
    "pack": "_binaries.packing",
}
_MODULES = ("acc", "errors", "openmp", "rtl", "testing", "tools")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyoffload._binaries.checking import check as check
    from pyoffload._binaries.extraction import extract as extract
    from pyoffload._binaries.inspection import inspect as inspect
    from pyoffload._binaries.packing import pack as pack
    from pyoffload._binaries.results import CheckReport as CheckReport
    from pyoffload._binaries.results import CheckResult as CheckResult
    from pyoffload._images.records import Binary as Binary
    from pyoffload._images.records import Image as Image
    from pyoffload._images.records import Unit as Unit
    from pyoffload._runtime.buffer import Buffer as Buffer
    from pyoffload._runtime.data_region import DataRegion as DataRegion
    from pyoffload._runtime.device import Device as Device
    from pyoffload._runtime.kernel import Kernel as Kernel
    from pyoffload._runtime.library import Library as Library
    from pyoffload._runtime.pool import MemoryStatistics as MemoryStatistics
    from pyoffload._runtime.queue import Event as Event
    from pyoffload._runtime.queue import Queue as Queue
    from pyoffload._runtime.runtime import Runtime as Runtime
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
