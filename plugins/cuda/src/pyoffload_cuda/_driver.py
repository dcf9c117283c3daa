"""The driver's functions, its errors as ours, and the use of a context."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from pyoffload.errors import (
    BackendError,
    FormatError,
    KernelError,
    NoImageError,
    OffloadError,
    OutOfMemoryError,
    UnavailableError,
)
from pyoffload_cuda._driver_bindings import ffi
from pyoffload_cuda._ops_bindings import ffi as ops_ffi

__all__ = ["Context", "Driver", "address_of", "ffi", "native"]

native = ops_ffi.dlopen(os.path.join(os.path.dirname(__file__), "lib", "libpyoffload_cuda.so"))

_RESET = (
    "the device needs a reset: start a new process, or try device.reset() if no other library "
    "uses the GPU"
)
_STICKY = """ECC_UNCORRECTABLE CONTAINED ILLEGAL_ADDRESS LAUNCH_TIMEOUT ASSERT TENSOR_MEMORY_LEAK
MPS_CLIENT_TERMINATED EXTERNAL_DEVICE"""  # Every later call in the context returns these too.
_KINDS: dict[str, tuple[type[OffloadError], str]] = {
    **dict.fromkeys(_STICKY.split(), (KernelError, _RESET)),
    "OUT_OF_MEMORY": (OutOfMemoryError, "free some memory"),
    "INVALID_IMAGE": (FormatError, "build the image again"),
    "INVALID_SOURCE": (FormatError, "build the image again, or update the driver"),
    "INVALID_PTX": (FormatError, "correct the PTX"),
    "NO_BINARY_FOR_GPU": (NoImageError, "`pyoffload check` says what to build"),
    "UNSUPPORTED_PTX_VERSION": (NoImageError, "update the driver, or build a cubin"),
    "NOT_SUPPORTED": (UnavailableError, "this GPU or its driver cannot do that"),
    "NOT_INITIALIZED": (UnavailableError, "CUDA cannot be used after a fork, so use 'spawn'"),
    "INVALID_DEVICE": (UnavailableError, "name each GPU once in CUDA_VISIBLE_DEVICES"),
    "DEVICE_UNAVAILABLE": (UnavailableError, "see the GPU's compute mode and users in nvidia-smi"),
    "JIT_COMPILER_NOT_FOUND": (UnavailableError, "install the driver's libnvidia-ptxjitcompiler"),
    "SYSTEM_NOT_READY": (UnavailableError, "start NVIDIA's fabric manager"),
    "COMPAT_NOT_SUPPORTED_ON_DEVICE": (UnavailableError, "take cuda/compat off the library path"),
}


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


class Driver:
    def __init__(self, path: str) -> None:
        self.path = path
        self.cu = cu = ffi.dlopen(path)
        self._kinds = {getattr(cu, f"CUDA_ERROR_{name}"): kind for name, kind in _KINDS.items()}
        faults = range(cu.CUDA_ERROR_HARDWARE_STACK_ERROR, cu.CUDA_ERROR_LAUNCH_FAILED + 1)
        self._kinds |= dict.fromkeys(faults, (KernelError, _RESET))

    def call(self, function: str, *arguments: object, allow: int = 0) -> bool:
        """Raise for a failure, except that the status `allow` returns False."""
        status = getattr(self.cu, function)(*arguments)
        if status and status != allow:
            raise self.error(status, function)
        return not status

    def get(self, type_: str, function: str, *arguments: object) -> Any:
        """Call a function whose first parameter points to its result."""
        result = ffi.new(f"{type_} *")
        self.call(function, result, *arguments)
        return result[0]

    def attribute(self, device: int, name: str) -> int:
        number = getattr(self.cu, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.get("int", "cuDeviceGetAttribute", number, device))

    def error(self, status: int, what: str = "work on the GPU") -> OffloadError:
        name, text = ffi.new("const char **"), ffi.new("const char **")
        cause = f"{what} failed with CUDA error {status}"
        if not (self.cu.cuGetErrorName(status, name) or self.cu.cuGetErrorString(status, text)):
            cause += f", {ffi.string(name[0]).decode()} ({ffi.string(text[0]).decode()})"
        kind, remedy = self._kinds.get(status, (BackendError, "see whether nvidia-smi works"))
        return kind(cause, remedy=remedy)


class Context:
    """A GPU's primary context, which other libraries share. It is current only during a call."""

    def __init__(self, driver: Driver, device: int) -> None:
        self.driver, self.cu, self.device = driver, driver.cu, device
        self._popped = ffi.new("CUcontext *")
        self.handle = driver.get("CUcontext", "cuDevicePrimaryCtxRetain", device)

    def close(self) -> None:
        with contextlib.suppress(KernelError):
            self.driver.call(
                "cuDevicePrimaryCtxRelease_v2", self.device, allow=self.cu.CUDA_ERROR_DEINITIALIZED
            )

    def call(self, function: str, *arguments: object, allow: int = 0) -> bool:
        if not self.driver.call("cuCtxPushCurrent_v2", self.handle, allow=allow):
            return False
        try:
            return self.driver.call(function, *arguments, allow=allow)
        finally:
            self.cu.cuCtxPopCurrent_v2(self._popped)

    def get(self, type_: str, function: str, *arguments: object) -> Any:
        result = ffi.new(f"{type_} *")
        self.call(function, result, *arguments)
        return result[0]

    def release(self, function: str, handle: object) -> None:
        """Destroy something, unless it has gone with its context or, at exit, with the driver."""
        with contextlib.suppress(KernelError):
            self.call(function, handle, allow=self.cu.CUDA_ERROR_DEINITIALIZED)
