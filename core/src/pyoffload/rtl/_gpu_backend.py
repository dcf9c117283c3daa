"""The half of a backend that is the same for every GPU driver with streams."""

from __future__ import annotations

import functools
import itertools
import struct
import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyoffload._native.ffi import address_of, ffi
from pyoffload.errors import ArgumentError, BackendError
from pyoffload.rtl._backend import (
    Backend,
    Direction,
    EntryPoint,
    Feature,
    Launch,
    MemoryKind,
    NativeOps,
    NativeQueue,
    PoolLimits,
)

_DIRECTIONS = {"to_device": 0, "to_host": 1, "on_device": 2}
_LAUNCH = "Q6I6Q"
"""`struct launch` of the manual."""


@dataclass(frozen=True, kw_only=True)
class GpuTraits:
    """What the core must know of a GPU to serve the OpenMP images that clang builds for it."""

    warp_size: int
    resident_warps: int
    """How many the whole device can run at once."""
    default_groups: int
    default_group_size: int
    largest_grid: int = (1 << 31) - 1
    clock_rate: int = 10**9
    """The ticks in a second of the clock that the image reads."""
    heap_size: int = 0
    """The bytes for `malloc` in an image that has no heap of its own and none from the driver."""
    constructor: str = ""
    """The kernel that runs an image's constructors, unless the driver does that."""
    destructor: str = ""


class GpuBackend(Backend):
    """Copies and launches through its native ops, so that a backend writes each only once."""

    features = (
        Feature.HOST_MEMORY
        | Feature.VARIABLES
        | Feature.FILL
        | Feature.PEER_COPY
        | Feature.LOCK
        | Feature.QUEUES
        | Feature.GROUP_MEMORY
        | Feature.STRUCTS
        | Feature.TIMESTAMPS
    )

    def __init__(self, ops: NativeOps, traits: GpuTraits) -> None:
        self._ops, self._traits = ops, traits
        self._pinned: set[int] = set()
        word = "uintptr_t"
        self._copy = ffi.cast(f"int(*)({word}, {word}, {word}, {word}, size_t, int)", ops.copy)
        self._launch = ffi.cast(f"int(*)({word}, {word}, void *)", ops.launch)

    @abstractmethod
    def fill_words(
        self, target: int, value: int, width: int, count: int, queue: NativeQueue | None
    ) -> None:
        """Store `count` aligned words of 1, 2 or 4 bytes."""

    @abstractmethod
    def pin(self, address: int, size: int) -> bool:
        """Pin host memory, or return False if another device or library already has."""

    @abstractmethod
    def unpin(self, address: int) -> None:
        """Undo a `pin` that returned True."""

    def native_ops(self) -> NativeOps:
        return self._ops

    def gpu_traits(self) -> GpuTraits:
        return self._traits

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        return PoolLimits(largest=32 << 20)  # Freeing waits for the whole GPU.

    def lock(self, address: int, size: int) -> None:
        if self.pin(address, size):
            self._pinned.add(address)

    def unlock(self, address: int, size: int) -> None:
        if address in self._pinned:
            self._pinned.remove(address)
            self.unpin(address)

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        for width in (1, 2, 4):
            unit = pattern[:width]
            if unit * (len(pattern) // width) == pattern and target % width == 0:
                value = int.from_bytes(unit, sys.byteorder)
                self.fill_words(target, value, width, size // width, queue)
                return True
        return False

    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        state, stream = self._ops.state, queue.handle if queue else 0
        if status := self._copy(state, stream, target, source, size, _DIRECTIONS[direction]):
            raise self._error(status)

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        ops, packed = self._ops, _packed(kernel, launch)
        if status := self._launch(ops.state, queue.handle if queue else 0, packed):
            raise (
                ops.launch_error(status, kernel, launch)
                if ops.launch_error
                else self._error(status)
            )

    def refusal(
        self, cause: str, kernel: EntryPoint, launch: Launch, groups: str, group_memory: int
    ) -> ArgumentError:
        """Word a launch that exceeds the most `groups` or the GPU's bytes of `group_memory`."""
        dynamic = group_memory - (kernel.attributes.static_group_memory or 0)
        return ArgumentError(
            f"{cause}, for {launch.groups} groups of {launch.group_size} with "
            f"{launch.group_memory} bytes of group memory",
            remedy=f"it takes up to {groups} groups of {kernel.attributes.largest_group} items, "
            f"with {dynamic} bytes",
        )

    def _error(self, status: int) -> Exception:
        error = self._ops.error
        return error(status) if error else BackendError(f"the driver returned {status}")


class _Layout(NamedTuple):
    """A `struct launch`, followed by the three arrays that it points to and by the arguments."""

    whole: struct.Struct
    offsets: tuple[int, ...]
    """What each pointer points to: those in the struct, and then those to the arguments."""
    constants: tuple[Any, ...]


def _packed(kernel: EntryPoint, launch: Launch) -> Any:
    types, values = launch.types, launch.values
    structs = (len(value) for code, value in zip(types, values, strict=True) if code == "s")
    whole, offsets, constants = _layout(types, tuple(structs) if "s" in types else ())
    memory = ffi.new("char[]", whole.size)
    pointers = map(address_of(memory).__add__, offsets)
    shape = *launch.groups, *launch.group_size, launch.group_memory, launch.trip_count
    whole.pack_into(
        ffi.buffer(memory), 0, kernel.native, *shape, len(types), *pointers, *constants, *values
    )
    return memory


@functools.lru_cache(maxsize=1024)
def _layout(types: str, struct_sizes: tuple[int, ...]) -> _Layout:
    structs, count = iter(struct_sizes), len(types)
    codes = [f"{next(structs)}s" if code == "s" else code for code in types.replace("P", "Q")]
    parts = [_LAUNCH, f"{count}Q", f"{count}I", f"{count + 1}s", *codes]
    sizes = [struct.calcsize(f"={part}") for part in parts]
    text = "".join(f"{part}{-size % 8}x" for part, size in zip(parts, sizes, strict=True))
    ends = tuple(itertools.accumulate(size + -size % 8 for size in sizes))
    return _Layout(struct.Struct(f"={text}"), ends[:-1], (*sizes[4:], types.encode()))
