"""What the host owes an OpenMP image that clang built for a GPU, whatever its vendor.

The layouts and the choice of geometry are those of LLVM's offload runtime, which the device runtime
inside the image expects. A backend gets only a grid and bytes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
import struct
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyoffload._engine.engine import Region, choose_geometry
from pyoffload._environment import setting
from pyoffload._images.payloads import REGION_PREFIX
from pyoffload._native.abis import USE_A_KNOWN_COMPILER, Abi
from pyoffload._native.ffi import address_of, ffi
from pyoffload._text import byte_size
from pyoffload.errors import (
    ArgumentError,
    KernelError,
    OutOfMemoryError,
    SymbolError,
    UnavailableError,
)
from pyoffload.rtl import Launch

if TYPE_CHECKING:
    from pyoffload.rtl import Backend, EntryPoint, GpuTraits, Module, NativeQueue

_DEVICE_ENVIRONMENT = struct.Struct("<4I4Q")
_SHORT_DEVICE_ENVIRONMENT = struct.Struct("<4I")
_KERNEL_ENVIRONMENT = struct.Struct("<2xBx6i20x")
_LAUNCH_ENVIRONMENT = struct.Struct("<8xQ")
_OTHER_COMPILERS = {40: "clang 23 or later"}
"""By the size of a kernel's environment."""
_BARE = 0
_LARGEST_GROUP = 1024
_HEAP, _HEAP_SIZE = "__omp_rtl_device_memory_pool", "LIBOMPTARGET_HEAP_SIZE"
_RPC_CLIENT = "__llvm_rpc_client"


class KernelEnvironment(NamedTuple):
    mode: int = _BARE
    least_threads: int = 0
    most_threads: int = 0
    least_teams: int = 0
    most_teams: int = 0
    record_size: int = 0
    """Of a reduction across teams, which has `records` of them."""
    records: int = 0


class Limits(NamedTuple):
    teams: int
    threads: int


def geometry(
    launch: Launch, kernel: KernelEnvironment, traits: GpuTraits, limits: Limits
) -> tuple[int, int]:
    """Return the teams and the threads, where `launch` has the clauses' values or zeros."""
    region = _region(kernel, traits, limits)
    return choose_geometry(region, launch.groups[0], launch.group_size[0], launch.trip_count)


def _region(kernel: KernelEnvironment, traits: GpuTraits, limits: Limits) -> Region:
    most = min(limits.threads, kernel.most_threads if kernel.most_threads > 0 else _LARGEST_GROUP)
    return Region(
        warp_size=traits.warp_size,
        mode=kernel.mode,
        default_teams=traits.default_groups,
        default_threads=max(traits.default_group_size, kernel.least_threads),
        most_teams=min(limits.teams, (1 << 32) - 1),
        most_threads=most,
        reduction_size=max(kernel.record_size, 0) * max(kernel.records, 0),
    )


class OpenMpImage:
    """One loaded image. All its methods run while the core keeps the module alive."""

    def __init__(self, backend: Backend, module: Module, traits: GpuTraits, abi: Abi) -> None:
        self._has_only_modes = abi.gpu_kernels == "mode"
        self._backend, self._module, self._traits = backend, module, traits
        self._table = self._heap = 0
        self._constructed = False
        self._regions: dict[str, tuple[EntryPoint, KernelEnvironment, Limits]] = {}

    def start(self, number: int, count: int) -> None:
        self.describe_device(number, count, ())
        self._give_heap()
        self._run_array("init", self._traits.constructor)
        self._constructed = True

    def close(self) -> None:
        try:
            if self._constructed:
                self._run_array("fini", self._traits.destructor)
        finally:
            heap, self._heap = self._heap, 0
            self._replace_table(0)
            if heap:
                self._backend.free(heap, "device")

    def describe_device(
        self, number: int, count: int, indirect: Iterable[tuple[int, str, int]]
    ) -> None:
        """Write the device environment.

        `indirect` has the host address of each function that may be called through a pointer and of
        each slot of a vtable, the variable that holds its address on the device, and its offset.
        """
        symbol = self._module.symbol("__omp_rtl_device_environment")
        symbol = symbol or self._module.symbol("omptarget_device_environment")
        if symbol is None:  # Nothing in the image reads it.
            return
        if self._has_only_modes:
            _check_size("device environment", symbol.size, _SHORT_DEVICE_ENVIRONMENT.size, {})
            self._write(symbol.address, _SHORT_DEVICE_ENVIRONMENT.pack(0, count, number, 0))
            return
        _check_size("device environment", symbol.size, _DEVICE_ENVIRONMENT.size, {})
        pairs, traits = sorted(indirect), self._traits
        names = {name for _, name, _ in pairs}
        starts = {n: int.from_bytes(self._read(self._address(n), 8), "little") for n in names}
        table = b"".join(struct.pack("<2Q", at, starts[name] + by) for at, name, by in pairs)
        self._replace_table(self._backend.allocate(len(table), "device") if table else 0)
        if table:
            self._write(self._table, table)
        fields = traits.clock_rate, self._table, len(pairs), traits.resident_warps
        self._write(symbol.address, _DEVICE_ENVIRONMENT.pack(0, count, number, 0, *fields))

    def adopt(self, name: str, entry: EntryPoint) -> EntryPoint:
        """Return a kernel as the rest of the core should see it."""
        if not name.startswith(REGION_PREFIX):
            return entry
        self._refuse_rpc(name, entry)
        environment = KernelEnvironment()
        if symbol := self._module.symbol(f"{name}_kernel_environment"):
            size = _KERNEL_ENVIRONMENT.size
            _check_size("kernel environment", symbol.size, size, _OTHER_COMPILERS)
            fields = _KERNEL_ENVIRONMENT.unpack(self._read(symbol.address, size))
            environment = KernelEnvironment(*fields)
        elif self._has_only_modes:
            environment = KernelEnvironment(self._read(self._address(f"{name}_exec_mode"), 1)[0])
        limits = Limits(
            min(self._traits.largest_grid, _limit("OMP_NUM_TEAMS")),
            min(entry.attributes.largest_group or _LARGEST_GROUP, _limit("OMP_TEAMS_THREAD_LIMIT")),
        )
        self._regions[name] = entry, environment, limits
        return dataclasses.replace(entry, convention="openmp")

    def region(self, name: str) -> Region:
        """Return what the engine needs to do the work of `settle` and `launch` by itself."""
        if name not in self._regions:
            return Region()
        _, environment, limits = self._regions[name]
        return _region(environment, self._traits, limits)

    def settle(self, name: str, launch: Launch) -> Launch:
        """Return the launch with the geometry that it will have."""
        if name not in self._regions:
            return launch
        _, environment, limits = self._regions[name]
        if environment.mode == _BARE:
            teams, threads = launch.groups[0] or 1, launch.group_size[0] or 1
            groups, size = (teams, *launch.groups[1:]), (threads, *launch.group_size[1:])
        elif launch.groups[1:] != (1, 1) or launch.group_size[1:] != (1, 1):
            raise ArgumentError(
                f"{name} is a target region, whose teams and threads have one dimension",
                remedy="pass one number for each, or compile the region with ompx_bare",
            )
        else:
            teams, threads = geometry(launch, environment, self._traits, limits)
            groups, size = (teams, 1, 1), (threads, 1, 1)
        return dataclasses.replace(launch, groups=groups, group_size=size)

    def launch(
        self, name: str, entry: EntryPoint, launch: Launch, stream: NativeQueue | None
    ) -> None:
        """Run a settled launch, with the buffer that a reduction across teams needs."""
        entry, environment, _ = self._regions.get(name, (entry, KernelEnvironment(), None))
        if environment.record_size <= 0 or environment.records <= 0:
            self._backend.launch(entry, launch, stream)
            return
        head = 256  # The launch environment, and then the records, aligned for any type.
        with self._scratch(head + environment.record_size * environment.records) as address:
            self._write(address, _LAUNCH_ENVIRONMENT.pack(address + head))
            launch = dataclasses.replace(launch, values=[address, *launch.values[1:]])
            self._backend.launch(entry, launch, stream)
            if stream:  # The buffer must outlive the kernel.
                stream.synchronize()

    def _give_heap(self) -> None:
        """Before clang 22, `malloc` takes memory from a range that the host must supply."""
        if not (self._traits.heap_size and (pool := self._module.symbol(_HEAP))):
            return
        size = setting(_HEAP_SIZE, _positive, self._traits.heap_size, expected="a number of bytes")
        try:
            self._heap = self._backend.allocate(size, "device")
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"the GPU has no room for the image's heap of {byte_size(size)}",
                remedy=f"set {_HEAP_SIZE} to fewer bytes",
            ) from None
        self._write(pool.address, struct.pack("<2Q", self._heap, size))

    def _refuse_rpc(self, name: str, entry: EntryPoint) -> None:
        """The client is in many images that never use it, so its mere presence says nothing."""
        if entry.variables is not None:
            needs_it = _RPC_CLIENT in entry.variables
        else:
            has_client = self._module.symbol(_RPC_CLIENT)
            needs_it = bool(has_client) and any("__llvm_libc" in n for n in self._module.names())
        if needs_it:
            raise UnavailableError(
                f"{name} calls the host through LLVM's RPC ({_RPC_CLIENT}), which is not served",
                remedy="build without LLVM's GPU libc, and do not call __llvm_omp_host_call",
            )

    def _run_array(self, kind: str, runner: str) -> None:
        """Run the constructors or the destructors, from an array in order of priority."""
        if not runner or (entry := self._module.kernel(runner)) is None:
            return
        pattern = re.compile(rf"__{kind}_array_object_.*_([0-9]{{1,9}})")
        listed = filter(None, map(pattern.fullmatch, self._module.names()))
        in_order = sorted(listed, key=lambda found: int(found[1]))
        functions = b"".join(self._read(self._address(found[0]), 8) for found in in_order)
        with self._scratch(len(functions) or 8) as start:
            if functions:  # Where the linker makes the array, there are none.
                self._write(start, functions)
                for end, address in ("start", start), ("end", start + len(functions)):
                    self._write(self._address(f"__{kind}_array_{end}"), struct.pack("<Q", address))
            try:
                self._backend.launch(entry, Launch("", (), (1, 1, 1), (1, 1, 1)), None)
            except KernelError as error:
                what = "constructor" if kind == "init" else "destructor"
                error.cause = f"a {what} of the image failed: {error.cause}"
                raise

    def _address(self, name: str) -> int:
        if symbol := self._module.symbol(name):
            return symbol.address
        raise SymbolError(f"the image lacks {name}", remedy=USE_A_KNOWN_COMPILER)

    def _replace_table(self, address: int) -> None:
        old, self._table = self._table, address
        if old:
            self._backend.free(old, "device")

    @contextlib.contextmanager
    def _scratch(self, size: int) -> Iterator[int]:
        address = self._backend.allocate(size, "device")
        try:
            yield address
        finally:
            self._backend.free(address, "device")

    def _read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self._backend.copy(address_of(ffi.from_buffer(data)), address, size, "to_host", None)
        return data

    def _write(self, address: int, data: bytes) -> None:
        self._backend.copy(address, address_of(ffi.from_buffer(data)), len(data), "to_device", None)


def _check_size(what: str, size: int, expected: int, compilers: dict[int, str]) -> None:
    if size != expected:
        raise UnavailableError(
            f"the image is from {compilers.get(size, 'an unknown compiler')}, which is not "
            f"supported: its {what} has {size} bytes, not {expected}",
            remedy=USE_A_KNOWN_COMPILER,
        )


def _limit(variable: str) -> int:
    return setting(variable, _positive, 1 << 32, expected="a positive number")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
