"""Builds the programs of sources/ with each compiler, or finds them in prebuilt/.

`python -m tests.compilers.toolchains` makes prebuilt/ anew, after .ci/install-compilers.
"""

import os
import shutil
import subprocess
from pathlib import Path

from tests.support import compilers, nvidia, tools

SOURCES = Path(__file__).with_name("sources")
PREBUILT = Path(__file__).with_name("prebuilt")
INSTALLED = tools.TOOLS / "compilers"

CLANGS = tuple(f"clang-{version}" for version in range(15, 24))
NOT_IN_CI = tuple(name for name in CLANGS if int(name[6:]) not in compilers.CLANG_VERSIONS)
EVERY = (*CLANGS, "icx")

_FLAGS = {
    "everyday.c": (),
    "unified.c": (),
    "library.cpp": ("-shared", "-fPIC", "-fno-exceptions", "-nostdlib++"),
}
_CPU = ("-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu")
_SPIRV = ("-fopenmp", "-fopenmp-extensions", "-fopenmp-targets=spirv64-intel", "-nogpulib")
_SMALL = ("-ffile-compilation-dir=.", "-Wl,-s,-z,noseparate-code,-z,max-page-size=4096")


def command(compiler):
    """Return the script that .ci/install-tools or .ci/install-compilers wrote for a compiler."""
    tools.require_machine("x86_64", compiler)
    return nvidia.tool_file(f"compilers/bin/{compiler}")


def build(compiler, source, *flags, target="x86_64", output="program"):
    """Build with a clang of NOT_IN_CI for the CPU, or with icx for `target`."""
    language = ["--driver-mode=g++"] * (Path(source).suffix == ".cpp")
    offload = ("-fiopenmp", f"-fopenmp-targets={target}") if compiler == "icx" else _CPU
    words = *language, "-O1", "-gline-tables-only", *offload, *flags, source
    return nvidia.cached(command(compiler), *words, output=output)


def binary(name, compiler):
    """Return one of the few programs that every compiler builds."""
    if compiler == "icx":
        return build(compiler, SOURCES / name, *_FLAGS[name], output=Path(name).stem)
    if compiler not in NOT_IN_CI:
        return compilers.cached_build(SOURCES / name, int(compiler[6:]), _FLAGS[name])
    return prebuilt(f"{Path(name).stem}.{compiler}")


def prebuilt(name):
    tools.require_machine("x86_64", f"the host code of {name}")
    tools.require_library("libomp.so.5")
    return PREBUILT / name


def environment(compiler, base=os.environ):
    """Return the variables that a compiler's programs need to find its other libraries."""
    if compiler != "icx":
        return {}
    folders = base.get("LD_LIBRARY_PATH"), str(INSTALLED / "icx/lib")
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def build_lines():
    """Yield the name of each prebuilt file, and the command that makes it in sources/."""
    for compiler in NOT_IN_CI:
        newest = ["-fopenmp-version=61"] * (compiler == "clang-23")
        for name, flags in _FLAGS.items():
            words = "-Os", "-gline-tables-only", *_CPU, *newest, *flags, name
            yield f"{Path(name).stem}.{compiler}", (compiler, *words)
    yield "bare.clang-23-spirv", ("clang-23", "-O0", *_SPIRV, "-fno-exceptions", "bare.cpp")
    yield "unified.clang-23-spirv", ("clang-23", "-O0", *_SPIRV, "unified.c")


def main():
    shutil.rmtree(PREBUILT, ignore_errors=True)
    PREBUILT.mkdir()
    lines = ["# What `python -m tests.compilers.toolchains` ran in ../sources to make these files."]
    for name, (compiler, *words) in build_lines():
        words += *_SMALL, "-o", f"../prebuilt/{name}"
        subprocess.run([command(compiler), *words], cwd=SOURCES, check=True)
        lines.append(" ".join([compiler, *words]))
    (PREBUILT / "build-lines.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
