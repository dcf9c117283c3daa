"""Which CUDA release brought what."""

from __future__ import annotations

from pyoffload_cuda_stub._code import Version, dotted

# CUDA release: the first driver branch that provides it, and the newest PTX ISA it compiles.
RELEASES: dict[Version, tuple[int, Version]] = {
    (9, 0): (384, (6, 0)),
    (9, 1): (390, (6, 1)),
    (9, 2): (396, (6, 2)),
    (10, 0): (410, (6, 3)),
    (10, 1): (418, (6, 4)),
    (10, 2): (440, (6, 5)),
    (11, 0): (450, (7, 0)),
    (11, 1): (455, (7, 1)),
    (11, 2): (460, (7, 2)),
    (11, 3): (465, (7, 3)),
    (11, 4): (470, (7, 4)),
    (11, 5): (495, (7, 5)),
    (11, 6): (510, (7, 6)),
    (11, 7): (515, (7, 7)),
    (11, 8): (520, (7, 8)),
    (12, 0): (525, (8, 0)),
    (12, 1): (530, (8, 1)),
    (12, 2): (535, (8, 2)),
    (12, 3): (545, (8, 3)),
    (12, 4): (550, (8, 4)),
    (12, 5): (555, (8, 5)),
    (12, 6): (560, (8, 5)),
    (12, 7): (565, (8, 6)),
    (12, 8): (570, (8, 7)),
    (12, 9): (575, (8, 8)),
    (13, 0): (580, (9, 0)),
    (13, 1): (590, (9, 1)),
    (13, 2): (595, (9, 2)),
    (13, 3): (610, (9, 3)),
    (13, 4): (615, (9, 4)),
    (13, 5): (620, (9, 5)),
}
OLDEST = min(RELEASES)
NEWEST_BRANCH = RELEASES[max(RELEASES)][0]
FIRST_WITH_ZSTD = (12, 4)
FIRST_WITH_TILE_IR = (13, 1)
FIRST_TO_MIX_AMPERE_TEGRA = (13, 2)

# Compute capability: the last release whose driver runs it.
LAST_RELEASES: dict[int, Version] = {
    **dict.fromkeys((30, 35, 37), (11, 4)),
    **dict.fromkeys((50, 52, 60, 61, 70), (13, 0)),
}

# Compute capability: the first release here that knows it.
CAPABILITIES: dict[int, Version] = {
    **dict.fromkeys((30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70), OLDEST),
    72: (9, 1),
    75: (10, 0),
    80: (11, 0),
    86: (11, 1),
    87: (11, 4),
    88: (13, 0),
    89: (11, 8),
    90: (11, 8),
    100: (12, 7),
    101: (12, 7),
    103: (12, 9),
    107: (13, 4),
    110: (13, 0),
    120: (12, 8),
    121: (12, 9),
}


def first_to_know(sm: int) -> Version:
    return CAPABILITIES.get(sm) or max(RELEASES)


def first_to_compile(isa: Version) -> Version:
    """Return the first release whose driver compiles PTX of this version."""
    known = (release for release, (_, newest) in RELEASES.items() if newest >= isa)
    # Beyond the table, assume that the two go on rising in step.
    return next(known, (isa[0] + 4, isa[1]))


def provided_by(branch: int) -> Version | None:
    return max((r for r, (first, _) in RELEASES.items() if first <= branch), default=None)


def described(release: Version) -> str:
    branch = f" (driver {RELEASES[release][0]})" if release in RELEASES else ""
    return f"CUDA {dotted(release)}{branch}"
