"""Sets up the built-in `launch` of _device/launcher/launcher.h, and teaches it argument types."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyoffload._api import structures
from pyoffload._api.arguments import integer_range
from pyoffload._api.exports import DeviceMemory
from pyoffload._api.queue import Queue, state_of_queue
from pyoffload._device._bindings import ffi
from pyoffload._device.batch import pointer_to
from pyoffload._device.operation import Operation
from pyoffload._native.libraries import LAUNCHER, packaged_library
from pyoffload.rtl import Feature, Launch, Parameter

if TYPE_CHECKING:
    from pyoffload._device.modules import LoadedKernel

_MOST_PLANS = 16
"""C tries them in turn."""
_UNSTATED = Parameter()


def can_launch(kernel: LoadedKernel) -> bool:
    """An OpenMP region is owed more than its arguments, and the C relies on the GIL."""
    ops, entry = kernel.module.context.native_ops, kernel.entry
    is_native = ops and ops.launch and entry.native and entry.convention != "openmp"
    return bool(is_native) and "t" not in sys.abiflags


class Launcher:
    def __init__(self, kernel: LoadedKernel, method: Callable[..., None]) -> None:
        context = kernel.module.context
        assert context.native_ops
        self.name = kernel.name
        self._kernel = kernel
        self._ops = ops = context.native_ops
        self._plans: dict[tuple[object, ...], object] = {}
        objects = {
            "owner": self,
            "method": method,
            "context": context,
            "module": kernel.module,
            "mapped": context.table.by_object,
            "queue_type": Queue,
        }
        fields = {name: pointer_to(value) for name, value in objects.items()}
        self._native = native = ffi.new("struct launcher *", fields)
        native.engine = ffi.cast("void *", context.engine.pointer)
        native.launch, native.state = ffi.cast("void *", ops.launch), ffi.cast("void *", ops.state)
        native.kernel = kernel.entry.native
        native.takes_group_memory = Feature.GROUP_MEMORY in context.backend.features
        address = int(ffi.cast("uintptr_t", native))
        self.function: Callable[..., None] = _function_maker()((address, *objects.values()))

    def learn(self, arguments: Sequence[Any], codes: str, values: Sequence[Any]) -> None:
        """Let C take later calls with the types of these arguments, which passed the checks."""
        parameters = self._kernel.entry.signature or [_UNSTATED] * len(arguments)
        dtypes = list(map(_deciding_dtype, arguments, codes, parameters))
        marks = (d if code == "s" else id(d) for d, code in zip(dtypes, codes, strict=True))
        key = codes, *map(type, arguments), *marks
        if key in self._plans or len(self._plans) >= _MOST_PLANS:
            return
        slots = list(map(_slot, arguments, codes, parameters, dtypes))
        sizes = list(map(_size, values, codes))
        *starts, words = itertools.accumulate((max(-(-size // 8), 1) for size in sizes), initial=0)
        if not all(slots) or words > ffi.integer_const("LAUNCHER_MOST_WORDS"):
            self._plans.setdefault(key, dtypes)
            return
        for slot, start in zip(slots, starts, strict=True):
            slot["word"] = start
        parts = (
            ffi.new("struct slot[]", slots),
            ffi.new("uint32_t[]", sizes),
            ffi.new("char[]", codes.encode()),
        )
        plan = ffi.new("struct plan *", (self._native.plans, len(slots), words, *parts))
        kept = plan, parts, dtypes
        if self._plans.setdefault(key, kept) is kept:  # Else another thread was quicker.
            self._native.plans = plan

    def open_batch(self, queue: Queue) -> None:
        state_of_queue(queue).open_batch(self.name)

    def report(self, status: int, request: int, queue: Queue | None) -> None:
        """Raise the failure of a launch, now or in its turn on the queue."""
        error = self.error_of(status, ffi.cast("struct request *", request))
        if queue is None:
            raise error

        def fail(_native: object) -> None:
            raise error

        worker = state_of_queue(queue)
        worker.submit(Operation(worker, f"the launch of {self.name}", work=fail))

    def error_of(self, status: int, request: Any) -> Exception:
        if not self._ops.launch_error:
            return self._kernel.module.context.native_error(status)
        shape: Any = tuple(request.groups), tuple(request.group_size), request.group_memory
        return self._ops.launch_error(status, self._kernel.entry, Launch("", (), *shape))


def _deciding_dtype(argument: Any, code: str, parameter: Parameter) -> object:
    """Return an argument's dtype if that was checked too, and so must stay the same."""
    is_checked = structures.is_numpy_value(argument) if code == "s" else parameter.element
    return getattr(argument, "dtype", None) if is_checked else None


def _size(value: Any, code: str) -> int:
    return len(value) if code == "s" else struct.calcsize(code)


def _slot(argument: Any, code: str, parameter: Parameter, dtype: object) -> dict[str, Any]:
    """Describe a `struct slot`, or nothing for an argument that only Python can pack."""
    boxed = isinstance(argument, ctypes._SimpleCData)
    slot = {"type": pointer_to(type(argument)), "boxed": boxed}
    if dtype is not None:
        slot["dtype"] = pointer_to(dtype)
    if code in "se":
        if isinstance(argument, int | float | complex) and dtype is None:  # It has no bytes.
            return {}
        kind = "BYTES"
    elif code in "fd":
        kind = "FLOAT" if code == "f" else "DOUBLE"
    elif code != "P" or boxed:
        kind = "INTEGER"
        least, most = integer_range(8 * struct.calcsize(code), parameter.signed)
        slot.update(least=least, most=min(most, (1 << 63) - 1))
    elif argument is None:
        kind = "NULL"
    else:
        kind = "BUFFER" if isinstance(argument, DeviceMemory) else "MAPPED"
        if parameter.element and dtype is None and kind == "MAPPED":
            return {}  # Its type does not tell its elements'.
    return slot | {"kind": ffi.integer_const(f"SLOT_{kind}")}


@functools.cache
def _function_maker() -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
    return prototype(("launcher_function", ctypes.PyDLL(packaged_library(LAUNCHER))))
