"""Hands events to tools. Imported only when there is one.

This is most of the cost of a trace, so it makes few calls and builds events without constructors.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

from pyoffload._device import caller
from pyoffload._device.observers import Device, Step
from pyoffload._device.resource import this_thread
from pyoffload._observers.events import DataOpEvent, SubmitEvent, TargetEvent, Tool

CALLBACKS = [name for name in vars(Tool) if name.startswith(("device_", "target"))]
PAIRED = {"target": TargetEvent, "target_data_op": DataOpEvent, "target_submit": SubmitEvent}

Failure = tuple[Tool, BaseException]
Steps = tuple[Device, TargetEvent | None, Sequence[Step]]
"""A device, the begin event of a construct, and some of its data operations."""

_ids = itertools.count(1)
_new: Callable[[type], Any] = object.__new__
_set = object.__setattr__


class Listener:
    """A tool, and the lock that keeps its callbacks apart and before its `close`.

    A `target_data_op` may have a method as its attribute `in_bulk`, which takes `Steps`. If every
    tool has one, the engine does short steps without entering Python.
    """

    __slots__ = ("callbacks", "lock", "tool")

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.lock = threading.RLock()
        self.callbacks = {
            name: method
            for name in CALLBACKS
            if getattr(method := getattr(tool, name), "__func__", None) is not getattr(Tool, name)
        }
        if in_bulk := getattr(tool.target_data_op, "in_bulk", None):
            self.callbacks["steps"] = in_bulk.__get__(tool)


class Channel:
    """One callback, and those that listen to it at present. `expel` deals with any that raise."""

    __slots__ = ("_expel", "_listeners", "_name", "record")

    def __init__(
        self, name: str, attached: Sequence[Listener], expel: Callable[[str, list[Failure]], None]
    ) -> None:
        self.record: Any = PAIRED.get(name)
        self._name = name
        self._listeners = [listener for listener in attached if name in listener.callbacks]
        self._expel = expel

    @property
    def is_heard(self) -> bool:
        return bool(self._listeners)

    def send(self, event: object) -> None:
        """Call each listener. An interrupt is raised after the last, so that pairs stay whole."""
        thread, failures = this_thread.__dict__, []
        could_wait, thread["may_wait"] = thread["may_wait"], False
        try:
            for listener in self._listeners:
                try:
                    with listener.lock:
                        if listener.callbacks:
                            listener.callbacks[self._name](event)
                except BaseException as error:
                    failures.append((listener.tool, error))
        finally:
            thread["may_wait"] = could_wait
        if failures:
            self._expel(self._name, failures)


class _ThisThread(threading.local):
    construct: TargetEvent | None = None
    """The begin event of the construct that this thread is in."""


current = _ThisThread()


class Span:
    """A begin/end pair around the work in its `with`. Add to `fields` what the end learns.

    Both halves go to the tools that were listening when it began.
    """

    __slots__ = ("_channel", "_channels", "_name", "fields")

    def __init__(self, channels: dict[str, Channel], name: str, fields: dict[str, Any]) -> None:
        if name != "target":
            construct = fields["target"] = current.construct
            fields["location"] = construct.location if construct else caller.python_location()
        fields["id"], fields["endpoint"] = next(_ids), "begin"
        self.fields, self._channels, self._name = fields, channels, name

    def __enter__(self) -> Any:
        channel = self._channel = self._channels[self._name]
        event, fields = _new(channel.record), self.fields.copy()
        fields["time"] = perf_counter_ns()
        _set(event, "__dict__", fields)
        try:
            channel.send(event)
        except BaseException as error:
            Span.__exit__(self, None, error, None)
            raise
        return event

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        channel, fields = self._channel, self.fields
        fields["endpoint"], fields["time"], fields["error"] = "end", perf_counter_ns(), error
        _set(event := _new(channel.record), "__dict__", fields)
        channel.send(event)


class ConstructSpan(Span):
    """The operations that this thread does inside it belong to it."""

    __slots__ = ("_outer",)

    def __enter__(self) -> None:
        self._outer, current.construct = current.construct, Span.__enter__(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        current.construct = self._outer
        Span.__exit__(self, kind, error, traceback)
