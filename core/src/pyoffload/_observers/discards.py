"""Tells a kernel's results that are thrown away from its scratch space.

Changed data that is unmapped without a copy is scratch if the kernel has another result. So it is
reported only if nothing has come back since the launch and nothing changed is left on the device,
or if the directive that ends it copies back another part of it.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload._observers.findings import Finding
from pyoffload._observers.shadow import library

if TYPE_CHECKING:
    from pyoffload._observers.sections import Mapped
    from pyoffload._observers.shadow import DeviceShadow


class Discards:
    def __init__(self, shadow: DeviceShadow) -> None:
        self.launches = 0
        self.pointers: Sequence[int] = ()
        """The arguments of the last launch that may be addresses."""
        self._shadow = shadow
        self._awaits_results = False
        self._suspects: list[Finding] = []
        self._last_with_results: Mapped | None = None
        self._lock = threading.Lock()

    def launched(self, pointers: Sequence[int]) -> None:
        self.launches += 1
        self.pointers, self._awaits_results, self._suspects = pointers, True, []

    def copied_back(self) -> None:
        self._awaits_results, self._suspects = False, []

    def unmapping(self, mapped: Mapped, construct: object) -> None:
        section = mapped.section
        if mapped.launches_before == self.launches:
            return
        if mapped.returned_in is construct:
            # The members of a struct have clauses of their own.
            if not (mapped.asks_for_return or section.members) and (
                finding := self._finding(mapped)
            ):
                self._shadow.findings.add(finding)
            return
        if not self._awaits_results:
            return
        with self._lock:
            if not mapped.asks_for_return and (finding := self._finding(mapped)):
                self._suspects.append(finding)
            if not self._suspects or self._has_other_results(mapped):
                return
            suspects, self._suspects = self._suspects, []
        for finding in suspects:
            self._shadow.findings.add(finding)

    def _finding(self, mapped: Mapped) -> Finding | None:
        address = self._shadow.first_result(mapped)
        if not address or library().shadow_may_be_probe(mapped.region):
            return None
        section = mapped.section
        name = mapped.name_at(address - section.host.start)
        variable = section.syntax.variable(name)
        return Finding(
            "results_discarded",
            "warning",
            variable,
            mapped.ended_at,
            f"a kernel changed {variable or section} at byte {address - section.base}, and the "
            "mapping ended without copying that back",
            f"unless it is scratch space, use `{mapped.clause_that_returns(name or '...')}`",
            mapped_at=section.location,
        )

    def _has_other_results(self, leaving: Mapped) -> bool:
        shadow = self._shadow
        if any(shadow.view(at, 1) and not shadow.at(at) for at in self.pointers):
            return True  # A buffer, of which nothing is known.
        for mapped in [self._last_with_results, *shadow.mappings()]:
            if mapped and mapped is not leaving and shadow.first_result(mapped):
                self._last_with_results = mapped
                return True
        return False
