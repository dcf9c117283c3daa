"""Runs a command on a machine that has the real HIP and ROCr, and emulated AMD GPUs.

python -m tests.hip.with_driver [--gpus 1] pyoffload conform hip
"""

import argparse

from tests.hip import software_driver
from tests.support.drivers import run_command


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--gpus", type=int, help="how many, by default 2; driver/README.md has more"
    )
    run_command(parser, software_driver.environment)


if __name__ == "__main__":
    main()
