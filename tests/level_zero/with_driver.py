"""Runs a command on a machine whose GPU is the software driver.

python -m tests.level_zero.with_driver [--loader debian] pyoffload conform level_zero
"""

import argparse

from tests.level_zero import software_driver
from tests.support.drivers import run_command


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loader", choices=software_driver.LOADERS)
    parser.add_argument("--runtime", choices=software_driver.RUNTIMES)
    parser.add_argument("--machine", help="drivers and devices, as in driver/README.md")
    run_command(parser, software_driver.environment)


if __name__ == "__main__":
    main()
