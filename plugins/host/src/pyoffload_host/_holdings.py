"""The descriptors and linker handles of a device, kept where Ctrl-C cannot lose them."""

from __future__ import annotations

import itertools
from collections.abc import Callable


class Holdings:
    """The core never learns of a module whose load was interrupted, so the device must."""

    def __init__(self) -> None:
        self._held: dict[Held, None] = {}

    def take(
        self,
        release: Callable[[int], object],
        acquire: Callable[..., int],
        *arguments: object,
        failure: int,
    ) -> Held:
        """Call the C function `acquire`. Its result is to be released unless it is `failure`."""
        held = Held(self._held, release, failure)
        self._held[held] = None
        # No bytecode runs between the call and the store, so no signal handler can.
        held.result.extend(itertools.starmap(acquire, [arguments]))
        if held.value == failure:
            del self._held[held]
        return held

    def close(self) -> None:
        for held in reversed(list(self._held)):
            held.release()


class Held:
    def __init__(
        self, owner: dict[Held, None], release: Callable[[int], object], failure: int
    ) -> None:
        self.result: list[int] = []
        self._owner = owner
        self._release = release
        self._failure = failure

    @property
    def value(self) -> int:
        return self.result[0]

    def release(self) -> None:
        result, self.result = self.result, []
        if result and result[0] != self._failure:
            self._release(result[0])
        self._owner.pop(self, None)
