"""The questions that the core asks of a plugin. Only `pyoffload_rtl` is required."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pyoffload._images.records import Image
    from pyoffload._native.loader import LibraryLoader
    from pyoffload.rtl._descriptions import DeviceInfo, RtlInfo, Verdict

PROJECT = "pyoffload"

hookimpl = pluggy.HookimplMarker(PROJECT)
_question = pluggy.HookspecMarker(PROJECT)(firstresult=True)


@_question
def pyoffload_rtl() -> RtlInfo | None:
    """Which RTL are you?"""


@_question
def pyoffload_check_image(image: Image) -> Verdict | None:
    """Is this image compatible with you? None if it is another vendor's."""


@_question
def pyoffload_check_device(image: Image, device: DeviceInfo) -> Verdict | None:
    """Is this image, which you accepted, compatible with this device of yours?

    Without an answer, the verdict of `pyoffload_check_image` stands.
    """


@_question
def pyoffload_devices(loader: LibraryLoader) -> Sequence[DeviceInfo] | None:
    """Which devices are here? Raise UnavailableError to say why there are none."""


@_question
def pyoffload_parse_spec(spec: str) -> DeviceInfo | None:
    """Which device does this spec describe? None if it is not yours.

    Raise DeviceSpecError if it is yours but wrong.
    """


@_question
def pyoffload_executor() -> DeviceInfo | None:
    """Which of your devices can run kernels on behalf of a simulated one?

    The core opens it anew for each simulated device.
    """
