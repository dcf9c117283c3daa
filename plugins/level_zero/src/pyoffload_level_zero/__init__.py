"""SPIR-V and Intel GPUs for pyoffload, through the Level Zero loader."""
