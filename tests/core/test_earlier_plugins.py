"""Plugins that know only the first release's API, and so may collide with what came later."""

import subprocess

import pytest

import pyoffload
from pyoffload.rtl import DeviceInfo, Feature, RtlInfo, StrictBackend, Verdict, hookimpl, memory_at
from tests.core.runtime.kernels import ints
from tests.support import fake_driver
from tests.support.packages import advertise
from tests.support.tools import require


@hookimpl
def pyoffload_rtl():
    return RtlInfo(api_version=1, launches=False)


@hookimpl
def pyoffload_identify_image(image):
    if image.kind == "bitcode" and image.triple.startswith("hexagon"):
        return image.replace(vendor="acme", arch="acme")
    return None


@hookimpl
def pyoffload_check_image(image):
    return Verdict.accept("it is compiled when loaded") if image.vendor == "acme" else None


@hookimpl
def pyoffload_parse_spec(spec):
    return DeviceInfo(arch=spec) if spec.startswith("acme") else None


@pytest.fixture
def acme(tmp_path, monkeypatch):
    (tmp_path / "earlier_acme.py").write_text(f"from {__name__} import *")
    advertise(tmp_path, "earlier_acme", {"acme": "earlier_acme"})
    monkeypatch.syspath_prepend(tmp_path)


def test_bitcode_whose_target_does_not_mark_kernels_still_counts(acme):
    command = [require("clang-22"), "--target=hexagon", "-xc", "-", "-c", "-emit-llvm", "-o-"]
    built = subprocess.run(command, input=b"void k(void) {}", capture_output=True, check=True)
    assert [r.verdict for r in pyoffload.check(built.stdout, devices="acme").results] == ["all"]


@pytest.mark.parametrize("spec", ["acme[2]", "acme:tiles=[4]", "acme:sub-arch=3", "acme:name='a'"])
def test_a_spec_reaches_its_plugin_as_it_was_typed(acme, spec):
    with pyoffload.Runtime(simulate=f"{spec}, ['acme']") as runtime:
        assert [device.arch for device in runtime.devices] == [spec, "acme"]


class EarlierBackend(fake_driver.NativeBackend, StrictBackend):
    """It has its own meanings for names that the core has since given to optional methods."""

    features = Feature.QUEUES

    def view(self, address):
        return memory_at(address, 1)

    def create_queue(self):
        queue = super().create_queue()
        queue.timestamp = 0.0
        return queue


@pytest.fixture
def device(tmp_path, monkeypatch):
    advertise(tmp_path, "fake-driver", fake_driver.ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "fake")
    found = [DeviceInfo(arch="earlier", open=EarlierBackend, strict=True)]
    monkeypatch.setattr(fake_driver, "pyoffload_devices", hookimpl(lambda: found))
    fake_driver.driver.reset()
    with pyoffload.Runtime(strict=True) as runtime:
        yield runtime.devices[0]


def test_a_queue_may_mean_anything_by_timestamp(device):
    with device.queue() as queue:
        start, end = queue.record(), queue.record()
        queue.synchronize()
        assert end.seconds_since(start) >= 0


def test_a_strict_backend_may_mean_anything_by_view(device):
    with device.map(tofrom=(values := ints(4))):
        device.mapped(values).write(ints(5))
    assert values[0] == 5
