"""What a code object's metadata states of a kernel: its parameters and what it needs of a GPU."""

from __future__ import annotations

from typing import Any

import msgpack

from pyoffload.errors import FormatError
from pyoffload.rtl import Elf, Image, KernelAttributes, KernelDescription, Parameter

_METADATA = 32  # From code object v3 on.
# Only OpenCL names the types.
_INTEGERS = {f"{sign}{name}" for sign in ("", "u") for name in ("char", "short", "int", "long")}
_FLOATS = {"half", "float", "double"}


def describe(image: Image, name: str) -> KernelDescription | None:
    if image.kind != "hsaco" or (elf := Elf.of(image.data)) is None:
        return None
    try:
        for note in elf.notes():
            if note.type == _METADATA:
                for kernel in msgpack.unpackb(note.data).get("amdhsa.kernels", ()):
                    if kernel[".name"] == name:
                        return _described(kernel)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(
            f"the metadata of the {image} image is corrupt ({error!r})", remedy="build it again"
        ) from None
    return None


def _described(kernel: Any) -> KernelDescription:
    def number(key: str) -> int | None:
        return int(kernel[key]) if key in kernel else None

    given = (a for a in kernel.get(".args", ()) if not a[".value_kind"].startswith("hidden_"))
    attributes = KernelAttributes(
        largest_group=number(".max_flat_workgroup_size"),
        static_group_memory=number(".group_segment_fixed_size"),
        registers=number(".vgpr_count"),
    )
    return KernelDescription(signature=list(map(_parameter, given)), attributes=attributes)


def _parameter(argument: Any) -> Parameter:
    size, name = int(argument[".size"]), str(argument.get(".name", ""))
    if argument[".value_kind"] != "by_value":
        return Parameter(
            "pointer" if argument[".value_kind"] == "global_buffer" else None, size, name
        )
    type_name = argument.get(".type_name")
    return Parameter(
        "int" if type_name in _INTEGERS else "float" if type_name in _FLOATS else "any", size, name
    )
