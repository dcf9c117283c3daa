"""The plugin API. A plugin imports this module and `pyoffload.errors`, and nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING

from pyoffload._debug import DebugCategory
from pyoffload._environment import cache_directory, setting
from pyoffload._forks import cached_property, delaying_forks
from pyoffload._images.archives import archive_members
from pyoffload._images.bounds import bytes_at, struct_at
from pyoffload._images.compression import decompress
from pyoffload._images.elf import Elf, Section
from pyoffload._images.host_files import HostFile
from pyoffload._images.lines import line_at
from pyoffload._images.reader import Container, Reader
from pyoffload._images.records import Image, Unit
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
    KernelAttributes,
    KernelDescription,
    Launch,
    MemoryKind,
    Module,
    NativeCall,
    NativeOps,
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
from pyoffload.rtl._faults import MemoryFault, StrictBackend
from pyoffload.rtl._hooks import hookimpl

if TYPE_CHECKING:
    from pyoffload.rtl._event_queue import DeviceEvents, EventQueue
    from pyoffload.rtl._gpu_backend import GpuBackend, GpuTraits
else:  # Every program imports this module as it starts, and only a GPU's backend needs these.
    _HOMES = {
        "DeviceEvents": "_event_queue",
        "EventQueue": "_event_queue",
        "GpuBackend": "_gpu_backend",
        "GpuTraits": "_gpu_backend",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = [
    "API_VERSION",
    "Backend",
    "BackendOptions",
    "Container",
    "Convention",
    "DebugCategory",
    "DeviceEvents",
    "DeviceInfo",
    "Direction",
    "Elf",
    "EntryPoint",
    "EventQueue",
    "Feature",
    "GpuBackend",
    "GpuTraits",
    "HostFile",
    "Image",
    "KernelAttributes",
    "KernelDescription",
    "Launch",
    "LibraryLoader",
    "MemoryFault",
    "MemoryKind",
    "Module",
    "NativeCall",
    "NativeLibrary",
    "NativeOps",
    "NativeQueue",
    "Parameter",
    "PoolLimits",
    "Reader",
    "RtlInfo",
    "Section",
    "StrictBackend",
    "Symbol",
    "Unit",
    "Verdict",
    "archive_members",
    "build_native",
    "bytes_at",
    "cache_directory",
    "cached_property",
    "decompress",
    "delaying_forks",
    "hookimpl",
    "line_at",
    "load_libomptarget",
    "memory_at",
    "setting",
    "struct_at",
]
