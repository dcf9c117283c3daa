"""Builds the software libcuda, and gives the variables under which a process finds it."""

import fcntl
import functools
import os
import re
import site
import sysconfig
from pathlib import Path

from pyoffload.rtl import build_native

ROOT = Path(__file__).resolve().parents[2]
_SOURCES = Path(__file__).with_name("driver")
_BUILT = ROOT / "build" / "software-cuda"
# LLVM's runtime will not start unless it finds these too. They return CUDA_ERROR_NOT_SUPPORTED.
_ABSENT = """cuCtxEnablePeerAccess cuCtxSetLimit cuMemAllocAsync cuMemFreeAsync cuMemsetD2D8Async
cuMemsetD2D16Async cuMemsetD2D32Async cuOccupancyMaxPotentialBlockSize cuStreamAddCallback
cuMemAddressReserve cuMemAddressFree cuMemCreate cuMemRelease cuMemMap cuMemUnmap cuMemSetAccess
cuMemGetAllocationGranularity cuMemGetInfo cuMemAlloc cuMemFree cuMemAllocHost cuDeviceTotalMem
cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async"""
_WORK = r"cu(Memcpy\w*Async|LaunchKernel|Stream(Synchronize|Query|WaitEvent)|Event)"


@functools.cache
def library():
    text = "".join(source.read_text() for source in sorted(_SOURCES.glob("*.py")))
    names = sorted({*re.findall(r'"(cu[A-Z]\w+)"', text), *_ABSENT.split()})
    exports = "".join(f"EXPORT({name}, {int(bool(re.match(_WORK, name)))})\n" for name in names)
    _BUILT.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", f"-I{_BUILT}", "-ldl", "-Wl,-soname,libcuda.so.1,-z,nodelete"]
    # One build only: a process that saw the file replaced would load the driver twice.
    with open(_BUILT / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (header := _BUILT / "exports.h").write_text(exports)
        path = Path(build_native("libcuda.so.1", [_SOURCES / "library.c", header], flags))
        if not (link := path.with_name("libcuda.so")).exists():
            link.symlink_to(path.name)
    return path


def environment(**settings):
    """`settings` are those of driver/README.md, such as ``gpus="sm_86"``."""
    variable = sysconfig.get_config_var
    start = (
        f"import site, sys; sys.path.append({str(ROOT)!r}); "
        f"[site.addsitedir(p) for p in {site.getsitepackages()!r} if p not in sys.path]; "
        "import tests.cuda.driver.entry"
    )
    fixed = {
        "library": library(),
        "libpython": Path(variable("LIBDIR"), variable("INSTSONAME")),
        "start": f"exec({start!r}, {{}})",
    }
    folders = [str(library().parent), os.environ.get("LD_LIBRARY_PATH")]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
        **{f"SOFTWARE_CUDA_{key.upper()}": str(value) for key, value in (fixed | settings).items()},
    }
