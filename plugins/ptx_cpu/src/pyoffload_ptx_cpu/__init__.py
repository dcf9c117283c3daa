"""Executes PTX on the CPU. `pyoffload_ptx_cpu.engine` does it without a pyoffload runtime."""
