"""The stand-in for LLVM's libomptarget: one library, and an alias for each of LLVM's sonames.

`pyoffload run` comes here before its exec, so whatever loads a library is imported on use.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable

from pyoffload._native.build import _cache_roots, build_native
from pyoffload.errors import UnavailableError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyoffload._native.loader import NativeLibrary

SONAMES = ("libomptarget.so.19.1", "libomptarget.so.22.1")
"""The versions of the ABI that the stand-in implements."""

_STANDIN = "libpyoffload-openmp.so"
_HERE = os.path.dirname(__file__)


def libraries_to_preload() -> list[str]:
    return [_preloadable(path) for path in (_build_standin(), *map(_build_alias, SONAMES))]


@functools.cache
def load_standin() -> NativeLibrary:
    """Return the process's one stand-in, which `pyoffload run` may have preloaded."""
    return _load(_STANDIN, _build_standin)


@functools.cache
def load_libomptarget(soname: str) -> None:
    """Satisfy `soname` with our stand-in, so that an image that needs it never loads LLVM's."""
    load_standin()
    _load(soname, lambda: _build_alias(soname))


def _preloadable(path: str) -> str:
    """LD_PRELOAD cannot quote a space or a colon, so such a path is copied to another cache."""
    if not _needs_quoting(path):
        return path

    import shutil
    import tempfile

    for root in _cache_roots():
        copy = os.path.join(root, *path.split(os.sep)[-2:])
        if _needs_quoting(copy):
            continue
        with contextlib.suppress(OSError):
            if not os.path.exists(copy):
                os.makedirs(folder := os.path.dirname(copy), exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    os.replace(shutil.copy(path, scratch), copy)
            return copy
    raise UnavailableError(
        f"the loader cannot preload {path}, whose path holds a space or a colon",
        remedy="set PYOFFLOAD_CACHE_DIR or TMPDIR to a writable folder without either",
    )


def _needs_quoting(path: str) -> bool:
    return " " in path or ":" in path


def _load(soname: str, build: Callable[[], str]) -> NativeLibrary:
    from pyoffload._native.loader import NativeLibrary

    try:
        return NativeLibrary(soname, mode=os.RTLD_NOW | os.RTLD_NOLOAD)
    except OSError:
        return NativeLibrary(build())


@functools.cache
def _build_standin() -> str:
    names = sorted(os.listdir(_HERE))
    sources = [name for name in names if name.endswith((".c", ".h")) and name != "alias.c"]
    return _build(_STANDIN, sources, "exports.map", "-pthread", "-ldl")


def _build_alias(soname: str) -> str:
    return _build(soname, ["alias.c"], "alias.map", "-Wl,--no-as-needed", _build_standin())


def _build(soname: str, sources: list[str], version_script: str, *libraries: str) -> str:
    paths = [os.path.join(_HERE, name) for name in (*sources, version_script)]
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", "-Wl,-z,nodelete"]
    flags += ["-Xlinker", f"--version-script={paths[-1]}", *libraries]
    return build_native(soname, paths, flags)
