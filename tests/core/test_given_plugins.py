"""`Runtime(plugins=...)` takes objects, so that a test needs no installed package."""

import dataclasses

import pytest

import pyoffload_host.plugin
from pyoffload import Runtime
from pyoffload.errors import ArgumentError, DeviceSpecError, UnavailableError
from pyoffload.rtl import RtlInfo, hookimpl
from tests.core.runtime.kernels import IMAGE, ints
from tests.support import fake_driver


class Toy:
    @hookimpl
    def pyoffload_rtl(self):
        return RtlInfo(api_version=1, extends="cuda_stub")

    @hookimpl
    def pyoffload_devices(self, describe):
        return [dataclasses.replace(describe("sm_80"), open=print)]


class Faulty(Toy):
    @hookimpl
    def pyoffload_devices(self):
        return 1 / 0


def rtls(*plugins, **options):
    with Runtime(plugins=plugins, **options) as runtime:
        return list(dict.fromkeys(device.rtl for device in runtime.devices))


def test_a_module_runs_kernels():
    fake_driver.driver.reset()
    with Runtime(plugins=[fake_driver]) as runtime:
        add, values = runtime.load(IMAGE).kernel("add"), ints(1, 2)
        with add.device.map(tofrom=values):
            add.launch(values, 2, 5)
    assert (add.device.rtl, values.tolist()) == ("fake_driver", [6, 7])


def test_only_those_given_and_their_bases_are_used(monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "level_zero")
    named = Toy()
    named.name = "mine"
    assert rtls() == []
    assert rtls(Toy(), "host") == ["toy", "host"]
    assert rtls(named) == ["mine"]
    assert rtls(pyoffload_host.plugin) == ["host"]
    assert rtls(Toy(), "host", simulate="A100") == ["cuda_stub"]


def test_an_installed_plugin_that_was_left_out_is_named():
    with pytest.raises(DeviceSpecError, match=r"add 'cuda_stub' if Runtime\(plugins="):
        rtls("host", simulate="sm_80")


@pytest.mark.parametrize(
    ("plugins", "error", "words"),
    [
        ("host", ArgumentError, "pass a list"),
        (fake_driver, ArgumentError, "pass a list"),
        ([None], ArgumentError, "is None"),
        ([Toy], ArgumentError, "pass an instance"),
        ([Toy(), Toy()], ArgumentError, "one name"),
        (["hots"], UnavailableError, "did you mean host"),
        (["zzz"], UnavailableError, "install the package that has it"),
        ([Faulty()], UnavailableError, "pyoffload_devices raised ZeroDivisionError"),
        ([object()], UnavailableError, "no pyoffload_rtl hook"),
    ],
)
def test_what_is_no_plugin_is_refused(plugins, error, words):
    with pytest.raises(error, match=words):
        Runtime(plugins=plugins)
