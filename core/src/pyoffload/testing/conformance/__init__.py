"""The checks that every plugin should pass. `pyoffload conform` runs them, and so can pytest:

test_conformance = conformance.pytest_test("my_rtl")
"""

from pyoffload.testing.conformance._pytest import pytest_test
from pyoffload.testing.conformance._suite import CHECKS, Result, Suite

__all__ = ["CHECKS", "Result", "Suite", "pytest_test"]
