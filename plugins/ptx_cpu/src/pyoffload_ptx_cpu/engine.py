"""A GPU in software: memory, modules of PTX, and kernels whose blocks run on all cores.

It needs no pyoffload runtime. Every method may be called from any thread.
"""

from __future__ import annotations

import functools
import math
import os
import time
from collections.abc import Callable, Sequence

from pyoffload.errors import (
    ArgumentError,
    ClosedError,
    OffloadError,
    OutOfMemoryError,
    SymbolError,
    UnavailableError,
)
from pyoffload.rtl import Elf, StrictBackend, Symbol, memory_at, setting
from pyoffload_ptx_cpu import _cache
from pyoffload_ptx_cpu._faults import AssertionFailure, Diagnosis, MisalignedAccess, bad_copy
from pyoffload_ptx_cpu._native import ffi, library
from pyoffload_ptx_cpu._ptx.images import texts_of
from pyoffload_ptx_cpu._ptx.program import Program
from pyoffload_ptx_cpu._ptx.records import Function, Variable, unsupported
from pyoffload_ptx_cpu._translation.layout import (
    RESERVED_SHARED,
    Site,
    most_threads,
    parameter_offsets,
)

__all__ = ["AssertionFailure", "Device", "Kernel", "MisalignedAccess", "Module"]

_LARGEST_GRID, _LARGEST_BLOCK = ((1 << 31) - 1, 65535, 65535), (1024, 1024, 64)
_MOST_SHARED = 227 << 10
_WAIT_MILLISECONDS = 20


def _worker_count(text: str) -> int:
    if not 1 <= int(text) <= 4096:
        raise ValueError(text)
    return int(text)


class Device:
    """With `checked`, a bad access is an error, and the host cannot use device addresses.

    `shared_memory` is the most that a block may have. `workers` defaults to the number of cores.
    """

    def __init__(
        self, *, checked: bool = True, shared_memory: int = 48 << 10, workers: int | None = None
    ) -> None:
        cores = len(os.sched_getaffinity(0))
        self.workers = workers or setting(
            "PYOFFLOAD_PTX_WORKERS", _worker_count, cores, expected="a count from 1 to 4096"
        )
        self.checked, self.shared_memory = checked, min(shared_memory, _MOST_SHARED)
        self._c = library()
        poison = int.from_bytes(StrictBackend.POISON, "little")
        self._handle = self._c.ptx_open(checked, self.workers, poison)
        if not self._handle:
            raise OutOfMemoryError("there is no memory to open a device")

    @property
    def handle(self) -> object:
        if not self._handle:
            raise ClosedError("the device is closed", remedy="open another")
        return self._handle

    def close(self) -> None:
        """Free all memory, that of modules and of kernels' `malloc` too. Nothing may be running."""
        handle, self._handle = self._handle, None
        if handle:
            self._c.ptx_close(handle)

    def allocate(self, size: int, *, host_visible: bool = False, alignment: int = 256) -> int:
        kind = self._c.PTX_HOST_VISIBLE if host_visible else self._c.PTX_DEVICE_MEMORY
        address: int = self._c.ptx_allocate(self.handle, min(size, 1 << 63), alignment, kind)
        if not address:
            raise OutOfMemoryError(f"there is no room for {size} bytes", remedy="free some memory")
        return address

    def free(self, address: int) -> None:
        if not self._c.ptx_free(self.handle, address, False):
            raise ArgumentError(f"{address:#x} is not the start of a live allocation")

    def narrow(self, address: int, padding: int) -> None:
        """Put the first `padding` bytes of an allocation out of bounds."""
        self._c.ptx_narrow(self.handle, address, padding)

    def host_address(self, address: int, size: int) -> int:
        """Return where the host can read and write `size` bytes of device memory."""
        if not self.checked:
            return address
        near = ffi.new("ptx_region *")
        self._c.ptx_find(self.handle, address, near)
        if near.freed or not near.begin <= address <= near.begin + near.size - size:
            raise bad_copy(address, size, near)
        return int(ffi.cast("uintptr_t", near.data)) + address - int(near.begin)

    def view(self, address: int, size: int) -> memoryview:
        return memory_at(self.host_address(address, size), size)

    def fill(self, address: int, pattern: bytes, size: int) -> None:
        data = ffi.cast("uint8_t *", self.host_address(address, size))
        self._c.ptx_fill(data, size, pattern, len(pattern))

    def load(self, image: bytes | memoryview) -> Module:
        """Load PTX, or a cubin that has kept its PTX. Kernels are compiled when asked for."""
        return Module(self, memoryview(image))


class Module:
    """An image with its own copy of its variables."""

    def __init__(self, device: Device, image: memoryview) -> None:
        self.device = device
        self.program = Program(texts_of(image))
        self.addresses: dict[Variable | Function, int] = {}
        self._cubin = bytes(image) if Elf.of(image) else None
        self._allocations: list[int] = []
        try:
            self._place()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.addresses.clear()
        while self._allocations:
            self.device.free(self._allocations.pop())

    def symbols(self) -> dict[str, Symbol]:
        """Return the variables, and with size 0 the functions."""
        return {
            item.name: Symbol(address, item.size if isinstance(item, Variable) else 0)
            for item, address in self.addresses.items()
            if self.program.find(item.name) is item
        }

    def kernel(self, name: str) -> Kernel | None:
        """Compile a kernel, or take it from the cache. What cannot be executed is refused here."""
        function = self.program.find(name)
        if not isinstance(function, Function) or not function.is_kernel:
            return None
        try:
            return Kernel(self, function)
        except OffloadError as error:
            error.cause = f"kernel {name}: {error.cause}"
            raise

    def source_of(self, site: Site) -> str:
        if site.source or self._cubin is None:
            return site.source
        from pyoffload_ptx_cpu._ptx.cubin_lines import source_line

        return source_line(self._cubin, site.function, site.line)

    def _place(self) -> None:
        device, definitions = self.device, self.program.definitions
        self._allocations.append(tokens := device.allocate(8 * len(definitions)))
        variables = []
        for place, item in enumerate(definitions):
            if isinstance(item, Function):
                self.addresses[item] = tokens + 8 * place
            elif item.type and item.space != "shared":
                alignment = max(item.alignment, 16)
                address = device.allocate(
                    item.size, host_visible=item.is_managed, alignment=alignment
                )
                self._allocations.append(address)
                self.addresses[item] = address
                variables.append(item)
        for variable in variables:
            data = device.view(self.addresses[variable], variable.size)
            device.fill(self.addresses[variable], b"\0", variable.size)
            data[: len(variable.initial)] = variable.initial
            for position, size, target, shift in variable.relocations:
                value = self._address_of(target.text, variable) + target.offset >> shift
                data[position : position + size] = (value % 256**size).to_bytes(size, "little")

    def _address_of(self, name: str, holder: Variable) -> int:
        found = self.program.unit_of[holder].scope.find(name)
        if isinstance(found, Variable | Function) and found in self.addresses:
            return self.addresses[found]
        if found in self.program.unit_of:
            raise unsupported(holder.line, f"the address of {name} in an initial value")
        raise SymbolError(
            f"PTX line {holder.line}: {holder.name} needs {name}, which the image does not define",
            remedy="link the device code whole: with -foffload-lto for OpenMP, and without -rdc",
        )


class Kernel:
    """`offsets` says where each of `parameters` goes in the bytes that `launch` takes."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.name, self.parameters = module, function.name, function.parameters
        *self.offsets, self.parameter_size = parameter_offsets(function)
        self._alignment = max((each.alignment for each in self.parameters), default=1)
        self.most_threads = most_threads(function)
        self._required = function.tuning.get("reqntid")
        self._code, self._description = _cache.compiled(
            module.program, function, checked=module.device.checked
        )
        self.shared_memory = sum(
            each.size for each in self._description.shared if each.name != RESERVED_SHARED.name
        )
        """Its static shared memory, in bytes."""
        if self._description.shared[-1].offset + _MOST_SHARED > library().PTX_SHARED_WINDOW:
            raise unsupported(function.line, "a kernel with so much shared memory")
        used = [module.program.definitions[place] for place in self._description.symbols]
        self.symbols = frozenset(item.name for item in used)
        """The variables that it can reach by name, and the functions whose addresses it takes."""
        self._addresses = ffi.new("uint64_t[]", [module.addresses[item] for item in used])

    def pack(self, arguments: Sequence[bytes]) -> bytes:
        """Lay out each argument's bytes for `launch`."""
        sizes, wanted = [len(each) for each in arguments], [each.size for each in self.parameters]
        if sizes != wanted:
            raise ArgumentError(
                f"{self.name} got arguments of {sizes} bytes", remedy=f"pass {wanted} bytes"
            )
        packed = bytearray(self.parameter_size)
        for offset, argument in zip(self.offsets, arguments, strict=True):
            packed[offset : offset + len(argument)] = argument
        return bytes(packed)

    def launch(
        self,
        parameters: bytes,
        grid: Sequence[int],
        block: Sequence[int],
        *,
        shared_memory: int = 0,
        time_limit: float | None = None,
    ) -> None:
        """Run the kernel and wait for it. After a KernelError the device is still usable."""
        grid, block = [*grid, 1, 1][:3], [*block, 1, 1][:3]
        self._check(parameters, grid, block, shared_memory)
        c, device, description = library(), self.module.device.handle, self._description
        spans = [each[1:] for each in description.shared]
        spans[-1] = spans[-1][0], shared_memory
        # The launch only points to these two.
        shared = ffi.new("ptx_span[]", spans)
        room = ffi.new("uint8_t[]", self.parameter_size + self._alignment)
        buffer = room + -int(ffi.cast("uintptr_t", room)) % self._alignment
        ffi.memmove(buffer, parameters, self.parameter_size)
        fields = {
            "code": ffi.cast("void *", self._code),
            "waits": description.waits,
            "grid": grid,
            "block": block,
            "frame_size": description.frame_size,
            "local_size": description.local_size,
            "local_alignment": description.local_alignment,
            "sites": len(description.sites),
            "parameters": buffer,
            "parameter_size": self.parameter_size,
            "symbols": self._addresses,
            "shared": shared,
            "shared_count": len(spans),
        }
        launch = ffi.new("ptx_launch *", fields)
        try:
            if error := c.ptx_start(device, launch):
                raise UnavailableError(
                    f"cannot start a thread: {os.strerror(error)}", remedy="raise ulimit -u or -v"
                )
            finished = _wait(functools.partial(c.ptx_wait, device, launch), time_limit)
        finally:
            c.ptx_finish(device, launch)
        if launch.fault.cause or not finished:
            variables = {address: item.name for item, address in self.module.addresses.items()}
            diagnosis = Diagnosis(launch.fault, description, variables, self.module.source_of)
            raise diagnosis.error(time_limit)

    def _check(self, parameters: bytes, grid: list[int], block: list[int], dynamic: int) -> None:
        if not self.module.addresses:
            raise ClosedError(f"the module of {self.name} is closed", remedy="load it again")
        if len(parameters) != self.parameter_size:
            raise ArgumentError(
                f"{self.name} takes {self.parameter_size} bytes of arguments, not {len(parameters)}"
            )
        for what, shape, largest in ("grid", grid, _LARGEST_GRID), ("block", block, _LARGEST_BLOCK):
            if not all(0 < size <= most for size, most in zip(shape, largest, strict=True)):
                raise ArgumentError(
                    f"{self.name} cannot have a {what} of {tuple(shape)}",
                    remedy=f"stay within {largest}",
                )
        if self._required and block != [*self._required, 1, 1][:3]:
            raise ArgumentError(
                f"{self.name} cannot have a block of {tuple(block)}",
                remedy=f"launch it with exactly {self._required} threads",
            )
        if math.prod(block) > self.most_threads:
            raise ArgumentError(
                f"{self.name} cannot have {math.prod(block)} threads in a block",
                remedy=f"use at most {self.most_threads}",
            )
        if not 0 <= dynamic <= self.module.device.shared_memory - self.shared_memory:
            raise ArgumentError(
                f"{self.name} asks for {self.shared_memory} static and {dynamic} dynamic bytes of "
                "shared memory",
                remedy=f"use at most {self.module.device.shared_memory} in all",
            )


def _wait(wait: Callable[[int], int], time_limit: float | None) -> bool:
    """Wait in slices, so that Ctrl-C works. Time in the queue does not count against the limit."""
    c, start = library(), time.monotonic()
    while (progress := wait(_WAIT_MILLISECONDS)) != c.PTX_FINISHED:
        if progress == c.PTX_QUEUED:
            start = time.monotonic()
        elif time_limit is not None and time.monotonic() - start > time_limit:
            return False
    return True
