"""Ownership: whatever is in use stays alive, and is released by its last user."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from pyoffload.errors import ClosedError

if TYPE_CHECKING:
    from pyoffload._device.worker import Worker

T = TypeVar("T")

_POLL_SECONDS = 0.0005

_process = os.getpid()


def _note_fork() -> None:
    global _process
    _process = os.getpid()
    this_thread.may_wait, this_thread.worker = True, None  # It may have served a queue.


os.register_at_fork(after_in_child=_note_fork)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.may_wait = True
        """False in queue threads and tool callbacks, where the awaited work may wait for us."""
        self.worker: Worker | None = None
        """The queue that this thread serves."""


this_thread = _ThreadState()


@contextlib.contextmanager
def without_waiting() -> Iterator[None]:
    """Make each `close` leave the release to the work that still uses the object."""
    could_wait, this_thread.may_wait = this_thread.may_wait, False
    try:
        yield
    finally:
        this_thread.may_wait = could_wait


def wait_until(condition: Callable[[], bool]) -> None:
    """Poll, for a rare wait whose other side must pay nothing."""
    while not condition():
        time.sleep(_POLL_SECONDS)


class InFlight:
    """One operation's hold on the resources that it touches."""

    __slots__ = ("done", "resources")

    def __init__(self, resources: Collection[Resource]) -> None:
        self.resources = resources
        self.done = False

    def hold(self) -> None:
        """Take the resources. The caller must `release` even if this raises."""
        # No lock: a user announces itself and then looks, a closer does the reverse.
        for resource in self.resources:
            resource.users.add(self)
            if resource.closed:
                raise resource.closed_error()

    def release(self) -> None:
        closed = []
        for resource in self.resources:
            resource.users.discard(self)
            if resource.closed:
                closed.append(resource.release_if_unused)
        if closed:
            call_all(closed)

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work` while holding the resources."""
        try:
            self.hold()
            return work(*arguments)
        finally:
            # First, so that a closer gets past us even if Ctrl-C cuts the release short.
            self.done = True
            self.release()

    def wait(self) -> None:
        wait_until(lambda: self.done)

    def hurry(self) -> None:
        """Hear that a resource is closed, and awaits the end of this operation."""


class Resource:
    """Something that is closed once, and released when nothing uses it any more.

    Its users are operations, which end by themselves, and children, which end when closed. An
    operation of the built-in `Kernel.launch` is a bare object.
    """

    __slots__ = ("_parent", "_process", "_unreleased", "closed", "users")

    viewed: tuple[int, int] | None = None
    """The address and size of another library's array, if this stands for one."""

    def __init__(self, parent: Resource | None = None) -> None:
        self.closed = False
        self.users: set[object] = set()
        self._parent = parent
        self._process = _process
        self._unreleased = [True]  # Popping it is atomic, so exactly one thread releases.
        if parent:
            parent.users.add(self)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which must leave the parent's objects alone."""
        return self._process != _process

    def has_parent(self, parent: Resource) -> bool:
        return self._parent is parent

    def check(self) -> None:
        if self.closed or self._process != _process:
            raise self.closed_error()

    def check_parent(self) -> None:
        """Give up a new child if its parent closed meanwhile, and so may have missed it."""
        if (parent := self._parent) and parent.closed:
            self.close(wait=False)
            raise parent.closed_error()

    def closed_error(self) -> ClosedError:
        if self.inherited:
            return ClosedError(
                f"{self} belongs to the parent of this forked process",
                remedy="create a new Runtime after the fork, or use the 'spawn' start method",
            )
        if self._parent and self._parent.closed:
            return self._parent.closed_error()
        return ClosedError(f"{self} is closed", remedy="use it before close() or inside its `with`")

    def close(self, *, wait: bool = True) -> None:
        """Refuse new users and, after the present ones, release."""
        self.closed = True
        if self.users and not self.inherited:
            for user in list(self.users):
                if isinstance(user, InFlight):
                    user.hurry()
            if wait:
                self.wait_for_operations()
        self.release_if_unused()

    def wait_for_operations(self) -> None:
        if this_thread.may_wait and not self.inherited:
            for user in list(self.users):
                if isinstance(user, InFlight):
                    user.wait()
                    self.users.discard(user)  # Ctrl-C may have kept it from doing so.
                elif type(user) is object:
                    wait_until(functools.partial(self.users.isdisjoint, [user]))

    def release_if_unused(self) -> None:
        """Release this closed resource, unless it is still in use."""
        if self.users or self.inherited:
            return
        try:
            self._unreleased.pop()
        except IndexError:
            return
        try:
            self._release()
        finally:
            if parent := self._parent:
                parent.users.discard(self)
                if parent.closed:
                    parent.release_if_unused()

    def _release(self) -> None:
        """Give back what this stands for."""


def call_all(steps: Iterable[Callable[[], object]]) -> None:
    """Run every clean-up step, then raise the first error."""
    first = None
    for step in steps:
        try:
            step()
        except Exception as error:
            first = first or error
    if first:
        raise first
