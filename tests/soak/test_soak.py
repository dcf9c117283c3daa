from tests.support.processes import python_module
from tests.support.tools import ROOT


def test_a_few_rounds_of_the_soak():
    done = python_module("tests.soak.soak", "0", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("3 rounds")
