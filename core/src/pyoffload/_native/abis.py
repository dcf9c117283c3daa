"""The compilers' offload ABIs that the stand-in serves, a row each."""

from __future__ import annotations

from collections import namedtuple

from pyoffload.errors import UnavailableError

# Not typing.NamedTuple: `pyoffload run` gets here before its exec, and typing is slow to import.
Abi = namedtuple("Abi", "compiler soname entry_size argument_version hidden_argument")
"""`hidden_argument` is where a kernel takes its launch environment: "NONE", "FIRST" or "LAST"."""

ABIS = (
    Abi("clang 19", "libomptarget.so.19.1", 32, 3, "FIRST"),
    Abi("clang 22", "libomptarget.so.22.1", 56, 3, "FIRST"),
)

USE_A_KNOWN_COMPILER = f"build with {' or '.join(abi.compiler for abi in ABIS)}"


def abi_of(soname: str) -> Abi:
    """Return the row for a binary that needs `soname`, or refuse it."""
    for abi in ABIS:
        if abi.soname == soname:
            return abi
    raise UnavailableError(
        f"{soname} is a version of the offload ABI that is not supported, as "
        f"{' and '.join(abi.soname for abi in ABIS)} are",
        remedy=USE_A_KNOWN_COMPILER,
    )
