"""Which ROCm release first loads what."""

from __future__ import annotations

import re

Release = tuple[int, int]

OLDEST: Release = (4, 0)
CODE_OBJECTS: dict[int, Release] = {4: (4, 1), 5: (5, 6), 6: (6, 3)}
COMPRESSED_BUNDLES: dict[str, Release] = {"1": (6, 2), "2": (6, 2), "3": (7, 1)}
GENERIC_TARGETS: Release = (6, 4)
SPIRV: Release = (6, 4)

# The first release whose runtime names the processor. The newest ones are only known to be
# absent from 6.3.
_PROCESSORS: dict[str, Release] = {
    "gfx94[0-2]": (5, 7),
    "gfx115[01]": (6, 0),
    "gfx120[01]": (6, 2),
    "gfx(950|115[2-4]|117.|125.|13..)": (6, 4),
}


def first_to_know(processor: str) -> Release:
    known = (release for name, release in _PROCESSORS.items() if re.fullmatch(name, processor))
    return next(known, OLDEST)


def described(release: Release) -> str:
    return f"ROCm {release[0]}.{release[1]}"
