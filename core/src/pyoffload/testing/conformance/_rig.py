"""What a check works with: the plugin, its device and its kernels, each found on first use."""

from __future__ import annotations

import contextlib
import os
import time
from array import array
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import pyoffload
from pyoffload._api.device import state_of_device
from pyoffload._api.library import program_of
from pyoffload.errors import NoImageError, SymbolError
from pyoffload.rtl import Feature
from pyoffload.rtl._plugins import Plugin, Plugins
from pyoffload.testing import Gate
from pyoffload.testing.conformance._kernels import OPTIONAL, churn, words
from pyoffload.testing.conformance._outcomes import Failed, Skipped, Unsupported

if TYPE_CHECKING:
    from pyoffload import Buffer, Device, Kernel, Library, Queue, Runtime
    from pyoffload._device.context import Context
    from pyoffload._device.modules import LoadedKernel
    from pyoffload.rtl import DeviceInfo, MemoryKind

T = TypeVar("T")

BROKEN = "the plugin is broken: "

_SLOW_SECONDS = 0.04
_MOST_ROUNDS = 1 << 31


class Settings(NamedTuple):
    rtl: str
    kernels: str | None
    device: int
    simulate: str | None
    strict: bool | None
    timeout: float
    execute: Literal["cpu", "gpu"] | None = None


class Rig:
    """Checks share its runtime. What they get from its methods is closed after each check."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cleanup = contextlib.ExitStack()

    @cached_property
    def plugins(self) -> Plugins:
        return Plugins.discover()

    @cached_property
    def plugin(self) -> Plugin:
        name = self.settings.rtl
        offers = [p for p in (*self.plugins, *self.plugins.found) if p.name == name]
        if not offers:
            raise Failed(f"no plugin named {name!r} is installed")
        if offers[0].state == "broken":
            raise Failed(f"{BROKEN}{offers[0].problem}")
        return offers[0]

    def ask(self, hook: str, **arguments: object) -> Any:
        """Return the plugin's answer, or else that of a plugin that it extends."""
        answers = (plugin.ask(hook, **arguments) for plugin in self.plugin.lineage)
        return next((answer for answer in answers if answer is not None), None)

    @cached_property
    def supplied_kernels(self) -> str | None:
        path = self.settings.kernels or self.ask("pyoffload_conformance_kernels")
        return os.fspath(path) if path else None

    @property
    def kernels_file(self) -> str:
        if self.supplied_kernels is None:
            raise Skipped("the plugin supplies no kernels")
        return self.supplied_kernels

    @cached_property
    def known_specs(self) -> list[str]:
        return list(self.ask("pyoffload_known_specs") or ())

    @cached_property
    def fitting_spec(self) -> str:
        """The first device that the plugin describes and that takes its kernels."""
        for spec in self.known_specs:
            with contextlib.suppress(NoImageError), pyoffload.Runtime(simulate=spec) as runtime:
                runtime.load(self.kernels_file)
                return spec
        raise Failed(f"no device of pyoffload_known_specs takes {self.kernels_file}")

    def new_runtime(self) -> Runtime:
        """Return a runtime of this check's own."""
        return self.keep(self.open_runtime())

    @cached_property
    def runtime(self) -> Runtime:
        return self.open_runtime()

    def devices_in(self, runtime: Runtime) -> list[Device]:
        return [device for device in runtime.devices if device.rtl == self.settings.rtl]

    def device_in(self, runtime: Runtime) -> Device:
        devices, index = self.devices_in(runtime), self.settings.device
        if index < len(devices):
            return devices[index]
        if devices:
            raise Skipped(f"there is no device {index}; the last is {len(devices) - 1}")
        if self._simulated:
            raise Skipped(f"{self._simulated} is another plugin's device")
        raise Skipped(f"no device: {self.plugin.problem or 'none of its devices can be strict'}")

    @property
    def device(self) -> Device:
        return self.device_in(self.runtime)

    @property
    def sibling(self) -> Device:
        """Another device of the same plugin."""
        device = self.device
        for other in self.devices_in(self.runtime):
            if other is not device:
                return other
        raise Skipped("the plugin has only one device here")

    @property
    def stranger(self) -> Device:
        """A device of another plugin: the one that also executes for simulated devices."""
        device = self.device
        for other in self.runtime.devices:
            if self._executor and other.rtl == self._executor[0].name != device.rtl:
                return other
        raise Skipped("there is no CPU device of another plugin")

    @property
    def context(self) -> Context:
        return state_of_device(self.device).context()

    def loaded(self, name: str) -> LoadedKernel:
        """Return a kernel as the backend sees it."""
        self.kernel(name)
        return program_of(self.library).kernel(name, state_of_device(self.device))

    def needs(self, feature: Feature) -> None:
        if feature not in self.device.features:
            raise Unsupported(f"the backend does not declare Feature.{feature.name}")

    @cached_property
    def binary(self) -> str | bytes:
        """The kernels, with the CPU twin that a simulated device executes."""
        if self.device.executes != "cpu":
            return self.kernels_file
        twin = self._executor and self._executor[0].ask("pyoffload_conformance_kernels")
        if not twin:
            raise Failed("the plugin that executes for simulated devices supplies no kernels")
        return pyoffload.pack(self.kernels_file, twin)

    @cached_property
    def library(self) -> Library:
        return self.runtime.load(self.binary)

    def new_library(self) -> Library:
        return self.keep(self.runtime.load(self.binary))

    def kernel(
        self, name: str, library: Library | None = None, device: Device | None = None
    ) -> Kernel:
        try:
            return (library or self.library).kernel(name, device or self.device)
        except SymbolError:
            if name in OPTIONAL:
                raise Unsupported(f"the optional kernel {name} is not supplied") from None
            raise

    def keep(self, thing: contextlib.AbstractContextManager[T]) -> T:
        return self.cleanup.enter_context(thing)

    def allocate(self, size: int, kind: MemoryKind = "device") -> Buffer:
        return self.keep(self.device.allocate(size, kind))

    def upload(self, data: bytes | array[Any], device: Device | None = None) -> Buffer:
        buffer = self.keep((device or self.device).allocate(memoryview(data).nbytes))
        buffer.write(data)
        return buffer

    def queue(self, device: Device | None = None) -> Queue:
        return self.keep((device or self.device).queue())

    def hold(self, queue: Queue) -> Gate:
        """Keep what is queued from now on from starting, until the result is opened."""
        return self.keep(Gate(queue, self.settings.timeout))

    def churn(self, state: object, step: int, rounds: int = 1, queue: Queue | None = None) -> None:
        churn(self.kernel("conform_churn"), state, step, rounds, queue)

    @cached_property
    def slow(self) -> int:
        """Rounds that keep the device busy for long enough to show a missing wait."""
        state = self.upload(words(0))
        self.churn(state, 1)  # A driver may compile at the first launch.
        rounds = 1 << 10
        while rounds < _MOST_ROUNDS:
            # The quicker of two, since a busy machine makes any one launch look slow.
            if all(self._seconds(state, rounds) >= _SLOW_SECONDS for _ in range(2)):
                break
            rounds *= 2
        return rounds

    def distinct_devices(self) -> Iterable[int]:
        """Return the place of the first device of each model."""
        first: dict[tuple[str, str], int] = {}
        for index, device in enumerate(self.devices_in(self.runtime)):
            first.setdefault((device.arch, device.name), index)
        return first.values()

    def _seconds(self, state: Buffer, rounds: int) -> float:
        with self.device.queue() as queue:
            self.churn(state, 1, 1, queue)  # A driver may take long to make a queue.
            queue.synchronize()
            start = time.perf_counter()
            self.churn(state, 1, rounds, queue)
        state.read()
        return time.perf_counter() - start

    @cached_property
    def _executor(self) -> tuple[Plugin, DeviceInfo] | None:
        offers = ((plugin, plugin.ask("pyoffload_executor")) for plugin in self.plugins)
        return next(((plugin, info) for plugin, info in offers if info and info.open), None)

    @cached_property
    def _simulated(self) -> str | None:
        # A plugin that can launch is never simulated unasked: that would pass without its driver.
        return self.settings.simulate or (None if self.plugin.info.launches else self.fitting_spec)

    def open_runtime(self) -> Runtime:
        if not (spec := self._simulated):
            return pyoffload.Runtime(strict=self.settings.strict, execute=self.settings.execute)
        if not self._executor and self.settings.execute != "gpu":
            raise Skipped("no plugin executes for simulated devices; install pyoffload-host")
        machine = [spec, spec, *([self._executor[1].arch] if self._executor else [])]
        return pyoffload.Runtime(
            simulate=machine, strict=self.settings.strict, execute=self.settings.execute or "cpu"
        )
