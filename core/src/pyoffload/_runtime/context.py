"""An open device: its backend and everything that lives on it. Addresses are integers here.

Every allocation, copy, fill, load and launch of every backend passes through this class, so
logging and tool events are written once.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyoffload._debug import DATA_TRANSFER, DEINIT, KERNEL, KERNEL_ARGS, MODULE, PLUGIN_KERNEL
from pyoffload._runtime import fallbacks
from pyoffload._runtime.heap import Heap
from pyoffload._runtime.mapping import MappingTable
from pyoffload._runtime.memory import Allocation, HostLocks
from pyoffload._runtime.modules import LoadedKernel, LoadedModule
from pyoffload._runtime.operation import Operation
from pyoffload._runtime.resource import Resource, Use, call_all, this_thread
from pyoffload._text import byte_size
from pyoffload.errors import ClosedError, KernelError, OffloadWarning

if TYPE_CHECKING:
    from pyoffload._runtime.caller import Location
    from pyoffload._runtime.device import Device
    from pyoffload._runtime.events import DataOpKind, TargetKind
    from pyoffload._runtime.hub import Hub, Span
    from pyoffload._runtime.map_items import MapItem, Mapping
    from pyoffload._runtime.operation import Work
    from pyoffload._runtime.queue import Queue
    from pyoffload._runtime.strict import Sentry
    from pyoffload._runtime.worker import Worker
    from pyoffload.rtl import Backend, Direction, Image, Launch, MemoryKind, NativeQueue

    Copy = tuple[int, int, int, Direction, MapItem | None]

_UNOBSERVED = contextlib.nullcontext()


class Context(Resource):
    def __init__(self, device: Device, backend: Backend, hub: Hub | None) -> None:
        super().__init__()
        self.device = device
        self.backend = backend
        self.hub = hub
        """None unless a tool is attached."""
        self.sentry: Sentry | None = None
        self.table = MappingTable(self)
        self.locks = HostLocks(self)
        self.heap = Heap(self)
        self.workers: set[Worker] = set()
        """The queues that are busy, or have a failure to report."""
        self.numbered_queues: dict[int, Queue] = {}
        self.was_reset = False
        self._left_mapped: list[Mapping] = []
        if device.strict:
            from pyoffload._runtime.strict import Sentry

            self.sentry = Sentry(self)

    def __str__(self) -> str:
        return str(self.device)

    def closed_error(self) -> ClosedError:
        if self.was_reset and not self.inherited:
            return ClosedError(
                f"this belongs to {self.device} as it was before its reset", remedy="create it anew"
            )
        return super().closed_error()

    def construct(
        self, kind: TargetKind, locate: Callable[[], Location], kernel: str = ""
    ) -> contextlib.AbstractContextManager[object]:
        """Return what tells tools that the operations inside it belong to one construct."""
        if self.hub is None:
            return _UNOBSERVED
        self.check()  # A forked child must not reach its parent's tools.
        return self.hub.target(kind=kind, device=self.device, location=locate(), kernel=kernel)

    def data_op(
        self, kind: DataOpKind, host: int, address: int, size: int, name: str
    ) -> contextlib.AbstractContextManager[Span | None]:
        return self._span(kind, host, address, size, name) or _UNOBSERVED

    def allocate(self, size: int, kind: MemoryKind, item: MapItem | None = None) -> Allocation:
        """Return new memory, which its `close` frees. `item` is the host range that it mirrors."""
        if self.hub is None:
            return Use((self,)).run(self.heap.allocate, size, kind, item)
        host, name = (item.begin, item.name) if item else (0, "")
        with self.data_op("alloc", host, 0, size, name) as span:
            allocation = Use((self,)).run(self.heap.allocate, size, kind, item)
            if span:
                span.fields["device_address"] = allocation.begin
        return allocation

    def visible_allocation(self, begin: int, size: int) -> Allocation | None:
        return self.heap.visible(begin, size)

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: Direction,
        memory: Resource | Sequence[Resource] = (),
        item: MapItem | None = None,
        queue: Worker | None = None,
        check: Callable[[Callable[[], None]], None] | None = None,
    ) -> None:
        """Copy within this device or between it and the host.

        `memory` is what the device addresses belong to, `item` names and keeps the host side,
        and `check` is called, when the copy is due, with the function that does it.
        """
        if not size:
            return
        if (copies := this_thread.copies) is not None:
            copies.append((target, source, size, direction, item))
        name = item.name if item else ""
        resources = [self, memory] if isinstance(memory, Resource) else [self, *memory]
        host, address = (source, target) if direction == "to_device" else (target, source)
        if DATA_TRANSFER.on:
            DATA_TRANSFER.log(
                f"copying {size} bytes {direction.replace('_', ' ')} on {self.device}",
                name=name,
                source=hex(source),
                target=hex(target),
            )
        work: Work = functools.partial(self.backend.copy, target, source, size, direction)
        if check:
            work = functools.partial(_checked, check, work)
        span = None
        if self.hub and direction == "on_device":
            span = self._span(direction, 0, target, size, name, queue, (self.device, source))
        elif self.hub:
            span = self._span(direction, host, address, size, name, queue)
        if queue is None:
            _perform(work, resources, span)
            return
        what = f"the copy of {name or byte_size(size)} {direction.replace('_', ' ')}"
        operation = Operation(
            queue, what, resources, work, on_device=not check, span=span, owner=item
        )
        if direction == "on_device":
            queue.submit(operation)
        else:
            self.locks.submit_copy(operation, host, size)

    def copy_peer(
        self,
        target: int,
        peer: Context,
        source: int,
        size: int,
        memory: Sequence[Resource] = (),
        queue: Worker | None = None,
    ) -> None:
        """Copy to this device from another, directly or else through the host."""
        if not size:
            return
        what = f"the copy of {byte_size(size)} from {peer.device}"
        if DATA_TRANSFER.on:
            DATA_TRANSFER.log(f"{what} to {self.device}", source=hex(source), target=hex(target))
        span = self._span("on_device", 0, target, size, "", queue, (peer.device, source))
        work = fallbacks.copying_from_peer(self.backend, target, peer.backend, source, size)
        resources = [self, peer, *memory]
        if queue and queue.context is not self:  # The peer's native queue is no use to us.
            queue.submit(Operation(queue, what, resources, work, span=span))
        else:
            _perform(work, resources, span, queue, what)

    def fill(
        self,
        target: int,
        pattern: bytes,
        size: int,
        memory: Sequence[Resource] = (),
        queue: Worker | None = None,
    ) -> None:
        """Repeat `pattern`, whose length divides `size`."""
        if not size:
            return
        what = f"the fill of {byte_size(size)}"
        if DATA_TRANSFER.on:
            DATA_TRANSFER.log(f"{what} at {target:#x} on {self.device}")
        if span := self._span("fill", 0, target, size, "", queue):
            span.fields["pattern"] = pattern
        work = fallbacks.filling(self.backend, target, pattern, size)
        _perform(work, [self, *memory], span, queue, what)

    def load(self, image: Image, code: Image, library: str) -> LoadedModule:
        """Load `code`, which is `image` itself or, on a simulated device, its CPU image."""
        if MODULE.on:
            MODULE.log(f"loading {image} of {library} on {self.device}")
        module = Use((self,)).run(
            lambda: LoadedModule(self, self.backend.load(code), image, library)
        )
        if self.hub:
            self.hub.module("device_load", module)
        module.check_parent()
        return module

    def modules(self) -> list[LoadedModule]:
        loaded = (user for user in list(self.users) if isinstance(user, LoadedModule))
        return sorted(loaded, key=lambda module: module.id)

    def launch(
        self,
        kernel: LoadedKernel,
        launch: Launch,
        memory: Sequence[Resource] = (),
        queue: Worker | None = None,
    ) -> None:
        """Run a kernel on arguments that are already packed, and that lie in `memory`."""
        if KERNEL.on or PLUGIN_KERNEL.on or KERNEL_ARGS.on:
            _log_launch(self.device, kernel, launch)
        resources = (self, kernel.module, *memory)
        if queue is None and self.hub is None:
            Use(resources).run(self._launch, kernel, launch, None)
            return
        span = None
        if hub := self.hub:
            span = hub.submit(
                device=self.device,
                queue=queue.id if queue else None,
                kernel=kernel.name,
                image=kernel.module.image,
                groups=launch.groups,
                group_size=launch.group_size,
            )
        work = functools.partial(self._launch, kernel, launch)
        _perform(work, resources, span, queue, f"the launch of {kernel.name}")

    def close(self, *, wait: bool = True) -> None:
        """Finish the queued work, then release everything. Nobody is left to raise its failure."""
        if self.inherited:
            return
        if wait:
            # Before refusing new work, since a queued call may still use the device.
            for worker in list(self.workers):
                worker.stop()
        self.closed = True
        for worker in list(self.workers):
            worker.stop()
        self.wait_for_operations()
        self._left_mapped += self.table.clear()
        # Destructors run while the memory that they may use is still there.
        children: list[Resource] = [*reversed(self.modules())]
        children += (u for u in list(self.users) if isinstance(u, Resource) and u.has_parent(self))
        steps = [self.heap.release_dropped, *(child.close for child in children), self.settle]
        call_all([*steps, self.warn_of_failures])

    def warn_of_failures(self) -> None:
        """Tell, once, what failed on the queues that have ended."""
        for worker in list(self.workers):
            if worker.thread is None and (failure := worker.failure):
                with contextlib.suppress(KeyError):  # Another thread was quicker.
                    self.workers.remove(worker)
                    message = f"never synchronized: {failure.cause}"
                    warnings.warn(message, OffloadWarning, stacklevel=2)

    def _release(self) -> None:
        if DEINIT.on:
            DEINIT.log(f"closing {self.device}")
        try:
            call_all([self.heap.close, self.backend.close])
        finally:
            left, self._left_mapped = self._left_mapped, []
            if self.hub:
                self.hub.device_finalize(self, left)

    def _launch(self, kernel: LoadedKernel, launch: Launch, native: NativeQueue | None) -> None:
        try:
            self.backend.launch(kernel.entry, launch, native)
        except KernelError as error:
            if self.sentry:
                raise self.sentry.explain(error, kernel.name, launch) from None
            raise

    def _span(
        self,
        kind: DataOpKind,
        host: int,
        address: int,
        size: int,
        name: str,
        queue: Worker | None = None,
        source: tuple[Device, int] | None = None,
    ) -> Span | None:
        if (hub := self.hub) is None:
            return None
        return hub.data_op(
            kind=kind,
            device=self.device,
            queue=queue.id if queue else None,
            name=name,
            host_address=host,
            device_address=address,
            size=size,
            source=source,
        )


def _perform(
    work: Work,
    resources: Sequence[Resource],
    span: Span | None,
    queue: Worker | None = None,
    what: str = "",
) -> None:
    """Do device work now, or queue it."""
    if queue:
        queue.submit(Operation(queue, what, resources, work, on_device=True, span=span))
    elif span:
        with span:
            Use(resources).run(work, None)
    else:
        Use(resources).run(work, None)


def _checked(check: Callable[[Callable[[], Any]], None], work: Work, _native: object) -> None:
    check(functools.partial(work, None))


def _log_launch(device: Device, kernel: LoadedKernel, launch: Launch) -> None:
    text = f"launching {kernel.name} on {device}"
    category = KERNEL if KERNEL.on else PLUGIN_KERNEL
    category.log(text, groups=launch.groups, group_size=launch.group_size)
    for index, (code, value) in enumerate(zip(launch.types, launch.values, strict=True)):
        KERNEL_ARGS.log(f"argument {index} is {hex(int(value)) if code == 'P' else value}")
