"""What one driver and one of its devices say about themselves."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any

from pyoffload.errors import BackendError
from pyoffload_level_zero._debug import ALLOC
from pyoffload_level_zero._driver.api import (
    Api,
    NotOfferedError,
    check,
    ffi,
    pointer,
    structure,
    text,
    ze,
)
from pyoffload_level_zero._driver.wrappers import unwrapped
from pyoffload_level_zero._gpus import IpVersion, dotted, unpack_ip_version

Triple = tuple[int, int, int]

_INTEL = 0x8086
_IP_VERSION_EXTENSION = "ZE_extension_device_ip_version"
# Stands for a limit that the driver does not state. It still refuses a launch that exceeds it.
UNSTATED = 2**32 - 1
_ANY_SPIRV = 1 << 16 | 6
EVERY_FLAG = 2**32 - 1


class Driver:
    """A driver. Its open devices share one context, so that they can use each other's memory."""

    def __init__(self, api: Api, handle: Any) -> None:
        self.api = api
        self._handle = handle
        self._own_handle = unwrapped(api, ze.ZEL_HANDLE_DRIVER, handle)
        found = api.properties("zeDriverGetProperties", handle, "ze_driver_properties_t")
        word = found.driverVersion
        self.version = dotted((word >> 24, word >> 16 & 0xFF, word & 0xFFFF))
        self.has_version = bool(word)
        api_version = ffi.new("uint32_t *")
        api.call_if_offered("zeDriverGetApiVersion", handle, api_version)
        self.api_version = divmod(api_version[0], 1 << 16)
        extensions = api.array_if_offered(
            "zeDriverGetExtensionProperties", handle, of="ze_driver_extension_properties_t"
        )
        self.extensions = {text(extension.name) for extension in extensions}
        self.max_host_allocation = 0
        """Intel's driver holds host memory to its first device's limit. 0 if that is unknown."""
        self._argument_size = self._extension("zexKernelGetArgumentSize", "uint32_t, uint32_t *")
        self._import = self._extension("zexDriverImportExternalPointer", "void *, size_t")
        self._release = self._extension("zexDriverReleaseImportedPointer", "void *")
        self._lock = threading.Lock()
        self._context = None
        self._context_users = 0

    @property
    def locks_memory(self) -> bool:
        return bool(self._import and self._release)

    def argument_size(self, kernel: Any, index: int) -> int | None:
        """Return the size of a kernel's parameter, if the driver tells."""
        if self._argument_size is None:
            return None
        kernel, size = unwrapped(self.api, ze.ZEL_HANDLE_KERNEL, kernel), ffi.new("uint32_t *")
        check("zexKernelGetArgumentSize", self._argument_size(kernel, index, size))
        return size[0] or None

    def acquire_context(self) -> Any:
        with self._lock:
            if not self._context_users:
                description = structure("ze_context_desc_t")
                self._context = self.api.create("zeContextCreate", self._handle, description)
            self._context_users += 1
            return self._context

    def release_context(self) -> None:
        with self._lock:
            self._context_users -= 1
            if not self._context_users:
                self.api.call_if_offered("zeContextDestroy", self._context)

    def lock(self, address: int, size: int) -> None:
        """Import host memory, so that copies need no staging. Imports hold for every device."""
        with _imports_lock:
            imports = _imports.setdefault(self._own_handle, {})
            if (address, size) in imports:
                imports[address, size] += 1
            elif any(start < address + size and address < start + n for start, n in imports):
                if ALLOC.on:
                    ALLOC.log(f"not importing {address:#x}: another device locked a part of it")
            else:
                result = self._import(self._own_handle, pointer(address), size)
                check("zexDriverImportExternalPointer", result)
                imports[address, size] = 1

    def unlock(self, address: int, size: int) -> None:
        with _imports_lock:
            imports = _imports[self._own_handle]
            users = imports.pop((address, size), 0)
            if users > 1:
                imports[address, size] = users - 1
            elif users:
                result = self._release(self._own_handle, pointer(address))
                check("zexDriverReleaseImportedPointer", result)

    def _extension(self, name: str, parameters: str) -> Any:
        """Return a vendor's function, whose first parameter is a handle, or None."""
        found = ffi.new("void **")
        function = "zeDriverGetExtensionFunctionAddress"
        result = self.api.result(function, self._handle, name.encode(), found)
        if result != ze.ZE_RESULT_ERROR_INVALID_ARGUMENT:  # Which means that there is none.
            with contextlib.suppress(NotOfferedError):
                check(function, result)
        return (
            ffi.cast(f"ze_result_t(*)(void *, {parameters})", found[0])
            if found[0] and not result
            else None
        )


# By driver handle: several runtimes in one process share the driver's table of imports.
_imports: dict[Any, dict[tuple[int, int], int]] = {}
_imports_lock = threading.Lock()


def _renew_lock() -> None:
    global _imports_lock
    _imports_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


class Hardware:
    """A root device. A driver need not describe it, and then has the last word on everything."""

    def __init__(self, driver: Driver, handle: Any) -> None:
        self.driver = driver
        self.handle = handle
        self._read_identity()
        if self.is_gpu:  # An NPU's driver need not answer the other questions.
            self._read_limits()
            self._read_capabilities()
            self._read_memory()
            self._read_compute_queue_group()

    def _properties(self, function: str, name: str, **fields: object) -> Any:
        return self.driver.api.properties(function, self.handle, name, **fields)

    def _read_identity(self) -> None:
        ip = structure("ze_device_ip_version_ext_t")
        chain = ip if _IP_VERSION_EXTENSION in self.driver.extensions else ffi.NULL
        found = self._properties("zeDeviceGetProperties", "ze_device_properties_t", pNext=chain)
        self.name = text(found.name) or "Level Zero GPU"
        self.is_gpu: bool = found.type in (ze.ZE_DEVICE_TYPE_GPU, 0)
        self.vendor_id: int = found.vendorId
        self.is_intel = self.vendor_id == _INTEL
        self.device_id: int = found.deviceId
        self.uuid = bytes(found.uuid).hex()
        self.discrete = not found.flags & ze.ZE_DEVICE_PROPERTY_FLAG_INTEGRATED
        self.ip_version: IpVersion | None = (
            unpack_ip_version(ip.ipVersion) if ip.ipVersion else None
        )
        self.compute_units: int = max(found.numSlices * found.numSubslicesPerSlice, 1)
        self.max_allocation: int = found.maxMemAllocSize or 2**64

    def _read_limits(self) -> None:
        found = self._properties("zeDeviceGetComputeProperties", "ze_device_compute_properties_t")
        self.max_group_items: int = found.maxTotalGroupSize or UNSTATED
        self.max_group_size = _limits(found.maxGroupSizeX, found.maxGroupSizeY, found.maxGroupSizeZ)
        self.max_groups = _limits(found.maxGroupCountX, found.maxGroupCountY, found.maxGroupCountZ)
        self.max_local_memory: int = found.maxSharedLocalMemory or UNSTATED

    def _read_capabilities(self) -> None:
        found = structure("ze_device_module_properties_t")
        if not self.driver.api.call_if_offered("zeDeviceGetModuleProperties", self.handle, found):
            found.spirvVersionSupported, found.flags = _ANY_SPIRV, EVERY_FLAG
        self.spirv_version: tuple[int, int] = divmod(found.spirvVersionSupported, 1 << 16)
        self.module_flags: int = found.flags
        self.native_uuid = bytes(found.nativeKernelSupported).hex()
        found = self._properties("zeDeviceGetImageProperties", "ze_device_image_properties_t")
        self.has_images: bool = found.maxImageDims2D > 0

    def _read_memory(self) -> None:
        memories = self.driver.api.array_if_offered(
            "zeDeviceGetMemoryProperties", self.handle, of="ze_device_memory_properties_t"
        )
        self.memory: int = sum(memory.totalSize for memory in memories)
        found = structure("ze_device_memory_access_properties_t")
        if not self.driver.api.call_if_offered(
            "zeDeviceGetMemoryAccessProperties", self.handle, found
        ):
            found.sharedSingleDeviceAllocCapabilities = EVERY_FLAG
        usable = ze.ZE_MEMORY_ACCESS_CAP_FLAG_RW
        self.has_shared_memory = bool(found.sharedSingleDeviceAllocCapabilities & usable)
        self.has_unified_memory = bool(found.sharedSystemAllocCapabilities & usable)

    def _read_compute_queue_group(self) -> None:
        groups = self.driver.api.array_if_offered(
            "zeDeviceGetCommandQueueGroupProperties",
            self.handle,
            of="ze_command_queue_group_properties_t",
        )
        self.compute_ordinal = self.max_fill_pattern = 0
        for ordinal, group in enumerate(groups):
            if group.flags & ze.ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE:
                self.compute_ordinal = ordinal
                self.max_fill_pattern = group.maxMemoryFillPatternSize
                return
        if groups:
            raise BackendError(f"{self.name} has no compute queue")


def _limits(x: int, y: int, z: int) -> Triple:
    return x or UNSTATED, y or UNSTATED, z or UNSTATED
