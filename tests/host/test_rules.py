import platform
from pathlib import Path

import pytest

import pyoffload
import pyoffload_host
from pyoffload.errors import NoImageError, OffloadWarning
from tests.support import cli, tools
from tests.support.processes import python, python_module, quiet_output

HERE = platform.machine()
ELSEWHERE = "aarch64" if HERE == "x86_64" else "x86_64"


def host_devices():
    with pyoffload.Runtime() as runtime:
        return [device for device in runtime.devices if device.rtl == "host"]


@pytest.mark.parametrize(("setting", "count"), [("", 4), ("1", 1), ("0", 0), ("9", 9)])
def test_device_count(monkeypatch, setting, count):
    monkeypatch.setenv("PYOFFLOAD_HOST_DEVICES", setting)
    assert [device.arch for device in host_devices()] == [HERE] * count


@pytest.mark.parametrize("setting", ["-1", "many", "65"])
def test_a_bad_device_count_warns(monkeypatch, setting):
    monkeypatch.setenv("PYOFFLOAD_HOST_DEVICES", setting)
    with pytest.warns(OffloadWarning, match="PYOFFLOAD_HOST_DEVICES"):
        assert len(host_devices()) == 4


def test_specs():
    with pyoffload.Runtime(simulate=["host", "cpu", HERE, ELSEWHERE]) as runtime:
        found = [(device.arch, device.simulated) for device in runtime.devices]
    assert found == [(HERE, False)] * 3 + [(ELSEWHERE, True)]


def test_letter_case_does_not_matter():
    with pyoffload.Runtime(simulate="CPU,X86_64,AArch64") as runtime:
        assert [device.arch for device in runtime.devices] == [HERE, "x86_64", "aarch64"]


def test_debians_names_are_specs_too():
    with pyoffload.Runtime(simulate="amd64,arm64") as runtime:
        assert [device.arch for device in runtime.devices] == ["x86_64", "aarch64"]


def test_an_image_needs_its_own_machine_type(build):
    with pyoffload.Runtime(simulate=ELSEWHERE) as runtime, pytest.raises(NoImageError) as refusal:
        runtime.load(build("plain.c"))
    assert f"built for {HERE}, and the device is {ELSEWHERE}" in str(refusal.value)


def test_an_aarch64_library_goes_to_the_aarch64_device():
    with pyoffload.Runtime(simulate="x86_64,aarch64") as runtime:
        library = runtime.load(tools.SAMPLES / "cpu_aarch64.so")
        assert [device.arch for device in library.devices] == ["aarch64"]


def test_an_object_file_is_refused(build):
    with pyoffload.Runtime(simulate="host") as runtime, pytest.raises(NoImageError, match="link"):
        runtime.load(build("plain.c", "-c"))


def test_devices_need_no_compiler_and_no_cache():
    environment = {"CC": "/nonexistent", "PYOFFLOAD_CACHE_DIR": "/dev/null/cache"}
    done = cli.pyoffload("conform", "host", "--only", "launch.saxpy", env=environment)
    assert done.returncode == 0, done.stdout


def test_the_header_can_be_found():
    folder = quiet_output(python_module("pyoffload_host", "--include")).strip()
    assert folder == pyoffload_host.include_dir()
    assert (Path(folder) / "pyoffload_kernel.h").is_file()


@pytest.mark.parametrize("strict", [False, True])
def test_heavy_modules_are_imported_only_when_needed(build, strict):
    script = """
        import ctypes, sys, pyoffload
        with pyoffload.Runtime(strict=sys.argv[2] == "True") as runtime:
            runtime.load(sys.argv[1]).kernel("say").launch(ctypes.c_int(1))
        print(*sys.modules)
    """
    done = python(script, build("plain.c"), strict, env={"PYOFFLOAD_PLUGINS": "host"})
    modules = set(done.stdout.split())
    assert "pyoffload_host._module" in modules, done.stderr
    assert not modules & {"elftools", "pycparser", "pyoffload._observers.blame"}
    assert ("pyoffload_host._strict" in modules) == strict
