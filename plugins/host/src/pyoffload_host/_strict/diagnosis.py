"""Says what a fault was, and where in the source. Imported only on a fault."""

from __future__ import annotations

import signal
import struct
from collections.abc import Iterable
from typing import NamedTuple

from pyoffload.errors import KernelError
from pyoffload.rtl import Elf, MemoryFault, StrictBackend
from pyoffload_host._frames import Kernel
from pyoffload_host._strict import debug_info
from pyoffload_host._strict.arena import Arena
from pyoffload_host._strict.linker import LoadedImage
from pyoffload_host._strict.process import Ending, ProcessEnded

_POISON = StrictBackend.POISON
_REPORT = struct.Struct("=2q5Q31Q")
_ACCESSES = ("accessed", "read", "wrote")
_SENT_BY_KERNEL = 0x80
_NULL_REACH = 64 << 10
_STACK_REACH = 1 << 20
_SIGNALS = {
    signal.SIGABRT: "aborted",
    signal.SIGFPE: "divided by zero or overflowed a division",
    signal.SIGILL: "ran an illegal instruction or a trap",
    signal.SIGTRAP: "ran a trap",
    signal.SIGXCPU: "passed its time limit",
}


class _Frame(NamedTuple):
    elf: Elf
    offset: int
    function: str


class _Crash:
    """The `struct report` of native/crash.c."""

    def __init__(self, report: bytes) -> None:
        fields = _REPORT.unpack_from(report)
        self.signal, self.code, self.address, access, self.thread, instruction = fields[:6]
        self.stack, *self.registers = fields[6:]
        self.access = _ACCESSES[access]
        returns = memoryview(report)[_REPORT.size :].cast("Q")
        # A return address may already belong to the next line.
        self.instructions = [instruction, *(at - 1 for at in returns if at != instruction)]

    def used_poisoned_pointer(self) -> bool:
        # x86-64 gives no address for a pointer that is not even canonical.
        suspects = self.registers if self.code == _SENT_BY_KERNEL else [self.address]
        return any(value.to_bytes(8, "little")[4:7] == _POISON[:3] for value in suspects)


class Diagnosis:
    """Knows enough of a device to explain its faults.

    `subject` is who made the failed request, and begins the error's sentence.
    """

    def __init__(
        self, arena: Arena, images: Iterable[LoadedImage], subject: str, kernel: Kernel | None
    ) -> None:
        self._arena = arena
        self._images = list(images)
        self._subject = subject
        self._kernel = kernel

    def of_ending(self, ended: ProcessEnded) -> KernelError:
        report = ended.ending.report
        crash = _Crash(report) if len(report) >= _REPORT.size else None
        frames = self._frames(crash.instructions if crash else [])
        where = _where(frames[0]) if frames else self._kernel_start()
        if ended.time_limit:
            return KernelError(
                f"{self._subject} passed its time limit of {ended.time_limit:g} s{where}",
                remedy="look for a loop that never ends, or raise the limit",
            )
        if crash is None:
            return KernelError(_without_report(self._subject, ended.ending))
        who = self._subject
        ours = self._kernel and any(f.function.startswith(self._kernel.name) for f in frames)
        if crash.thread != ended.thread and not ours and ended.ending.requests > 1:
            other = frames[-1].function.partition(".")[0] if frames else "other work"
            who = f"{who} was stopped when {other}, on the same device,"
            where = where if frames else ""
        return self._of_crash(crash, who, where)

    def of_access(self, verb: str, address: int) -> MemoryFault:
        """Explain a bad access that was seen from outside, so that its instruction is unknown."""
        return self._bad_access(
            f"{self._subject} {verb} {address:#x}{self._kernel_start()}", address
        )

    def _of_crash(self, crash: _Crash, who: str, where: str) -> KernelError:
        if crash.signal in _SIGNALS:
            return KernelError(f"{who} {_SIGNALS[crash.signal]}{where}")
        if crash.used_poisoned_pointer():
            return MemoryFault(
                f"{who} followed a pointer{where} that it read from uninitialised device memory",
                address=int.from_bytes(_POISON * 2, "little"),
                kind="poisoned",
            )
        if crash.code == _SENT_BY_KERNEL or crash.code <= 0:
            name = signal.Signals(crash.signal).name
            return KernelError(f"{who} crashed with {name}{where}")
        if abs(crash.address - crash.stack) < _STACK_REACH:
            return KernelError(
                f"{who} overflowed its stack{where}",
                remedy="use less stack, or raise ulimit -s and OMP_STACKSIZE",
            )
        verb = "called" if crash.address == crash.instructions[0] else crash.access
        return self._bad_access(f"{who} {verb} {crash.address:#x}{where}", crash.address)

    def _bad_access(self, event: str, address: int) -> MemoryFault:
        if address < _NULL_REACH:
            return MemoryFault(f"{event}, through a null pointer", address=address, kind="null")
        slot = self._arena.slot_at(address)
        if slot is None:
            cause = f"{event}, which is not memory of this device"
            return MemoryFault(cause, address=address, name_pointer=self._name_pointer)
        allocation = slot.allocation
        if not slot.live:
            cause = f"{event}, in an allocation of {slot.size} bytes that was freed"
            return MemoryFault(cause, address=address, kind="freed", allocation=allocation)
        cause = f"{event}, at offset {address - slot.address} of an allocation of {slot.size} bytes"
        return MemoryFault(cause, address=address, kind="out_of_bounds", allocation=allocation)

    def _name_pointer(self, variable: str, offset: int) -> str | None:
        names = (debug_info.pointer_in(image.elf, variable, offset) for image in self._images)
        return next(filter(None, names), None)

    def _kernel_start(self) -> str:
        frames = self._frames([self._kernel.address] if self._kernel else [])
        line = frames and debug_info.line_at(frames[0].elf, frames[0].offset)
        return f" in the code that begins at {line}" if line else ""

    def _frames(self, instructions: Iterable[int]) -> list[_Frame]:
        """Return those that lie in an image, innermost first."""
        return [
            _Frame(elf, instruction - address, function)
            for instruction in dict.fromkeys(instructions)
            for _, address, elf in self._images
            if (function := debug_info.function_at(elf, instruction - address))
        ]


def _where(frame: _Frame) -> str:
    line = debug_info.line_at(frame.elf, frame.offset)
    return f" at {line}" if line else f" in {frame.function} (compile with -g for the line)"


def _without_report(subject: str, ending: Ending) -> str:
    if ending.status is None:
        return f"{subject} lost the device's process"
    if ending.status >= 0:
        return f"{subject} ended the device's process with exit status {ending.status}"
    return f"{subject} lost the device's process to a signal ({signal.strsignal(-ending.status)})"
