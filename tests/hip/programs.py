"""The OpenMP programs that run on AMD GPUs, in the tests and in the hardware kit."""

from tests.cuda import programs as on_nvidia
from tests.support import amd, compilers
from tests.support.tools import ROOT

SOURCES = {**on_nvidia.SOURCES, "lifetime": ROOT / "tests/hip/sources/lifetime.cpp"}
NAMES = tuple(SOURCES)


def build(name, version, architectures=("gfx1100",), source=None, flags=("-O2",)):
    compilers.require(version)
    flags = *flags, "-fopenmp", "-fopenmp-extensions", f"--offload-arch={','.join(architectures)}"
    # It calls a function that only the device has, so it can have no host versions of its regions.
    only_there = ["-fopenmp-offload-mandatory"] * (name == "regions")
    return amd.openmp(source or SOURCES[name], version, *flags, *only_there)
