"""The ordinary host device, whose kernels run in the application's process."""

from __future__ import annotations

import os

from pyoffload.errors import OutOfMemoryError
from pyoffload.rtl import (
    Backend,
    Direction,
    Elf,
    EntryPoint,
    Feature,
    Image,
    Launch,
    MemoryKind,
    Module,
    NativeOps,
    NativeQueue,
    PoolLimits,
    delaying_forks,
    load_libomptarget,
)
from pyoffload_host import _geometry, _pinning
from pyoffload_host._module import HostModule, LinkError
from pyoffload_host._native import ffi, native
from pyoffload_host._system import memory_size


class CpuBackend(Backend):
    """What ordinary and strict devices share."""

    features = (
        Feature.HOST_MEMORY
        | Feature.SHARED_MEMORY
        | Feature.VARIABLES
        | Feature.FILL
        | Feature.LOCK
    )

    def lock(self, address: int, size: int) -> None:
        _pinning.pin(address, size)

    def unlock(self, address: int, size: int) -> None:
        _pinning.unpin(address, size)


class HostBackend(CpuBackend):
    features = CpuBackend.features | Feature.UNIFIED_MEMORY | Feature.PEER_COPY
    dlpack_device = 1, 0  # kDLCPU

    def __init__(self, *, simulates: bool = False) -> None:
        self._simulates = simulates
        self._native = native()
        self._launch = self._native.launch
        self._linkers: dict[OwnLinker, None] = {}

    def close(self) -> None:
        # The core never learns of an image whose load was interrupted.
        for linker in reversed(list(self._linkers)):
            linker.close(0)

    def allocate(self, size: int, kind: MemoryKind) -> int:
        address: int = self._native.allocate(size) if size < 1 << 63 else 0
        if not address:
            raise OutOfMemoryError(f"the system refused {size} bytes")
        return address

    def free(self, address: int, kind: MemoryKind) -> None:
        self._native.free(address)

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        # Large buffers gain the most: faulting their pages in costs more than copying them.
        memory = memory_size()
        return PoolLimits(largest=memory // 16, size=memory // 8, smallest_block=16 << 10)

    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        self._native.copy(target, source, size)

    def copy_peer(
        self, target: int, peer: Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, HostBackend):
            return False
        self._native.copy(target, source, size)
        return True

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        self._native.fill(target, pattern, len(pattern), size)
        return True

    def load(self, image: Image) -> Module:
        return HostModule(image, OwnLinker(self._linkers), grants_geometry=self._simulates)

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        self._launch(kernel.handle.packers[launch.types](launch))

    def native_ops(self) -> NativeOps:
        return NativeOps(copy=self._native.copy_address, launch=self._native.launch_address)


class OwnLinker:
    """The dynamic linker of this process, for one image. It is in `linkers` until it closes."""

    def __init__(self, linkers: dict[OwnLinker, None]) -> None:
        self._image = ffi.new("size_t *")
        self._linkers = linkers

    def provide_libomptarget(self, soname: str) -> None:
        load_libomptarget(soname)

    def provide_globally(self, soname: str) -> int:
        with delaying_forks():
            if handle := native().dlopen(os.fsencode(soname), os.RTLD_NOW | os.RTLD_GLOBAL):
                return int(handle)
            raise LinkError(os.fsdecode(ffi.string(native().dlerror())))

    def provide_teams(self) -> None:
        with delaying_forks():
            _geometry.hear_of_shortfalls()

    def open(self, path: str, elf: Elf | None = None) -> int:
        handle = self._image if elf else ffi.new("size_t *")  # A dependency is never closed.
        self._linkers[self] = None
        with delaying_forks():
            native().open_image(handle, os.fsencode(path))
        if not handle[0]:
            raise LinkError(os.fsdecode(ffi.string(native().dlerror())))
        return int(handle[0])

    def find(self, handle: int, name: str) -> int:
        return int(native().dlsym(handle, os.fsencode(name)))

    def bias(self, handle: int) -> int:
        return int(ffi.cast("size_t *", handle)[0])  # A handle is a struct link_map.

    def close(self, handle: int) -> None:
        with delaying_forks():
            native().close_image(self._image)
        self._linkers.pop(self, None)
