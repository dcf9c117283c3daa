"""`pyoffload flags`: the compiler flags that build an OpenMP program for one use."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess

from pyoffload._binaries.targets import parse_specs
from pyoffload._device.machine import gpu_executor
from pyoffload._native.abis import BY_COMPILER, USE_A_KNOWN_COMPILER
from pyoffload._native.libraries import FOLDER, PROGRAM_HOOKS, packaged_library
from pyoffload.errors import ArgumentError, UnavailableError
from pyoffload.rtl._plugins import Plugins

_SOURCE_LINES = "-gline-tables-only"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="use",
        required=True,
        metavar="strict|SPEC",
        help="a strict CPU device, or simulated devices such as sm_80",
    )
    parser.add_argument("--compiler", metavar="CC", help="refuse a compiler that they do not suit")


def main(arguments: argparse.Namespace) -> int:
    if arguments.compiler:
        _check_compiler(arguments.compiler)
    plugins, is_strict = Plugins.discover(), arguments.use == "strict"
    targets = parse_specs("host" if is_strict else arguments.use, plugins)
    if not targets:
        raise ArgumentError("--for names no device", remedy="pass strict, or a spec such as sm_80")
    flags = ["-fopenmp"]
    for target in targets:
        if not target.info.openmp_flags:
            raise UnavailableError(
                f"the {target.plugin.name} plugin knows no OpenMP flags for {target.info.arch}",
                remedy="see the manual of its compiler",
            )
        flags += target.info.openmp_flags
        if executor := gpu_executor(plugins, target):
            flags += executor.info.openmp_flags
    if is_strict:
        flags += [_SOURCE_LINES, *_instrumenting_flags()]
    print(shlex.join(dict.fromkeys(flags)))
    return 0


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


def _check_compiler(compiler: str) -> None:
    try:
        done = subprocess.run([*shlex.split(compiler), "--version"], capture_output=True, text=True)
    except (OSError, ValueError) as error:
        raise ArgumentError(
            f"cannot run the compiler {compiler}: {error}", remedy="give its name or its path"
        ) from None
    found = re.search(r"clang version (\d+)", done.stdout)
    if not found or f"clang {found[1]}" not in BY_COMPILER:
        name = done.stdout.partition("\n")[0] or "it gives no version"
        raise UnavailableError(
            f"there are no flags for {compiler} ({name})", remedy=USE_A_KNOWN_COMPILER
        )
