"""Runs a command on a machine whose GPU is the software driver.

python -m tests.level_zero.with_driver [--loader debian] pyoffload conform level_zero
"""

import argparse
import os

from tests.level_zero import software_driver


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loader", choices=software_driver.LOADERS)
    parser.add_argument("--runtime", choices=software_driver.RUNTIMES)
    parser.add_argument("--machine", help="drivers and devices, as in driver/README.md")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        parser.error("name a command to run")
    variables = software_driver.environment(
        options.loader, runtime=options.runtime, machine=options.machine
    )
    os.execvpe(command[0], command, {**os.environ, **variables})


if __name__ == "__main__":
    main()
