"""Has the C compiler compare the plugin's declarations with the real headers of HIP 6 and 7."""

import pytest

from tests.hip.spy import DECLARATIONS
from tests.support import nvidia, tools
from tests.support.drivers import assertions, compiler_complaints


def complaints(declarations, major):
    tools.require_machine("x86_64", "ROCm")
    headers = nvidia.tool_file(f"hip-{major}-headers/triton/backends/amd/include")
    lines = [
        "#include <hip/hip_runtime_api.h>",
        f'_Static_assert(HIP_VERSION_MAJOR == {major}, "the version");',
        *assertions(declarations),
    ]
    return compiler_complaints(lines, "-D__HIP_PLATFORM_AMD__", "-isystem", headers)


@pytest.mark.parametrize("major", [6, 7])
def test_constants_types_and_prototypes(major):
    assert len(list(assertions(DECLARATIONS))) > 130
    assert complaints(DECLARATIONS, major) == ""


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("hipError_t hipMalloc(void **, unsigned);", "incompatible"),
        ("hipError_t hipGetDeviceProperties(hipDeviceProp_t *, int);", "newer version"),
        ("hipErrorNotReady = 601", "assertion failed"),
        ("typedef unsigned hipDeviceptr_t;", "conflicting"),
        ("typedef struct { void *_a[3]; int type; } hipPointerAttribute_t;", 'failed: "type"'),
    ],
)
def test_a_wrong_declaration_is_noticed(wrong, words):
    assert words in complaints(wrong, 7)
