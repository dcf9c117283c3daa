"""A Runtime as libgomp sees it: numbered devices of at most two types, and the binaries."""

from __future__ import annotations

import dataclasses
import functools
import threading
import warnings
from typing import TYPE_CHECKING, Any

from pyoffload import _debug
from pyoffload._api.runtime import state_of_runtime
from pyoffload._device.machine import why_no_device
from pyoffload._device.resource import call_all
from pyoffload._embedding.messages import Note
from pyoffload._embedding.process import offload_policy
from pyoffload._native.standin import load_embedding
from pyoffload.errors import NoImageError, OffloadWarning, SymbolError
from pyoffload.gomp import _verdicts
from pyoffload.gomp._abi import DeviceType, Libgomp, plugin, type_of
from pyoffload.gomp._binary import Binary
from pyoffload.gomp._code import region_name, regions_image
from pyoffload.gomp._device import Device
from pyoffload.gomp._sites import Site, Source

if TYPE_CHECKING:
    from pyoffload._api.runtime import Runtime
    from pyoffload._device.state import DeviceState
    from pyoffload._images.records import Image
    from pyoffload.gomp._queues import AsyncQueue

    Taken = dict[Binary, Image | None]


class Session:
    def __init__(self, runtime: Runtime, libgomp: Libgomp) -> None:
        self.runtime = runtime
        self.state = state_of_runtime(runtime)
        self.libgomp = libgomp
        self.devices: list[Device] = []
        """By OpenMP's number."""
        self.binaries: list[Binary] = []
        self.queues: dict[int, tuple[Device, AsyncQueue]] = {}
        """By the handle that libgomp has."""
        self.is_observed = False
        self.has_failed = False
        self.reason_for_host = "the program chose the host"
        self.source = Source(self.binary_at)
        self.region_name = functools.cache(region_name)
        self._types: list[DeviceType] = []
        self._examined: set[Binary] = set()
        self._lock = threading.RLock()

    def start(self) -> None:
        """Number the devices. libgomp asks once, so later libraries get the same."""
        binaries = self._new_binaries()
        taken = self._candidates(binaries)
        self._number(taken)
        for binary in binaries:
            self._add(binary)
        if self.state.tools or _debug.is_on() or any(d.state.options.strict for d in self.devices):
            self._observe()

    def synchronize(self) -> None:
        """Act on the libraries that were opened or closed."""
        with self._lock:
            for binary in [binary for binary in self.binaries if binary.record.unloaded]:
                self._remove(binary)
            for binary in self._new_binaries():
                _verdicts.check_requirements(binary)
                images = (
                    _verdicts.gpu_images(binary, self.state.plugins) if self.state.simulated else []
                )
                for device in self.devices:
                    device.taken[binary] = _verdicts.image_taken(device.state, binary, images)
                self._add(binary)

    def binary_at(self, address: int) -> Binary | None:
        return next((binary for binary in self.binaries if address in binary.extent), None)

    def binary_with_region(self, region: int) -> Binary:
        if (binary := self.binary_at(region)) is None:
            raise SymbolError(
                f"no program or library that offloads has the region at {region:#x}",
                remedy="do not start one region from inside another",
            )
        if binary not in self._examined:
            self._examined.add(binary)
            _verdicts.warn_of_untruths(binary)
        return binary

    def device_of(self, construct: Any) -> Device | None:
        """Return the device of a `struct construct` on this thread, or None for the host."""
        if construct.on_host:
            return None
        devices = self.devices
        if construct.is_openacc:
            kind = self.libgomp.acc_get_device_type()
            devices = [device for device in devices if device.type.number == kind]
            number = self.libgomp.acc_get_device_num(kind)
        else:
            number = (
                self.libgomp.omp_get_default_device()
                if construct.device == -1
                else construct.device
            )
        return devices[number] if 0 <= number < len(devices) else None

    def warn_of_empty_update(self, caller: int) -> None:
        site = Site(self.source.location(caller, True), "update")
        warnings.warn(
            f"{site}: GCC compiled this directive to nothing, as it does with every `declare` "
            "variable that is named whole; name a section such as x[0:n], or call "
            "acc_update_device or acc_update_self",
            OffloadWarning,
            stacklevel=1,
        )

    def close_queues(self, handles: list[int], *, abandon: bool) -> None:
        """Report the work that nobody has waited for. With `abandon`, it is dropped."""
        closing = [self.queues.pop(handle) for handle in handles if handle in self.queues]
        # Asked of all first, since closing one sets those going that it follows.
        unawaited = [(device, queue.unawaited()) for device, queue in closing]
        for device, queue in closing:
            device.queued.forget_queue(queue)
            if abandon:
                queue.abandon()
        call_all(queue.close for _, queue in closing)
        for device, sites in unawaited:
            if sites and not self.has_failed:
                device.queued.report_unawaited(sites)

    def finish(self) -> None:
        try:
            self.close_queues(list(self.queues), abandon=True)
        finally:
            call_all(device.let_go for device in self.devices)

    def describe(self) -> str:
        binaries = ", ".join(map(str, self.binaries))
        devices = (f"{device.number} is {device.state}" for device in self.devices)
        return (
            f"  served through libgomp {self.libgomp.release}: {binaries}\n"
            f"  libgomp's devices: {', '.join(devices) or 'none'}"
        )

    def _new_binaries(self) -> list[Binary]:
        known, found = {binary.record for binary in self.binaries}, []
        record = plugin().pyoffload_gomp_binaries()
        while record:
            if not record.unloaded and record not in known:
                found.append(Binary(record))
            record = record.next
        return found[::-1]

    def _candidates(self, binaries: list[Binary]) -> dict[DeviceState, Taken]:
        """Return the devices that can run these, or say why there is none."""
        plugins, found = self.state.plugins, {}
        able = [d for d in self.state.devices if _verdicts.runs_cpu_code(d, regions_image(plugins))]
        refusals = [] if able else [self._no_device()]
        images = {
            b: _verdicts.gpu_images(b, plugins) if self.state.simulated else [] for b in binaries
        }
        for device in able:
            try:
                call_all(functools.partial(_verdicts.check_requirements, b) for b in binaries)
                found[device] = {b: _verdicts.image_taken(device, b, images[b]) for b in binaries}
            except NoImageError as error:
                refusals.append(error)
        if found:
            for refusal in refusals:
                warnings.warn(
                    f"a device is left out, because {refusal}", OffloadWarning, stacklevel=1
                )
            return found
        cause, remedy = "; ".join(dict.fromkeys(r.cause for r in refusals)), refusals[0].remedy
        if offload_policy() == "mandatory":
            raise NoImageError(f"OMP_TARGET_OFFLOAD is mandatory, but {cause}", remedy=remedy)
        self.reason_for_host = cause
        message = f"offload regions run on the host, because {NoImageError(cause, remedy=remedy)}"
        warnings.warn(message, OffloadWarning, stacklevel=1)
        return found

    def _no_device(self) -> NoImageError:
        if self.state.devices:
            return NoImageError(
                "no device here runs CPU code, and GCC's GPU images are not executed",
                remedy="install pyoffload-host, and leave out --execute gpu",
            )
        why = why_no_device(self.state.plugins, self.state.strict)
        return NoImageError(why.cause, remedy=why.remedy)

    def _number(self, taken: dict[DeviceState, Taken]) -> None:
        groups: dict[DeviceType, list[DeviceState]] = {}
        for state in list(taken)[: plugin().MOST_DEVICES]:
            groups.setdefault(type_of(state.device.arch), []).append(state)
        self._types = list(groups)[: plugin().PLUGINS]
        rank = load_embedding().function("pyoffload_local_rank", "long(*)(void)")()
        for index, kind in enumerate(self._types):
            states, first = groups[kind], rank % len(groups[kind])
            for state in states[first:] + states[:first]:
                device = Device(self, state, len(self.devices), holds_queues=state.options.strict)
                device.taken.update(taken[state])
                self.devices.append(device)
            plugin().pyoffload_gomp_offer(index, kind.number, kind.name.encode(), len(states))
        if left := taken.keys() - {device.state for device in self.devices}:
            warnings.warn(
                f"libgomp can have {plugin().MOST_DEVICES} devices of two types, so it lacks "
                f"{', '.join(sorted(map(str, left)))}",
                OffloadWarning,
                stacklevel=1,
            )

    def _add(self, binary: Binary) -> None:
        if not binary.is_movable:
            self._use_processes(binary)
        for variable in binary.variables:
            if variable.address not in binary.extent:
                name = binary.variable_at(binary.bias + variable.offset) or "a variable"
                warnings.warn(
                    f"{binary} declares {name} for the device and shares it with another binary, "
                    "whose regions have a copy of their own; use it in one binary only",
                    OffloadWarning,
                    stacklevel=1,
                )
        binary.make_table({v.address for other in self.binaries for v in other.variables})
        self.binaries = [*self.binaries, binary]
        if "GOMP_target_ext" in binary.imports and any(v.is_link for v in binary.variables):
            self._observe()
        for kind in self._types if binary.variables else ():
            self.libgomp.register(binary.table, kind)

    def _remove(self, binary: Binary) -> None:
        for kind in self._types if binary.variables else ():
            self.libgomp.unregister(binary.table, kind)
        for device in self.devices:
            device.unload(binary)
            device.taken.pop(binary, None)
        self.binaries = [other for other in self.binaries if other is not binary]
        self._examined.discard(binary)
        self.source = Source(self.binary_at)
        self.region_name.cache_clear()

    def _use_processes(self, binary: Binary) -> None:
        """A second copy of it can be loaded only where its addresses are free."""
        ordinary = [d.state for d in self.devices if not d.state.options.strict]
        for state in ordinary:
            state.options = dataclasses.replace(state.options, strict=True)
        if ordinary:
            warnings.warn(
                f"{binary} is not position-independent, so each device runs it in a process of its "
                "own, as a strict device does; build with -fPIE -pie for speed",
                Note,
                stacklevel=1,
            )

    def _observe(self) -> None:
        self.is_observed = True
        plugin().pyoffload_gomp_observe()
        for device in self.devices:
            device.withdraw()
