"""What each hook may return, so that a wrong answer is blamed on its plugin."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pyoffload._images.reader import Container
from pyoffload._images.records import Image, Unit
from pyoffload.rtl._backend import KernelDescription
from pyoffload.rtl._descriptions import DeviceInfo, Verdict

Test = Callable[[Any], bool]


def objection(hook: str, answer: object) -> str:
    """Say what is wrong with an answer other than None, or return ""."""
    expected, test = _EXPECTED[hook]
    if test(answer):
        return ""
    return f"{hook} returned {reprlib.repr(answer)}, which is something other than {expected}"


def _instance(*types: type) -> Test:
    return lambda value: isinstance(value, types)


def _several(test: Test) -> Test:
    return lambda value: (
        isinstance(value, Collection)
        and not isinstance(value, str | bytes)
        and all(map(test, value))
    )


def _one_or_several(test: Test) -> Test:
    return lambda value: test(value) or _several(test)(value)


def _is_verdict(value: object) -> bool:
    return (
        isinstance(value, Verdict)
        and isinstance(value.reason, str)
        and isinstance(value.rank, tuple)
    )


def _is_container(value: object) -> bool:
    return (
        isinstance(value, Container)
        and isinstance(value.magic, bytes)
        and callable(value.read)
        and all(map(_several(_instance(str)), (value.sections, value.link_input_sections)))
    )


def _is_device(value: object) -> bool:
    return (
        isinstance(value, DeviceInfo)
        and isinstance(value.arch, str)
        and isinstance(value.name, str)
        and value.kind in ("gpu", "cpu")
        and (value.open is None or callable(value.open))
        and isinstance(value.properties, Mapping)
        and all(isinstance(v, str | int | float) for v in value.properties.values())
        and _several(_is_device)(value.variants)
    )


_TYPED = "with fields of the declared types"
_DEVICES = f"DeviceInfo records {_TYPED}"
_VERDICT = "a Verdict with a reason, and a tuple as its rank", _is_verdict

_EXPECTED: dict[str, tuple[str, Test]] = {
    "pyoffload_identify_image": ("an Image or a list of them", _one_or_several(_instance(Image))),
    "pyoffload_containers": (f"a list of Container records {_TYPED}", _several(_is_container)),
    "pyoffload_read_host": ("a list of Unit records", _several(_instance(Unit))),
    "pyoffload_check_image": _VERDICT,
    "pyoffload_check_device": _VERDICT,
    "pyoffload_devices": (f"a list of {_DEVICES}", _several(_is_device)),
    "pyoffload_parse_spec": (f"one or more {_DEVICES}", _one_or_several(_is_device)),
    "pyoffload_known_specs": ("a list of strings", _several(_instance(str))),
    "pyoffload_generations": (f"a list of {_DEVICES}", _several(_is_device)),
    "pyoffload_promised_images": ("a list of strings", _several(_instance(str))),
    "pyoffload_executor": (f"a DeviceInfo {_TYPED}", _is_device),
    "pyoffload_gpu_executor": (f"a DeviceInfo {_TYPED}", _is_device),
    "pyoffload_executable_code": ("an Image or a Verdict", _instance(Image, Verdict)),
    "pyoffload_describe_kernel": ("a KernelDescription", _instance(KernelDescription)),
    "pyoffload_conformance_kernels": ("a path", _instance(str, os.PathLike)),
}
