"""Python's side of the shadow memory in native/, which knows who has each mapped byte's value."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
from typing import TYPE_CHECKING, Any

from pyoffload._native.libraries import KERNEL_HOOKS, SHADOW, packaged_library
from pyoffload._native.loader import open_packaged
from pyoffload._native.standin import report_bug
from pyoffload._observers._bindings import ffi
from pyoffload.errors import BackendError, OffloadError
from pyoffload.rtl import Backend, Feature, StrictBackend

if TYPE_CHECKING:
    from pyoffload._observers.findings import Findings
    from pyoffload._observers.sections import Mapped

__all__ = ["DeviceShadow", "ffi", "library", "report_findings"]

_HOOKS_NAME = b"pyoffload_access_hooks_1\0"
_MOST_DEVICES = 0xFFFF
_REGIONS_AT_ONCE = 64

_numbers, _label_ids = itertools.count(), itertools.count(1)
_devices: dict[int, DeviceShadow] = {}
_labels: dict[int, tuple[DeviceShadow, Mapped]] = {}
"""Each label's device, and its newest mapping."""
_reporting = threading.RLock()


class DeviceShadow:
    """One device's part of the process's shadow."""

    def __init__(self, backend: Backend, findings: Findings) -> None:
        self.backend = backend
        self._strict = backend if isinstance(backend, StrictBackend) else None
        self._viewer = self._strict if Feature.VIEWS in backend.features else None
        self.findings = findings
        self.sees_kernels = False
        self._number = next(_numbers) % _MOST_DEVICES + 1
        self._labels: dict[tuple[object, ...], int] = {}
        self._tracked: dict[Any, Mapped] = {}
        self._lock = threading.RLock()
        """Keeps a region from ending while another thread's launch looks at it."""
        if error := library().shadow_open(
            _CALLBACKS, int.from_bytes(StrictBackend.POISON, "little")
        ):
            raise BackendError(
                f"cannot reserve a strict device's shadow memory: {os.strerror(error)}",
                remedy="lift ulimit -v and ulimit -n, or turn strict mode off",
            )
        _devices[self._number] = self

    def prepare_for(self, image: bytes | memoryview) -> None:
        """Give the device the hooks that an instrumented image looks for as it loads."""
        if self.sees_kernels or not self._strict or _HOOKS_NAME not in bytes(image):
            return
        settings, lib = ffi.new("struct shadow_settings *"), library()
        if not lib.shadow_share(self._number, settings):
            raise BackendError(
                "the program has closed the file of a strict device's shadow memory",
                remedy="load its instrumented libraries before it closes unknown descriptors",
            )
        hooks, data = packaged_library(KERNEL_HOOKS), bytes(ffi.buffer(settings))
        self.sees_kernels = self._strict.watch_accesses(hooks, data, lib.shadow_saw_overrun)

    def label(self, mapped: Mapped, use: str = "") -> int:
        """Return the number that stands for the mappings of one variable at one place."""
        key = mapped.section.name, mapped.section.location, use
        if (label := self._labels.get(key)) is None:
            label = self._labels.setdefault(key, next(_label_ids))
        _labels[label] = self, mapped
        return label

    def track(self, mapped: Mapped, origin: str, *, is_too_long: bool = False) -> None:
        """`origin` is a member of `enum shadow_origin`."""
        section = mapped.section
        begin, size, lib = section.host.start, len(section.host), library()
        address = begin + section.offset
        fields = self._number, self.label(mapped), getattr(lib, f"SHADOW_{origin}"), section.base
        view = self.view(address, size)
        mapping = ffi.new(
            "struct shadow_mapping *", (*fields, begin, address, size, view, is_too_long)
        )
        if not (region := lib.shadow_track(mapping)):
            raise MemoryError("the shadow memory of the strict devices is full")
        mapped.region = region
        self._tracked[region] = mapped

    def view(self, address: int, size: int) -> int:
        """Return where this process can read live device memory, or 0."""
        return (self._viewer and self._viewer.view(address, size)) or 0

    def at(self, address: int) -> Mapped | None:
        """Return the mapping that holds a device address."""
        return self._tracked.get(library().shadow_region_at(self._number, address))

    def mappings(self) -> list[Mapped]:
        return list(self._tracked.values())

    def unmapped(self, mapped: Mapped) -> None:
        with self._lock:
            if mapped.region:
                library().shadow_unmapped(mapped.region)

    def untrack(self, mapped: Mapped, *, may_be_read: bool) -> None:
        with self._lock:
            if self._tracked.pop(region := mapped.region, None):
                mapped.region = None
                library().shadow_untrack(region, may_be_read)

    def first_result(self, mapped: Mapped) -> int:
        """Return the host address of the first byte that the device has changed, or 0."""
        with self._lock:
            return library().shadow_first_result(mapped.region) if mapped.region else 0

    def before_launch(self) -> None:
        if not (lib := library()).shadow_sees_host():
            return
        regions = ffi.new("struct shadow_region *[]", _REGIONS_AT_ONCE)
        with self._lock:
            count = _REGIONS_AT_ONCE
            while count == _REGIONS_AT_ONCE:
                count = lib.shadow_list_written(self._number, regions, _REGIONS_AT_ONCE)
                for region in regions[0:count]:
                    lib.shadow_settle(region)

    def close(self) -> None:
        with self._lock:
            for mapped in self._tracked.values():
                mapped.region = None
            self._tracked.clear()
            library().shadow_forget_device(self._number)
        try:
            report_findings()
        finally:
            _devices.pop(self._number, None)
            for label in self._labels.values():
                _labels.pop(label, None)


@functools.cache
def library() -> Any:
    """Return the functions of native/shadow.h. `pyoffload run` may have preloaded them."""
    return open_packaged(ffi, SHADOW)


def report_findings() -> None:
    """Report what the hooks of either side have found since the last call."""
    record = ffi.new("struct shadow_finding *")
    with _reporting:
        while library().shadow_next_finding(record):
            from pyoffload._observers import stale_data

            devices = _devices.copy()
            # A queued copy has no label, and belongs to no one device.
            device, mapped = _labels.get(record.label) or (next(iter(devices.values()), None), None)
            if device and (mapped or not record.label):
                backends = {number: each.backend for number, each in devices.items()}
                device.findings.add(stale_data.finding_of(record, mapped, backends))


def _read_device(number: int, address: int, size: int, target: Any) -> bool:
    with contextlib.suppress(KeyError, OffloadError):  # Whoever uses the device will hear of it.
        _devices[number].backend.copy(
            int(ffi.cast("size_t", target)), address, size, "to_host", None
        )
        return True
    return False


def _fail(_type: object, error: BaseException, _trace: object) -> None:
    """The program's own code is the caller, as when PYTHONWARNINGS makes a warning an error."""
    if not report_bug(str(error) or repr(error)):
        raise error


def _forget_parent() -> None:
    global _reporting
    _reporting = threading.RLock()
    _devices.clear()
    _labels.clear()


os.register_at_fork(after_in_child=_forget_parent)
_FUNCTIONS = [
    ffi.callback(field.type, function, onerror=_fail)
    for (_, field), function in zip(
        ffi.typeof("struct shadow_callbacks").fields, (_read_device, report_findings), strict=True
    )
]
_CALLBACKS = ffi.new("struct shadow_callbacks *", _FUNCTIONS)
