"""Has the C compiler compare the plugin's declarations with the real headers of HIP 6 and 7."""

import re
import subprocess

import pytest

from tests.hip.spy import DECLARATIONS
from tests.support import nvidia, tools


def assertions(declarations):
    for name, value in re.findall(r"\b((?:hip|HIP)\w+) = (\d+)", declarations):
        yield f'_Static_assert((long){name} == {value}, "{name}");'
    yield from re.findall(r"typedef (?!enum)[^;{]+;", declarations)  # C allows only the same again.
    for members, name in re.findall(r"typedef struct (\{.*?\}) (\w+);", declarations, re.S):
        ours = f"struct our_{name}"
        yield f'{ours} {members};\n_Static_assert(sizeof({ours}) == sizeof({name}), "{name}");'
        for member in re.findall(r" ([a-z]\w*)(?:\[\d+\])?;", members):
            for measure in "__builtin_offsetof({}, {})", "sizeof((({} *)0)->{})":
                both = (measure.format(type_, member) for type_ in (ours, name))
                yield f'_Static_assert({" == ".join(both)}, "{member}");'
    prototypes = r"^(hipError_t |const char \*)(hip\w+)\(([^)]*)\);"
    for result, name, parameters in re.findall(prototypes, declarations, re.M):
        yield f"#ifdef {name}\n#error {name} has a newer version\n#endif"
        yield f"{result}(*check_{name})({parameters}) = {name};"


def complaints(declarations, major):
    tools.require_machine("x86_64", "ROCm")
    headers = nvidia.tool_file(f"hip-{major}-headers/triton/backends/amd/include")
    lines = [
        "#include <hip/hip_runtime_api.h>",
        f'_Static_assert(HIP_VERSION_MAJOR == {major}, "the version");',
        *assertions(declarations),
    ]
    flags = "-Werror", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-isystem", headers
    command = [tools.require("gcc"), *flags, "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr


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
