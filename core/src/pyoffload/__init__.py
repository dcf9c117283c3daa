"""LLVM's offload runtime as a Python plugin framework."""

__version__ = "0.1.0"
