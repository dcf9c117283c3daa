"""The backend on the software driver, each part in a process that has that driver."""

from pathlib import Path

import pytest

from tests.conformance import running
from tests.support.drivers import run_checks

CHECKS = sorted(Path(__file__).with_name("on_driver").glob("check_*.py"))


def test_it_conforms(machine):
    lacks = running.UNIFIED_MEMORY | running.NATIVE_BINARY
    running.assert_conforms("cuda", env=machine(), unsupported=lacks)


@pytest.mark.parametrize("file", CHECKS, ids=lambda path: path.stem)
def test_in_the_drivers_process(machine, file):
    run_checks(file, machine())
