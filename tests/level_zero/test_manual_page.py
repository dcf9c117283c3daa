"""The example in docs/level-zero.md runs, on the software driver."""

import subprocess

from tests.level_zero import software_driver
from tests.support import tools
from tests.support.manual import blocks
from tests.support.processes import python, quiet_output

PAGE = "docs/level-zero.md"


def test_the_kernel_builds_and_runs(tmp_path):
    tools.require("clang-22")
    (tmp_path / "saxpy.cl").write_text(blocks(PAGE, "c")[0])
    (build,) = (command for command in blocks(PAGE, "sh") if "saxpy.cl" in command)
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    script = blocks(PAGE, "python")[0] + "print(library.devices[0].rtl, y[999])"
    done = python(script, cwd=tmp_path, env=software_driver.environment())
    assert quiet_output(done) == "level_zero 1999.0\n"
