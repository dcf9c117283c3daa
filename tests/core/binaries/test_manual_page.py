"""The examples in docs/checking-binaries.md do what the page says."""

import re
import subprocess
import sys

from tests.support.cli import pyoffload
from tests.support.tools import ROOT, SAMPLES

PAGE = (ROOT / "docs" / "checking-binaries.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_commands_print_what_is_shown():
    (session,) = blocks("console")
    for example in session.split("$ pyoffload ")[1:]:
        command, _, shown = example.partition("\n")
        assert pyoffload(*command.split(), cwd=SAMPLES).stdout == shown


def test_the_python_examples_pass_in_another_projects_pytest(tmp_path):
    (tmp_path / "test_page.py").write_text("\n".join(blocks("python")))
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", tmp_path]
    done = subprocess.run(command, cwd=SAMPLES, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
