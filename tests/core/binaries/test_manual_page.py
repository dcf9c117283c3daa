"""The examples in docs/checking-binaries.md do what the page says."""

from tests.core.images.builders import sample, wheel
from tests.support.cli import pyoffload
from tests.support.manual import blocks
from tests.support.processes import pytest_session
from tests.support.tools import SAMPLES

PAGE = "docs/checking-binaries.md"


def test_the_commands_print_what_is_shown():
    for example in "".join(blocks(PAGE, "console")).split("$ pyoffload ")[1:]:
        command, _, shown = example.partition("\n")
        assert pyoffload(*command.split(), cwd=SAMPLES).stdout == shown


def test_the_policy_and_the_baseline_are_understood(tmp_path):
    (policy,), (baseline,) = blocks(PAGE, "toml"), blocks(PAGE, "json")
    (tmp_path / "pyproject.toml").write_text(policy)
    (tmp_path / "gaps.json").write_text(baseline)
    members = {"libbitsandbytes_cuda1.so": "cuda_sm80.cubin", "libbitsandbytes_cuda2.so": "cuda.o"}
    members["libbitsandbytes_cuda3.so"] = "cuda_sm90a.cubin"
    (tmp_path / "x.whl").write_bytes(wheel({name: sample(file) for name, file in members.items()}))
    done = pyoffload("check", "x.whl", "--baseline", "gaps.json", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert "the baseline accepts 293 gaps that did not occur" in done.stdout


def test_the_python_examples_pass_in_another_projects_pytest(tmp_path):
    (tmp_path / "test_page.py").write_text("\n".join(blocks(PAGE, "python")))
    done = pytest_session(tmp_path, cwd=SAMPLES)
    assert "2 passed" in done.stdout, done.stdout
