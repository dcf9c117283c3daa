"""Finds the C that was compiled when the package was built."""

import os

from pyoffload.errors import UnavailableError

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lib")
LAUNCHER = "libpyoffload-launcher.so"
EMBEDDING = "libpyoffload-embedding.so"
STANDIN = "libpyoffload-openmp.so"
GOMP = "libpyoffload-gomp.so"
GOMP_PLUGINS = ("libpyoffload-gomp-nvptx.so", "libpyoffload-gomp-gcn.so")
GOMP_REGIONS = "gomp-regions.so"
PRELOAD = "libpyoffload-preload.so"
SHADOW = "libpyoffload-shadow.so"
KERNEL_HOOKS = "libpyoffload-kernel-hooks.so"
PROGRAM_HOOKS = "pyoffload-hooks.o"


def packaged_library(name: str) -> str:
    path = os.path.join(FOLDER, name)
    if not os.path.exists(path):
        raise UnavailableError(
            f"this installation of pyoffload lacks {name}, so it can only check binaries",
            remedy="running kernels needs Linux; there, reinstall pyoffload",
        )
    return path
