import os
import subprocess
import sys
import textwrap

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


def python(script, *arguments, **options):
    """Run a script in an interpreter of its own."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def line_of(source, mark):
    """Return the number of the line that ends in the comment `mark`."""
    lines = source.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return number
