"""The compilers' offload ABIs that the stand-in serves, a row each."""

from __future__ import annotations

from collections import namedtuple

from pyoffload.errors import UnavailableError

# Not typing.NamedTuple: `pyoffload run` gets here before its exec, and typing is slow to import.
Abi = namedtuple(
    "Abi",
    "compiler soname entry_size argument_version hidden_argument "
    "gpus gpu_kernels cpu_arguments stride_unit extensions",
    defaults=[(), "environment", "separate", "ELEMENTS", ""],
)
"""
hidden_argument: where a kernel takes its launch environment.
gpus: the vendors for which LLVM's device runtime of that version has run on ours.
gpu_kernels: whether such a kernel has a whole environment, or only a mode.
cpu_arguments: whether a CPU kernel takes them one by one, or as one array of pointers to them.
stride_unit: what the starts of a strided section count. icx passes no description at all.
extensions: the vendor whose map types it adds to LLVM's.
"""

ABIS = (
    Abi("clang 15", "libomptarget.so.15", 32, 1, "NONE", ("nvidia",), gpu_kernels="mode"),
    Abi("clang 16", "libomptarget.so.16", 32, 2, "NONE", ("nvidia", "amd"), gpu_kernels="mode"),
    Abi("clang 17", "libomptarget.so.17", 32, 2, "NONE"),
    Abi("clang 18", "libomptarget.so.18.1", 32, 2, "FIRST"),
    Abi("clang 19", "libomptarget.so.19.1", 32, 3, "FIRST", ("nvidia", "amd")),
    Abi("clang 20", "libomptarget.so.20.1", 56, 3, "FIRST", ("nvidia", "amd")),
    Abi("clang 21", "libomptarget.so.21.1", 56, 3, "FIRST"),
    Abi("clang 22", "libomptarget.so.22.1", 56, 3, "FIRST", ("nvidia", "amd")),  # And flang 22.
    Abi(
        "clang 23",
        "libomptarget.so.23.1",
        56,
        5,
        "LAST",
        cpu_arguments="array",
        stride_unit="BYTES",
    ),
    Abi("icx 2025", "libomptarget.so", 32, 1, "NONE", stride_unit="NOTHING", extensions="intel"),
)
BY_COMPILER = {abi.compiler: abi for abi in ABIS}
UNMARKED = BY_COMPILER["clang 22"]
"""For an image that was taken out of its program, and does not name its compiler."""

# ROCm's and AOMP's compilers are cut from LLVM between two releases, and may have either's ABI.
_SNAPSHOTS = {
    "libomptarget.so.17git": ("clang 17", "clang 16"),
    "libomptarget.so.18git": ("clang 18", "clang 17"),
    "libomptarget.so.18.0git": ("clang 18", "clang 17"),
    "libomptarget.so.19.0git": ("clang 19", "clang 18"),
    "libomptarget.so.20.0git": ("clang 20", "clang 19"),
    "libomptarget.so.21.0git": ("clang 21", "clang 20"),
    "libomptarget.so.22.0git": ("clang 22", "clang 21"),
    "libomptarget.so.23.0git": ("clang 23", "clang 22"),
}

SONAMES = (*(abi.soname for abi in ABIS), *_SNAPSHOTS)
USE_A_KNOWN_COMPILER = "build with clang 15 to 23, flang 22 or icx 2025"


def abis_of(soname: str) -> list[Abi]:
    """Return the rows that a binary which needs `soname` may have, likeliest first, or refuse."""
    if releases := _SNAPSHOTS.get(soname):
        name = f"a snapshot of {releases[0]}, such as ROCm's"
        return [
            BY_COMPILER[release]._replace(compiler=name, soname=soname, gpus=())
            for release in releases
        ]
    if rows := [abi for abi in ABIS if abi.soname == soname]:
        return rows
    raise UnavailableError(
        f"{soname} is a version of the offload ABI that is not supported",
        remedy=USE_A_KNOWN_COMPILER,
    )


def abi_of(soname: str) -> Abi:
    return abis_of(soname)[0]
