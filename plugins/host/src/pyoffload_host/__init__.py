"""CPU devices for pyoffload that really execute."""

import os

__all__ = ["include_dir"]


def include_dir() -> str:
    """Return the folder that holds ``pyoffload_kernel.h``, the header for grid kernels."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
