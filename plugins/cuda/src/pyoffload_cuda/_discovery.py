"""Finds the GPUs. The driver itself applies CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Callable

from pyoffload.errors import OffloadError, OffloadWarning, UnavailableError
from pyoffload.rtl import Backend, BackendOptions, DeviceInfo, NativeLibrary
from pyoffload_cuda._driver import Driver, ffi

_OLDEST = 11000
_UPDATE = "install driver 450 or later"


def find_devices(library: NativeLibrary, describe: Callable[[str], DeviceInfo]) -> list[DeviceInfo]:
    if not library.address("cuInit"):
        raise UnavailableError(f"{library.path} has no cuInit", remedy="reinstall NVIDIA's driver")
    driver = Driver(library.path)
    try:
        version = _start(driver)
        if absent := [n for n in dir(driver.cu) if n.startswith("cu") and not library.address(n)]:
            raise UnavailableError(f"the driver is too old: it lacks {absent[0]}", remedy=_UPDATE)
        count = driver.get("int", "cuDeviceGetCount")
        devices = [_device(driver, ordinal, version, describe) for ordinal in range(count)]
    except OffloadError as error:
        raise UnavailableError(error.cause, remedy=error.remedy) from None
    if not devices:
        raise _no_gpu()
    return devices


def _start(driver: Driver) -> str:
    """Return the CUDA version that the driver provides."""
    cu = driver.cu
    status = cu.cuInit(0)
    if status == cu.CUDA_ERROR_STUB_LIBRARY:
        raise UnavailableError(
            f"{driver.path} is the toolkit's stub, which is only for linking",
            remedy="take its stubs folder out of LD_LIBRARY_PATH, and install NVIDIA's driver",
        )
    if status == cu.CUDA_ERROR_NO_DEVICE:
        raise _no_gpu()
    if status == cu.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        raise UnavailableError(
            f"{driver.path} and the kernel's NVIDIA module are of different versions",
            remedy="restart the machine, or reinstall the driver",
        )
    if status == cu.CUDA_ERROR_NOT_INITIALIZED:  # Else the child would take the CPU in silence.
        warnings.warn(str(driver.error(status, "cuInit")), OffloadWarning, stacklevel=1)
    if status:
        raise driver.error(status, "cuInit")
    number = driver.get("int", "cuDriverGetVersion")
    version = f"{number // 1000}.{number % 1000 // 10}"
    if number < _OLDEST:
        raise UnavailableError(f"the driver is too old: it is for CUDA {version}", remedy=_UPDATE)
    return version


def _no_gpu() -> UnavailableError:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return UnavailableError(
            f"NVIDIA's driver found no GPU with CUDA_VISIBLE_DEVICES={visible!r}",
            remedy="correct or unset it",
        )
    return UnavailableError("NVIDIA's driver found no GPU", remedy="see what nvidia-smi lists")


def _device(
    driver: Driver, ordinal: int, version: str, describe: Callable[[str], DeviceInfo]
) -> DeviceInfo:
    def open_device(_options: BackendOptions) -> Backend:
        from pyoffload_cuda._backend import CudaBackend

        return CudaBackend(driver, device)

    device = driver.get("CUdevice", "cuDeviceGet", ordinal)
    major = driver.attribute(device, "COMPUTE_CAPABILITY_MAJOR")
    minor = driver.attribute(device, "COMPUTE_CAPABILITY_MINOR")
    name = ffi.new("char[256]")
    driver.call("cuDeviceGetName", name, len(name), device)
    info = describe(f"sm_{major}{minor}:cuda={version}")
    memory = driver.get("size_t", "cuDeviceTotalMem_v2", device)
    return dataclasses.replace(
        info,
        name=ffi.string(name).decode(errors="replace"),
        properties={**info.properties, "ordinal": ordinal, "memory": memory},
        open=open_device,
    )
