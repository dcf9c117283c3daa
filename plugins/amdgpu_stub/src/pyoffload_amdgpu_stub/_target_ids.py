"""AMD's processors, and target IDs such as ``gfx90a:sramecc+:xnack-``."""

from __future__ import annotations

import re
from typing import NamedTuple

FEATURES = ("sramecc", "xnack")
PORTABLE = "amdgcnspirv"

# By the low byte of a code object's flags.
PROCESSORS = {
    0x20: "gfx600", 0x21: "gfx601", 0x3A: "gfx602",
    0x22: "gfx700", 0x23: "gfx701", 0x24: "gfx702", 0x25: "gfx703", 0x26: "gfx704", 0x3B: "gfx705",
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x3C: "gfx805", 0x2B: "gfx810",
    0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x3F: "gfx90a", 0x32: "gfx90c", 0x40: "gfx940", 0x4B: "gfx941", 0x4C: "gfx942", 0x4F: "gfx950",
    0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033",
    0x3E: "gfx1034", 0x3D: "gfx1035", 0x45: "gfx1036",
    0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103",
    0x43: "gfx1150", 0x4A: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153", 0x57: "gfx1154",
    0x5D: "gfx1170", 0x5E: "gfx1171", 0x5C: "gfx1172",
    0x48: "gfx1200", 0x4E: "gfx1201", 0x49: "gfx1250", 0x5A: "gfx1251", 0x50: "gfx1310",
    0x51: "gfx9-generic", 0x5F: "gfx9-4-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic",
    0x54: "gfx11-generic", 0x62: "gfx11-7-generic", 0x59: "gfx12-generic", 0x5B: "gfx12-5-generic",
    0x63: "gfx13-generic",
}  # fmt: skip

_GENERIC_MEMBERS = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(4[012]|50)",
    "gfx10-1-generic": "gfx101[0-3]",
    "gfx10-3-generic": "gfx103[0-6]",
    "gfx11-generic": "gfx11(0[0-3]|5[0-4])",
    "gfx11-7-generic": "gfx117[0-2]",
    "gfx12-generic": "gfx120[01]",
    "gfx12-5-generic": "gfx125[01]",
    "gfx13-generic": "gfx1310",
}
_WITH_BOTH = "gfx(90[68a]|94[012]|950|125[01]|9-4-generic|12-5-generic)"
_WITH_XNACK = "gfx(801|810|90[0249c]|101[0-3]|9-generic|10-1-generic)"


class TargetId(NamedTuple):
    """A processor, and each feature's mode: ``+``, ``-``, or "" where it is not given."""

    processor: str
    sramecc: str = ""
    xnack: str = ""

    @property
    def modes(self) -> dict[str, str]:
        """The features that are given."""
        return {name: mode for name, mode in zip(FEATURES, self[1:], strict=True) if mode}

    def __str__(self) -> str:
        return ":".join([self.processor, *map("".join, self.modes.items())])


def features_of(processor: str) -> tuple[str, ...]:
    if re.fullmatch(_WITH_BOTH, processor):
        return FEATURES
    return ("xnack",) if re.fullmatch(_WITH_XNACK, processor) else ()


def is_generic(processor: str) -> bool:
    return processor in _GENERIC_MEMBERS


def covers(generic: str, processor: str) -> bool:
    return is_generic(generic) and bool(re.fullmatch(_GENERIC_MEMBERS[generic], processor))


def processor_of_version(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"
