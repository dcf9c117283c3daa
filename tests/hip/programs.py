"""The OpenMP programs that run on AMD GPUs, in the tests and in the hardware kit."""

from tests.cuda import programs as on_nvidia
from tests.support import amd, compilers
from tests.support.tools import ROOT

SOURCES = {**on_nvidia.SOURCES, "lifetime": ROOT / "tests/hip/sources/lifetime.cpp"}
NAMES = tuple(SOURCES)


def build(name, version, architectures=("gfx1100",), source=None, flags=("-O2",)):
    compilers.require(version)
    flags = *flags, *on_nvidia.flags_for(name, architectures)
    return amd.openmp(source or SOURCES[name], version, *flags)
