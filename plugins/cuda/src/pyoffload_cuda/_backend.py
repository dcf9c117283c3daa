"""One open GPU."""

from __future__ import annotations

import functools
import os

from pyoffload import rtl
from pyoffload.errors import OutOfMemoryError
from pyoffload.rtl import Feature, NativeQueue
from pyoffload_cuda._driver import Context, Driver, address_of, ffi, native
from pyoffload_cuda._module import CudaModule
from pyoffload_cuda._streams import Events, Stream

_LIMITS = {
    "LIBOMPTARGET_STACK_SIZE": "CU_LIMIT_STACK_SIZE",
    "LIBOMPTARGET_HEAP_SIZE": "CU_LIMIT_MALLOC_HEAP_SIZE",
}


def _byte_count(text: str) -> int:
    if not 0 <= int(text) < 1 << 63:
        raise ValueError
    return int(text)


class CudaBackend(rtl.GpuBackend):
    def __init__(self, driver: Driver, device: int) -> None:
        attribute = functools.partial(driver.attribute, device)
        self.dlpack_device = 2, device  # kDLCUDA
        if attribute("MANAGED_MEMORY"):
            self.features |= Feature.SHARED_MEMORY
        if attribute("PAGEABLE_MEMORY_ACCESS"):
            self.features |= Feature.UNIFIED_MEMORY
        self._most_group_memory = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        threads = attribute("MULTIPROCESSOR_COUNT") * attribute("MAX_THREADS_PER_MULTIPROCESSOR")
        # The defaults are those of LLVM's CUDA plugin, so that regions get the same geometry.
        traits = rtl.GpuTraits(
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
        self._events = Events(context)
        try:
            for name, limit in _LIMITS.items():
                if size := rtl.setting(name, _byte_count, 0, expected="a number of bytes"):
                    context.call("cuCtxSetLimit", getattr(driver.cu, limit), size)
            if not (gpu := native.gpu_open(os.fsencode(driver.path), address_of(context.handle))):
                raise OutOfMemoryError("there is no host memory to open the GPU")
        except BaseException:
            context.close()
            raise
        self._gpu = ffi.gc(gpu, native.gpu_close)
        ops = rtl.NativeOps(
            copy=address_of(native.gpu_copy),
            launch=address_of(native.gpu_launch),
            wait=address_of(native.gpu_wait),
            state=address_of(gpu),
            error=driver.error,
            launch_error=self._launch_error,
        )
        super().__init__(ops, traits)

    def close(self) -> None:
        try:
            self._events.close()
        finally:
            self._context.close()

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
        return self._owner(address) == self._context.device

    def pin(self, address: int, size: int) -> bool:
        if self._owner(address) is not None:  # Registering the driver's own memory is an error.
            return False
        cu, pointer = self._cu, ffi.cast("void *", address)
        pinned = cu.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
        flags = cu.CU_MEMHOSTREGISTER_PORTABLE
        return self._context.call("cuMemHostRegister_v2", pointer, size, flags, allow=pinned)

    def unpin(self, address: int) -> None:
        self._context.release("cuMemHostUnregister", ffi.cast("void *", address))

    def copy_peer(
        self, target: int, peer: rtl.Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        if not isinstance(peer, CudaBackend):
            return False
        ends = target, self._context.handle, source, peer._context.handle  # noqa: SLF001
        self._submit(queue, "cuMemcpyPeerAsync", *ends, size)
        return True

    def fill_words(
        self, target: int, value: int, width: int, count: int, queue: NativeQueue | None
    ) -> None:
        self._submit(queue, f"cuMemsetD{8 * width}Async", target, value, count)

    def load(self, image: rtl.Image) -> CudaModule:
        return CudaModule(self._context, image, self._most_group_memory)

    def create_queue(self) -> Stream:
        return Stream(self._context, self._gpu, self._events)

    def wrap_queue(self, handle: int) -> Stream:
        return Stream(self._context, self._gpu, self._events, handle)

    def _owner(self, address: int) -> int | None:
        """Return the GPU for which memory was allocated or pinned."""
        cu, ordinal = self._cu, ffi.new("int *")
        question = "cuPointerGetAttribute", ordinal, cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
        is_known = self._context.call(*question, allow=cu.CUDA_ERROR_INVALID_VALUE)
        return int(ordinal[0]) if is_known else None

    def _submit(self, queue: NativeQueue | None, function: str, *arguments: object) -> None:
        stream = ffi.cast("CUstream", queue.handle if queue else self._cu.CU_STREAM_PER_THREAD)
        self._context.call(function, *arguments, stream)
        if queue is None:
            self._context.call("cuStreamSynchronize", stream)

    def _launch_error(self, status: int, kernel: rtl.EntryPoint, launch: rtl.Launch) -> Exception:
        cu, error = self._cu, self._driver.error(status, f"the launch of {kernel.handle}")
        if status not in (cu.CUDA_ERROR_INVALID_VALUE, cu.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES):
            return error
        groups = f"({self.gpu_traits().largest_grid}, 65535, 65535)"
        return self.refusal(error.cause, kernel, launch, groups, self._most_group_memory)
