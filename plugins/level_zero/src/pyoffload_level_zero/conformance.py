"""What `pyoffload conform level_zero` runs."""

import os


def kernels() -> str:
    """Return the prebuilt image. Its source, beside it, says how to rebuild it."""
    return os.path.join(os.path.dirname(__file__), "conformance_kernels", "kernels.spv")
