"""What the checks of a strict device have found. Each place is reported once."""

from __future__ import annotations

import threading
import warnings
from typing import Literal, NamedTuple

from pyoffload._device import caller
from pyoffload._device.caller import Location
from pyoffload._native.standin import report_bug
from pyoffload.errors import OffloadWarning


class Finding(NamedTuple):
    kind: str
    severity: Literal["error", "warning"]
    variable: str
    location: Location
    """Of the bad access, or of the construct."""
    message: str
    remedy: str
    written_at: Location = Location()
    """The write that made the data stale."""
    mapped_at: Location = Location()

    def __str__(self) -> str:
        # Python's own warning names a line of Python.
        place = f"{self.location}: " if self.location.file and self.location.address else ""
        separator = "\n" if self.severity == "error" else "; "
        return f"{place}{self.message}{separator}{self.remedy}"


class Findings:
    def __init__(self) -> None:
        self.made: list[Finding] = []
        self._places: set[tuple[object, ...]] = set()
        self._lock = threading.Lock()

    def add(self, finding: Finding) -> None:
        """Say it, and go on. An error fails `pyoffload run` at its end, and elsewhere warns."""
        where = finding.location
        place = finding.kind, finding.variable, where.file, where.line or where.address
        with self._lock:
            # A warning must not hide an error that the same line makes later.
            if (place, "error") in self._places or (place, finding.severity) in self._places:
                return
            self._places.add((place, finding.severity))
            self.made.append(finding)
        if not (finding.severity == "error" and report_bug(str(finding))):
            warnings.warn(str(finding), OffloadWarning, stacklevel=caller.stack_level())
