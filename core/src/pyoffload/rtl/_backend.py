"""The objects that do a device's work. They hold primitives; all policy is in the core."""

from __future__ import annotations

import enum
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pyoffload.errors import UnavailableError

if TYPE_CHECKING:
    from pyoffload._images.records import Image
    from pyoffload.rtl._gpu_backend import GpuTraits

MemoryKind = Literal["device", "host", "shared"]
Direction = Literal["to_device", "to_host", "on_device"]

Triple = tuple[int, int, int]

Convention = Literal["plain", "grid", "openmp"]
"""How a kernel is called.

plain: once, whatever the geometry. grid: once for each item of each group. openmp: the core
adds the implicit pointer where the compiler expects it and widens each scalar to 64 bits; a group
count or size of 0 leaves the choice to the backend.
"""


class Feature(enum.Flag):
    """What a backend offers beyond the required methods."""

    NONE = 0
    HOST_MEMORY = enum.auto()
    """`allocate` takes the kind "host"."""
    SHARED_MEMORY = enum.auto()
    """`allocate` takes the kind "shared"."""
    UNIFIED_MEMORY = enum.auto()
    """Kernels can use any host address, as `requires unified_shared_memory` demands."""
    VARIABLES = enum.auto()
    """`Module.symbol` finds an image's global variables."""
    FILL = enum.auto()
    PEER_COPY = enum.auto()
    LOCK = enum.auto()
    QUEUES = enum.auto()
    GROUP_MEMORY = enum.auto()
    """`launch` honours `Launch.group_memory`."""
    STRUCTS = enum.auto()
    """`launch` takes arguments of the type s: the bytes of a struct or a vector."""
    TIMESTAMPS = enum.auto()
    """Its queues have `timestamp`."""
    VIEWS = enum.auto()
    """It is a `StrictBackend` that has `view`."""


@dataclass(frozen=True)
class Parameter:
    """What is known of one kernel parameter."""

    kind: Literal["pointer", "int", "float", "struct", "word", "any"] | None = None
    """A word is a pointer or an integer. With "any", the image states the size alone."""
    size: int | None = None
    name: str = ""
    signed: bool | None = None
    """Of an integer. With None, a number may fit either reading."""
    element: str = ""
    """What a pointer points at, such as "float32" or, for either sign, "int64"."""


@dataclass(frozen=True, kw_only=True)
class KernelAttributes:
    """What a kernel needs of a device. None stands for what is not known."""

    largest_group: int | None = None
    """The most items that one group may have."""
    static_group_memory: int | None = None
    """The bytes of shared memory that it declares."""
    registers: int | None = None
    """For each item."""


@dataclass(frozen=True, kw_only=True)
class KernelDescription:
    """What an image states of one of its kernels."""

    signature: Sequence[Parameter] | None = None
    attributes: KernelAttributes = KernelAttributes()


@dataclass(frozen=True)
class EntryPoint:
    """A kernel of a loaded module. `handle` is the backend's own, and comes back in `launch`."""

    handle: Any
    convention: Convention
    signature: Sequence[Parameter] | None = None
    """All parameters, OpenMP's implicit one included, or None when they are unknown."""
    native: int = 0
    """What `NativeOps.launch` knows the kernel by. With 0, it goes to `Backend.launch`."""
    attributes: KernelAttributes = KernelAttributes()
    variables: Collection[str] | None = None
    """The names of the variables that it can reach, if the backend knows."""
    choose_grid: Callable[[int, int, Sequence[int], int], tuple[Triple, Triple]] | None = None
    """Only for a region in Intel's SPIR-V, which has no implicit pointer. See the manual."""


@dataclass(frozen=True)
class Symbol:
    """A variable or function of a loaded module. A function has size 0."""

    address: int
    size: int


@dataclass(slots=True)  # Not frozen, which would add to the cost of every launch.
class Launch:
    """The checked arguments and the geometry of one launch."""

    types: str
    """A `struct` code for each argument: P for a device address, s for bytes, or bBhHiIqQefd."""
    values: Sequence[Any]
    groups: tuple[int, int, int]
    group_size: tuple[int, int, int]
    group_memory: int = 0
    """The bytes of dynamic shared memory that each group gets."""
    trip_count: int = 0
    """The iterations of an OpenMP region's outer loop, or 0 if they are not known."""

    def packed(self) -> list[bytes]:
        """Return each argument's bytes."""
        pairs = zip(self.types, self.values, strict=True)
        return [bytes(value) if code == "s" else struct.pack(code, value) for code, value in pairs]


@dataclass(frozen=True, kw_only=True)
class NativeOps:
    """The addresses of C functions with which the core works without Python. See the manual."""

    copy: int = 0
    launch: int = 0
    wait: int = 0
    state: int = 0
    """The first argument of each."""
    error: Callable[[int], Exception] | None = None
    """Makes the error for a status other than 0."""
    launch_error: Callable[[int, EntryPoint, Launch], Exception] | None = None
    """Makes it for a launch from Python, given that launch's geometry."""


@dataclass(frozen=True)
class NativeCall:
    """The result of `prepare_copy` and `prepare_launch`, which the core does not call."""

    function: int
    frame: bytes
    offsets: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class PoolLimits:
    """How the core pools one kind of memory."""

    largest: int = 1 << 20
    """Larger requests go straight to the backend; 0 turns the pool off."""
    chunks_per_block: int = 1
    """How many requests of a size one backend allocation serves."""
    size: int = 256 << 20
    """The most idle bytes to keep."""
    smallest_block: int = 0
    """Smaller requests of a size share one backend allocation of this many bytes."""


class Module(ABC):
    """An image loaded on one device, with its own copy of the image's variables."""

    native_binary: bytes | None = None
    """What the driver compiled the image to, where it tells."""

    @abstractmethod
    def kernel(self, name: str) -> EntryPoint | None:
        """Return the kernel `name`, or None. The core asks once for each name."""

    def array_kernel(self, name: str) -> EntryPoint | None:
        """Like `kernel`, for a CPU's region whose one parameter is an array of pointers to the
        arguments. Its launches list the arguments as usual."""
        raise UnavailableError(
            f"{name} takes its arguments as an array, as clang 23's CPU code does, and this "
            "backend cannot pass one",
            remedy="update the plugin, or build with clang 22",
        )

    def describe_program(  # noqa: B027 (optional)
        self, number: int, count: int, functions: Mapping[int, str]
    ) -> None:
        """Learn that an OpenMP program knows the device as `number`, one of `count`.

        `functions` has, by host address, those that icx lets a kernel call through a pointer.
        """

    def symbol(self, name: str) -> Symbol | None:
        """Return the variable or function `name`, or None. See `Feature.VARIABLES`."""
        return None

    def names(self) -> Iterable[str]:
        """List what `symbol` can find. Needed only by a backend that has `gpu_traits`."""
        return ()

    @abstractmethod
    def close(self) -> None:
        """Run the image's destructors and unload it. None of its kernels is running."""


class NativeQueue(ABC):
    """A driver's in-order queue, made by `Backend.create_queue`. See `Feature.QUEUES`.

    The core calls it from one thread at a time, and keeps alive whatever the submitted work uses.
    """

    handle: int = 0
    """The driver's own stream, for `NativeOps` and `Queue.handle`."""

    @abstractmethod
    def test(self) -> bool:
        """Return, without blocking, whether all submitted work is done. Raise if any failed."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all submitted work and raise if any failed. Either way, end empty and usable."""

    @abstractmethod
    def serialize(self, earlier: NativeQueue) -> None:
        """Make later work here follow the present work of `earlier`, without blocking.

        `earlier` belongs to the same backend. It may be closed before this queue gets that far.
        If its work fails, this queue should skip its own, as it would after a failure here.
        """

    @abstractmethod
    def callback(self, done: Callable[[Exception | None], None]) -> None:
        """Call `done` on any thread once the work so far has ended, with its error or None.

        `done` is quick, never raises and never calls the backend, so later work need not wait
        for it. It need not be called after `test` or `synchronize` has raised.
        """

    @abstractmethod
    def close(self) -> None:
        """Destroy the queue, which is idle."""

    def timestamp(self) -> Callable[[], float] | None:
        """Mark the end of the work so far, or return None if the device has no clock.

        The core calls the result exactly once, after that work has ended or failed. It gives the
        seconds on a clock that all queues of this backend share, and releases the mark.
        See `Feature.TIMESTAMPS`.
        """
        return None


class Backend(ABC):
    """One open device.

    Methods are called from any thread, several at once, with arguments that the core has
    checked. Addresses are integers, and the core does arithmetic on them. With `queue=None`, which
    is all that a backend without `Feature.QUEUES` sees, a method returns when the work is done.
    A failure raises BackendError, or OutOfMemoryError when freeing memory might help.
    """

    features: Feature = Feature.NONE
    dlpack_device: tuple[int, int] | None = None
    """DLPack's type and number for the device's memory, if other libraries can use that."""

    @abstractmethod
    def allocate(self, size: int, kind: MemoryKind) -> int:
        """Return the address of `size` new bytes, aligned to at least 16."""

    @abstractmethod
    def free(self, address: int, kind: MemoryKind) -> None:
        """Release what `allocate` returned. No work is using it."""

    @abstractmethod
    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        """Copy `size` bytes, at least one, between ranges that do not overlap."""

    @abstractmethod
    def load(self, image: Image) -> Module:
        """Load an image that this device accepted, and run its constructors.

        Raise SymbolError if it imports what no loaded module exports. The core then loads the
        device's other registered images and tries once more.
        """

    @abstractmethod
    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        """Run a kernel of a module that this backend loaded."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Release the device. The core has already closed its queues, modules and memory."""

    def gpu_traits(self) -> GpuTraits | None:
        """Answer to have the core do what LLVM's OpenMP device runtime expects of the host."""
        return None

    def pool_limits(self, kind: MemoryKind) -> PoolLimits:
        """Say how the core should pool this kind of memory."""
        return PoolLimits()

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        """Repeat `pattern` over `size` bytes. See `Feature.FILL`.

        Return False for a pattern that the driver cannot take, and the core fills by copying.
        """
        raise NotImplementedError

    def copy_peer(
        self, target: int, peer: Backend, source: int, size: int, queue: NativeQueue | None
    ) -> bool:
        """Copy from the memory of `peer`, another device's backend. See `Feature.PEER_COPY`.

        Return False for a peer that is out of reach, and the core copies through the host.
        """
        raise NotImplementedError

    def lock(self, address: int, size: int) -> None:
        """Pin host memory that is not yet pinned. See `Feature.LOCK`."""
        raise NotImplementedError

    def unlock(self, address: int, size: int) -> None:
        """Undo one `lock` of the same range."""
        raise NotImplementedError

    def create_queue(self) -> NativeQueue:
        """Return a new queue. See `Feature.QUEUES`."""
        raise NotImplementedError

    def wrap_queue(self, handle: int) -> NativeQueue | None:
        """Return a queue on another library's stream, which its `close` leaves alive, or None."""
        return None

    def owns(self, address: int) -> bool:
        """Say whether another library's memory is this device's. Asked of CUDA devices alone."""
        return False

    def native_ops(self) -> NativeOps | None:
        """Return C functions that copy, launch and wait. A backend without is only slower."""
        return None

    def prepare_copy(
        self, target: int, source: int, size: int, direction: Direction
    ) -> NativeCall | None:
        """Never called. Define `native_ops` instead."""
        return None

    def prepare_launch(self, kernel: EntryPoint, launch: Launch) -> NativeCall | None:
        """Never called. Define `native_ops` instead."""
        return None
