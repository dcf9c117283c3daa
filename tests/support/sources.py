"""Compiles plain C for tests, and finds marked lines. compilers.py builds OpenMP programs."""

import subprocess
from pathlib import Path

from tests.support.tools import require

SHARED = ("-shared", "-fPIC")
EMPTY_LIBRARY = (*SHARED, "-xc", "/dev/null")


def compile_c(output, *arguments, compiler="cc"):
    """Build `output` from the sources and flags in `arguments`, with no warning allowed."""
    command = [require(compiler), "-Wall", "-Wextra", "-Werror", *arguments, "-o", output]
    subprocess.run(command, check=True)
    return output


def line_of(path, marker):
    """Return the number of the one line that ends in `marker`."""
    lines = enumerate(Path(path).read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if line.endswith(marker))
    return number
