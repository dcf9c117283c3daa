"""Builds NVIDIA images with nvcc and clang, which need no GPU."""

import contextlib
import hashlib
import os
import subprocess
from pathlib import Path

from tests.support import compilers, tools

_CACHE = tools.ROOT / "build" / "nvidia-tests"


def toolkit_file(name):
    """Return a file of the CUDA wheels that .ci/run installs."""
    path = tools.TOOLS / "cuda" / name
    return path if path.exists() else tools.missing(f"{name} of the CUDA toolkit")


def tool_file(name):
    path = tools.TOOLS / name
    return path if path.exists() else tools.missing(name)


def cached(compiler, *arguments, output="output"):
    """Return what a compiler builds, which test processes share and so must leave as it is."""
    command = [str(compiler), *map(str, arguments)]
    files = [Path(word) for word in command[1:] if os.path.isfile(word)]
    recipe = command, os.stat(compiler).st_mtime, [file.read_bytes() for file in files]
    target = _CACHE / hashlib.sha256(repr(recipe).encode()).hexdigest()[:16] / output
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"{os.getpid()}-{output}")
        done = subprocess.run([*command, "-o", partial], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        partial.rename(target)
    return target


def nvcc(source, *flags, arch="sm_80", output="output"):
    toolkit_file("include/cccl")  # The toolkit's own headers include these.
    return cached(toolkit_file("bin/nvcc"), f"-arch={arch}", *flags, source, output=output)


def openmp(source, version, *flags):
    """Build an OpenMP program with a clang and its own device runtime. `flags` name the GPU."""
    compiler = tools.require(f"clang{'++' * (Path(source).suffix == '.cpp')}-{version}")
    toolkit_file("include/cccl")
    if version == 22:
        bitcode = tool_file("pyomp/numba/openmp/libs/openmp/lib/libomptarget-nvptx.bc")
        archive = _CACHE / "runtime-22" / "libompdevice.a"
        if not archive.exists():
            archive.parent.mkdir(parents=True, exist_ok=True)
            partial = archive.with_name(f"{os.getpid()}.a")
            subprocess.run([tools.require("llvm-ar-22"), "rcs", partial, bitcode], check=True)
            partial.rename(archive)
        runtime = ["-Xoffload-linker", f"-L{archive.parent}"]
    else:
        unpacked = tool_file("libomp-19/usr/lib/llvm-19/lib")
        (links := _CACHE / "runtime-19").mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # The package's own link leads nowhere.
            (links / "libomptarget.so").symlink_to(compilers.llvm_runtime(19))
        runtime = ["-isystem", unpacked / "clang/19/include", f"-L{links}", f"-L{unpacked}"]
    paths = [f"--cuda-path={tools.TOOLS / 'cuda'}", f"-L/usr/lib/llvm-{version}/lib"]
    return cached(compiler, "-w", *flags, *paths, *runtime, source, "-lm", output="program")
