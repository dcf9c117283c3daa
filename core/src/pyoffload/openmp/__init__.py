"""Loads shared libraries that offload with OpenMP into this interpreter.

They share a Runtime's devices and mapping tables with Python::

    with pyoffload.openmp.load("./libsolver.so") as solver:
        with solver.device.map(tofrom=[grid]):
            solver.step(grid, grid.size)
"""

from pyoffload.openmp._loader import SharedLibrary, load

__all__ = ["SharedLibrary", "load"]
