"""The engine as a pyoffload backend."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable

from pyoffload.errors import KernelError
from pyoffload.rtl import (
    Backend,
    BackendOptions,
    Direction,
    EntryPoint,
    Feature,
    GpuTraits,
    Image,
    KernelAttributes,
    Launch,
    MemoryKind,
    Module,
    NativeQueue,
    PoolLimits,
    StrictBackend,
    Symbol,
)
from pyoffload_ptx_cpu import engine

# The most shared memory that a block can be given, in KiB. Other GPUs from sm_86 on have 99.
_SHARED_MEMORY = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}


class PtxBackend(StrictBackend):
    """It checks accesses only if it was opened as a strict device."""

    def __init__(self, sm: int, options: BackendOptions) -> None:
        shared_memory = _SHARED_MEMORY.get(sm, 48 if sm < 70 else 99) << 10
        self._device = engine.Device(checked=options.strict, shared_memory=shared_memory)
        self._time_limit = options.time_limit
        self.features = (
            Feature.HOST_MEMORY
            | Feature.SHARED_MEMORY
            | Feature.VARIABLES
            | Feature.FILL
            | Feature.PEER_COPY
            | Feature.GROUP_MEMORY
            | Feature.STRUCTS
            | Feature.VIEWS
            | (Feature.NONE if options.strict else Feature.UNIFIED_MEMORY)
        )

    def close(self) -> None:
        self._device.close()

    def gpu_traits(self) -> GpuTraits:
        # The defaults are those of LLVM's CUDA plugin, so that regions get the same geometry.
        return GpuTraits(
            warp_size=32,
            resident_warps=64 * self._device.workers,
            default_groups=3200,
            default_group_size=128,
            constructor="nvptx$device$init",
            destructor="nvptx$device$fini",
        )

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        return super().pool_limits(kind) if self._device.checked else PoolLimits(largest=64 << 20)

    def allocate(self, size: int, kind: MemoryKind) -> int:
        return self._device.allocate(size, host_visible=kind != "device")

    def free(self, address: int, kind: MemoryKind) -> None:
        self._device.free(address)

    def narrow(self, address: int, padding: int) -> None:
        self._device.narrow(address, padding)

    def view(self, address: int, size: int) -> int | None:
        try:
            return self._device.host_address(address, size)
        except KernelError:
            return None

    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        if direction != "to_host":
            target = self._device.host_address(target, size)
        if direction != "to_device":
            source = self._device.host_address(source, size)
        ctypes.memmove(target, source, size)

    def copy_peer(
        self, target: int, peer: Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, PtxBackend):
            return False
        self.copy(target, peer._device.host_address(source, size), size, "to_device", queue)  # noqa: SLF001
        return True

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        self._device.fill(target, pattern, size)
        return True

    def load(self, image: Image) -> Module:
        return PtxModule(self._device.load(image.data))

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        compiled: engine.Kernel = kernel.handle
        try:
            compiled.launch(
                compiled.pack(launch.packed()),
                launch.groups,
                launch.group_size,
                shared_memory=launch.group_memory,
                time_limit=self._time_limit,
            )
        except KernelError as error:
            if not self._device.checked:  # The core names the kernel only for a strict device.
                error.cause = f"kernel {compiled.name} failed: {error.cause}"
            raise


class PtxModule(Module):
    def __init__(self, module: engine.Module) -> None:
        self._module = module
        self._symbols = module.symbols()

    def kernel(self, name: str) -> EntryPoint | None:
        if (kernel := self._module.kernel(name)) is None:
            return None
        attributes = KernelAttributes(
            largest_group=kernel.most_threads, static_group_memory=kernel.shared_memory
        )
        # The signature is left to the plugin that knows NVIDIA's formats.
        return EntryPoint(kernel, "grid", attributes=attributes, variables=kernel.symbols)

    def symbol(self, name: str) -> Symbol | None:
        return self._symbols.get(name)

    def names(self) -> Iterable[str]:
        return self._symbols

    def close(self) -> None:
        self._module.close()
