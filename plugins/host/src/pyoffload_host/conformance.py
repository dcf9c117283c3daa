"""What `pyoffload conform host` runs."""

import os

from pyoffload.rtl import build_native
from pyoffload_host import include_dir


def kernels() -> str:
    """Return the kernels as a library for this machine, compiled on first use."""
    source = os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.c")
    header = os.path.join(include_dir(), "pyoffload_kernel.h")
    flags = ["-shared", "-fPIC", f"-I{include_dir()}"]
    return build_native("conformance-kernels.so", [source, header], flags)
