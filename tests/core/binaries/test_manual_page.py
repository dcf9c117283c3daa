"""The examples in docs/checking-binaries.md do what the page says."""

from tests.support.cli import pyoffload
from tests.support.manual import blocks
from tests.support.processes import pytest_session
from tests.support.tools import SAMPLES

PAGE = "docs/checking-binaries.md"


def test_the_commands_print_what_is_shown():
    (session,) = blocks(PAGE, "console")
    for example in session.split("$ pyoffload ")[1:]:
        command, _, shown = example.partition("\n")
        assert pyoffload(*command.split(), cwd=SAMPLES).stdout == shown


def test_the_python_examples_pass_in_another_projects_pytest(tmp_path):
    (tmp_path / "test_page.py").write_text("\n".join(blocks(PAGE, "python")))
    done = pytest_session(tmp_path, cwd=SAMPLES)
    assert "2 passed" in done.stdout, done.stdout
