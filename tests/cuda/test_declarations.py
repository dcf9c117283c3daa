"""Has the C compiler compare the plugin's declarations with the real cuda.h."""

import re
import subprocess
from pathlib import Path

import pytest

import pyoffload_cuda
from tests.support import nvidia, tools

DECLARATIONS = (Path(pyoffload_cuda.__file__).with_name("native") / "driver.h").read_text()
# CUDA 12.8 added a _v2 with the same parameters. Drivers keep the first, which older ones have too.
OLDER_ON_PURPOSE = "cuEventElapsedTime"


def assertions(declarations):
    for name, value in re.findall(r"\b(CU\w+) = (\d+)", declarations):
        yield f'_Static_assert((long){name} == {value}, "{name}");'
    yield from re.findall(r"typedef (?!enum)[^;]+;", declarations)  # C allows only the same again.
    for name, parameters in re.findall(r"CUresult (cu\w+)\(([^)]*)\);", declarations):
        if name != OLDER_ON_PURPOSE:
            yield f"#ifdef {name}\n#error {name} has a newer version\n#endif"
        yield f"CUresult (*check_{name})({parameters}) = {name};"


def complaints(declarations):
    source = "\n".join(
        [f'#include "{nvidia.toolkit_file("include/cuda.h")}"', *assertions(declarations)]
    )
    command = [tools.require("gcc"), "-Werror", "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_constants_types_and_prototypes():
    assert len(list(assertions(DECLARATIONS))) > 130
    assert complaints(DECLARATIONS) == ""


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("CUresult cuMemAlloc_v2(CUdeviceptr *, unsigned);", "incompatible"),
        ("CUresult cuMemFree(CUdeviceptr);", "newer version"),
        ("CUDA_ERROR_NOT_READY = 601", "assertion failed"),
        ("typedef unsigned CUdeviceptr;", "conflicting"),
    ],
)
def test_a_wrong_declaration_is_noticed(wrong, words):
    assert words in complaints(wrong)
