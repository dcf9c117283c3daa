"""Builds small CUDA and HIP binaries with the vendors' compilers."""

import functools
import subprocess
import tempfile
from pathlib import Path

from tests.support.tools import TOOLS, missing, require

KERNEL = 'extern "C" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }'
HIP_KERNEL = 'extern "C" __attribute__((global)) void twice(float *x) { x[0] *= 2; }'


def newest(program):
    """Return a program of the newest CUDA toolkit, which is kept off the search path."""
    path = TOOLS / "cuda-newest" / "nvidia" / "cu13" / "bin" / program
    return path if path.exists() else missing(f"{program} of CUDA 13.5")


def gencodes(archs):
    """Return nvcc's flags for a list such as "80 90a p90", where p90 is PTX."""
    return [
        f"-gencode=arch=compute_{arch.lstrip('p')},code="
        + (f"compute_{arch[1:]}" if arch.startswith("p") else f"sm_{arch}")
        for arch in archs.split()
    ]


def nvcc(output, source, *flags, program=None):
    require("g++")
    output.with_suffix(".cu").write_text(source)
    command = [program or require("nvcc"), *flags, output.with_suffix(".cu"), "-o", output]
    subprocess.run(command, check=True)
    return output


def hip(output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [require("clang-22"), "-O2", "-nogpuinc", "-nogpulib", "--offload-device-only"]
    command += [*flags, "-x", "hip", "-", "-o", output]
    subprocess.run(command, input=HIP_KERNEL, text=True, check=True)
    return output


def ptx(kernels, arch, version="9.0"):
    entries = "".join(f".visible .entry {name}()\n{{\nret;\n}}\n" for name in kernels.split())
    return f".version {version}\n.target sm_{arch}\n.address_size 64\n{entries}".encode()


@functools.cache
def cubin(kernels, arch):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_bytes(ptx(kernels, arch))
        command = [require("ptxas"), f"-arch=sm_{arch}", "k.ptx", "-o", "k.cubin"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "k.cubin").read_bytes()


@functools.cache
def fatbin(kernels, archs, version="9.0"):
    """Return one unit of empty kernels. This takes a tenth of the time that nvcc would."""
    with tempfile.TemporaryDirectory() as folder:
        command = [require("fatbinary"), "--64", "--create=k.fatbin"]
        for arch in archs.split():
            sm, is_ptx = arch.lstrip("p"), arch.startswith("p")
            image = ptx(kernels, sm, version) if is_ptx else cubin(kernels, sm)
            Path(folder, arch).write_bytes(image)
            command.append(f"--image3=kind={'ptx' if is_ptx else 'elf'},sm={sm},file={arch}")
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "k.fatbin").read_bytes()
