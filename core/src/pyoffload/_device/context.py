"""An open device: its backend, its engine and everything that lives on it. Addresses are integers.

Every copy, fill, load and launch that something observes passes through this class, whether Python
or the engine asks for it, so logging and tool events are written once.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyoffload import _debug
from pyoffload._debug import DATA_TRANSFER, DEINIT, KERNEL, KERNEL_ARGS, MODULE, PLUGIN_KERNEL
from pyoffload._device import fallbacks
from pyoffload._device.callbacks import Callbacks
from pyoffload._device.heap import NEEDED_FEATURES, Allocation, Heap
from pyoffload._device.locks import HostLocks
from pyoffload._device.mapping import MappingTable
from pyoffload._device.modules import LoadedKernel, LoadedModule
from pyoffload._device.observers import Use
from pyoffload._device.operation import Operation
from pyoffload._device.resource import InFlight, Resource, call_all, this_thread, wait_until
from pyoffload._device.shared_stream import SharedStream
from pyoffload._engine.engine import Engine, constant, ffi
from pyoffload._text import byte_size
from pyoffload.errors import (
    BackendError,
    ClosedError,
    OffloadWarning,
    UnavailableError,
)
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._device.caller import Location
    from pyoffload._device.observers import (
        Access,
        Checker,
        DataOpKind,
        Device,
        Span,
        TargetKind,
        Tools,
    )
    from pyoffload._device.operation import Work
    from pyoffload._device.registration import Placement
    from pyoffload._device.worker import Worker
    from pyoffload._engine.items import MapItem
    from pyoffload.rtl import Backend, Direction, Image, Launch, MemoryKind, NativeQueue

_UNOBSERVED = contextlib.nullcontext()


class Context(Resource):
    def __init__(self, device: Device, backend: Backend) -> None:
        super().__init__()
        self.device = device
        self.backend = backend
        self.native_ops = backend.native_ops()
        self.memory_kinds = [k for k, need in NEEDED_FEATURES.items() if need in backend.features]
        self._callbacks = Callbacks(self)
        limits = {kind: backend.pool_limits(kind) for kind in self.memory_kinds}
        self.engine = Engine(self._callbacks, self.native_ops, limits)
        self.table = MappingTable(self)
        self.locks = HostLocks(self)
        self.heap = Heap(self)
        self.tools: Tools | None = None
        """None unless a tool is attached."""
        self.checker: Checker | None = None
        self.kernels: dict[int, LoadedKernel] = {}
        """Those that the engine can launch, by their keys."""
        self.workers: set[Worker] = set()
        """The queues that are busy, or have a failure to report."""
        self.numbered_queues: dict[int, Any] = {}
        self.was_reset = False
        self._awaits_engine = self._dismantled = False
        self._standing = [True]  # Popping it is atomic, so one thread at a time dismantles.
        self._left_mapped: list[tuple[MapItem, int]] = []
        self._waiting_streams: list[SharedStream] = []

    def __str__(self) -> str:
        return str(self.device)

    def closed_error(self) -> ClosedError:
        if self.was_reset and not self.inherited:
            return ClosedError(
                f"this belongs to {self.device} as it was before its reset", remedy="create it anew"
            )
        return super().closed_error()

    def native_error(self, status: int) -> Exception:
        if self.native_ops and self.native_ops.error:
            return self.native_ops.error(status)
        return BackendError(f"{self} failed with the status {status}")

    @contextlib.contextmanager
    def waiting_stream(self) -> Iterator[NativeQueue]:
        """Lend a native queue that does nothing but wait for other libraries' work."""
        self.check()
        try:
            stream = self._waiting_streams.pop()
        except IndexError:
            stream = SharedStream(self, self.backend.create_queue())
            stream.check_parent()
        use = InFlight((self, stream))
        try:
            use.hold()
            yield stream.native
        finally:
            use.done = True
            use.release()
            self._waiting_streams.append(stream)

    def set_tools(self, tools: Tools | None) -> None:
        """Also tell the engine which of its steps now need Python."""
        self.tools, option = tools, self.engine.set_option
        inspected = self.checker or _debug.is_on()
        option("SEE_CONSTRUCTS", tools or self.checker)
        option("SEE_WORK", tools or inspected)
        option("SEE_MATCHES", (tools and tools.wants_maps) or inspected)
        option("SEE_ENTRIES", inspected)
        option("JOURNAL", tools and tools.takes_steps and not inspected)
        # An event times its work and a check reads its result, so neither can leave it queued.
        can_wait = self.native_ops is None or self.native_ops.wait
        has_streams = Feature.QUEUES in self.backend.features and can_wait
        option("STREAMS", has_streams and not (tools or self.checker))

    def construct(
        self, kind: TargetKind, locate: Callable[[], Location], kernel: str = ""
    ) -> contextlib.AbstractContextManager[object]:
        """Return what tells tools that the operations inside it belong to one construct."""
        if (tools := self.tools) is None:
            return _UNOBSERVED
        self.check()  # A forked child must not reach its parent's tools.
        fields = {"kind": kind, "device": self.device, "location": locate(), "kernel": kernel}
        return tools.target(fields)

    def data_op(
        self,
        kind: DataOpKind,
        host: int,
        address: int,
        size: int,
        name: str,
        queue: Worker | None = None,
        source: tuple[Device, int] | None = None,
    ) -> Span | None:
        if (tools := self.tools) is None:
            return None
        return tools.data_op(
            {
                "kind": kind,
                "device": self.device,
                "queue": queue and queue.id,
                "name": name,
                "host_address": host,
                "device_address": address,
                "size": size,
                "source": source,
            }
        )

    def note_use(
        self, what: str, address: int, size: int, access: Access, queue: Worker | None
    ) -> None:
        """Let a strict device check work against that of the other queues."""
        if self.checker:
            self.checker.queuing(Use(what, range(address, address + size), access), queue)

    def allocate(self, size: int, kind: MemoryKind) -> Allocation:
        """Return new memory, which its `close` frees."""
        return InFlight((self,)).run(self.heap.allocate, size, kind)

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: Direction,
        memory: Sequence[Resource] = (),
        name: str = "",
        queue: Worker | None = None,
        owner: object = None,
    ) -> None:
        """Copy within this device or between it and the host.

        `memory` is what the device addresses belong to, and `owner` keeps the host side alive.
        """
        if not size:
            return
        resources = [self, *memory]
        if queue is None:
            InFlight(resources).run(self.copy_now, target, source, size, direction, name)
            return
        span = self._announce_copy(target, source, size, direction, name, queue)
        work = functools.partial(self._copy, target, source, size, direction)
        what = f"the copy of {name or byte_size(size)} {direction.replace('_', ' ')}"
        operation = Operation(
            queue, what, resources, work, on_device=not self.checker, span=span, owner=owner
        )
        if direction == "on_device":
            queue.submit(operation)
        else:
            self.locks.submit_copy(operation, source if direction == "to_device" else target, size)

    def copy_now(
        self,
        target: int,
        source: int,
        size: int,
        direction: Direction,
        name: str,
        stream: NativeQueue | None = None,
    ) -> None:
        """Hand a copy to the backend, for a caller that keeps the device and the memory alive."""
        with self._announce_copy(target, source, size, direction, name, None) or _UNOBSERVED:
            self._copy(target, source, size, direction, stream)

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
        peer.note_use(what, source, size, "read", queue)
        self.note_use(what, target, size, "write", queue)
        if DATA_TRANSFER.on:
            DATA_TRANSFER.log(f"{what} to {self.device}", source=hex(source), target=hex(target))
        span = self.data_op("on_device", 0, target, size, "", queue, (peer.device, source))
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
        self.note_use(what, target, size, "write", queue)
        if DATA_TRANSFER.on:
            DATA_TRANSFER.log(f"{what} at {target:#x} on {self.device}")
        if span := self.data_op("fill", 0, target, size, "", queue):
            span.fields["pattern"] = pattern
        work = fallbacks.filling(self.backend, target, pattern, size)
        _perform(work, [self, *memory], span, queue, what)

    def load(self, placement: Placement, code: Image, library: str) -> LoadedModule:
        """Load `code`: the image that the device took, or what a simulated one executes for it."""
        if MODULE.on:
            MODULE.log(f"loading {placement.image} of {library} on {self.device}")
        if self.checker:
            InFlight((self,)).run(self.checker.loading, code)
        module = InFlight((self,)).run(LoadedModule, self, placement, code, library)
        if self.tools:
            self.tools.module("device_load", module)
        module.check_parent()
        return module

    def modules(self) -> list[LoadedModule]:
        loaded = (user for user in list(self.users) if isinstance(user, LoadedModule))
        return sorted(loaded, key=lambda module: module.id)

    def bind(
        self, key: int, kernel: LoadedKernel, hidden_argument: str, foreign_types: int = 0
    ) -> None:
        """Let the engine launch a kernel, by a key of the caller's choice."""
        self.kernels[key] = kernel
        openmp = kernel.module.openmp
        region = openmp.region(kernel.name) if openmp else ()
        fields = key, kernel.entry.native, constant(f"HIDDEN_{hidden_argument}"), region
        record = ffi.new("struct engine_kernel *", (*fields, foreign_types))
        if not self.engine.lib.engine_bind(self.engine.pointer, record):
            raise MemoryError

    def unbind(self, key: int) -> None:
        if self.kernels.pop(key, None):
            self.engine.lib.engine_unbind(self.engine.pointer, key)

    def launch(
        self,
        kernel: LoadedKernel,
        launch: Launch,
        memory: Sequence[Resource] = (),
        queue: Worker | None = None,
    ) -> None:
        """Run a kernel on arguments that are already packed, and that lie in `memory`."""
        resources = (self, kernel.module, *memory)
        if queue is None:
            InFlight(resources).run(self.launch_now, kernel, launch, None)
            return
        launch = self._settled(kernel, launch)
        span = self._announce_launch(kernel, launch, queue)
        work = functools.partial(self._launch, kernel, launch)
        _perform(work, resources, span, queue, f"the launch of {kernel.name}")

    def launch_now(self, kernel: LoadedKernel, launch: Launch, stream: NativeQueue | None) -> None:
        """Hand a launch to the backend, for a caller that keeps all that it uses alive."""
        if launch.group_memory or kernel.module.openmp:
            launch = self._settled(kernel, launch)
        if span := self._announce_launch(kernel, launch, None):
            with span:
                self._launch(kernel, launch, stream)
        else:
            self._launch(kernel, launch, stream)

    def close(self, *, wait: bool = True) -> None:
        """Finish the queued work, then release everything. Nobody is left to raise its failure."""
        if self.inherited:
            return
        if wait:
            # Before refusing new work, since a queued call may still use the device.
            for worker in list(self.workers):
                worker.stop()
        self.closed = True
        self.engine.lib.engine_close(self.engine.pointer)
        for worker in list(self.workers):
            worker.stop()
        self.wait_for_operations()
        if this_thread.may_wait:
            wait_until(lambda: not self.engine.is_busy)
            call_all([self._dismantle, self.warn_of_failures])
        else:
            self._awaits_engine = True
            call_all([self.finish_closing, self.warn_of_failures])

    def finish_closing(self) -> None:
        """Run by a closer that cannot wait, and by the last construct to end."""
        if self._awaits_engine and not self.engine.is_busy:
            self._dismantle()

    def release_if_unused(self) -> None:
        if self._dismantled:  # Not sooner: the release frees the pools that dismantling uses.
            super().release_if_unused()

    def warn_of_failures(self) -> None:
        """Tell, once, what failed on the queues that have ended."""
        for worker in list(self.workers):
            if worker.thread is None and (failure := worker.failure):
                with contextlib.suppress(KeyError):  # Another thread was quicker.
                    self.workers.remove(worker)
                    message = f"never synchronized: {failure.cause}"
                    warnings.warn(message, OffloadWarning, stacklevel=2)

    def _dismantle(self) -> None:
        try:
            self._standing.pop()
        except IndexError:
            self.release_if_unused()
            return
        try:
            call_all(self._steps_to_dismantle())
        finally:
            if not self._dismantled:  # After Ctrl-C, the next `close` goes on.
                self._standing.append(True)

    def _steps_to_dismantle(self) -> Iterator[Callable[[], object]]:
        self._left_mapped = self._left_mapped or [
            (entry.item, entry.begin + entry.offset)
            for entry in (self.table.entries() if self.tools else ())
            if not (entry.native.permanent or entry.native.implied)
        ]
        yield self.heap.release_dropped
        # Destructors run while the memory that they may use is still there.
        yield from (module.close for module in reversed(self.modules()))
        yield self.table.clear
        for user in list(self.users):
            if isinstance(user, Resource) and user.has_parent(self):
                yield user.close
        self._dismantled = True
        yield self.release_if_unused

    def _release(self) -> None:
        if DEINIT.on:
            DEINIT.log(f"closing {self.device}")
        self.heap.log_statistics()
        try:
            checks = [self.checker.close] if self.checker else []
            call_all(
                [*checks, self._callbacks.close_streams, self.engine.release, self.backend.close]
            )
        finally:
            left, self._left_mapped = self._left_mapped, []
            if self.tools:
                self.tools.device_finalize(self.device, left)

    def _announce_copy(
        self, target: int, source: int, size: int, way: Direction, name: str, queue: Worker | None
    ) -> Span | None:
        if self.checker:
            what = f"the copy of {name or byte_size(size)} {way.replace('_', ' ')}"
            if way != "to_device":
                self.note_use(what, source, size, "read", queue)
            if way != "to_host":
                self.note_use(what, target, size, "write", queue)
        if DATA_TRANSFER.on:
            text = f"copying {size} bytes {way.replace('_', ' ')} on {self.device}"
            DATA_TRANSFER.log(text, name=name, source=hex(source), target=hex(target))
        if way == "on_device":
            return self.data_op(way, 0, target, size, name, queue, (self.device, source))
        host, address = (source, target) if way == "to_device" else (target, source)
        return self.data_op(way, host, address, size, name, queue)

    def _copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: Direction,
        stream: NativeQueue | None,
    ) -> None:
        if self.checker:
            copy = functools.partial(self.backend.copy, target, source, size, direction, None)
            self.checker.copy(target, source, size, direction, copy)
        else:
            self.backend.copy(target, source, size, direction, stream)

    def _settled(self, kernel: LoadedKernel, launch: Launch) -> Launch:
        """Refuse what the backend would drop, and choose the geometry of a region on a GPU."""
        if launch.group_memory and Feature.GROUP_MEMORY not in self.backend.features:
            raise UnavailableError(
                f"{kernel.name} asks for {launch.group_memory} bytes of dynamic group memory, "
                f"which {self.device} cannot give",
                remedy="use a GPU, or a simulated one that executes the GPU's image",
            )
        openmp = kernel.module.openmp
        return openmp.settle(kernel.name, launch) if openmp else launch

    def _announce_launch(
        self, kernel: LoadedKernel, launch: Launch, queue: Worker | None
    ) -> Span | None:
        if KERNEL.on or PLUGIN_KERNEL.on or KERNEL_ARGS.on:
            _log_launch(self.device, kernel, launch)
        if (tools := self.tools) is None:
            return None
        return tools.submit(
            {
                "device": self.device,
                "queue": queue and queue.id,
                "kernel": kernel.name,
                "image": kernel.module.image,
                "executed": kernel.module.executed,
                "groups": launch.groups,
                "group_size": launch.group_size,
            }
        )

    def _launch(self, kernel: LoadedKernel, launch: Launch, stream: NativeQueue | None) -> None:
        openmp = kernel.module.openmp
        run = functools.partial(openmp.launch, kernel.name) if openmp else self.backend.launch
        if self.checker:
            self.checker.launch(kernel.name, launch, lambda: run(kernel.entry, launch, stream))
        else:
            run(kernel.entry, launch, stream)


def _perform(
    work: Work, resources: Sequence[Resource], span: Span | None, queue: Worker | None, what: str
) -> None:
    """Do device work now, or queue it."""
    if queue:
        queue.submit(Operation(queue, what, resources, work, on_device=True, span=span))
        return
    with span or _UNOBSERVED:
        InFlight(resources).run(work, None)


def _log_launch(device: Device, kernel: LoadedKernel, launch: Launch) -> None:
    text = f"launching {kernel.name} on {device}"
    category = KERNEL if KERNEL.on else PLUGIN_KERNEL
    category.log(text, groups=launch.groups, group_size=launch.group_size)
    for index, (code, value) in enumerate(zip(launch.types, launch.values, strict=True)):
        KERNEL_ARGS.log(f"argument {index} is {hex(int(value)) if code == 'P' else repr(value)}")
