import os
import shlex
import shutil
import subprocess

import pytest

from pyoffload import Runtime
from pyoffload.errors import OffloadWarning
from pyoffload.testing import assert_covers
from tests.support.cli import PYOFFLOAD, pyoffload
from tests.support.packages import advertise
from tests.support.tools import SAMPLES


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


def test_help_into_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PYOFFLOAD, "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("check x --device sm_86", {"PYOFFLOAD_PLUGINS": "host"}, "add cuda_stub to PYOFFLOAD_PL"),
        ("devices", {"PYOFFLOAD_PLUGINS": "cuda_stub"}, "add host to PYOFFLOAD_PLUGINS"),
        ("devices", {"PYOFFLOAD_HOST_DEVICES": "0"}, "host: PYOFFLOAD_HOST_DEVICES is 0"),
        (
            "devices",
            {"PYOFFLOAD_HOST_DEVICES": "x", "PYTHONWARNINGS": "error"},
            "host: ignoring PYOFFLOAD_HOST_DEVICES='x'",
        ),
        ("run --report-json - -- true", {}, "'-' is no file"),
    ],
)
def test_the_setting_at_fault_is_named(arguments, variables, message):
    assert message in pyoffload(*arguments.split(), env=variables).stderr


def test_pack_keeps_its_inputs(tmp_path):
    image = shutil.copy(SAMPLES / "cuda_sm80.cubin", tmp_path)
    done = pyoffload("pack", "-o", image, image)
    assert (done.returncode, "is an input" in done.stderr) == (2, True)


def test_a_nested_run_keeps_the_outer_options():
    inner = [*PYOFFLOAD, "run", "--", "printenv", "PYOFFLOAD_RUN_STRICT"]
    assert pyoffload("run", "--strict", "--", *inner).stdout == "True\n"


def test_a_tool_that_exits_as_it_loads_is_skipped(tmp_path, monkeypatch):
    (tmp_path / "quitter.py").write_text("raise SystemExit")
    advertise(tmp_path, "quitter", {"quitter": "quitter"}, group="pyoffload.tools")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(OffloadWarning, match="skipping the tool quitter"):
        Runtime().close()


def test_assert_covers_takes_a_list_that_is_not_empty():
    files = [SAMPLES / "cuda_sm80.cubin", SAMPLES / "cuda_plain.fatbin"]
    assert len(assert_covers(files, "sm_86").results) == 2
    with pytest.raises(AssertionError, match="no file"):
        assert_covers([], "sm_86")
