"""Has the C compiler compare the cffi declarations with the real headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from pyoffload_level_zero._driver import api
from tests.support import tools

# Another folder with ze_api.h and loader/ze_loader.h may be named, to check a newer release.
HEADERS = Path(os.environ.get("PYOFFLOAD_TEST_ZE_HEADERS", "/usr/include/level_zero"))
DECLARATIONS = Path(api.__file__).with_suffix(".h").read_text()
BASE, _, NEWER = DECLARATIONS.partition("/* Newer than loader 1.8 */")


def assertions(declarations):
    """Yield C that compiles only if the real header agrees with `declarations`."""

    def equal(expression, value):
        return f'_Static_assert({expression} == {value}, "{expression}");'

    for name in re.findall(r"\bZEL?_[A-Z0-9_]+\b", declarations):
        yield equal(name, getattr(api.ze, name))
    for name in set(re.findall(r"\bzel?_\w+_t\b", declarations)):
        yield equal(f"sizeof({name})", api.ffi.sizeof(name))
        yield equal(f"_Alignof({name})", api.ffi.alignof(name))
        for field, layout in getattr(api.ffi.typeof(name), "fields", None) or ():
            yield equal(f"offsetof({name}, {field})", layout.offset)
            yield equal(f"sizeof((({name} *)0)->{field})", api.ffi.sizeof(layout.type))
    for function, parameters in re.findall(r"ze_result_t (ze\w+)\(([^)]*)\);", declarations):
        yield f"ze_result_t (*check_{function})({parameters}) = {function};"


def complaints(declarations):
    if not (HEADERS / "ze_api.h").exists():
        tools.missing("libze-dev")
    includes = "#include <stdbool.h>", f'#include "{HEADERS}/loader/ze_loader.h"'
    command = [tools.require("gcc"), "-Werror", "-fsyntax-only", "-x", "c", "-"]
    source = "\n".join([*includes, *assertions(declarations)])
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_sizes_offsets_constants_and_prototypes():
    assert len(list(assertions(BASE))) > 400
    assert complaints(BASE) == ""
    if "AppendLaunchKernelWithArguments" in (HEADERS / "ze_api.h").read_text():
        assert complaints(NEWER) == ""


@pytest.mark.parametrize(
    "wrong",
    [
        "ze_result_t zeMemFree(ze_device_handle_t, void *);",
        "ze_result_t zeEventHostSynchronize(ze_event_handle_t, uint32_t);",
    ],
)
def test_a_wrong_declaration_is_noticed(wrong):
    assert "incompatible" in complaints(wrong)
