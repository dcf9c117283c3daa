"""A timeline in the Trace Event format, which Perfetto and Chrome read."""

from __future__ import annotations

import functools
import json
import os
import threading
from typing import TYPE_CHECKING

from pyoffload import __version__
from pyoffload._engine.engine import constant
from pyoffload._observers.events import Tool
from pyoffload._text import printable
from pyoffload.errors import ArgumentError
from pyoffload.tools import _files
from pyoffload.tools._trace_file import TraceFile

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._device.caller import Location
    from pyoffload._observers.delivery import Steps
    from pyoffload._observers.events import (
        DataOpEvent,
        DeviceEvent,
        LoadEvent,
        PairedEvent,
        SubmitEvent,
        TargetEvent,
    )

_FORMAT_VERSION = 1
# Thread ids stay under 2**22, so that a queue's track never meets a thread's.
_FIRST_QUEUE_TRACK = 1 << 22
# Inside a construct, events wait for the next kernel or a copy that takes far longer than a write.
_LONG_COPY = constant("LONG_COPY")
_MOST_PENDING = 1000


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.state: tuple[dict[tuple[Device | None, int | None], str], list[str]] = {}, []
        """Its tracks by device and queue, and the track of each slice that has not ended."""
        self.queue: int | None = None
        """The queue that this thread serves, on whose track its late releases belong too."""


class Trace(Tool):
    """Streams a timeline to `path`, with a group of tracks for each device.

    The file is whole JSON after every write, so it outlives a crash. Under MPI, the rank becomes
    part of the name.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = _files.with_rank(path)
        """The file that this process writes."""
        check_path(self.path)
        self._rank = _files.rank()
        self._file = TraceFile(self.path)
        self.path = self._file.path
        self._thread = _ThisThread()
        self._named: set[object] = set()
        about = {
            "format": "pyoffload-trace",
            "version": _FORMAT_VERSION,
            "pyoffload": __version__,
            "pid": os.getpid(),
            "rank": self._rank,
        }
        self._pending = [f'{{"otherData":{json.dumps(about)},"traceEvents":[']
        self._separator = "\n"
        try:
            self._flush()
        except OSError:
            self.close()
            raise

    def device_initialize(self, event: DeviceEvent) -> None:
        self._instant(event, "initialize", "")

    def device_finalize(self, event: DeviceEvent) -> None:
        self._instant(event, "finalize", f'"mappings_left":{len(event.mappings)}')

    def device_load(self, event: LoadEvent) -> None:
        self._instant(event, "load", _module_arguments(event))

    def device_unload(self, event: LoadEvent) -> None:
        self._instant(event, "unload", _module_arguments(event))

    def target(self, event: TargetEvent) -> None:
        if event.endpoint == "end":
            self._finish(event)
            return
        label = _region_label(event.kind, event.location, event.kernel, event.fallback)
        self._start(event, None, label, event)

    def target_data_op(self, event: DataOpEvent) -> None:
        if event.endpoint == "end":
            self._finish(event)
            return
        size = event.size
        self._start(event, event.queue, _data_label(event.kind, event.name, size), event.target)
        if size >= _LONG_COPY and event.kind not in ("alloc", "delete"):
            self._flush()

    def _steps(self, batch: Steps) -> None:
        device, region, steps = batch
        track = self._thread.state[0].get((device, None)) or self._track(device, None)
        id_ = region.id if region else 0
        self._pending += [
            f',\n{{"ph":"B",{track},"ts":{_time(began)},{_data_label(kind, name, size)}{id_}}}}},'
            f'\n{{"ph":"E",{track},"ts":{_time(ended)}}}'
            for kind, name, size, began, ended in steps
        ]
        if len(self._pending) > _MOST_PENDING:
            self._flush()

    vars(target_data_op)["in_bulk"] = _steps

    def target_submit(self, event: SubmitEvent) -> None:
        if event.endpoint == "end":
            self._finish(event)
            return
        images = str(event.image), str(event.executed)
        label = _kernel_label(event.kernel, *images, event.groups, event.group_size)
        self._start(event, event.queue, label, event.target)
        self._flush()  # The kernel may be the last thing that the process does.

    def close(self) -> None:
        self._file.close(self._take_pending())

    def _start(
        self,
        event: TargetEvent | DataOpEvent | SubmitEvent,
        queue: int | None,
        label: str,
        region: TargetEvent | None,
    ) -> None:
        """`label` ends with the key under which the construct's id belongs."""
        tracks, still_open = self._thread.state
        track = tracks.get((event.device, queue)) or self._track(event.device, queue)
        still_open.append(track)
        time, id_ = str(event.time), region.id if region else 0
        self._pending.append(f',\n{{"ph":"B",{track},"ts":{time[:-3]}.{time[-3:]},{label}{id_}}}}}')

    def _finish(self, event: PairedEvent) -> None:
        still_open, time, error = self._thread.state[1], str(event.time), event.error
        track, failure = still_open.pop(), "" if error is None else _failure(error)
        self._pending.append(f',\n{{"ph":"E",{track},"ts":{time[:-3]}.{time[-3:]}{failure}}}')
        if failure or not still_open or len(self._pending) > _MOST_PENDING:
            self._flush()

    def _instant(self, event: DeviceEvent | LoadEvent, name: str, arguments: str) -> None:
        track = self._track(event.device, None)
        self._pending.append(
            f',\n{{"ph":"i",{track},"ts":{_time(event.time)},"s":"t","cat":"device",'
            f'"name":"{name}","args":{{{arguments}}}}}'
        )
        self._flush()

    def _track(self, device: Device | None, queue: int | None) -> str:
        """Return the ids of the queue's track, or else of this thread's on that device."""
        thread = self._thread
        pid = device.index + 2 if device else 1
        if pid not in self._named:
            name = str(device or "host (regions that fell back)")
            prefix = "" if self._rank is None else f"rank {self._rank}: "
            self._name(pid, "process_name", f'"pid":{pid}', prefix + name)
        thread.queue = served = queue or thread.queue
        tid = _FIRST_QUEUE_TRACK + served if served else threading.get_native_id()
        track = thread.state[0][device, queue] = f'"pid":{pid},"tid":{tid}'
        if track not in self._named:
            own = "main thread" if tid == os.getpid() else f"thread {tid}"
            self._name(track, "thread_name", track, f"queue {served}" if served else own)
        return track

    def _name(self, key: object, what: str, ids: str, name: str) -> None:
        self._named.add(key)
        self._pending.append(
            f'{self._separator}{{"ph":"M",{ids},"name":"{what}","args":{{"name":{_string(name)}}}}}'
        )
        self._separator = ",\n"

    def _flush(self) -> None:
        self._file.append(self._take_pending())

    def _take_pending(self) -> bytes:
        pending, self._pending = self._pending, []
        return "".join(pending).encode()


def check_path(path: str) -> None:
    """Keeping the file whole takes writing over its end, which a pipe does not allow."""
    if _files.is_stream(path):
        raise ArgumentError(f"cannot write a trace to {path}", remedy="name a plain file")


def _failure(error: BaseException) -> str:
    text = _string(f"{type(error).__name__}: {error}")
    return f',"args":{{"error":{text}}}'


def _time(nanoseconds: int) -> str:
    """Return microseconds, with no digit lost to a float."""
    digits = str(nanoseconds)
    return f"{digits[:-3]}.{digits[-3:]}"


def _string(text: str) -> str:
    return json.dumps(printable(text))


def _label(category: str, name: str, **arguments: object) -> str:
    fields = "".join(
        f'"{key}":{_string(value) if isinstance(value, str) else json.dumps(value)},'
        for key, value in arguments.items()
        if value != ""
    )
    key = "id" if category == "region" else "target"
    return f'"cat":"{category}","name":{_string(name)},"args":{{{fields}"{key}":'


@functools.lru_cache(maxsize=4096)
def _region_label(kind: str, location: Location, kernel: str, fallback: str) -> str:
    name, line = kind.replace("_", " "), ""
    if location.file:
        name, line = f"{name} {os.path.basename(str(location))}", str(location)
    elif location.line:
        name = f"{name} {location.function}:{location.line}"
    return _label(
        "region",
        name,
        source=line,
        function=location.function,
        kernel=kernel,
        fallback=fallback,
    )


@functools.lru_cache(maxsize=4096)
def _data_label(kind: str, variable: str, size: int) -> str:
    name = f"{kind.replace('_', ' ')} {variable}".strip()
    return _label(kind, name, variable=variable, bytes=size)


@functools.lru_cache(maxsize=4096)
def _kernel_label(
    kernel: str, image: str, executed: str, groups: tuple[int, ...], group_size: tuple[int, ...]
) -> str:
    return _label(
        "kernel", kernel, image=image, executed=executed, groups=groups, group_size=group_size
    )


def _module_arguments(event: LoadEvent) -> str:
    images = f'"image":{_string(str(event.image))},"executed":{_string(str(event.executed))}'
    return f'"library":{_string(event.library)},{images}'
