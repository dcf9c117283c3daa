"""Builds the hardware kit: a folder that checks pyoffload on a real GPU, offline.

python -m kit.build FOLDER [AMD_PROCESSOR...]
"""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from pyoffload_cuda_stub.plugin import pyoffload_conformance_kernels
from pyoffload_hip.plugin import pyoffload_conformance_kernels as hip_conformance_kernels
from tests.cuda import programs, software_driver
from tests.hip import programs as amd_programs
from tests.hip import software_driver as amd_driver
from tests.packaging.distributions import metadata_of
from tests.support import compilers, nvidia
from tests.support.processes import execute
from tests.support.tools import ROOT, SAMPLES

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
# A cubin runs within its major version, so these cover every desktop and server GPU since Turing.
ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120")
# An AMD image runs on one processor alone. The emulation needs gfx1100.
PROCESSORS = ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201")
MOST_BYTES = 50_000_000


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def add_wheels(folder):
    pip("wheel", "--no-deps", "-w", folder, ROOT / "core", *sorted(ROOT.glob("plugins/*")))
    ours = sorted(folder.glob("*.whl"))
    tags = ("linux", "manylinux2014", "manylinux_2_28")
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    for version in PYTHONS:
        wanted = f"--python-version={version}", "--only-binary=:all:", *platforms
        # pip judges markers by the Python that runs it. structlog needs typing-extensions on 3.10.
        pip("download", *wanted, "-d", folder, "pip", "typing-extensions", *needs(ours, version))


def needs(wheels, version):
    for wheel in wheels:
        for need in map(Requirement, metadata_of(wheel).get_all("Requires-Dist")):
            applies = not need.marker or need.marker.evaluate({"python_version": version})
            if applies and not need.name.startswith("pyoffload"):
                yield f"{need.name}{need.specifier}"


def built_programs(processors):
    """Yield each program's name in the kit, its build, and a software machine that runs it."""
    machine = software_driver.environment(gpus="sm_80", delay=0, implied_context=1)
    for name in programs.NAMES:
        yield f"{name}.cuda", programs.build(name, 22, ARCHITECTURES), machine
    if platform.machine() == "x86_64":  # There is no ROCm for any other.
        flags = "-O2", "-mcode-object-version=5"  # Version 6 needs ROCm 6.3.
        for name in amd_programs.NAMES:
            program = amd_programs.build(name, 22, processors, flags=flags)
            yield f"{name}.hip", program, amd_driver.environment(gpus=1)


def add_programs(folder, processors):
    """Each comes with what it prints under LLVM's runtime, on a software GPU."""
    folder.mkdir()
    shutil.copy(compilers.llvm_runtime(22).with_name("libomp.so.5"), folder)
    expected = {}
    for name, program, machine in built_programs(processors):
        done = execute(program, env=machine | {"OMP_TARGET_OFFLOAD": "mandatory"})
        if done.returncode:
            sys.exit(f"{name} fails under LLVM's runtime:\n{done.stderr}")
        shutil.copy(program, folder / name)
        expected[name] = done.stdout
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))


def add_kernels(folder):
    folder.mkdir()
    for sample in *SAMPLES.glob("cuda*"), *SAMPLES.glob("hip*"):
        if sample.suffix in (".cubin", ".ptx", ".fatbin", ".hsaco", ".hipfb"):
            shutil.copy(sample, folder)
    shutil.copy(pyoffload_conformance_kernels(), folder / "conformance.ptx")
    shutil.copy(hip_conformance_kernels(), folder / "hip_conformance.hipfb")
    source = ROOT / "kit" / "arithmetic.cu"
    ptx = nvidia.nvcc(source, "-ptx", "-fmad=false", arch="compute_75").read_text()
    # It needs nothing newer, and older drivers refuse the toolkit's own version.
    (folder / "arithmetic.ptx").write_text(ptx.replace(".version 9.0", ".version 7.0"))


def main(folder, more_processors):
    if folder.exists() and any(folder.iterdir()) and not (folder / "checks").is_dir():
        sys.exit(f"{folder} holds something other than a kit; name an empty folder")
    shutil.rmtree(folder, ignore_errors=True)
    litter = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "kit" / "checks", folder / "checks", ignore=litter)
    shutil.copy(ROOT / "kit" / "run", folder)
    add_programs(folder / "programs", sorted({*PROCESSORS, *more_processors}))
    add_kernels(folder / "kernels")
    add_wheels(folder / "wheels")
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    if size > MOST_BYTES:
        sys.exit(f"the kit has {size / 1e6:.0f} MB, which is over {MOST_BYTES / 1e6:.0f}")
    print(f"{folder} ({size / 1e6:.0f} MB): copy it to a machine with a GPU, and start ./run there")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve(), sys.argv[2:])
    except (pytest.skip.Exception, pytest.fail.Exception) as absent:
        sys.exit(f"the kit {absent.msg}; .ci/install-tools installs it")
