"""HIP's functions, its errors as ours, and the use of one GPU."""

from __future__ import annotations

import contextlib
from typing import Any

from pyoffload.errors import (
    BackendError,
    FormatError,
    KernelError,
    OffloadError,
    OutOfMemoryError,
    UnavailableError,
)
from pyoffload_hip._api_bindings import ffi

__all__ = ["Gpu", "Hip", "address_of", "ffi"]

_FAULT = KernelError, "HIP cannot recover from a kernel's fault, so start a new process"
_BAD_IMAGE = FormatError, "build the image again; AMD_LOG_LEVEL=1 shows what HIP objects to"
_OTHER = BackendError, "see whether rocminfo works; AMD_LOG_LEVEL=1 shows HIP's own messages"
_KINDS: dict[str, tuple[type[OffloadError], str]] = {
    "OutOfMemory": (OutOfMemoryError, "free some memory"),
    "InvalidImage": _BAD_IMAGE,
    "InvalidKernelFile": _BAD_IMAGE,
    "SharedObjectInitFailed": _BAD_IMAGE,
    "NoBinaryForGpu": _BAD_IMAGE,  # The core chose it for this GPU, so the file must be at fault.
    "NotSupported": (UnavailableError, "this GPU or its ROCm cannot do that"),
    "ECCNotCorrectable": _FAULT,
    "IllegalAddress": _FAULT,
    "LaunchTimeOut": _FAULT,
    "Assert": _FAULT,
    "LaunchFailure": _FAULT,
}


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


class Hip:
    """The library. Its calls concern no GPU, or whichever is the thread's current one."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.lib = lib = ffi.dlopen(path)
        self._kinds = {getattr(lib, f"hipError{name}"): kind for name, kind in _KINDS.items()}

    def call(self, function: str, *arguments: object, allow: tuple[int, ...] = ()) -> bool:
        """Raise for a failure, except that a status in `allow` returns False."""
        status = getattr(self.lib, function)(*arguments)
        if status and status != self.lib.hipErrorNotReady:
            self.lib.hipGetLastError()  # Or another library would take the failure for its own.
        if status and status not in allow:
            raise self.error(status, function)
        return not status

    def get(self, type_: str, function: str, *arguments: object) -> Any:
        """Call a function whose first parameter points to its result."""
        result = ffi.new(f"{type_} *")
        self.call(function, result, *arguments)
        return result[0]

    def error(self, status: int, what: str = "work on the GPU") -> OffloadError:
        texts = self.lib.hipGetErrorName(status), self.lib.hipGetErrorString(status)
        name, meaning = (ffi.string(text).decode() for text in texts)
        kind, remedy = self._kind_of(status)
        return kind(f"{what} failed with HIP error {status}, {name} ({meaning})", remedy=remedy)

    def _kind_of(self, status: int) -> tuple[type[OffloadError], str]:
        return self._kinds.get(status, _OTHER)


class Gpu(Hip):
    """Makes one GPU current during each call, and then gives the thread its own back."""

    def __init__(self, path: str, ordinal: int) -> None:
        super().__init__(path)
        self.ordinal = ordinal

    def call(self, function: str, *arguments: object, allow: tuple[int, ...] = ()) -> bool:
        call, current = super().call, ffi.new("int *")
        call("hipGetDevice", current)
        if current[0] == self.ordinal:
            return call(function, *arguments, allow=allow)
        call("hipSetDevice", self.ordinal)
        try:
            return call(function, *arguments, allow=allow)
        finally:
            self.lib.hipSetDevice(current[0])  # It was valid, and raising would lose a new handle.

    def attribute(self, name: str) -> int:
        number = getattr(self.lib, f"hipDeviceAttribute{name}")
        return int(self.get("int", "hipDeviceGetAttribute", number, self.ordinal))

    def release(self, function: str, type_: str, handle: int) -> None:
        """Destroy something, unless a fault has made HIP refuse all calls."""
        with contextlib.suppress(KernelError):
            self.call(function, ffi.cast(type_, handle))

    def _kind_of(self, status: int) -> tuple[type[OffloadError], str]:
        # HIP 7 gives some faults an ordinary status, such as hipErrorUnknown or InvalidValue.
        # Only a fault makes it fail a call that otherwise cannot fail.
        if self.lib.hipGetDevice(ffi.new("int *")) == status:
            return _FAULT
        return super()._kind_of(status)
