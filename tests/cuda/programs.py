"""The OpenMP programs that run on NVIDIA GPUs, in the tests and in the hardware kit."""

from tests.support import compilers, nvidia
from tests.support.tools import ROOT

_SHARED = ("target_regions", "data_regions", "structs")
SOURCES = {
    "tasks_and_vtables": ROOT / "tests/cuda/tasks_and_vtables.cpp",
    "regions": ROOT / "tests/ptx_cpu/programs/regions.cpp",
    **{name: ROOT / f"tests/openmp/programs/{name}.c" for name in _SHARED},
}
NAMES = tuple(SOURCES)


def flags_for(name, architectures):
    """Return the flags that a program needs, on a GPU of either vendor."""
    # It calls a function that only the device has, so it can have no host versions of its regions.
    only_there = ["-fopenmp-offload-mandatory"] * (name == "regions")
    targets = f"--offload-arch={','.join(architectures)}"
    return "-fopenmp", "-fopenmp-extensions", targets, *only_there


def build(name, version, architectures=("sm_80",), source=None):
    """The images keep their PTX, so that the software driver can execute them."""
    compilers.require(version)
    flags = "-O2", "-foffload-lto", "-gline-tables-only", *flags_for(name, architectures)
    return nvidia.openmp(source or SOURCES[name], version, *flags)
