"""Compiles a kernel, and keeps the result so that the next process need not even translate it.

`build_native` keeps the libraries, by the content of their C. An entry here leads from a kernel of
a program to its library and its description.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import json
import os
import tempfile
from pathlib import Path

from pyoffload.errors import UnavailableError
from pyoffload.rtl import build_native, cache_directory
from pyoffload_ptx_cpu._debug import MODULE
from pyoffload_ptx_cpu._native import FOLDER
from pyoffload_ptx_cpu._ptx.program import Program
from pyoffload_ptx_cpu._ptx.records import Function
from pyoffload_ptx_cpu._translation.kernel import Description, SharedVariable, translate
from pyoffload_ptx_cpu._translation.layout import Site

_VERSION = 1
_FLAGS = (
    "-shared -fPIC -g0 -w -std=gnu11 -fwrapv -fno-strict-aliasing -ffp-contract=off "
    "-fno-math-errno -fno-stack-protector -lm"
)
# The flag for each feature of /proc/cpuinfo. -march=native would not show in the cache's keys.
_X86_FEATURES = {"avx2": "avx2", "fma": "fma", "bmi1": "bmi", "bmi2": "bmi2", "abm": "lzcnt"}
# Beyond this many lines of C, a compiler's better passes take minutes.
_LONG_SOURCE = 20_000
_OPTIMISED = "-O2", "-funroll-loops"


def compiled(program: Program, kernel: Function, *, checked: bool) -> tuple[int, Description]:
    """Return the address of the kernel's code, and its description."""
    recipe = _recipe(), os.environ.get("PYOFFLOAD_CFLAGS"), program.digest, kernel.name, checked
    entry = Path(cache_directory(), "ptx", f"{_digest(repr(recipe).encode())}.json")
    library, description = _read(entry) or _build(entry, program, kernel, checked)
    try:
        return ctypes.cast(ctypes.CDLL(library).run, ctypes.c_void_p).value or 0, description
    except OSError as error:
        raise UnavailableError(
            f"cannot load the code of {kernel.name}: {error}",
            remedy="check that CC builds for this machine, and that the cache folder allows code",
        ) from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@functools.cache
def _flags() -> list[str]:
    features: list[str] = []
    if os.uname().machine == "x86_64":
        with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
            features = next((line.split() for line in lines if line.startswith("flags")), [])
    return _FLAGS.split() + [
        f"-m{flag}" for name, flag in _X86_FEATURES.items() if name in features
    ]


@functools.cache
def _recipe() -> str:
    """Identify this translator and this kind of processor."""
    files = [*FOLDER.glob("*.h"), *FOLDER.parent.glob("_*/*.py"), Path(__file__)]
    words = repr((_VERSION, os.uname().machine, _flags())).encode()
    return _digest(words + b"".join(file.read_bytes() for file in sorted(files)))


def _read(entry: Path) -> tuple[str, Description] | None:
    """Return None for an entry that is absent or damaged, which is then built again."""
    try:
        digest, _, text = entry.read_bytes().partition(b"\n")
        if digest.decode() != _digest(text):
            return None
        library, library_digest, fields = json.loads(text)
        if library_digest != _digest(Path(library).read_bytes()):
            os.unlink(library)
            return None
    except (OSError, ValueError):
        return None
    *plain, shared, sites = fields
    plain += [SharedVariable(*each) for each in shared], [Site(*each) for each in sites]
    return library, Description(*plain)


def _build(
    entry: Path, program: Program, kernel: Function, checked: bool
) -> tuple[str, Description]:
    source, description = translate(program, kernel, checked=checked)
    lines = source.count("\n")
    if MODULE.on:
        MODULE.log(f"compiling {kernel.name}, which is {lines} lines of C")
    flags = [*_flags(), f"-I{FOLDER}", *(["-O1"] if lines > _LONG_SOURCE else _OPTIMISED)]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.c")).write_text(source)
        name = f"ptx-{_digest(source.encode())}.so"
        library = build_native(name, [path, *sorted(FOLDER.glob("*.h"))], flags)
    text = json.dumps([library, _digest(Path(library).read_bytes()), description]).encode()
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        # A reader that meets half an entry finds its digest wrong.
        entry.write_bytes(_digest(text).encode() + b"\n" + text)
    except OSError as error:
        if MODULE.on:
            MODULE.log(f"{kernel.name} will be translated again next time: {error}")
    return library, description
