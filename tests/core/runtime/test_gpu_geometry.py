"""The teams and threads of a region on a GPU."""

import pytest

from pyoffload._device.openmp_gpu import KernelEnvironment, Limits, geometry
from pyoffload.rtl import GpuTraits, Launch

TRAITS = GpuTraits(warp_size=32, resident_warps=64, default_groups=3200, default_group_size=128)
GENERIC, SPMD, MADE_SPMD, NO_LOOP = 1, 2, 3, 6


@pytest.mark.parametrize(
    ("mode", "most", "teams", "threads", "trips", "expected"),
    [
        (SPMD, 128, 0, 0, 100, (4, 32)),
        (SPMD, 128, 0, 0, 100000, (3125, 32)),
        (SPMD, 128, 0, 0, 150000, (2344, 64)),
        (SPMD, 128, 0, 0, 10**7, (3200, 128)),
        (SPMD, 0, 0, 100, 1000, (10, 100)),
        (SPMD, 128, 0, 0, 0, (3200, 128)),
        (SPMD, 0, 5000, 2000, 10, (5000, 1024)),
        (GENERIC, 128, 1, 0, 0, (1, 128)),
        (GENERIC, 64, 4, 64, 0, (4, 64)),
        (GENERIC, 0, 4, 64, 0, (4, 96)),
        (MADE_SPMD, 128, 0, 64, 70, (70, 64)),
        (NO_LOOP, 128, 0, 0, 10**7, (78125, 128)),
    ],
)
def test_the_choice_follows_llvms_rules(mode, most, teams, threads, trips, expected):
    launch = Launch("", (), (teams, 1, 1), (threads, 1, 1), trip_count=trips)
    kernel = KernelEnvironment(mode, most_threads=most)
    assert geometry(launch, kernel, TRAITS, Limits(2**31 - 1, 1024)) == expected
