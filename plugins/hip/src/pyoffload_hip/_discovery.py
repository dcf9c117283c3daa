"""Finds the GPUs. HIP and ROCr themselves apply the variables that hide some."""

from __future__ import annotations

import dataclasses
import errno
import os
import threading
import warnings
from collections.abc import Callable

from pyoffload.errors import OffloadError, OffloadWarning, UnavailableError
from pyoffload.rtl import Backend, BackendOptions, DeviceInfo, NativeLibrary
from pyoffload_hip._api import Hip, ffi

_MAJOR_VERSIONS = (6, 7)
_INSTALL = "install ROCm 6 or 7"
_KFD = "/dev/kfd"
_FIRST_RENDER_NODE, _RENDER_NODES = 128, 64
_VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

_starter: int | None = None
"""The process in which HIP found GPUs, and so started its threads."""


def find_devices(
    library: NativeLibrary, describe: Callable[[str], DeviceInfo], *, just_loaded: bool
) -> list[DeviceInfo]:
    global _starter
    if not library.address("hipRuntimeGetVersion"):
        raise UnavailableError(f"{library.path} is not HIP's runtime", remedy=_INSTALL)
    if _starter not in (None, os.getpid()):
        # Its queues and threads stayed with the parent, so any work would hang.
        error = UnavailableError("HIP cannot be used after a fork", remedy="use 'spawn'")
        warnings.warn(str(error), OffloadWarning, stacklevel=1)  # Else it takes the CPU in silence.
        raise error
    hip = Hip(library.path)
    functions = (name for name in dir(hip.lib) if not isinstance(getattr(hip.lib, name, None), int))
    try:
        release = _release(hip)
        if absent := [name for name in functions if not library.address(name)]:
            raise UnavailableError(f"{library.path} lacks {absent[0]}", remedy=_INSTALL)
        count = ffi.new("int *")
        none = hip.lib.hipErrorNoDevice, hip.lib.hipErrorInvalidDevice
        if not hip.call("hipGetDeviceCount", count, allow=none) or not count[0]:
            raise _why_no_gpu()
        _starter = os.getpid()
        if just_loaded:
            _check_loading_thread(release)
        return _usable_devices(hip, count[0], release, describe)
    except OffloadError as error:
        raise UnavailableError(error.cause, remedy=error.remedy) from None


def _check_loading_thread(release: str) -> None:
    if release == "6.3" and threading.current_thread() is not threading.main_thread():
        warnings.warn(
            "HIP 6.3 may crash at exit, because a thread other than the main one loaded it; "
            "make the first Runtime on the main thread",
            OffloadWarning,
            stacklevel=1,
        )


def _usable_devices(
    hip: Hip, count: int, release: str, describe: Callable[[str], DeviceInfo]
) -> list[DeviceInfo]:
    """A GPU that is newer than the stub's rules must not take the others with it."""
    devices, problems = [], {}
    for ordinal in range(count):
        try:
            devices.append(_device(hip, ordinal, release, describe))
        except UnavailableError as error:
            problems[ordinal] = error
    if not devices:
        raise problems[0]
    for ordinal, problem in problems.items():
        warnings.warn(f"leaving out AMD GPU {ordinal}: {problem}", OffloadWarning, stacklevel=1)
    return devices


def _release(hip: Hip) -> str:
    number = ffi.new("int *")
    if not hip.call("hipRuntimeGetVersion", number, allow=(hip.lib.hipErrorNoDevice,)):
        raise _why_no_gpu()
    major, minor = divmod(number[0] // 100_000, 100)
    if major not in _MAJOR_VERSIONS:
        raise UnavailableError(f"{hip.path} is HIP {major}.{minor}", remedy=_INSTALL)
    return f"{major}.{minor}"


def _why_no_gpu() -> UnavailableError:
    """HIP gives one status for all of these."""
    join = "join the group that owns it, usually render, and log in again"
    if (failure := _failure_to_open(_KFD)) == errno.ENOENT:
        return UnavailableError(
            f"there is no {_KFD}",
            remedy=f"load the amdgpu kernel driver or, in a container, pass {_KFD} and /dev/dri in",
        )
    if failure in (errno.EACCES, errno.EPERM):
        return UnavailableError(f"there is no permission to open {_KFD}", remedy=join)
    if failure:
        cause = f"cannot open {_KFD} ({os.strerror(failure)})"
        return UnavailableError(cause, remedy="see what dmesg says of amdgpu")
    if hiding := [f"{name}={os.environ[name]!r}" for name in _VISIBILITY if name in os.environ]:
        cause = f"HIP found no GPU with {' and '.join(hiding)}"
        return UnavailableError(cause, remedy="correct or unset it; HIP obeys CUDA's variable too")
    nodes = (f"/dev/dri/renderD{_FIRST_RENDER_NODE + index}" for index in range(_RENDER_NODES))
    for node in nodes:
        if _failure_to_open(node) in (errno.EACCES, errno.EPERM):
            return UnavailableError(f"there is no permission to open {node}", remedy=join)
    return UnavailableError("HIP found no GPU that it supports", remedy="see what rocminfo lists")


def _failure_to_open(path: str) -> int | None:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return error.errno
    return None


def _device(
    hip: Hip, ordinal: int, release: str, describe: Callable[[str], DeviceInfo]
) -> DeviceInfo:
    def open_device(_options: BackendOptions) -> Backend:
        from pyoffload_hip._backend import HipBackend

        return HipBackend(hip.path, ordinal)

    found = hip.get("hipDeviceProp_tR0600", "hipGetDevicePropertiesR0600", ordinal)
    info = describe(f"{ffi.string(found.gcnArchName).decode(errors='replace')}:rocm={release}")
    return dataclasses.replace(
        info,
        name=ffi.string(found.name).decode(errors="replace"),
        properties={**info.properties, "ordinal": ordinal, "memory": found.totalGlobalMem},
        open=open_device,
    )
