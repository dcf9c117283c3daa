"""Finds the GPUs of every driver."""

from __future__ import annotations

import warnings
from typing import Any

from pyoffload.errors import BackendError, OffloadWarning, UnavailableError
from pyoffload.rtl import Backend, BackendOptions, NativeLibrary
from pyoffload_level_zero._debug import INIT
from pyoffload_level_zero._driver.api import Api, check, ze
from pyoffload_level_zero._driver.hardware import EVERY_FLAG, UNSTATED, Driver, Hardware
from pyoffload_level_zero._formats import spirv
from pyoffload_level_zero._gpus import (
    COMPILE_WITH,
    Gpu,
    dotted,
    model_of_ip_version,
    model_of_pci_id,
)

# Intel's driver 22.43 reports 1.2, yet builds most of the 1.4 that clang writes by default, and
# names in the build log an instruction that it cannot take.
_LEAST_INTEL_SPIRV = (1, 4)
_CAPABILITY_FLAGS = {
    spirv.FLOAT16: ze.ZE_DEVICE_MODULE_FLAG_FP16,
    spirv.FLOAT64: ze.ZE_DEVICE_MODULE_FLAG_FP64,
    spirv.INT64_ATOMICS: ze.ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS,
}


def find_gpus(library: NativeLibrary, init_result: int) -> list[Gpu]:
    """Return the GPUs, discrete ones first. One driver's failure leaves the others usable."""
    api = Api(library)
    found: list[Hardware] = []
    failures: list[str] = []
    try:
        check("zeInit", init_result)
        for number, handle in enumerate(api.array("zeDriverGet", of="ze_driver_handle_t")):
            found += _gpus_of_driver(api, handle, f"Level Zero driver {number}", failures)
    except BackendError as error:
        failures.append(str(error))
    if failures and not found:
        raise UnavailableError("; ".join(failures), remedy="update or reinstall the GPU driver")
    if not found:
        raise UnavailableError(
            "the Level Zero driver found no GPU",
            remedy="check that you may open /dev/dri/renderD*, and that ZE_AFFINITY_MASK allows it",
        )
    for failure in failures:
        warnings.warn(f"skipping {failure}", OffloadWarning, stacklevel=1)
    return [_describe(hardware) for hardware in sorted(found, key=lambda gpu: not gpu.discrete)]


def _gpus_of_driver(api: Api, handle: Any, title: str, failures: list[str]) -> list[Hardware]:
    try:
        driver = Driver(api, handle)
        devices = api.array("zeDeviceGet", handle, of="ze_device_handle_t")
    except BackendError as error:
        failures.append(f"{title}: {error}")
        return []
    found = []
    for number, device in enumerate(devices):
        try:
            hardware = Hardware(driver, device)
        except BackendError as error:
            failures.append(f"device {number} of {title}: {error}")
            continue
        if number == 0:
            driver.max_host_allocation = hardware.max_allocation
        if INIT.on:
            INIT.log(f"{title} {driver.version} has {hardware.name}", gpu=hardware.is_gpu)
        if hardware.is_gpu:
            found.append(hardware)
    return found


def _describe(hardware: Hardware) -> Gpu:
    model = None
    if hardware.ip_version:
        model = model_of_ip_version(hardware.ip_version)
    elif hardware.is_intel:
        model = model_of_pci_id(hardware.device_id)
    ip_version = hardware.ip_version or (model.ip_version if model else None)
    lacks = {each for each, flag in _CAPABILITY_FLAGS.items() if not hardware.module_flags & flag}
    if not hardware.has_images:
        lacks.add(spirv.IMAGE_BASIC)
    spirv_version = hardware.spirv_version
    if hardware.is_intel and any(spirv_version):
        spirv_version = max(spirv_version, _LEAST_INTEL_SPIRV)

    def open_backend(_options: BackendOptions) -> Backend:
        from pyoffload_level_zero._driver.backend import LevelZeroBackend

        return LevelZeroBackend(hardware, gpu)

    gpu = Gpu(
        arch=model.arch if model else dotted(ip_version) if ip_version else "spirv64",
        name=hardware.name,
        properties=_properties(hardware),
        open=open_backend,
        compile_with=COMPILE_WITH,
        model=model,
        ip_version=ip_version,
        spirv_version=spirv_version,
        lacks=frozenset(lacks),
    )
    return gpu


def _properties(hardware: Hardware) -> dict[str, str | int | bool]:
    """Return what the driver said, and nothing that was only assumed."""
    driver = hardware.driver
    found: dict[str, str | int | bool] = {}
    if hardware.vendor_id:
        found["pci_id"] = f"{hardware.vendor_id:04x}:{hardware.device_id:04x}"
        found["uuid"] = hardware.uuid
        found["discrete"] = hardware.discrete
        found["compute_units"] = hardware.compute_units
    if hardware.memory:
        found["memory"] = hardware.memory
    if hardware.max_group_items != UNSTATED:
        found["max_group_size"] = hardware.max_group_items
    if hardware.module_flags != EVERY_FLAG:
        found["spirv"] = dotted(hardware.spirv_version)
        found["float64"] = bool(hardware.module_flags & ze.ZE_DEVICE_MODULE_FLAG_FP64)
    if driver.has_version:
        found["driver"] = driver.version
    if any(driver.api_version):
        found["api"] = dotted(driver.api_version)
    return found
