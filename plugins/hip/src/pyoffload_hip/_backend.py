"""One open GPU."""

from __future__ import annotations

import os
import threading

from pyoffload import rtl
from pyoffload.errors import KernelError, OutOfMemoryError
from pyoffload.rtl import Feature, NativeQueue
from pyoffload_hip._api import Gpu, address_of, ffi
from pyoffload_hip._module import CONSTRUCTOR, DESTRUCTOR, HipModule
from pyoffload_hip._ops_bindings import ffi as ops_ffi
from pyoffload_hip._streams import Events, Stream

_ops = ops_ffi.dlopen(os.path.join(os.path.dirname(__file__), "lib", "libpyoffload_hip.so"))

_MOST_ITEMS = (1 << 32) - 1
"""In each dimension of a grid."""
_pinning = threading.Lock()


class HipBackend(rtl.GpuBackend):
    def __init__(self, library: str, ordinal: int) -> None:
        self._gpu = gpu = Gpu(library, ordinal)
        self.dlpack_device = 10, ordinal  # kDLROCM
        if gpu.attribute("ManagedMemory"):
            self.features |= Feature.SHARED_MEMORY
        if gpu.attribute("PageableMemoryAccess"):
            self.features |= Feature.UNIFIED_MEMORY
        self._most_group_memory = gpu.attribute("MaxSharedMemoryPerBlock")
        self._events, traits = Events(gpu), _traits_of(gpu)
        if not (state := _ops.gpu_open(os.fsencode(library), ordinal)):
            raise OutOfMemoryError("there is no host memory to open the GPU")
        self._state = ops_ffi.gc(state, _ops.gpu_free)
        ops = rtl.NativeOps(
            copy=address_of(_ops.gpu_copy),
            launch=address_of(_ops.gpu_launch),
            wait=address_of(_ops.gpu_wait),
            state=address_of(state),
            error=gpu.error,
            launch_error=self._launch_error,
        )
        super().__init__(ops, traits)

    def close(self) -> None:
        try:
            self._events.close()
        finally:
            status = _ops.gpu_destroy_streams(self._state)
        error = self._gpu.error(status, "hipStreamDestroy") if status else None
        if error and not isinstance(error, KernelError):
            raise error

    def allocate(self, size: int, kind: rtl.MemoryKind) -> int:
        get, lib = self._gpu.get, self._gpu.lib
        if kind == "host":
            return address_of(get("void *", "hipHostMalloc", size, lib.hipHostMallocPortable))
        if kind == "shared":
            return address_of(get("void *", "hipMallocManaged", size, lib.hipMemAttachGlobal))
        return address_of(get("void *", "hipMalloc", size))

    def free(self, address: int, kind: rtl.MemoryKind) -> None:
        self._gpu.release("hipHostFree" if kind == "host" else "hipFree", "void *", address)

    def pin(self, address: int, size: int) -> bool:
        gpu, pointer = self._gpu, ffi.cast("void *", address)
        with _pinning:  # HIP 6 would pin it twice, and then fail to undo the second.
            known = gpu.get("hipPointerAttribute_t", "hipPointerGetAttributes", pointer)
            if known.type != gpu.lib.hipMemoryTypeUnregistered:
                return False
            return gpu.call("hipHostRegister", pointer, size, gpu.lib.hipHostRegisterPortable)

    def unpin(self, address: int) -> None:
        self._gpu.release("hipHostUnregister", "void *", address)

    def copy_peer(
        self, target: int, peer: rtl.Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, HipBackend):
            return False
        stream, ordinal = queue.handle if queue else 0, peer._gpu.ordinal  # noqa: SLF001
        if status := _ops.gpu_copy_peer(self._state, stream, target, ordinal, source, size):
            raise self._gpu.error(status, "a copy between GPUs")
        return True

    def fill_words(
        self, target: int, value: int, width: int, count: int, queue: NativeQueue | None
    ) -> None:
        stream = queue.handle if queue else 0
        if status := _ops.gpu_fill(self._state, stream, target, value, width, count):
            raise self._gpu.error(status, "a fill")

    def load(self, image: rtl.Image) -> HipModule:
        return HipModule(self._gpu, image, self._most_group_memory)

    def create_queue(self) -> Stream:
        return Stream(self._gpu, self._events)

    def wrap_queue(self, handle: int) -> Stream:
        return Stream(self._gpu, self._events, handle)

    def _launch_error(self, status: int, kernel: rtl.EntryPoint, launch: rtl.Launch) -> Exception:
        lib, error = self._gpu.lib, self._gpu.error(status, f"the launch of {kernel.handle}")
        too_large = lib.hipErrorInvalidConfiguration, lib.hipErrorLaunchOutOfResources
        if isinstance(error, KernelError) or status not in (*too_large, lib.hipErrorInvalidValue):
            return error
        across = min(_MOST_ITEMS // launch.group_size[0], (1 << 31) - 1)
        groups = f"({across}, {(1 << 21) - 1}, {(1 << 21) - 1})"
        return self.refusal(error.cause, kernel, launch, groups, self._most_group_memory)


def _traits_of(gpu: Gpu) -> rtl.GpuTraits:
    """The defaults are those of LLVM's AMDGPU plugin, so that regions get the same geometry."""
    wave, processors = gpu.attribute("WarpSize"), gpu.attribute("MultiprocessorCount")
    # From RDNA on, waves have 32 lanes and HIP counts pairs of compute units.
    compute_units = processors * (2 if wave == 32 else 1)
    return rtl.GpuTraits(
        warp_size=wave,
        resident_warps=processors * gpu.attribute("MaxThreadsPerMultiProcessor") // wave,
        default_groups=4 * compute_units,
        default_group_size=256,
        largest_grid=_MOST_ITEMS // 1024,
        clock_rate=1000 * gpu.attribute("WallClockRate"),
        heap_size=512 << 20,
        constructor=CONSTRUCTOR,
        destructor=DESTRUCTOR,
    )
