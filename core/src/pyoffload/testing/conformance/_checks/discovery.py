"""The plugin is found, and describes itself and its devices."""

from __future__ import annotations

from pyoffload._api.device import state_of_device
from pyoffload.errors import DeviceSpecError
from pyoffload.rtl import Container, DeviceInfo
from pyoffload.testing.conformance._outcomes import Unsupported, expect, expect_equal
from pyoffload.testing.conformance._rig import Rig


def the_plugin_loads_and_explains_an_absent_device(rig: Rig) -> None:
    if rig.plugin.state != "ready":
        problem = rig.plugin.problem
        expect(problem and problem.cause, "its UnavailableError gives no reason")
        expect(problem and problem.remedy, f"its UnavailableError gives no remedy: {problem}")


def every_hook_is_marked(rig: Rig) -> None:
    ignored = ", ".join(rig.plugin.unmarked_hooks())
    expect(not ignored, f"{ignored} is never called, because it lacks @rtl.hookimpl")


def devices_are_described(rig: Rig) -> None:
    for info in rig.plugin.devices or [
        state_of_device(rig.device).target.info
    ]:  # A simulated one, or a skip.
        _expect_described(info)
        expect(rig.plugin.info.launches or not info.open, "it opens devices but has launches=False")


def every_runtime_sees_the_same_devices(rig: Rig) -> None:
    first = rig.device
    second = rig.device_in(rig.new_runtime())
    expect_equal("the device", (second.arch, second.name), (first.arch, first.name))
    expect_equal("its features", second.features, first.features)


def known_specs_describe_devices(rig: Rig) -> None:
    if not rig.known_specs:
        raise Unsupported("the plugin does not answer pyoffload_known_specs")
    for spec in rig.known_specs:
        answer = rig.ask("pyoffload_parse_spec", spec=spec)
        expect(answer, f"pyoffload_parse_spec does not know {spec!r}")
        for info in [answer] if isinstance(answer, DeviceInfo) else answer:
            _expect_described(info)


def foreign_specs_are_left_alone(rig: Rig) -> None:
    try:
        answer = rig.ask("pyoffload_parse_spec", spec="no-such-device")
    except DeviceSpecError as error:
        answer = error
    expect(answer is None, f"pyoffload_parse_spec gave {answer!r} for a spec that is not its own")


def containers_have_a_magic_number(rig: Rig) -> None:
    if not (containers := rig.ask("pyoffload_containers")):
        raise Unsupported("the plugin does not answer pyoffload_containers")
    for container in containers:
        expect(isinstance(container, Container), f"{container!r} is not a Container")
        expect(0 < len(container.magic) <= 64, f"{container.name} needs 1 to 64 bytes of magic")


def _expect_described(info: DeviceInfo) -> None:
    expect(isinstance(info, DeviceInfo), f"{info!r} is not a DeviceInfo")
    expect(isinstance(info.arch, str) and info.arch, f"{info!r} has no arch")
    expect(info.kind in ("gpu", "cpu"), f"{info.arch} has the kind {info.kind!r}")
    for key, value in info.properties.items():
        expect(isinstance(value, str | int), f"the property {key} of {info.arch} is {value!r}")
