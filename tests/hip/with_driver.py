"""Runs a command on a machine that has the real HIP and ROCr, and emulated AMD GPUs.

python -m tests.hip.with_driver [--gpus 1] pyoffload conform hip
"""

import argparse
import os
import sys

import pytest

from tests.hip import software_driver


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", type=int, default=2, help="how many; driver/README.md has more")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("name a command to run")
    try:
        variables = software_driver.environment(gpus=options.gpus)
    except (pytest.skip.Exception, pytest.fail.Exception) as absent:
        sys.exit(f"the emulation {absent.msg}; .ci/install-tools installs it")
    os.execvpe(command[0], command, {**os.environ, **variables})


if __name__ == "__main__":
    main()
