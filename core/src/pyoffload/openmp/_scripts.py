"""Lets C write the trace of a replayed construct, in the words of the run that was recorded.

Other tools must hear of each step in Python. A trace needs only the times.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyoffload.tools._trace import Trace

if TYPE_CHECKING:
    from pyoffload._runtime.hub import Hub, Span

_BOOKKEEPING = ("alloc", "delete")
_LONGEST_NUMBER = 24


class Script:
    """The trace of this thread's construct, from here to the end of its work."""

    def __init__(self, trace: Trace, hub: Hub, region: Span) -> None:
        self.trace = trace
        self._hub = hub
        self._region = region
        self._operations: list[Span] = []
        region.operations = self._operations

    def finish(self, work: Sequence[str], allocations: int) -> bool:
        """Word the records, if the trace saw these kinds of work and nothing else."""
        self._region.operations = None
        seen, self._operations = [span.fields for span in self._operations], []
        kinds = [fields.get("kind", "kernel") for fields in seen]
        counts = Counter(kinds)
        if [kind for kind in kinds if kind not in _BOOKKEEPING] != work or any(
            counts[kind] != allocations for kind in _BOOKKEEPING
        ):
            return False
        if not (template := self.trace._template(self._region.fields, seen)):
            return False
        self.template = template
        self.is_work = [kind not in _BOOKKEEPING for kind in kinds]
        return True

    @property
    def room(self) -> int:
        """The most bytes that one run's records can take."""
        begins = [self.template.opening, *self.template.operations]
        return sum(len(b) + len(self.template.failure) + 3 * _LONGEST_NUMBER for b in begins)

    def resumed(self, number: int) -> contextlib.AbstractContextManager[object]:
        """Return the rest of a run that C began under this id, and that Python must end."""
        begin = self._region.begin
        span = self._hub.target(
            kind=begin.kind, device=begin.device, location=begin.location, kernel=begin.kernel
        )
        span.fields["id"] = number
        self.trace._begun_in_c[number] = self.template.track
        return span


def only_trace(hub: Hub) -> Trace | None:
    """Return the trace if it is the only tool. A subclass may want its callbacks."""
    tools = hub.tools
    return tools[0] if len(tools) == 1 and type(tools[0]) is Trace else None
