"""One open Level Zero device."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import warnings
from typing import Any

from pyoffload.errors import BackendError, OffloadWarning, OutOfMemoryError
from pyoffload.rtl import (
    Backend,
    Direction,
    EntryPoint,
    Feature,
    Image,
    Launch,
    MemoryKind,
    Module,
    NativeQueue,
    PoolLimits,
)
from pyoffload_level_zero._debug import ALLOC
from pyoffload_level_zero._driver.api import (
    NotOfferedError,
    address_of,
    check,
    ffi,
    pointer,
    structure,
    undone_on_failure,
    ze,
)
from pyoffload_level_zero._driver.building import Builder
from pyoffload_level_zero._driver.commands import Append, BlockingList, CommandList
from pyoffload_level_zero._driver.events import EventPool
from pyoffload_level_zero._driver.hardware import Hardware
from pyoffload_level_zero._driver.modules import LevelZeroModule
from pyoffload_level_zero._driver.queues import Queue
from pyoffload_level_zero._driver.settings import Settings
from pyoffload_level_zero._gpus import Gpu

_ALIGNMENT = 128  # That of the widest OpenCL type, double16.
_RELAXED_LIMITS_SINCE = (1, 1)
_WIDE_OFFSETS = "-greater-than-4GB-buffer-required"  # After -ze-opt or -cl-intel.
_ALWAYS = Feature.HOST_MEMORY | Feature.VARIABLES | Feature.FILL | Feature.PEER_COPY


class LevelZeroBackend(Backend):
    def __init__(self, hardware: Hardware, gpu: Gpu) -> None:
        self._hardware = hardware
        self._gpu = gpu
        self._driver = hardware.driver
        self._api = hardware.driver.api
        self._settings = Settings.from_environment()
        self.features = _features(hardware)
        self._lock = threading.Lock()
        # For work outside a queue. Each thread takes its own, so none waits for another's.
        self._idle_lists: list[CommandList | BlockingList] = []
        self._context = self._driver.acquire_context()
        self._events = EventPool(self._api, self._context, hardware.handle)
        self._builder = Builder(hardware, gpu, self._context, self._settings)
        with undone_on_failure(self.close):
            if self._events.is_offered():  # Otherwise the core runs each queue on a thread.
                self.features |= Feature.QUEUES
            self._idle_lists.append(self._create_list())

    def close(self) -> None:
        with contextlib.ExitStack() as steps:
            steps.callback(self._driver.release_context)
            steps.callback(self._events.close)
            for commands in self._idle_lists:
                steps.callback(commands.close)

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        limits = self._settings.pools[kind]
        if kind == "shared" and self._hardware.discrete:
            # The driver migrates a whole allocation when the host touches it, without waiting for
            # kernels. A buffer that shared its block would lose results to its neighbour's use.
            return dataclasses.replace(limits, chunks_per_block=1)
        return limits

    def allocate(self, size: int, kind: MemoryKind) -> int:
        limits = structure(
            "ze_relaxed_allocation_limits_exp_desc_t",
            flags=ze.ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
        )
        is_huge = size > self._hardware.max_allocation or (
            kind == "host" and size > self._driver.max_host_allocation
        )
        chain = (
            limits if is_huge and self._driver.api_version >= _RELAXED_LIMITS_SINCE else ffi.NULL
        )
        device, created = self._hardware.handle, ffi.new("void **")
        on_device = structure("ze_device_mem_alloc_desc_t", pNext=chain)
        on_host = structure("ze_host_mem_alloc_desc_t", pNext=chain)
        function = f"zeMemAlloc{kind.title()}"
        arguments = {
            "device": (on_device, size, _ALIGNMENT, device),
            "host": (on_host, size, _ALIGNMENT),
            "shared": (on_device, on_host, size, _ALIGNMENT, device),
        }[kind]
        result = self._api.result(function, self._context, *arguments, created)
        if result == ze.ZE_RESULT_ERROR_UNSUPPORTED_SIZE:
            raise OutOfMemoryError(f"the driver cannot allocate {size} bytes of {kind} memory")
        check(function, result)
        address = address_of(created[0])
        with undone_on_failure(lambda: self.free(address, kind)):
            # A driver may promise more than it has. This way the lack shows here, not in a kernel.
            if kind == "device":
                self._api.call_if_offered(
                    "zeContextMakeMemoryResident", self._context, device, created[0], size
                )
            self._warn_if_out_of_reach(size, kind)
        if ALLOC.on:
            ALLOC.log(f"{function} gave {size} bytes at {address:#x}", level=2)
        return address

    def free(self, address: int, kind: MemoryKind) -> None:
        self._api.call_if_offered("zeMemFree", self._context, pointer(address))

    def lock(self, address: int, size: int) -> None:
        self._driver.lock(address, size)

    def unlock(self, address: int, size: int) -> None:
        self._driver.unlock(address, size)

    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        operands = pointer(target), pointer(source), size
        self._submit(queue, self._command("zeCommandListAppendMemoryCopy", *operands))

    def copy_peer(
        self, target: int, peer: Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, LevelZeroBackend) or peer._driver is not self._driver:  # noqa: SLF001
            return False
        theirs = peer._hardware.handle  # noqa: SLF001
        reachable = ffi.new("uint8_t *")
        self._api.call_if_offered("zeDeviceCanAccessPeer", self._hardware.handle, theirs, reachable)
        if reachable[0]:
            self.copy(target, source, size, "on_device", queue)
        return bool(reachable[0])

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        period = (pattern * 2).find(pattern, 1)
        if period & (period - 1) or period > self._hardware.max_fill_pattern or size % period:
            return False
        unit = ffi.from_buffer(pattern[:period])
        append = self._command("zeCommandListAppendMemoryFill", pointer(target), unit, period, size)
        try:
            self._submit(queue, append)
        except NotOfferedError:
            return False
        return True

    def load(self, image: Image) -> Module:
        return LevelZeroModule(self, self._hardware, self._builder, image)

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        self._submit(queue, kernel.handle.prepare(launch))

    def create_queue(self) -> NativeQueue:
        commands = CommandList(self._hardware, self._context, self._events)
        with undone_on_failure(commands.close):
            try:
                return Queue(self._api, commands, synchronous=self._settings.synchronous)
            except RuntimeError as error:
                raise BackendError(f"cannot start the thread of a queue: {error}") from error

    def _warn_if_out_of_reach(self, size: int, kind: MemoryKind) -> None:
        """Not an error, because copies work, and an image may bring the option itself."""
        if (
            size > 1 << 32
            and self._hardware.is_intel
            and self._gpu.has_32_bit_offsets
            and _WIDE_OFFSETS not in self._settings.build_options
        ):
            warnings.warn(
                f"an allocation of {size} bytes of {kind} memory exceeds the 4 GiB that kernels on "
                f"{self._gpu.arch} address correctly; allocate smaller pieces, or add "
                f"-ze-opt{_WIDE_OFFSETS} to LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS and to the "
                "ocloc -options of any native code",
                OffloadWarning,
                stacklevel=1,
            )

    def _create_list(self) -> CommandList | BlockingList:
        if Feature.QUEUES in self.features:
            return CommandList(self._hardware, self._context, self._events)
        return BlockingList(self._hardware, self._context)

    def _command(self, function: str, *operands: object) -> Append:
        def append(commands: Any, *events: object) -> None:
            self._api.call(function, commands, *operands, *events)

        return append

    def _submit(self, queue: NativeQueue | None, append: Append) -> None:
        if isinstance(queue, Queue):
            queue.submit(append)
            return
        with self._lock:
            commands = self._idle_lists.pop() if self._idle_lists else self._create_list()
        try:
            commands.run(append)
        finally:
            with self._lock:
                self._idle_lists.append(commands)


def _features(hardware: Hardware) -> Feature:
    features = _ALWAYS
    if hardware.has_shared_memory:
        features |= Feature.SHARED_MEMORY
    if hardware.has_unified_memory:
        features |= Feature.UNIFIED_MEMORY
    if hardware.driver.locks_memory:
        features |= Feature.LOCK
    return features
