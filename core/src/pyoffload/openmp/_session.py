"""A Runtime as OpenMP sees it: numbered devices, registered code and the offload policy."""

from __future__ import annotations

import threading
import warnings
import weakref
from typing import TYPE_CHECKING, Any

from pyoffload._api.runtime import state_of_runtime
from pyoffload._device.machine import why_no_device
from pyoffload._embedding.messages import Note
from pyoffload._embedding.process import offload_policy
from pyoffload._engine.engine import ffi
from pyoffload._environment import setting
from pyoffload._native.abis import UNMARKED
from pyoffload.errors import (
    ArgumentError,
    ClosedError,
    NoImageError,
    OffloadWarning,
    UnavailableError,
)
from pyoffload.openmp._abi import source_location, standin
from pyoffload.openmp._registrations import Registered, refuse_llvm_runtime
from pyoffload.rtl import BackendOptions, Feature

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._api.runtime import Runtime
    from pyoffload._api.runtime_state import RuntimeState
    from pyoffload._device.context import Context
    from pyoffload._device.state import DeviceState
    from pyoffload.openmp._info import Info

_CALL = ffi.typeof("struct engine_call *")
_published: weakref.WeakValueDictionary[Any, Context] = weakref.WeakValueDictionary()


class Session:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.state = state_of_runtime(runtime)
        self.policy = offload_policy()
        self.devices: list[Device] = []
        """By OpenMP's number: those that took an image, in the order in which they first did."""
        self.states: list[DeviceState] = []
        self.registered: dict[int, Registered] = {}
        self.regions: dict[int, tuple[Registered, str]] = {}
        self.info: Info | None = None
        self._lock = threading.RLock()
        self._ready: dict[int, Context] = {}
        """The devices that have loaded all that is registered."""
        self._loaded: dict[Context, set[Registered]] = {}
        self._warned: set[str] = set()
        self.set_info(setting("LIBOMPTARGET_INFO", _bits, 0, expected="a number"))
        standin().pyoffload_withdraw_devices()
        standin().pyoffload_set_device_count(0)

    def set_info(self, bits: int) -> None:
        if self.info:
            self.runtime.detach(self.info)
            self.info = None
        if bits:
            from pyoffload.openmp._info import Info

            self.info = self.runtime.attach(Info(bits, self.devices))

    def synchronize(self) -> None:
        """Act on the registrations and unregistrations that the stand-in has queued."""
        with self._lock:
            while change := standin().pyoffload_first_change():
                self._ready.clear()
                standin().pyoffload_withdraw_devices()
                try:
                    # Even for a registration: the stand-in drops unregistrations during exit.
                    self._unregister(change.descriptor)
                    if change.path:
                        self._register(change)
                finally:
                    self.publish_stride_units()
                    standin().pyoffload_drop_first_change()

    def publish_stride_units(self) -> None:
        units = {self.stride_unit(r.path) for r in list(self.registered.values())}
        standin().pyoffload_set_stride_units(sum(units))

    def stride_unit(self, path: str) -> int:
        """Return the `enum stride_unit` of a binary."""
        rows = (r.abis[0] for r in list(self.registered.values()) if r.path == path)
        return int(getattr(standin(), f"STRIDES_IN_{next(rows, UNMARKED).stride_unit}"))

    def context(self, number: int) -> Context:
        """Return a device by its OpenMP number, open and with every image loaded."""
        context = self._ready.get(number)
        if context and not context.closed:
            return context
        if not 0 <= number < len(self.devices):
            count = len(self.devices)
            raise ArgumentError(
                f"there is no device {number}: the program has {count}, and {count} is the host",
                remedy="check the device clause or argument, and OMP_DEFAULT_DEVICE",
            )
        self.state.check()  # Before the lock, which a fork may have left taken.
        with self._lock:
            context = self.states[number].context()
            self._load(self.states[number], context)
            _published[context.engine.pointer] = context
            reaches_host = Feature.UNIFIED_MEMORY in context.backend.features
            standin().pyoffload_publish(number, context.engine.lend(), reaches_host)
            self._ready[number] = context
            # A program that requires unified memory has been told that it cannot be strict.
            if context.device.strict or self.state.strict:
                standin().pyoffload_report_check()
        return context

    def call_at(self, address: int) -> tuple[Context, Any]:
        """Return the `struct engine_call` that the stand-in made, after its device."""
        call = ffi.cast(_CALL, address)
        if (context := _published.get(call.engine)) is None:
            raise ClosedError(
                "its device was reset or closed meanwhile", remedy="do that when idle"
            )
        return context, call

    def reason_for_host(self, number: int, region: int = 0) -> str:
        """Return why a construct for this device number stays on the host, or "" if it does not."""
        if self.devices:
            return "the program chose the host" if number == len(self.devices) else ""
        if self.policy == "disabled":
            return "OMP_TARGET_OFFLOAD is disabled"
        refusal = self.refusal(region)
        if self.policy == "mandatory":
            raise NoImageError(
                f"OMP_TARGET_OFFLOAD is mandatory, but {refusal.cause}", remedy=refusal.remedy
            )
        if region and (text := str(refusal)) not in self._warned:
            self._warned.add(text)
            message = f"target regions run on the host, because {text}"
            warnings.warn(message, OffloadWarning, stacklevel=2)
        return refusal.cause

    def refusal(self, region: int = 0) -> NoImageError:
        """Say why there is no device, in terms of the binary that holds `region` if it is known."""
        if self.policy == "disabled":
            return NoImageError("OMP_TARGET_OFFLOAD is disabled", remedy="unset it")
        known = self.regions.get(region)
        for registered in [known[0]] if known else list(self.registered.values()):
            if refusal := registered.refusal:
                return NoImageError(refusal.cause, remedy=refusal.remedy)
        if not self.runtime.devices:
            why = why_no_device(self.state.plugins, self.state.strict)
            return NoImageError(why.cause, remedy=why.remedy)
        return NoImageError("no device image is registered", remedy="build with -fopenmp-targets")

    def describe(self) -> str:
        """List the images and the devices, for the end of a fatal message."""
        lines = [
            f"  images of {registered.path}: {', '.join(map(str, registered.images)) or 'none'}"
            for registered in list(self.registered.values())
        ]
        devices = (f"{number} is {device}" for number, device in enumerate(self.devices))
        lines.append(f"  OpenMP's devices: {', '.join(devices) or 'none'}")
        return "\n".join(lines)

    def finish(self) -> None:
        """The stand-in has already waited for the nowait constructs."""

    def _register(self, change: Any) -> None:
        refuse_llvm_runtime()
        registered = self.registered[change.descriptor] = Registered(change, self.state)
        self.regions.update({at: (registered, name) for at, name in registered.regions.items()})
        if self.policy == "disabled" or registered.program is None:
            return
        new = [state for state in registered.program.devices if state not in self.states]
        if len(self.states) + len(new) > (most := standin().MOST_DEVICES):
            raise UnavailableError(f"OpenMP can number at most {most} devices", remedy="use fewer")
        self.states += new
        self.devices += (state.device for state in new)
        standin().pyoffload_set_device_count(len(self.devices))
        if registered.requires_unified_memory:
            _leave_strict_mode(self.state, registered.path)

    def _unregister(self, descriptor: int) -> None:
        source_location.cache_clear()
        if registered := self.registered.pop(descriptor, None):
            for address in registered.regions:
                self.regions.pop(address, None)
                for context in self._loaded:
                    context.unbind(address)
            for loaded in self._loaded.values():
                loaded.discard(registered)
            registered.close()

    def _load(self, device: DeviceState, context: Context) -> None:
        everything = list(self.registered.values())
        unifier = next((r for r in everything if r.requires_unified_memory), None)
        if unifier and Feature.UNIFIED_MEMORY not in context.backend.features:
            raise UnavailableError(
                f"{unifier.path} requires unified_shared_memory, which {context.device} lacks",
                remedy="load it before a strict device is first used, or turn strict off"
                if context.device.strict
                else "choose another device, or drop the requirement",
            )
        context.engine.set_option("UNIFIED", unifier)
        self._loaded = {c: loaded for c, loaded in self._loaded.items() if not c.closed}
        loaded = self._loaded.setdefault(context, set())
        for registered in everything:
            if registered not in loaded:
                loaded.add(registered)  # First, because an image's constructors may come back here.
                try:
                    registered.load(device, context, self.states.index(device), len(self.states))
                except BaseException:
                    loaded.discard(registered)
                    raise


def _leave_strict_mode(runtime: RuntimeState, path: str) -> None:
    """Only a device in this process can share its memory. One that is open cannot change."""
    strict = [d for d in runtime.devices if d.options.strict and d.newest_context is None]
    for device in strict:
        device.options = BackendOptions(simulates=device.options.simulates)
    if strict:
        message = f"{path} requires unified_shared_memory, so it runs in process, not strictly"
        warnings.warn(message, Note, stacklevel=2)


def _bits(text: str) -> int:
    return int(text, 0)
