"""Builds OpenMP offload programs with clang, and runs them on LLVM's own runtime."""

import contextlib
import fcntl
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import tools

CLANG_VERSIONS = (22, 19)

_CACHE = tools.ROOT / "build" / "openmp-tests"
_INCLUDE = re.compile(rb'^\s*#\s*include\s*"(.+)"', re.MULTILINE)
# Debian installs one libomp-N-dev at a time, so every clang uses the newest omp.h.
_OMP_HEADER = Path("/usr/lib/llvm-22/lib/clang/22/include/omp.h")


def llvm_runtime(version):
    return Path(f"/usr/lib/llvm-{version}/lib/libomptarget.so.{version}.1")


def llvm_environment(version):
    """The environment in which a program built by this clang offloads to LLVM's runtime."""
    return {
        **os.environ,
        "LD_LIBRARY_PATH": str(llvm_runtime(version).parent),
        "OMP_TARGET_OFFLOAD": "mandatory",
    }


def require(version):
    """Skip unless this machine has all that building with this clang needs."""
    commands = [f"clang-{version}", f"clang-linker-wrapper-{version}"]
    absent = [command for command in commands if not shutil.which(command)]
    absent += (str(file) for file in (_OMP_HEADER, llvm_runtime(version)) if not file.exists())
    if absent:
        tools.missing(", ".join(absent))


def _compile_command(source, version, flags):
    """The command, less its output, that builds a source for the host's own offload triple."""
    driver = "clang++" if source.suffix == ".cpp" else "clang"
    return [
        f"{driver}-{version}",
        *("-O1", "-gline-tables-only", "-Wall", "-Wextra", "-Werror", "-pthread"),
        *("-fopenmp", f"-fopenmp-targets={_host_triple()}"),
        *(_stand_in_for_dev_package(version) if version < 22 else ()),
        *map(str, (source, *flags)),
    ]


def _host_triple():
    machine = platform.machine()
    return f"{machine}-{'pc' if machine == 'x86_64' else 'unknown'}-linux-gnu"


def _stand_in_for_dev_package(version):
    """Link the names that libomp-N-dev would supply, and return the flags that find them."""
    links = _CACHE / f"libomp-{version}-dev"
    links.mkdir(parents=True, exist_ok=True)
    for name, target in {"omp.h": _OMP_HEADER, "libomptarget.so": llvm_runtime(version)}.items():
        with contextlib.suppress(FileExistsError):
            (links / name).symlink_to(target)
    # -nogpulib drops libomptarget.devicertl.a, which only GPUs need.
    return ["-isystem", str(links), f"-L{links}", "-nogpulib"]


@functools.cache
def _identity(compiler):
    return subprocess.run([compiler, "--version"], capture_output=True, check=True).stdout


def _inputs(command):
    """The files that a command names, and the headers that those include in quotes."""
    files = [_OMP_HEADER, *(Path(word) for word in command[1:] if os.path.isfile(word))]
    folders = [Path(word[2:]) for word in command if word.startswith("-I")]
    files += (header for folder in folders for header in sorted(folder.glob("*.h")))
    for file in files:
        for name in _INCLUDE.findall(file.read_bytes()):
            header = (file.parent / name.decode()).resolve()
            if header.is_file() and header not in files:
                files.append(header)
    return files


def cached_build(source, version, flags=()):
    """Return the build of a source, which test processes share and so must leave as it is."""
    require(version)
    command = _compile_command(Path(source), version, flags)
    recipe = [_identity(command[0]), command, [file.read_bytes() for file in _inputs(command)]]
    folder = _CACHE / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    output, partial = folder / Path(source).stem, folder / "partial"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            command += ["-o", str(partial)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=300)
            if done.returncode:
                raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
            # Renamed when whole, so that an interrupted build is never taken for done.
            partial.rename(output)
    return output


def compile_source(source, output, version, flags=()):
    return Path(shutil.copy(cached_build(source, version, flags), output))
