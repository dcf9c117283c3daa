"""The strict host device."""

from __future__ import annotations

import errno
import os
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from pyoffload.errors import BackendError, OffloadWarning
from pyoffload.rtl import (
    Direction,
    Elf,
    EntryPoint,
    Feature,
    Image,
    Launch,
    MemoryKind,
    Module,
    NativeQueue,
    StrictBackend,
    memory_at,
)
from pyoffload_host._backend import CpuBackend
from pyoffload_host._debug import DEVICE
from pyoffload_host._frames import Kernel
from pyoffload_host._module import HostModule
from pyoffload_host._native import ffi, native
from pyoffload_host._strict.arena import Arena, Slot, protection_error
from pyoffload_host._strict.linker import ProcessLinker
from pyoffload_host._strict.process import Process, ProcessEnded, Reply, Request

if TYPE_CHECKING:
    from pyoffload_host._strict.diagnosis import Diagnosis

_MOST_UNSENT_CHANGES = 4096
_SUBJECTS = {
    Request.LAUNCH: "it",
    Request.OPEN: "an image's constructor",
    Request.CLOSE: "an image's destructor",
    Request.READ: "a copy",
    Request.WRITE: "a copy",
}


class StrictHostBackend(CpuBackend, StrictBackend):
    features = CpuBackend.features | Feature.VIEWS

    def __init__(self, time_limit: float | None) -> None:
        self._time_limit = time_limit
        self._native = native()
        self._linker = ProcessLinker(self._ask)
        self._protecting = threading.Lock()
        self._last_kernel = ""
        self._loss = ""
        self._lacks_guards = False
        self._overrun_was_reported: Callable[[], bool] = bool
        try:
            self._arena = arena = Arena()
        except OSError as error:
            raise BackendError(f"cannot make a strict device's memory: {error}") from None
        try:
            self._process = Process()
        except BaseException:
            arena.close()
            raise
        try:
            path = arena.file.path.encode()
            if failure := self._ask(Request.MAP, arena.base, arena.size, path).first:
                raise BackendError(
                    f"a strict device's process cannot map its memory: {os.strerror(failure)}",
                    remedy="turn strict mode off",
                )
        except BaseException:
            self.close()
            raise
        if DEVICE.on:
            DEVICE.log(f"started strict process {self._process.pid}", memory=hex(arena.base))

    def close(self) -> None:
        self._native.flush_output()
        self._process.close()
        self._arena.close()

    def allocate(self, size: int, kind: MemoryKind) -> int:
        self._check_alive()
        address = self._arena.allocate(size, kind)
        # The host can hand visible memory to a kernel that is already running.
        if kind != "device" or self._arena.change_count > _MOST_UNSENT_CHANGES:
            self._send_protection()
        return address

    def narrow(self, address: int, padding: int) -> None:
        self._arena.narrow(self._slot(address), padding)

    def view(self, address: int, size: int) -> int | None:
        slot = self._arena.slot_at(address)
        is_live = slot and slot.live and slot.address <= address <= slot.allocation.stop - size
        return self._arena.view(address) if is_live else None

    def watch_accesses(
        self, library: str, settings: bytes, saw_overrun: Callable[[], bool]
    ) -> bool:
        self._linker.provide(library, "pyoffload_settings", settings)
        self._overrun_was_reported = saw_overrun
        return True

    def code_at(self, address: int) -> tuple[Elf, int] | None:
        below = [image for image in self._linker.images if image.address <= address]
        image = max(below, key=lambda image: image.address, default=None)
        return image and (image.elf, address - image.address)

    def free(self, address: int, kind: MemoryKind) -> None:
        slot = self._slot(address)
        try:
            if not self._process.ending:
                self._check_canaries(slot)
        finally:
            self._arena.free(slot)

    def copy(
        self, target: int, source: int, size: int, direction: Direction, queue: NativeQueue | None
    ) -> None:
        self._check_alive()
        if direction != "to_device":
            if view := self._view(source, size, "read"):
                self._check_canaries(self._slot(source))
                source = view
            else:
                data = self._ask(Request.READ, source, 0, bytes(size)).data
                source = int(ffi.cast("size_t", ffi.from_buffer(data)))
        if direction != "to_host":
            if view := self._view(target, size, "wrote"):
                target = view
            else:
                self._ask(Request.WRITE, target, 0, bytes(memory_at(source, size)))
                return
        self._native.copy(target, source, size)

    def fill(self, target: int, pattern: bytes, size: int, queue: NativeQueue | None) -> bool:
        self._check_alive()
        if view := self._view(target, size, "wrote"):
            self._native.fill(view, pattern, len(pattern), size)
        return bool(view)

    def load(self, image: Image) -> Module:
        return HostModule(image, self._linker, grants_geometry=True)

    def launch(self, kernel: EntryPoint, launch: Launch, queue: NativeQueue | None) -> None:
        handle: Kernel = kernel.handle
        self._last_kernel = handle.name
        self._send_protection()
        self._ask(Request.LAUNCH, 0, 0, handle.packers[launch.types](launch), handle)
        damage = self._arena.damage_after_kernel(launch.values)
        if damage and not self._overrun_was_reported():
            raise self._diagnosis("it", handle).of_access("wrote", damage)

    def _slot(self, address: int) -> Slot:
        slot = self._arena.slot_at(address)
        assert slot
        return slot

    def _view(self, address: int, size: int, verb: str) -> int | None:
        """Return where this process can reach a device range. An image's variables it cannot."""
        if not self._arena.holds(address):
            return None
        slot = self._arena.slot_at(address)
        if slot and slot.live and address in slot.allocation:
            if address + size <= slot.allocation.stop:
                return self._arena.view(address)
            address = slot.allocation.stop
        raise self._diagnosis("a copy").of_access(verb, address)

    def _check_canaries(self, slot: Slot) -> None:
        if (damage := self._arena.damage(slot)) and not self._overrun_was_reported():
            subject = f"kernel {self._last_kernel} or an earlier one"
            raise self._diagnosis(subject).of_access("wrote", damage)

    def _send_protection(self) -> None:
        # Locked until they are made, so that no launch overtakes changes that it depends on.
        with self._protecting:
            if not self._arena.change_count:
                return
            protecting, advising, _ = self._ask(Request.PROTECT, 0, 0, self._arena.take_changes())
        if error := protecting or (advising != errno.EINVAL and advising):
            raise protection_error(OSError(error, os.strerror(error)))
        if advising and not self._lacks_guards:
            self._lacks_guards = True
            warnings.warn(
                "a strict device has more live allocations than this kernel can guard, so the "
                "newer ones have only canaries; Linux 6.15 guards them all",
                OffloadWarning,
                stacklevel=2,
            )

    def _check_alive(self) -> None:
        if self._process.ending:
            raise BackendError(
                f"the device's process has ended{self._loss}", remedy="call device.reset()"
            )

    def _ask(
        self, request: Request, first: int, second: int, data: bytes, kernel: Kernel | None = None
    ) -> Reply:
        if request == Request.CLOSE and self._process.ending:
            return Reply(0, 0, b"")  # The image went with the process.
        self._check_alive()
        self._native.flush_output()
        try:
            time_limit = self._time_limit if kernel else None
            return self._process.ask(request, first, second, data, time_limit=time_limit)
        except ProcessEnded as ended:
            subject = _SUBJECTS.get(request, "the runtime")
            error = self._diagnosis(subject, kernel).of_ending(ended)
        except BaseException as interruption:
            if self._process.ending and not self._loss:
                is_ctrl_c = isinstance(interruption, KeyboardInterrupt)
                why = "Ctrl-C" if is_ctrl_c else type(interruption).__name__
                self._loss = f", because {why} interrupted the wait for it"
            raise
        context = f"kernel {kernel.name} failed: " if kernel else ""
        self._loss = self._loss or f", because {context}{error.cause}"
        raise error

    def _diagnosis(self, subject: str, kernel: Kernel | None = None) -> Diagnosis:
        from pyoffload_host._strict.diagnosis import Diagnosis

        return Diagnosis(self._arena, self._linker.images, subject, kernel)
