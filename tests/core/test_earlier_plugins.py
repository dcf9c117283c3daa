"""Plugins that know only the first release's API, and so may collide with what came later."""

import subprocess

import pytest

import pyoffload
from pyoffload.rtl import DeviceInfo, RtlInfo, Verdict, hookimpl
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
