"""List the OpenMP test programs, build them with clang, and run them on LLVM's own runtime.

A program may open with marks, one comment line each:

    // needs-clang: 22                 the oldest clang that compiles it correctly
    // flags: -fopenmp-version=45      extra compiler flags
    // needs: several-devices          what the machine must offer, from NEEDS
    // llvm-fails: 22 19: reason       the LLVM runtimes that get this correct program wrong
    // llvm-runs-away: reason          LLVM's runtime may never end it, so it is not tried there
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

PROGRAMS_DIR = Path(__file__).parent / "programs"
CLANG_VERSIONS = (22, 19)
NEEDS = frozenset({"several-devices", "shared-allocations", "unified-shared-memory"})

_CACHE = Path(__file__).resolve().parents[2] / "build" / "openmp-tests"
_INCLUDE = re.compile(rb'^\s*#\s*include\s*"(.+)"', re.MULTILINE)
_MARK = re.compile(r"^// ([a-z-]+): (.+)$", re.MULTILINE)
# Debian installs one libomp-N-dev at a time, so every clang uses the newest omp.h.
_OMP_HEADER = Path("/usr/lib/llvm-22/lib/clang/22/include/omp.h")


@dataclass(frozen=True)
class Program:
    source: Path
    oldest_clang: int
    flags: tuple[str, ...]
    needs: frozenset[str]
    llvm_fails: frozenset[int]
    llvm_fails_reason: str
    llvm_runs_away: bool

    @property
    def name(self):
        return self.source.stem

    @property
    def cases(self):
        """The named cases in running order; each prints `ok NAME` when it passes."""
        return re.findall(r"^\s+CASE\((\w+)\),$", self.source.read_text(), re.MULTILINE)

    def builds_with(self, version):
        return version >= self.oldest_clang


def programs():
    sources = [*PROGRAMS_DIR.glob("*.c"), *PROGRAMS_DIR.glob("*.cpp")]
    return [_read_program(source) for source in sorted(sources)]


def _read_program(source):
    marks = dict(_MARK.findall(source.read_text().partition("#include")[0]))
    versions, _, reason = marks.pop("llvm-fails", "").partition(": ")
    program = Program(
        source=source,
        oldest_clang=int(marks.pop("needs-clang", min(CLANG_VERSIONS))),
        flags=tuple(marks.pop("flags", "").split()),
        needs=frozenset(marks.pop("needs", "").split()),
        llvm_fails=frozenset(map(int, versions.split())),
        llvm_fails_reason=reason,
        llvm_runs_away=bool(marks.pop("llvm-runs-away", "")),
    )
    if unknown := {*marks, *(program.needs - NEEDS)}:
        raise ValueError(f"{source.name} has unknown marks: {', '.join(sorted(unknown))}")
    return program


def llvm_runtime(version):
    return Path(f"/usr/lib/llvm-{version}/lib/libomptarget.so.{version}.1")


def llvm_environment(version):
    """The environment in which a program built by this clang offloads to LLVM's runtime."""
    return {
        **os.environ,
        "LD_LIBRARY_PATH": str(llvm_runtime(version).parent),
        "OMP_TARGET_OFFLOAD": "mandatory",
    }


def missing_tools(version):
    """The commands and files that building with this clang needs and this machine lacks."""
    commands = [f"clang-{version}", f"clang-linker-wrapper-{version}"]
    files = [_OMP_HEADER, llvm_runtime(version)]
    return [
        *(command for command in commands if not shutil.which(command)),
        *(str(file) for file in files if not file.exists()),
    ]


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
