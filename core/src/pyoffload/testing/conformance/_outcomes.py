"""How a check ends other than by passing. None uses `assert`, which `python -O` removes."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Iterator, Sequence
from typing import Literal

Status = Literal["passed", "failed", "skipped", "unsupported"]


class Outcome(Exception):
    status: Status


class Failed(Outcome):
    status = "failed"


class Skipped(Outcome):
    """What the check needs is not on this machine."""

    status = "skipped"


class Unsupported(Outcome):
    """The plugin does not offer the optional feature that the check is about."""

    status = "unsupported"


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def expect_equal(what: str, actual: object, expected: object) -> None:
    if actual == expected:
        return
    if isinstance(actual, Sequence) and isinstance(expected, Sequence) and len(expected) > 6:
        for index, (found, due) in enumerate(zip(actual, expected, strict=False)):
            if found != due:
                raise Failed(f"{what}: item {index} of {len(expected)} is {found!r}, not {due!r}")
    raise Failed(f"{what}: got {reprlib.repr(actual)}, expected {reprlib.repr(expected)}")


@contextlib.contextmanager
def raises(kind: type[BaseException], what: str, *words: str) -> Iterator[None]:
    """Expect `what` to raise `kind`, with each of `words` in the message."""
    try:
        yield
    except kind as error:
        for word in words:
            expect(word in str(error), f"the error for {what} does not mention {word}: {error}")
    except Outcome:
        raise
    except Exception as error:
        raise Failed(f"{what} raised {error!r} instead of {kind.__name__}") from error
    else:
        raise Failed(f"{what} did not raise {kind.__name__}")
