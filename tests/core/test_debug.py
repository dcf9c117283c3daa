import json

import pytest

from tests.support.processes import python

PROGRAM = """
import sys, pyoffload
from pyoffload.rtl import DebugCategory

own = DebugCategory("toy", "Firmware")
with pyoffload.Runtime() as runtime:
    with runtime.devices[0].map(to=bytearray(8)):
        for level in (1, 2, 3):
            if own.on:
                own.log(f"level {level} \\x1b[2J", level, answer=42)
structlog = sys.modules.get("structlog")
print("unused" if structlog is None else structlog.is_configured())
"""


def run(**variables):
    done = python(PROGRAM, warnings="default", env={"PYOFFLOAD_PLUGINS": "host", **variables})
    assert done.returncode == 0, done.stderr
    return done


def lines(**variables):
    output = run(PYOFFLOAD_DEBUG_FORMAT="json", **variables).stderr
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("variables", [{}, {"LIBOMPTARGET_DEBUG": "0", "LIBOFFLOAD_DEBUG": "1"}])
def test_off_prints_nothing_and_imports_nothing(variables):
    done = run(**variables)
    assert (done.stdout, done.stderr) == ("unused\n", "")


def test_lines_are_harmless_text_and_structlog_stays_unconfigured():
    done = run(LIBOFFLOAD_DEBUG="firmware")
    assert (done.stdout, done.stderr) == ("False\n", "toy --> level 1 \\x1b[2J answer=42\n")


@pytest.mark.parametrize(
    ("selection", "levels", "core"),
    [
        ("2", [1, 2], {"Init", "Device", "Alloc", "Mapping", "DataTransfer", "Deinit"}),
        ("all:3", [1, 2, 3], {"Init", "Alloc"}),
        ("TOY:2", [1, 2], set()),
        (",firmware:bad,,", [1], set()),
        ("firmware:3,alloc", [1, 2, 3], {"Alloc"}),
        ("omptarget", [], {"Init", "Alloc"}),
        ("info", [], {"MappingChanged", "DataTransfer", "DumpTable"}),
    ],
)
def test_the_grammar(selection, levels, core):
    printed = lines(LIBOMPTARGET_DEBUG=selection)
    assert [line["level"] for line in printed if line["component"] == "toy"] == levels
    categories = {line["category"] for line in printed if line["component"] == "omptarget"}
    assert categories >= core if core else not categories


def test_a_misspelt_name_warns():
    stderr = run(LIBOMPTARGET_DEBUG="DataTranfser").stderr
    assert "no debug category or component 'datatranfser'; did you mean DataTransfer?" in stderr


def test_a_bad_format_warns_and_gives_text():
    stderr = run(LIBOMPTARGET_DEBUG="toy", PYOFFLOAD_DEBUG_FORMAT="xml").stderr
    assert "ignoring PYOFFLOAD_DEBUG_FORMAT='xml': expected text or json" in stderr
    assert "toy --> level 1" in stderr
