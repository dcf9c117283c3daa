import subprocess
import sys

from tests.support.tools import ROOT


def test_a_few_rounds_of_the_soak():
    command = [sys.executable, "-m", "tests.soak.soak", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("3 rounds")
