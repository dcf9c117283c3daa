"""Builds the programs with GCC, and finds the releases of libgomp to run them on."""

import functools
import io
import os
import struct
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.support.sources import line_of
from tests.support.tools import TOOLS, missing, require, require_machine

PROGRAMS = Path(__file__).parent / "programs"
_COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}
RELEASE = int(os.environ.get("PYOFFLOAD_TEST_GCC", "0"))
"""A GCC from .ci/install-compilers, whose programs run on libgomp 14. 0 is the system's."""
_scratch = tempfile.TemporaryDirectory(prefix="pyoffload-gomp-")


def _folder():
    return Path(tempfile.mkdtemp(dir=_scratch.name))


@functools.cache
def require_plugins():
    """A distribution may build libgomp to load no plugin, and may have one that is too new."""
    ask = [require("gcc"), "-print-file-name=libgomp.so"]
    library = Path(subprocess.run(ask, capture_output=True, text=True).stdout.strip())
    data = library.read_bytes() if library.exists() else b""
    if not (b"nvptx" in data and b"GOMP_teams4" in data) or b"omp_get_uid_from_device" in data:
        missing("a libgomp 12 to 14 that loads plugins")


@functools.cache
def build(name, *flags, debug="-g"):
    require_plugins()
    source, folder = PROGRAMS / name, _folder()
    model = "-fopenmp" if name in ("openmp.c", "host_only.c", "unified.c") else "-fopenacc"
    compiler = _COMPILERS[source.suffix] + (f"-{RELEASE}" if RELEASE else "")
    command = [require(compiler), "-O1", debug, model, source, *flags]
    if RELEASE:
        command += f"-B{libgomp_14()}/", f"-Wl,-rpath,{libgomp_14()}"
    if source.suffix != ".f90" and "-DFOLDED" not in flags:
        command.append("-fno-builtin-acc_on_device")
    if not any(str(flag).startswith("-foffload=") for flag in flags):
        command.append("-foffload=disable")
    if not {"-no-pie", "-shared"} & set(flags):
        command += "-fPIE", "-pie"
    # GCC would check its PTX with any ptxas, however new.
    path = {"PATH": "/usr/bin:/bin"}
    subprocess.run([*command, "-o", folder / source.stem], cwd=folder, env=path, check=True)
    return folder / source.stem


def build_library(start):
    return build("library.c", "-shared", "-fPIC", f"-DSTART={start}")


def build_for_nvidia(name):
    require_machine("x86_64", "gcc-12-offload-nvptx")
    root = TOOLS / "gcc-offload" / "usr"
    if not root.exists():
        missing("gcc-12-offload-nvptx")
    tools = f"-B{root}/lib/gcc/x86_64-linux-gnu/12/", f"-B{root}/bin/"
    target = "-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80"
    return build(name, *(() if RELEASE else tools), *target, "-no-pie")


def place(name, marker):
    return f"{name}:{line_of(PROGRAMS / name, marker)}"


@functools.cache
def libgomp_14():
    """Return a folder with Debian 13's libgomp, rebound to the strtol that Debian 12 has."""
    found = next(TOOLS.glob("libgomp-14/usr/lib/*/libgomp.so.1"), None) or missing("libgomp 14")
    data = bytearray(found.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    symbols, versions = map(elf.get_section_by_name, (".dynsym", ".gnu.version"))
    for index, symbol in enumerate(symbols.iter_symbols()):
        if symbol.name.startswith("__isoc23_"):
            name = symbol["st_name"] + len("__isoc23_")
            struct.pack_into("=I", data, symbols["sh_offset"] + 24 * index, name)
            struct.pack_into("=H", data, versions["sh_offset"] + 2 * index, 1)
    needs = elf.get_section_by_name(".gnu.version_r")
    needed = {each.name: each for _, all_of_file in needs.iter_versions() for each in all_of_file}
    old, new = (
        struct.pack(
            "=IHHI", version["vna_hash"], 0, needed["GLIBC_2.38"]["vna_other"], version["vna_name"]
        )
        for version in (needed["GLIBC_2.38"], needed["GLIBC_2.34"])
    )
    (library := _folder() / "libgomp.so.1").write_bytes(data.replace(old, new))
    library.with_name("libgomp.so").symlink_to(library)
    return library.parent


def libgomp_without_plugins():
    """Return conda-forge's."""
    path = TOOLS / "python3.10" / "lib" / "libgomp.so.1"
    return path if path.exists() else missing("conda-forge's libgomp")
