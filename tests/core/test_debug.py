import json
import textwrap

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
    assert "ignoring PYOFFLOAD_DEBUG_FORMAT='xml': expected text or json or" in stderr
    assert "toy --> level 1" in stderr


ROUTES = {
    "structlog": """
        import structlog

        def keep(_logger, method, event):
            seen.append((method, event))
            raise structlog.DropEvent

        structlog.configure(processors=[keep])
    """,
    "logging": """
        import logging

        class Keep(logging.Handler):
            def emit(self, record):
                seen.append((record.levelname.lower(), record.offload))

        logging.basicConfig(level="DEBUG", handlers=[Keep()])
    """,
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_application_can_route_the_events(route):
    script = "seen = []" + textwrap.dedent(ROUTES[route]) + PROGRAM
    script += "print([(method, event['category'], event['name']) for method, event in seen])"
    done = python(
        script, env={"LIBOMPTARGET_DEBUG": "DataTransfer", "PYOFFLOAD_DEBUG_FORMAT": route}
    )
    assert (done.stdout.splitlines()[-1], done.stderr) == ("[('debug', 'DataTransfer', 'to')]", "")


def test_the_table_is_dumped_with_what_a_construct_maps_and_before_it_unmaps():
    assert [line["count"] for line in lines(LIBOMPTARGET_DEBUG="DumpTable:2")] == [1, 1]
