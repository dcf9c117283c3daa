"""Finds ROCm, and builds AMD images with clang, which needs no GPU."""

import os
import subprocess

from tests.support import nvidia, tools


def rocm():
    """Return the folder of conda-forge's HIP and ROCr."""
    tools.require_machine("x86_64", "ROCm")
    return nvidia.tool_file("rocm/lib/libamdhip64.so.6").parents[1]


def openmp(source, version, *flags):
    """Build an OpenMP program with a clang and its own device runtime. `flags` name the GPUs."""
    bitcode = f"--rocm-device-lib-path={rocm()}/lib/amdgcn/bitcode"
    # Clang's wrappers include libc's headers before the program can ask for GNU's additions.
    return nvidia.openmp(source, version, *flags, bitcode, "-D_GNU_SOURCE", *_linking(version))


def kernels(source, *flags, processor="gfx1100"):
    """Build a code object from C that uses gpuintrin.h."""
    target = "--target=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-nogpulib", "-ffreestanding"
    return nvidia.cached(tools.require("clang-22"), *target, "-O2", *flags, source)


def _linking(version):
    """Return the flags that supply what Debian lacks: 22's device runtime, and 19's linker."""
    linker = "-Xoffload-linker-amdgcn-amd-amdhsa"
    if version == 19:
        return linker, f"--ld-path={tools.require('ld.lld-22')}"
    bitcode = nvidia.tool_file("pyomp/numba/openmp/libs/openmp/lib/libomptarget-amdgpu.bc")
    archive = tools.ROOT / "build" / "amd-tests" / "libompdevice.a"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        partial = archive.with_name(f"{os.getpid()}.a")
        subprocess.run([tools.require("llvm-ar-22"), "rcs", partial, bitcode], check=True)
        partial.rename(archive)
    return linker, f"-L{archive.parent}"
