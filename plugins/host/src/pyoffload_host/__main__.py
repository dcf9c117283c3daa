"""`python -m pyoffload_host --include` tells a build where the kernel header is."""

import argparse

from pyoffload_host import include_dir


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pyoffload_host", description="Find the header for grid kernels."
    )
    parser.add_argument(
        "--include",
        action="store_true",
        required=True,
        help="print the folder that holds pyoffload_kernel.h",
    )
    parser.parse_args()
    print(include_dir())


if __name__ == "__main__":
    main()
