"""Builds NVIDIA images with nvcc and clang, which need no GPU."""

import hashlib
import os
import subprocess
from pathlib import Path

from tests.support import tools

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
