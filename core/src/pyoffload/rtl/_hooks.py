"""The questions that the core asks of a plugin. Only `pyoffload_rtl` is required."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import os

    from pyoffload._images.host_files import HostFile
    from pyoffload._images.reader import Container, Reader
    from pyoffload._images.records import Image, Unit
    from pyoffload._native.loader import LibraryLoader
    from pyoffload.rtl._backend import KernelDescription
    from pyoffload.rtl._descriptions import DeviceInfo, RtlInfo, Verdict

PROJECT = "pyoffload"

hookimpl = pluggy.HookimplMarker(PROJECT)
_question = pluggy.HookspecMarker(PROJECT)(firstresult=True)


@_question
def pyoffload_rtl() -> RtlInfo | None:
    """Which RTL are you?"""


@_question
def pyoffload_identify_image(image: Image, reader: Reader) -> Image | Sequence[Image] | None:
    """Is this payload yours? Return `image.replace(vendor=..., ...)`, or None.

    `image` is what the core can tell alone. Its kind is ``elf``, ``bitcode`` (with the module's
    triple, processor and kernels) or ``unknown``, and its vendor is ``cpu`` or ``unknown``.
    For a wrapper, return the images inside. Raise FormatError if it is yours but corrupt.
    """


@_question
def pyoffload_containers() -> Sequence[Container] | None:
    """Which container formats do you add?"""


@_question
def pyoffload_read_host(host: HostFile, reader: Reader) -> Sequence[Unit] | None:
    """Which units do you find in this host file, other than in a `Container`?"""


@_question
def pyoffload_check_image(image: Image) -> Verdict | None:
    """Is this image compatible with you? None if it is another vendor's."""


@_question
def pyoffload_check_device(image: Image, device: DeviceInfo) -> Verdict | None:
    """Is this image, which you accepted, compatible with this device of yours?

    Without an answer, the verdict of `pyoffload_check_image` stands.
    """


@_question
def pyoffload_devices(
    loader: LibraryLoader, describe: Callable[[str], DeviceInfo]
) -> Sequence[DeviceInfo] | None:
    """Which devices are here? Raise UnavailableError to say why there are none.

    `describe` turns a spec into the record that the extended RTL's rules expect.
    """


@_question
def pyoffload_parse_spec(spec: str) -> DeviceInfo | Sequence[DeviceInfo] | None:
    """Which device does this spec describe? None if it is not yours.

    A family's name may stand for several. Raise DeviceSpecError if it is yours but wrong.
    """


@_question
def pyoffload_known_specs() -> Sequence[str] | None:
    """Which specs should be suggested for a misspelt one? Put a typical one first."""


@_question
def pyoffload_generations() -> Sequence[DeviceInfo] | None:
    """Which GPUs should `pyoffload supports` list? By default, those of the known specs."""


@_question
def pyoffload_promised_images(entry: str) -> Sequence[str] | None:
    """Which images, such as ``sm_90a cubin``, does this entry of a build list ask for?

    By default, an entry is a spec, and asks for an image of any kind for that architecture.
    """


@_question
def pyoffload_executor() -> DeviceInfo | None:
    """Which of your devices can run kernels on behalf of a simulated one?

    The core opens it anew for each simulated device.
    """


@_question
def pyoffload_gpu_executor(device: DeviceInfo) -> DeviceInfo | None:
    """Which of your devices can execute the code of this simulated GPU, another plugin's?"""


@_question
def pyoffload_executable_code(image: Image) -> Image | Verdict | None:
    """What would that device execute for this image? Return it, or a refusal."""


@_question
def pyoffload_describe_kernel(image: Image, name: str) -> KernelDescription | None:
    """What does this image of yours state of that kernel? Raise FormatError if it is corrupt."""


@_question
def pyoffload_conformance_kernels() -> str | os.PathLike[str] | None:
    """Which file holds the kernels that `pyoffload conform` runs, in your own format?"""
