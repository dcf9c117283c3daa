"""NVIDIA GPUs: what the rules know of one, and how to find those in this machine."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from pyoffload.errors import SymbolError, UnavailableError
from pyoffload.rtl import DeviceInfo, LibraryLoader, NativeLibrary, setting
from pyoffload_cuda_stub._code import Version, dotted

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NO_DEVICE = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class CudaDevice(DeviceInfo):
    sm: int
    cuda: Version | None
    """The release that its driver provides. None stands for the newest."""
    ignores_cubins: bool

    @classmethod
    def of(
        cls, sm: int, cuda: Version | None, name: str = "", *, ignores_cubins: bool = False
    ) -> CudaDevice:
        return cls(
            arch=f"sm_{sm}",
            name=name,
            properties={"cuda": dotted(cuda)} if cuda else {},
            compile_with=f"{gencode(sm)} (nvcc) or --offload-arch=sm_{sm} (clang)",
            openmp_flags=(f"--offload-arch=sm_{sm}",),
            sm=sm,
            cuda=cuda,
            ignores_cubins=ignores_cubins,
        )


def ptx_is_forced() -> bool:
    return bool(setting("CUDA_FORCE_PTX_JIT", ("0", "1").index, 0, expected="1 or 0"))


def gencode(sm: int) -> str:
    return f"-gencode arch=compute_{sm},code=sm_{sm}"


def detect(loader: LibraryLoader) -> list[CudaDevice]:
    driver = loader.load(
        "libcuda.so.1",
        override="PYOFFLOAD_CUDA_LIBRARY",
        remedy="name devices by spec, such as sm_86, or install NVIDIA's driver",
    )
    _call(driver, "cuInit", "unsigned", 0)
    version = _integer(driver, "cuDriverGetVersion")
    devices = []
    for ordinal in range(_integer(driver, "cuDeviceGetCount")):
        handle = _integer(driver, "cuDeviceGet", ordinal)
        major = _integer(driver, "cuDeviceGetAttribute", _CAPABILITY_MAJOR, handle)
        minor = _integer(driver, "cuDeviceGetAttribute", _CAPABILITY_MINOR, handle)
        name = ctypes.create_string_buffer(256)
        arguments = ctypes.addressof(name), len(name), handle
        _call(driver, "cuDeviceGetName", "uintptr_t, int, int", *arguments)
        cuda = version // 1000, version % 1000 // 10
        sm, text = 10 * major + minor, name.value.decode(errors="replace")
        devices.append(CudaDevice.of(sm, cuda, text, ignores_cubins=ptx_is_forced()))
    return devices


def _integer(driver: NativeLibrary, function: str, *arguments: int) -> int:
    result = ctypes.c_int()
    parameters = "uintptr_t" + ", int" * len(arguments)
    _call(driver, function, parameters, ctypes.addressof(result), *arguments)
    return result.value


def _call(driver: NativeLibrary, function: str, parameters: str, *arguments: Any) -> None:
    try:
        status = driver.function(function, f"int(*)({parameters})")(*arguments)
    except SymbolError as error:
        raise UnavailableError(error.cause, remedy="reinstall NVIDIA's driver") from None
    if status == _NO_DEVICE:
        raise UnavailableError(
            "NVIDIA's driver found no GPU", remedy="name devices by spec, such as sm_86"
        )
    if status:
        raise UnavailableError(
            f"{function} failed with CUDA error {status}", remedy="see whether nvidia-smi works"
        )
