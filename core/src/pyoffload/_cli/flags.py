"""`pyoffload flags`: the compiler flags that build an OpenMP program for one use."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
from collections.abc import Container, Sequence
from typing import NamedTuple

from pyoffload._binaries.targets import parse_specs
from pyoffload._device.machine import gpu_executor
from pyoffload._native.abis import BY_COMPILER, USE_A_KNOWN_COMPILER
from pyoffload._native.libraries import FOLDER, PROGRAM_HOOKS, packaged_library
from pyoffload.errors import ArgumentError, UnavailableError
from pyoffload.rtl import DeviceInfo
from pyoffload.rtl._plugins import Plugins


class _Family(NamedTuple):
    version: str
    """Finds the major version in the output of --version."""
    known: Container[str]
    flags: tuple[str, ...]
    source_lines: str = "-gline-tables-only"


_CLANGS = [name.removeprefix("clang ") for name in BY_COMPILER if name.startswith("clang ")]
_FAMILIES = {
    "clang": _Family(r"clang version (\d+)", _CLANGS, ("-fopenmp",)),
    # By default it takes OpenMP 3.1, and rejects many clauses of the target constructs. With
    # -gline-tables-only, it crashes on some programs that it optimises.
    "flang": _Family(r"flang version (\d+)", ["22"], ("-fopenmp", "-fopenmp-version=52"), "-g"),
    "icx": _Family(r"oneAPI DPC\+\+/C\+\+ Compiler (\d+)", ["2025"], ("-fiopenmp",)),
}
_TARGETS = "-fopenmp-targets="
_GPU_TRIPLES = {"sm_": "nvptx64-nvidia-cuda", "gfx": "amdgcn-amd-amdhsa"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="use",
        default="host",
        metavar="strict|SPEC",
        help="a strict CPU device, or devices such as sm_80 (default: an ordinary CPU device)",
    )
    parser.add_argument(
        "--compiler", metavar="CC", help="a clang, flang or icx to give them for (default: clang)"
    )


def main(arguments: argparse.Namespace) -> int:
    family = _family_of(arguments.compiler) if arguments.compiler else "clang"
    plugins, is_strict = Plugins.discover(), arguments.use == "strict"
    targets = parse_specs("host" if is_strict else arguments.use, plugins)
    if not targets:
        raise ArgumentError("--for names no device", remedy="pass strict, or a spec such as sm_80")
    flags = list(_FAMILIES[family].flags)
    for target in targets:
        if not (own := _flags_for(target.info, family)):
            others = [name for name in _FAMILIES if _flags_for(target.info, name)]
            raise UnavailableError(
                f"the {target.plugin.name} plugin knows no OpenMP flags for {target.info.arch} "
                f"with {family}",
                remedy=f"name {' or '.join(others)} in --compiler"
                if others
                else "see the manual of its compiler",
            )
        flags += own
        if executor := gpu_executor(plugins, target):
            flags += _flags_for(executor.info, family)
    if is_strict:
        flags += [_FAMILIES[family].source_lines]
        flags += _instrumenting_flags() if family == "clang" else []
    print(shlex.join(_for_all_targets(list(dict.fromkeys(flags)))))
    return 0


def _for_all_targets(flags: list[str]) -> list[str]:
    """Beside a named triple, clang would apply each --offload-arch to that. So name the GPU's."""
    triples = [flag.removeprefix(_TARGETS) for flag in flags if flag.startswith(_TARGETS)]
    if not triples:
        return flags
    rest = []
    for flag in flags:
        for start, triple in _GPU_TRIPLES.items():
            if flag.startswith(f"--offload-arch={start}"):
                triples.append(triple)
                rest.append(f"-Xopenmp-target={triple}")
        rest.append(flag)
    first = next(flag for flag in rest if flag.startswith(_TARGETS))
    return [
        _TARGETS + ",".join(dict.fromkeys(triples)) if flag == first else flag
        for flag in rest
        if flag == first or not flag.startswith(_TARGETS)
    ]


def _instrumenting_flags() -> list[str]:
    """ThreadSanitizer's instrumentation calls our hooks, from the host's code and the image's."""
    # Not the library's own folder, where the linker would find our libomptarget before LLVM's.
    folder = os.path.dirname(FOLDER)
    hooks = os.path.relpath(packaged_library(PROGRAM_HOOKS), folder)
    return [
        "--start-no-unused-arguments",  # The same flags serve for compiling and for linking.
        "-fsanitize=thread",
        "-fno-sanitize-link-runtime",
        "-Xclang=-mllvm",
        "-Xclang=-tsan-instrument-read-before-write",  # Else `a[i] += 1` is only a write.
        *["-mprefer-vector-width=128"] * (os.uname().machine == "x86_64"),  # Wider have no hook.
        f"-L{folder}",
        f"-l:{hooks}",  # Clang passes a library on to the image's link, and an object file not.
        "-ldl",
        "--end-no-unused-arguments",
    ]


def _flags_for(device: DeviceInfo, family: str) -> Sequence[str]:
    return device.openmp_flags if family == "clang" else device.compiler_flags.get(family, ())


def _family_of(compiler: str) -> str:
    try:
        done = subprocess.run([*shlex.split(compiler), "--version"], capture_output=True, text=True)
    except (OSError, ValueError) as error:
        raise ArgumentError(
            f"cannot run the compiler {compiler}: {error}", remedy="give its name or its path"
        ) from None
    for name, family in _FAMILIES.items():
        if (found := re.search(family.version, done.stdout)) and found[1] in family.known:
            return name
    said = done.stdout.partition("\n")[0] or "it gives no version"
    raise UnavailableError(
        f"there are no flags for {compiler} ({said})", remedy=USE_A_KNOWN_COMPILER
    )
