"""One open GPU."""

from __future__ import annotations

import functools
import os
import struct
import sys
from typing import Any

from pyoffload import rtl
from pyoffload.errors import ArgumentError, OutOfMemoryError
from pyoffload.rtl import Feature, NativeQueue
from pyoffload_cuda._driver import Context, Driver, address_of, ffi
from pyoffload_cuda._module import CudaModule
from pyoffload_cuda._ops_bindings import ffi as ops_ffi
from pyoffload_cuda._streams import Clock, Stream

_ops = ops_ffi.dlopen(os.path.join(os.path.dirname(__file__), "lib", "libpyoffload_cuda.so"))

_FEATURES = (
    Feature.HOST_MEMORY
    | Feature.VARIABLES
    | Feature.FILL
    | Feature.PEER_COPY
    | Feature.LOCK
    | Feature.QUEUES
    | Feature.GROUP_MEMORY
    | Feature.STRUCTS
)


class CudaBackend(rtl.Backend):
    def __init__(self, driver: Driver, device: int) -> None:
        attribute = functools.partial(driver.attribute, device)
        self.features, self.dlpack_device = _FEATURES, (2, device)  # kDLCUDA
        if attribute("MANAGED_MEMORY"):
            self.features |= Feature.SHARED_MEMORY
        if attribute("PAGEABLE_MEMORY_ACCESS"):
            self.features |= Feature.UNIFIED_MEMORY
        self._most_group_memory = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        threads = attribute("MULTIPROCESSOR_COUNT") * attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        # The defaults are those of LLVM's CUDA plugin, so that regions get the same geometry.
        self._traits = rtl.GpuTraits(
            warp_size=attribute("WARP_SIZE"),
            resident_warps=threads // attribute("WARP_SIZE"),
            default_groups=3200,
            default_group_size=128,
            largest_grid=attribute("MAX_GRID_DIM_X"),
            constructor="nvptx$device$init",
            destructor="nvptx$device$fini",
        )
        self._driver, self._cu = driver, driver.cu
        self._context = context = Context(driver, device)
        self._clock = Clock(context)
        self._registered: set[int] = set()
        gpu = _ops.gpu_open(os.fsencode(driver.path), address_of(context.handle))
        if not gpu:
            context.close()
            raise OutOfMemoryError("there is no host memory to open the GPU")
        self._gpu = ops_ffi.gc(gpu, _ops.gpu_close)

    def close(self) -> None:
        try:
            self._clock.close()
        finally:
            self._context.close()

    def gpu_traits(self) -> rtl.GpuTraits:
        return self._traits

    def native_ops(self) -> rtl.NativeOps:
        return rtl.NativeOps(
            copy=address_of(_ops.gpu_copy),
            launch=address_of(_ops.gpu_launch),
            wait=address_of(_ops.gpu_wait),
            state=address_of(self._gpu),
            error=self._driver.error,
            launch_error=self._launch_error,
        )

    def pool_limits(self, kind: rtl.MemoryKind) -> rtl.PoolLimits:
        return rtl.PoolLimits(largest=32 << 20)  # Freeing waits for the whole GPU.

    def allocate(self, size: int, kind: rtl.MemoryKind) -> int:
        get, cu = self._context.get, self._cu
        if kind == "host":
            return address_of(get("void *", "cuMemHostAlloc", size, cu.CU_MEMHOSTALLOC_PORTABLE))
        if kind == "shared":
            return int(get("CUdeviceptr", "cuMemAllocManaged", size, cu.CU_MEM_ATTACH_GLOBAL))
        return int(get("CUdeviceptr", "cuMemAlloc_v2", size))

    def free(self, address: int, kind: rtl.MemoryKind) -> None:
        if kind == "host":
            self._context.release("cuMemFreeHost", ffi.cast("void *", address))
        else:
            self._context.release("cuMemFree_v2", address)

    def owns(self, address: int) -> bool:
        cu, ordinal = self._cu, ffi.new("int *", -1)
        question = ordinal, cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
        self._context.call("cuPointerGetAttribute", *question, allow=cu.CUDA_ERROR_INVALID_VALUE)
        return bool(ordinal[0] == self._context.device)

    def lock(self, address: int, size: int) -> None:
        cu, pointer = self._cu, ffi.cast("void *", address)
        # If another device or library has pinned it, unpinning it is theirs too.
        pinned = cu.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
        flags = cu.CU_MEMHOSTREGISTER_PORTABLE
        if self._context.call("cuMemHostRegister_v2", pointer, size, flags, allow=pinned):
            self._registered.add(address)

    def unlock(self, address: int, size: int) -> None:
        if address in self._registered:
            self._registered.remove(address)
            self._context.release("cuMemHostUnregister", ffi.cast("void *", address))

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: rtl.Direction,
        queue: NativeQueue | None,
    ) -> None:
        stream = queue.handle if queue else 0
        if status := _ops.gpu_copy(self._gpu, stream, target, source, size, 0):
            raise self._driver.error(status, f"a copy {direction.replace('_', ' ')}")

    def copy_peer(
        self, target: int, peer: rtl.Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, CudaBackend):
            return False
        ends = target, self._context.handle, source, peer._context.handle  # noqa: SLF001
        self._submit(queue, "cuMemcpyPeerAsync", *ends, size)
        return True

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        for width in (1, 2, 4):
            unit = pattern[:width]
            if unit * (len(pattern) // width) == pattern and target % width == 0:
                value = int.from_bytes(unit, sys.byteorder)
                self._submit(queue, f"cuMemsetD{8 * width}Async", target, value, size // width)
                return True
        return False

    def load(self, image: rtl.Image) -> CudaModule:
        return CudaModule(self._context, image, self._most_group_memory)

    def launch(self, kernel: rtl.EntryPoint, launch: rtl.Launch, queue: NativeQueue | None) -> None:
        types, values = launch.types, launch.values
        lengths = (
            tuple(len(v) for t, v in zip(types, values, strict=True) if t == "s")
            if "s" in types
            else ()
        )
        pack, sizes = _layout(types, lengths)
        shape = *launch.groups, *launch.group_size, launch.group_memory
        packed = pack(kernel.native, *shape, *sizes, *values)
        if status := _ops.gpu_launch_packed(self._gpu, queue.handle if queue else 0, packed):
            raise self._launch_error(status, kernel, launch)

    def create_queue(self) -> Stream:
        return Stream(self._context, self._clock)

    def wrap_queue(self, handle: int) -> Stream:
        return Stream(self._context, self._clock, handle)

    def _submit(self, queue: NativeQueue | None, function: str, *arguments: object) -> None:
        stream = ffi.cast("CUstream", queue.handle if queue else self._cu.CU_STREAM_PER_THREAD)
        self._context.call(function, *arguments, stream)
        if queue is None:
            self._context.call("cuStreamSynchronize", stream)

    def _launch_error(self, status: int, kernel: rtl.EntryPoint, launch: rtl.Launch) -> Exception:
        cu, error = self._cu, self._driver.error(status, f"the launch of {kernel.handle}")
        if status not in (cu.CUDA_ERROR_INVALID_VALUE, cu.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES):
            return error
        memory = self._most_group_memory - (kernel.attributes.static_group_memory or 0)
        return ArgumentError(
            f"{error.cause}, for {launch.groups} groups of {launch.group_size} with "
            f"{launch.group_memory} bytes of group memory",
            remedy=f"it takes up to ({self._traits.largest_grid}, 65535, 65535) groups of "
            f"{kernel.attributes.largest_group} items, with {memory} bytes",
        )


@functools.lru_cache(maxsize=1024)
def _layout(types: str, lengths: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """Return what packs a launch for `gpu_launch_packed`, and its count and sizes."""
    structs = iter(lengths)
    codes = [f"{next(structs)}s" if code == "s" else code for code in types.replace("P", "Q")]
    layout = struct.Struct(f"=Q6IQ8xQ{len(codes)}I{''.join(codes)}")
    return layout.pack, (len(codes), *map(struct.calcsize, codes))
