"""Serves programs that GCC built with -fopenacc or -fopenmp, as a plugin of libgomp.

It has no Python interface: `pyoffload run` preloads its C, which starts it inside the program.
"""

__all__: list[str] = []
