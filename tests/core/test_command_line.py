import shlex
import subprocess

import pytest

from tests.support.cli import PYOFFLOAD, pyoffload


@pytest.mark.parametrize("arguments", [[], ["absent"], ["plugins", "--absent"]])
def test_bad_usage_is_status_2(arguments):
    done = pyoffload(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "usage: pyoffload" in done.stderr


@pytest.mark.parametrize(
    ("redirection", "status", "complaint"),
    [(">&-", 0, ""), (">/dev/full", 2, "pyoffload: error: No space left on device\n")],
)
def test_output_that_goes_nowhere(redirection, status, complaint):
    command = f"{shlex.join(PYOFFLOAD)} devices {redirection}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, complaint)
