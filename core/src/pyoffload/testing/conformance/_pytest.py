"""The suite as tests of an author's own pytest run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyoffload.testing.conformance._suite import CHECKS, Suite

if TYPE_CHECKING:
    import pytest

_LAST = "a_device_was_tested"


def pytest_test(
    rtl: str, *, require_device: bool = True, **options: Any
) -> Callable[[pytest.FixtureRequest, str], None]:
    """Return a test with a case for each check. Assign it to a name that starts with ``test_``.

    `options` are those of `Suite`. A last case fails if no device was there to test, unless
    `require_device` is false.
    """
    import pytest

    suites: dict[pytest.Module | None, Suite] = {}

    def suite_for(request: pytest.FixtureRequest) -> Suite:
        module = request.node.getparent(pytest.Module)
        if module not in suites:
            suites[module] = Suite(rtl, **options)
            module.addfinalizer(lambda: suites.pop(module).close())
        return suites[module]

    @pytest.mark.parametrize("check", [*CHECKS, _LAST] if require_device else CHECKS)
    def test(request: pytest.FixtureRequest, check: str) -> None:
        suite = suite_for(request)
        if check == _LAST:
            # Cases may be selected, shuffled or spread over processes, so rely on no earlier one.
            result = suite.run("memory.copies_reach_the_device_and_return")
            if not suite.used_a_device:
                pytest.fail(f"nothing ran on a device: {result.reason}", pytrace=False)
            return
        result = suite.run(check)
        if result.status == "failed":
            pytest.fail(f"{result.reason}\n\n{result.output}".strip(), pytrace=False)
        if result.status != "passed":
            pytest.skip(f"{'unsupported: ' * (result.status == 'unsupported')}{result.reason}")

    return test
