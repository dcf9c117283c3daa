"""An OpenCL device. Shared virtual memory (SVM) gives the core the addresses that it needs."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterator

import pyopencl as cl

from pyoffload import rtl
from pyoffload.errors import BackendError, OutOfMemoryError, UnavailableError

INIT = rtl.DebugCategory("opencl", "Init")
COMPLETE = cl.command_execution_status.COMPLETE


def find_devices() -> list[rtl.DeviceInfo]:
    found, platforms = [], []
    with contextlib.suppress(cl.Error):  # Having no driver is an error to OpenCL.
        platforms = cl.get_platforms()
    for platform in platforms:
        try:
            devices = platform.get_devices()
            found += [describe(d) for d in devices if d.svm_capabilities and spirv_versions(d)]
        except cl.Error as error:  # A driver for OpenCL 1.2 cannot even be asked.
            INIT.log(f"skipping {platform.name}: {error}")
    if not found:
        raise UnavailableError(
            "no OpenCL device has both SPIR-V and shared virtual memory",
            remedy="install a driver with both, such as conda-forge's pocl",
        )
    return found


def spirv_versions(device: cl.Device) -> str:
    return " ".join(re.findall(r"SPIR-V_([\d.]+)", str(device.il_version)))


def describe(device: cl.Device) -> rtl.DeviceInfo:
    return rtl.DeviceInfo(
        arch="opencl",
        name=device.name.strip(),
        kind="cpu" if device.type & cl.device_type.CPU else "gpu",
        properties={"spirv": spirv_versions(device), "memory": device.global_mem_size},
        open=lambda options: Backend(device),
        compile_with="--target=spirv64",
    )


@contextlib.contextmanager
def driver_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise BackendError(str(error)) from error


def failure(status: int) -> BackendError | None:
    return BackendError(f"a command failed with status {status}") if status < 0 else None


def svm(address: int, size: int = 1) -> cl.SVMPointer:
    """pyopencl takes an address as a buffer, whose bytes it does not touch."""
    return cl.SVM(rtl.memory_at(address, size))


class Queue(rtl.NativeQueue):
    @driver_errors()
    def __init__(self, context: cl.Context) -> None:
        self.commands = cl.CommandQueue(context)
        self.submitted(cl.enqueue_marker(self.commands))

    def submitted(self, event: cl.Event) -> None:
        self.last = event  # The queue is in order, so its last command ends last.
        self.commands.flush()

    @driver_errors()
    def test(self) -> bool:
        if error := failure(status := self.last.command_execution_status):
            raise error
        return bool(status == COMPLETE)

    @driver_errors()
    def synchronize(self) -> None:
        try:
            self.last.wait()
        except cl.Error:
            self.submitted(cl.enqueue_marker(self.commands))  # Report a failure only once.
            raise

    @driver_errors()
    def serialize(self, earlier: rtl.NativeQueue) -> None:
        assert isinstance(earlier, Queue)
        self.submitted(cl.enqueue_barrier(self.commands, wait_for=[earlier.last]))

    @driver_errors()
    def callback(self, done: Callable[[Exception | None], None]) -> None:
        self.last.set_callback(COMPLETE, lambda status: done(failure(status)))

    def close(self) -> None:
        del self.commands, self.last  # pyopencl releases an object with its last reference.


class Module(rtl.Module):
    @driver_errors()
    def __init__(self, context: cl.Context, image: rtl.Image) -> None:
        self.program = cl.Program(context, bytes(image.data)).build()

    @driver_errors()
    def kernel(self, name: str) -> rtl.EntryPoint | None:
        if name not in self.program.get_info(cl.program_info.KERNEL_NAMES).split(";"):
            return None
        kernel = cl.Kernel(self.program, name)
        convention: rtl.Convention = "openmp" if name.startswith("__omp_offloading_") else "grid"
        return rtl.EntryPoint(kernel, convention, [rtl.Parameter()] * kernel.num_args)

    def close(self) -> None:
        del self.program


class Backend(rtl.Backend):
    features = rtl.Feature.QUEUES

    @driver_errors()
    def __init__(self, device: cl.Device) -> None:
        self.context = cl.Context([device])
        self.allocations: dict[int, cl.SVMAllocation] = {}
        self.launching = threading.Lock()  # A kernel object holds its arguments.

    def allocate(self, size: int, kind: rtl.MemoryKind) -> int:
        try:
            memory = cl.SVMAllocation(self.context, size, 128, cl.svm_mem_flags.READ_WRITE)
        except cl.Error as error:
            raise OutOfMemoryError(str(error)) from error
        self.allocations[memory.svm_ptr] = memory
        return memory.svm_ptr

    def free(self, address: int, kind: rtl.MemoryKind) -> None:
        self.allocations.pop(address).release()

    def copy(
        self,
        target: int,
        source: int,
        size: int,
        direction: rtl.Direction,
        queue: rtl.NativeQueue | None,
    ) -> None:
        with self.submitting(queue) as to:
            ends = svm(target, size), svm(source, size)
            to.submitted(cl.enqueue_copy(to.commands, *ends, is_blocking=False))

    def load(self, image: rtl.Image) -> Module:
        return Module(self.context, image)

    def launch(
        self, kernel: rtl.EntryPoint, launch: rtl.Launch, queue: rtl.NativeQueue | None
    ) -> None:
        size = tuple(items or 1 for items in launch.group_size)  # OpenMP may leave them to us.
        total = tuple((count or 1) * n for count, n in zip(launch.groups, size, strict=True))
        with self.submitting(queue) as to, self.launching:
            for index, packed in enumerate(launch.packed()):
                if launch.types[index] != "P":
                    kernel.handle.set_arg(index, packed)
                else:
                    address = int(launch.values[index])
                    kernel.handle.set_arg(index, svm(address) if address else None)
            to.submitted(cl.enqueue_nd_range_kernel(to.commands, kernel.handle, total, size))

    def create_queue(self) -> Queue:
        return Queue(self.context)

    def close(self) -> None:
        del self.context

    @contextlib.contextmanager
    def submitting(self, queue: rtl.NativeQueue | None) -> Iterator[Queue]:
        """Yield where to enqueue work and, if the core gave no queue, wait for it."""
        # Work without a queue gets one of its own, so that no thread waits for another's.
        chosen = queue if isinstance(queue, Queue) else Queue(self.context)
        with driver_errors():
            yield chosen
        if queue is None:
            chosen.synchronize()
