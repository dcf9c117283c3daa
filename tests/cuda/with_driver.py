"""Runs a command on a machine whose NVIDIA GPUs are the software driver's.

python -m tests.cuda.with_driver [--gpus sm_80,sm_90] pyoffload conform cuda
"""

import argparse
import os

from tests.cuda import software_driver


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", help="their architectures; driver/README.md has more settings")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("name a command to run")
    variables = software_driver.environment(**{"gpus": options.gpus} if options.gpus else {})
    os.execvpe(command[0], command, {**os.environ, **variables})


if __name__ == "__main__":
    main()
