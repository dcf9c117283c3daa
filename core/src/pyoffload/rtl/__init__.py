"""The plugin API. A plugin imports this module and `pyoffload.errors`, and nothing else."""

from pyoffload._debug import DebugCategory
from pyoffload._environment import cache_directory, setting
from pyoffload._images.records import Image
from pyoffload._native.build import build_native
from pyoffload._native.ffi import memory_at
from pyoffload._native.loader import LibraryLoader, NativeLibrary
from pyoffload._native.standin import load_libomptarget
from pyoffload.rtl._backend import (
    Backend,
    Convention,
    Direction,
    EntryPoint,
    Feature,
    Launch,
    MemoryKind,
    Module,
    NativeQueue,
    Parameter,
    PoolLimits,
    Symbol,
)
from pyoffload.rtl._descriptions import (
    API_VERSION,
    BackendOptions,
    DeviceInfo,
    RtlInfo,
    Verdict,
)
from pyoffload.rtl._faults import MemoryFault
from pyoffload.rtl._hooks import hookimpl

__all__ = [
    "API_VERSION",
    "Backend",
    "BackendOptions",
    "Convention",
    "DebugCategory",
    "DeviceInfo",
    "Direction",
    "EntryPoint",
    "Feature",
    "Image",
    "Launch",
    "LibraryLoader",
    "MemoryFault",
    "MemoryKind",
    "Module",
    "NativeLibrary",
    "NativeQueue",
    "Parameter",
    "PoolLimits",
    "RtlInfo",
    "Symbol",
    "Verdict",
    "build_native",
    "cache_directory",
    "hookimpl",
    "load_libomptarget",
    "memory_at",
    "setting",
]
