"""The hooks. Every OpenMP program imports this module, so each imports only what it needs."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pyoffload.errors import UnavailableError
from pyoffload.rtl import (
    Container,
    DeviceInfo,
    HostFile,
    Image,
    LibraryLoader,
    Reader,
    RtlInfo,
    Unit,
    Verdict,
    hookimpl,
)
from pyoffload_level_zero._debug import INIT

_VENDORS = ("spirv", "intel")
# ocloc starts its archive with padding, or with a member that is named for a 64-bit GPU.
_ARCHIVE_MAGICS = (b"!<arch>\npad_0/", b"!<arch>\n64.")
_GPU_ONLY = 1
_UNINITIALIZED = 0x78000001


@hookimpl
def pyoffload_rtl() -> RtlInfo:
    return RtlInfo(api_version=1)


@hookimpl
def pyoffload_identify_image(image: Image, reader: Reader) -> Sequence[Image] | None:
    if image.vendor != "unknown":
        return None
    from pyoffload_level_zero._formats.identify import identify

    return identify(image, reader)


@hookimpl
def pyoffload_containers() -> Sequence[Container]:
    return [Container("ocloc archive", magic, _read_archive) for magic in _ARCHIVE_MAGICS]


@hookimpl
def pyoffload_read_host(host: HostFile, reader: Reader) -> Sequence[Unit] | None:
    from pyoffload_level_zero._formats.sycl import read_units

    return read_units(host, reader)


@hookimpl
def pyoffload_check_image(image: Image) -> Verdict | None:
    if image.vendor not in _VENDORS:
        return None
    from pyoffload_level_zero._rules import check_image

    return check_image(image)


@hookimpl
def pyoffload_check_device(image: Image, device: DeviceInfo) -> Verdict | None:
    from pyoffload_level_zero._gpus import Gpu
    from pyoffload_level_zero._rules import check_device

    assert isinstance(device, Gpu)
    return check_device(image, device)


@hookimpl
def pyoffload_parse_spec(spec: str) -> DeviceInfo | None:
    from pyoffload_level_zero._gpus import parse_spec

    return parse_spec(spec)


@hookimpl
def pyoffload_known_specs() -> Sequence[str]:
    from pyoffload_level_zero._gpus import known_specs

    return known_specs()


@hookimpl
def pyoffload_devices(loader: LibraryLoader) -> Sequence[DeviceInfo]:
    library = loader.load(
        "libze_loader.so",  # Only the development package has this name.
        "libze_loader.so.1",
        override="PYOFFLOAD_LEVEL_ZERO_LIBRARY",
        remedy="install the Level Zero loader (Debian: apt install libze1)",
    )
    if library.address("zeInit") is None:
        raise UnavailableError(
            f"{library.path} is not a Level Zero loader: it has no zeInit",
            remedy="set PYOFFLOAD_LEVEL_ZERO_LIBRARY to libze_loader.so.1",
        )
    # Asked before the declarations are parsed, which takes longer than a small program runs.
    result = library.function("zeInit", "unsigned(*)(unsigned)")(_GPU_ONLY)
    if INIT.on:
        INIT.log(f"zeInit returned {result:#x}")
    if result == _UNINITIALIZED:
        raise UnavailableError(
            "the Level Zero loader found no driver that starts on this machine",
            remedy="for an Intel GPU, install libze-intel-gpu1 (Debian 12: intel-opencl-icd)",
        )
    from pyoffload_level_zero._driver.discovery import find_gpus

    return find_gpus(library, result)


@hookimpl
def pyoffload_conformance_kernels() -> str:
    # Prebuilt. Its source, beside it, says how to rebuild it.
    return os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.spv")


def _read_archive(data: memoryview, reader: Reader) -> tuple[int, Sequence[Image]]:
    from pyoffload_level_zero._formats.native import read_archive

    return read_archive(data, reader)
