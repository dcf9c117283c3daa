"""Runs checks against one device of one plugin."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pyoffload._text import suggestion
from pyoffload.errors import ArgumentError
from pyoffload.testing.conformance._checks import (
    BY_NAME,
    DESCRIBE,
    END_THE_PROCESS,
    SPOIL_THE_PROCESS,
)
from pyoffload.testing.conformance._outcomes import Status
from pyoffload.testing.conformance._process import CheckProcess, Ended
from pyoffload.testing.conformance._rig import BROKEN, Settings

CHECKS = tuple(BY_NAME)
"""The name of every check, as ``area.name``, in running order."""

_NEED_NO_DEVICE = ("discovery.", "verdicts.")
_MOST_HANGS = 3
_LONGEST_TIMEOUT = 1e6


class Result(NamedTuple):
    check: str
    status: Status
    reason: str = ""
    output: str = ""
    """For a failure: its traceback, and whatever the backend printed."""


class Suite:
    """The checks, run in a child process that is replaced after each failure.

    `kernels` is a file to use in place of the plugin's own. `device` counts the plugin's devices
    from 0. `simulate` is the spec of a simulated device to use instead, and `strict` is as for
    `Runtime`. `timeout` is the seconds that one check may take. `env` adds variables to the child.
    With `execute="gpu"`, a simulated device executes the plugin's own kernels, not their CPU twins.
    """

    def __init__(
        self,
        rtl: str,
        *,
        kernels: str | os.PathLike[str] | None = None,
        device: int = 0,
        simulate: str | None = None,
        strict: bool | None = None,
        timeout: float = 60.0,
        env: Mapping[str, str] | None = None,
        execute: Literal["cpu", "gpu"] | None = None,
    ) -> None:
        if not 0 < timeout <= _LONGEST_TIMEOUT:
            raise ArgumentError(f"the timeout is {timeout!r}", remedy="pass seconds, such as 60")
        if device < 0:
            raise ArgumentError(f"the device is {device!r}", remedy="count them from 0")
        path = None if kernels is None else os.path.abspath(kernels)
        if path and not os.path.isfile(path):
            raise ArgumentError(f"{path} is not a file", remedy="name the compiled kernels")
        self._settings = Settings(rtl, path, device, simulate, strict, timeout, execute)
        self._environment = dict(env or {})
        self._process: CheckProcess | None = None
        self._hangs = 0
        self._broken_at = ""
        self.results: list[Result] = []
        """Those of the checks run so far."""

    def run(self, check: str) -> Result:
        """Run one of CHECKS."""
        if check not in BY_NAME:
            raise ArgumentError(f"there is no check {check!r}", remedy=suggestion(check, CHECKS))
        if self._broken_at:
            result = Result(check, "skipped", f"the plugin is broken, as {self._broken_at} says")
        else:
            result = Result(check, **self._ask(check))
            # A hook that raises may do so only for one odd input, so let it fail twice.
            in_a_hook = f"skipping the {self._settings.rtl} plugin" in result.reason
            again = any(earlier.reason == result.reason for earlier in self.results)
            if result.reason.startswith(BROKEN) or (in_a_hook and again):
                self._broken_at = check
        self.results.append(result)
        return result

    @property
    def used_a_device(self) -> bool:
        """Whether any check has passed on a device. Without that, a run proves nothing."""
        passed = (result.check for result in self.results if result.status == "passed")
        return any(not check.startswith(_NEED_NO_DEVICE) for check in passed)

    def close(self) -> None:
        if self._process:
            with contextlib.suppress(Ended):  # How the process ends is a check of its own.
                self._process.finish()
            self._kill()

    def __enter__(self) -> Suite:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error:
            self._kill()
        self.close()

    def _ask(self, request: str) -> dict[str, Any]:
        if self._hangs >= _MOST_HANGS:
            return {"status": "failed", "reason": f"not run, after {_MOST_HANGS} checks hung"}
        process = self._process = self._process or CheckProcess(self._settings, self._environment)
        reusable = False
        try:
            try:
                reply = process.ask(request)
                if request in END_THE_PROCESS and reply["status"] == "passed":
                    process.finish()
                else:
                    spoilt = request in SPOIL_THE_PROCESS and reply["status"] == "passed"
                    reusable = reply["status"] != "failed" and not spoilt
            except Ended as ended:
                self._hangs += ended.hung
                reply = {"status": "failed", "reason": str(ended)}
            if reply["status"] == "failed":
                reply["output"] = process.output
            return reply
        finally:
            if not reusable:
                self._kill()

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()


def described_device(suite: Suite) -> tuple[str, list[int]]:
    """Return the device's title, and the places of the plugin's different models."""
    reply = suite._ask(DESCRIBE)  # noqa: SLF001
    return reply.get("device", ""), reply.get("places", [])
