"""The host RTL's answers to the core's questions."""

from __future__ import annotations

import os
import sys

from pyoffload.errors import UnavailableError
from pyoffload.rtl import (
    Backend,
    BackendOptions,
    DeviceInfo,
    Elf,
    Image,
    RtlInfo,
    Verdict,
    hookimpl,
    setting,
)
from pyoffload_host._debug import DEVICE
from pyoffload_host._symbols import kernel_names

_MACHINE = os.uname().machine if sys.platform == "linux" else ""  # Elsewhere it only judges.
_MACHINES = ("x86_64", "aarch64")
_ALIASES = {"host": _MACHINE, "cpu": _MACHINE, "amd64": "x86_64", "arm64": "aarch64"}
_SHARED_LIBRARY = 3


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1)


@hookimpl
def pyoffload_identify_image(image: Image) -> Image | None:
    if image.vendor != "cpu" or image.kind != "elf" or image.link_input:
        return None
    return image.replace(kernels=kernel_names)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    if image.vendor != "cpu":
        return None
    if image.link_input:  # It counts for an object file, and the core never loads it.
        return Verdict.accept("CPU code that is still to be linked")
    elf = Elf.of(image.data)
    if elf is None or elf.type != _SHARED_LIBRARY:
        return Verdict.refuse(
            "a CPU device loads only shared libraries", remedy="link it with -shared -fPIC"
        )
    if not elf.sections:
        return Verdict.refuse(
            "it has no section table to find its kernels in", remedy="strip it with plain strip"
        )
    return Verdict.accept("a shared library for a CPU")


@hookimpl
def pyoffload_check_device(image: Image, device: DeviceInfo) -> Verdict:
    if image.arch == device.arch:
        return Verdict.accept(f"built for {device.arch}")
    return Verdict.refuse(
        f"built for {image.arch}, and the device is {device.arch}",
        remedy=f"build an image for {device.arch}-unknown-linux-gnu",
    )


@hookimpl
def pyoffload_devices() -> list[DeviceInfo]:
    if not _MACHINE:
        raise UnavailableError("host devices need Linux", remedy="run kernels there")
    from pyoffload_host._native import native

    native()  # Says now, not at the first launch, that the library is missing.
    count = setting("PYOFFLOAD_HOST_DEVICES", _device_count, 4, expected="a count from 0 to 64")
    if not count:
        raise UnavailableError("PYOFFLOAD_HOST_DEVICES is 0", remedy="raise it, or unset it")
    return [_device(_MACHINE) for _ in range(count)]


@hookimpl
def pyoffload_parse_spec(spec: str) -> DeviceInfo | None:
    arch = _ALIASES.get(spec.lower(), spec.lower())
    return _device(arch) if arch and arch in (*_MACHINES, _MACHINE) else None


@hookimpl
def pyoffload_known_specs() -> list[str]:
    return [*_MACHINES, *_ALIASES]


@hookimpl
def pyoffload_executor() -> DeviceInfo:
    return _device(_MACHINE)


@hookimpl
def pyoffload_conformance_kernels() -> str:
    from pyoffload_host._native import packaged

    return packaged("conformance-kernels.so")


def _device(arch: str) -> DeviceInfo:
    here = arch == _MACHINE
    return DeviceInfo(
        arch=arch,
        name=f"{arch} CPU",
        kind="cpu",
        properties={"cores": len(os.sched_getaffinity(0))} if here else {},
        open=_open if here else None,
        strict=here,
        compile_with=f"-fopenmp-targets={arch}-unknown-linux-gnu",
        openmp_flags=(f"-fopenmp-targets={arch}-unknown-linux-gnu",),
        compiler_flags=_compiler_flags(arch) if here else {},
    )


def _compiler_flags(arch: str) -> dict[str, tuple[str, ...]]:
    triple = f"{arch}-unknown-linux-gnu"
    runtime = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib", "flang-runtime.o")
    flags: dict[str, tuple[str, ...]] = {
        "flang": (f"-fopenmp-targets={triple}", f"-Xoffload-linker-{triple}", runtime)
    }
    return flags | ({"icx": ("-fopenmp-targets=x86_64",)} if arch == "x86_64" else {})


def _open(options: BackendOptions) -> Backend:
    if DEVICE.on:
        DEVICE.log(f"opening {'a strict' if options.strict else 'an ordinary'} device")
    if options.strict:
        from pyoffload_host._strict.backend import StrictHostBackend

        return StrictHostBackend(options.time_limit)
    from pyoffload_host._backend import HostBackend

    return HostBackend(simulates=options.simulates)


def _device_count(text: str) -> int:
    if not 0 <= int(text) <= 64:
        raise ValueError(text)
    return int(text)
