"""The ordinary host device, whose kernels run in the application's process."""

from __future__ import annotations

import os
import struct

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
    NativeCall,
    NativeQueue,
    PoolLimits,
    load_libomptarget,
)
from pyoffload_host import _pinning
from pyoffload_host._frames import slot_offsets
from pyoffload_host._holdings import Held, Holdings
from pyoffload_host._module import HostModule, LinkError
from pyoffload_host._native import MEMORY_SIZE, ffi, native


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

    def __init__(self) -> None:
        self._native = native()
        self._launch = self._native.launch
        self._holdings = Holdings()

    def close(self) -> None:
        self._holdings.close()

    def allocate(self, size: int, kind: MemoryKind) -> int:
        address: int = self._native.allocate(size) if size < 1 << 63 else 0
        if not address:
            raise OutOfMemoryError(f"the system refused {size} bytes")
        return address

    def free(self, address: int, kind: MemoryKind) -> None:
        self._native.free(address)

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        # Large buffers gain the most: faulting their pages in costs more than copying them.
        return PoolLimits(largest=MEMORY_SIZE // 16, size=MEMORY_SIZE // 8)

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
        return HostModule(image, OwnLinker(self._holdings), self._holdings)

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        self._launch(kernel.handle.packers[launch.types](launch))

    def prepare_copy(self, target: int, source: int, size: int, direction: Direction) -> NativeCall:
        return NativeCall(self._native.copy_address, struct.pack("PPN", target, source, size))

    def prepare_launch(self, kernel: EntryPoint, launch: Launch) -> NativeCall:
        frame = kernel.handle.packers[launch.types](launch)
        return NativeCall(self._native.launch_address, frame, slot_offsets(len(launch.types)))


class OwnLinker:
    """The dynamic linker of this process, for one image."""

    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._image: Held

    def provide_libomptarget(self, soname: str) -> None:
        load_libomptarget(soname)

    def open(self, path: str, elf: Elf | None = None) -> int:
        libc, arguments = native(), (os.fsencode(path), os.RTLD_NOW)
        if elf:
            self._image = self._holdings.take(libc.dlclose, libc.dlopen, *arguments, failure=0)
            handle = self._image.value
        else:  # A dependency is never closed.
            handle = libc.dlopen(*arguments)
        if not handle:
            raise LinkError(os.fsdecode(ffi.string(libc.dlerror())))
        return handle

    def find(self, handle: int, name: str) -> int:
        address: int = native().dlsym(handle, os.fsencode(name))
        return address

    def close(self, handle: int) -> None:
        self._image.release()
