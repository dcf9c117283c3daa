"""Has the C compiler compare the plugin's declarations with the real cuda.h."""

from pathlib import Path

import pytest

import pyoffload_cuda
from tests.support import nvidia
from tests.support.drivers import assertions, compiler_complaints

DECLARATIONS = (Path(pyoffload_cuda.__file__).with_name("native") / "driver.h").read_text()
# CUDA 12.8 added a _v2 with the same parameters. Drivers keep the first, which older ones have too.
OLDER_ON_PURPOSE = ["cuEventElapsedTime"]


def complaints(declarations):
    include = f'#include "{nvidia.toolkit_file("include/cuda.h")}"'
    return compiler_complaints([include, *assertions(declarations, OLDER_ON_PURPOSE)])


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
