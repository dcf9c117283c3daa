"""Runs a command on a machine whose NVIDIA GPUs are the software driver's.

python -m tests.cuda.with_driver [--gpus sm_80,sm_90] pyoffload conform cuda
"""

import argparse

from tests.cuda import software_driver
from tests.support.drivers import run_command


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gpus", help="their architectures; driver/README.md has more settings")
    run_command(parser, software_driver.environment)


if __name__ == "__main__":
    main()
