"""DLPack's capsules: reads another library's, and gives one of NumPy's another device."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, EXTERNAL, CUDA_MANAGED = 1, 2, 3, 10, 11, 12, 13
HOST_TYPES = CPU, CUDA_HOST, ROCM_HOST
ON_HOST = CPU, 0

_NAMES = {CPU: "cpu", CUDA: "cuda", ROCM: "rocm", CUDA_MANAGED: "cuda (managed)", 14: "oneapi"}
_VERSION = 1, 0
_READ_ONLY = 0x1


class Tensor(NamedTuple):
    """Another library's memory, which lasts as long as `keeper`."""

    address: int
    size: int
    is_contiguous: bool
    is_read_only: bool
    keeper: object
    storage: Any = None
    """PyTorch's, which `tensor.data = other` would free: its capsule holds only the tensor."""

    @property
    def is_freed(self) -> bool:
        """Whether a resize has taken the memory away, which no reference can prevent."""
        if self.storage is None or not self.size:
            return False
        return not 0 <= self.address - self.storage.data_ptr() <= self.storage.nbytes() - self.size


class _Description(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("description", _Description),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_name(device: tuple[int, int]) -> str:
    return f"{_NAMES.get(device[0], f'the DLPack device {device[0]}')}:{device[1]}"


def tensor_of(value: Any, stream: int | None = None) -> Tensor:
    """Ask for a tensor's memory, to be used on `stream`. Its library raises if it cannot give it.

    The capsule is never marked as used, so its own destructor calls the deleter.
    """
    if hasattr(value, "is_neg") and value.is_neg():  # PyTorch would hand out the wrong signs.
        raise BufferError("its negation is still pending, so use tensor.resolve_neg()")
    try:
        capsule = value.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
    except TypeError:  # The protocol's way to meet a library from before version 1.
        capsule = value.__dlpack__(stream=stream)
    found, flags = _contents(capsule)
    shape = found.shape[: found.dimensions]
    strides = found.strides[: found.dimensions] if found.strides else None
    size = -(-math.prod(shape) * found.bits * found.lanes // 8)
    address, is_read_only = found.data + found.offset, bool(flags & _READ_ONLY)
    storage = value.untyped_storage() if hasattr(value, "untyped_storage") else None
    tensor = Tensor(address, size, is_dense(shape, strides), is_read_only, capsule, storage)
    if (size and not found.data) or (tensor.is_contiguous and tensor.is_freed):
        raise BufferError("its storage is absent, or too small for its shape")
    return tensor


def is_dense(shape: Sequence[int], strides: Sequence[int] | None, step: int = 1) -> bool:
    """Return whether elements that are `step` apart leave no gap, in any order of the axes."""
    if strides is None or 0 in shape:
        return True
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def relabel(capsule: object, device: tuple[int, int]) -> None:
    _contents(capsule)[0].device[:] = device


def _contents(capsule: object) -> tuple[_Description, int]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Description.from_address(_pointer_in(capsule, name)), 0
    if name != b"dltensor_versioned":
        raise BufferError(f"its __dlpack__ returned a capsule named {name!r}")
    managed = _Versioned.from_address(_pointer_in(capsule, name))
    if managed.version[0] != _VERSION[0]:
        raise BufferError(f"it speaks version {managed.version[0]} of DLPack")
    return managed.description, managed.flags
