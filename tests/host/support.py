import os

import numpy as np
import pytest


def skip_under_asan(reason):
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip(f"under AddressSanitizer {reason}")


def output_of(library, name, *arguments, device=None, dtype=np.int64, count=1, **geometry):
    """Launch a kernel whose first parameter receives its results, and return them."""
    kernel = library.kernel(name, device)
    results = np.zeros(count, dtype)
    with kernel.device.map(tofrom=results):
        kernel.launch(results, *arguments, **geometry)
    return results.tolist()
