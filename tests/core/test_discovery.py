"""Plugins are real packages on PYTHONPATH here, and each command runs in a new process."""

import json
import textwrap
import zipfile
import zlib

import pytest

from pyoffload import Runtime
from pyoffload.errors import BackendError, OffloadWarning
from pyoffload.rtl._entry_points import Advertised
from pyoffload.rtl._plugins import Plugin
from tests.support.cli import pyoffload
from tests.support.packages import advertise
from tests.support.sources import EMPTY_LIBRARY, compile_c
from tests.support.tools import SAMPLES

HEADER = """
from pyoffload.errors import UnavailableError
from pyoffload.rtl import Container, DeviceInfo, RtlInfo, Verdict, hookimpl
"""
INTRODUCTION = """
@hookimpl
def pyoffload_rtl():
    return RtlInfo(api_version={version}, priority={priority})
"""
READY = """
@hookimpl
def pyoffload_devices():
    return [DeviceInfo(arch="{arch}", open=print)]
"""
NO_DRIVER = """
@hookimpl
def pyoffload_devices(loader):
    loader.load("libtoy.so", "libtoy.so.1", override="TOY_LIBRARY", remedy="install the toy driver")
    return [DeviceInfo(arch="toy", open=print)]
"""


class Site:
    def __init__(self, folder):
        self.folder = folder

    def add(self, package, body, *, name="toy", version=1, priority=0, introduced=True):
        introduction = INTRODUCTION.format(version=version, priority=priority) * introduced
        source = HEADER + introduction + textwrap.dedent(body)
        (self.folder / f"{package}.py").write_text(source)
        advertise(self.folder, package, {name: package}, version="2.5")

    def run(self, *arguments, **env):
        return pyoffload(*arguments, env={"PYTHONPATH": str(self.folder), **env})

    def listing(self, command, **env):
        done = self.run(command, "--json", **env)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)[command]

    def plugins(self, **env):
        return {plugin["package"]: plugin for plugin in self.listing("plugins", **env)}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


EXTENSION = """
import dataclasses, os

@hookimpl
def pyoffload_rtl():
    return RtlInfo(api_version=1, extends={base!r})

@hookimpl
def pyoffload_devices(loader, describe):
    loader.load("libtoy.so", override="TOY_LIBRARY", remedy="install the toy driver")
    return [dataclasses.replace(describe(os.environ["TOY"]), name="Toy", open=print)]
"""


@pytest.fixture
def extended(site, tmp_path):
    """An outside AMD backend, on a machine whose kernel driver lists one gfx1100."""
    site.add("toy", EXTENSION.format(base="amdgpu_stub"), introduced=False)
    (node := tmp_path / "nodes" / "1").mkdir(parents=True)
    (node / "properties").write_text("gfx_target_version 110000\n")
    return {"PYOFFLOAD_PLUGINS": "toy", "PYOFFLOAD_KFD_TOPOLOGY": str(tmp_path), "TOY": "gfx1100"}


@pytest.mark.parametrize(("library", "rtl"), [("libm.so.6", "toy"), ("", "amdgpu_stub")])
def test_an_extension_lists_each_gpu_once_and_inherits_verdicts(site, extended, library, rtl):
    env = extended | {"TOY_LIBRARY": library}
    devices = json.loads(site.run("devices", "--json", **env).stdout)["devices"]
    assert [(device["rtl"], device["arch"]) for device in devices] == [(rtl, "gfx1100")]
    done = site.run("check", "--json", SAMPLES / "hip_cov5.hsaco", **env)
    (result,) = json.loads(done.stdout)["results"]
    assert (result["device"], result["verdict"]) == ("gfx1100", "none")
    assert "--offload-arch=gfx1100" in done.stdout


def test_an_extension_explains_what_it_lacks(site, extended):
    toy = site.plugins(**extended)["toy"]
    assert (toy["libraries"][0]["name"], toy["remedy"]) == ("libtoy.so", "install the toy driver")
    toy = site.plugins(**extended | {"TOY_LIBRARY": "libm.so.6", "TOY": "gfx99999"})["toy"]
    assert "gfx99999" in toy["reason"] and toy["remedy"] == "update pyoffload-amdgpu-stub"


@pytest.mark.parametrize(("base", "words"), [("absent", "not installed"), ("toy", "so itself")])
def test_an_extension_of_nothing_is_broken(site, base, words):
    site.add("toy", EXTENSION.format(base=base), introduced=False)
    toy = site.plugins()["toy"]
    assert toy["state"] == "broken" and words in toy["reason"]


def test_a_stub_serves_when_its_replacement_has_no_driver(site):
    site.add("replacement", NO_DRIVER, name="amdgpu_stub", priority=9)
    done = site.run("check", "--json", "--device=gfx1100", SAMPLES / "hip_cov5.hsaco")
    assert json.loads(done.stdout)["results"][0]["device"] == "gfx1100"


@pytest.mark.parametrize(
    "body",
    [
        "from pyoffload.rtl import FromTheFuture",
        "from pyoffload import rtl; rtl.FromTheFuture",
        "from pyoffload import rtl; rtl.Feature.FROM_THE_FUTURE",
        "RtlInfo(api_version=1, from_the_future=True)",
        "@hookimpl\ndef pyoffload_devices(from_the_future): pass",
    ],
)
def test_a_core_that_is_too_old_says_so(site, body):
    site.add("toy", body)
    toy = site.plugins(PYOFFLOAD_PLUGINS="toy")["toy"]
    assert "too old" in toy["reason"] and toy["remedy"].startswith("update pyoffload")


def test_broken_plugins_are_skipped_with_their_reasons(site):
    site.add("raises", "raise RuntimeError('no luck')", name="a")
    site.add("exits", "raise SystemExit(3)", name="b")
    site.add("future", "", name="c", version=99)
    site.add("mute", "", name="d", introduced=False)
    site.add("probing", "@hookimpl\ndef pyoffload_devices(): 1 / 0", name="e")
    site.add("misspelt", "@hookimpl\ndef pyoffload_device(): pass", name="f")
    site.add("argument", "@hookimpl\ndef pyoffload_devices(extra): pass", name="g")
    site.add("confused", "@hookimpl\ndef pyoffload_devices(): return ['gpu']", name="h")
    plugins = site.plugins()
    reasons = {
        "raises": "importing raises raised RuntimeError: no luck",
        "exits": "SystemExit",
        "future": "needs plugin API version 99, and this core has version 1",
        "mute": "no pyoffload_rtl hook",
        "probing": "pyoffload_devices raised ZeroDivisionError",
        "misspelt": "unknown hook 'pyoffload_device'",
        "argument": "'extra'",
        "confused": "other than a list of DeviceInfo",
    }
    for package, reason in reasons.items():
        assert (plugins[package]["state"], plugins[package]["usable"]) == ("broken", False)
        assert reason in plugins[package]["reason"]
        assert package in plugins[package]["remedy"]
    assert plugins["pyoffload-host"]["usable"]
    assert [device["rtl"] for device in site.listing("devices")].count("host") == 4


def test_a_plugin_that_fails_later_is_skipped_with_a_warning(site):
    site.add("late", "@hookimpl\ndef pyoffload_identify_image(): 1 / 0", name="a")
    done = site.run("check", SAMPLES / "cuda_sm80.cubin", "--device", "sm_86")
    assert done.returncode == 0
    assert done.stderr.count("skipping the a plugin: pyoffload_identify_image raised Zero") == 1


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        ("identify_image", "True"),
        ("containers", "[b'MAGIC']"),
        ("containers", "[Container('toy', 'MAGIC', print)]"),
        ("containers", "[Container('toy', b'MAGIC', print, '.toy')]"),
        ("read_host", "[None]"),
        ("check_image", "True"),
        ("check_image", "Verdict.accept('fine', rank=1)"),
        ("check_device", "False"),
        ("parse_spec", "'toy'"),
        ("parse_spec", "DeviceInfo(arch=86)"),
        ("known_specs", "'toy'"),
        ("executor", "[DeviceInfo(arch='toy')]"),
        ("executor", "DeviceInfo(arch='toy', properties={'cores': object()})"),
    ],
)
def test_a_plugin_that_answers_nonsense_is_blamed(site, monkeypatch, hook, answer):
    package = f"nonsense{zlib.crc32(f'{hook}{answer}'.encode())}"
    site.add(package, f"@hookimpl\ndef pyoffload_{hook}(): return {answer}")
    monkeypatch.syspath_prepend(site.folder)
    plugin = Plugin(Advertised("toy", package))
    arguments = dict.fromkeys(getattr(plugin._manager.hook, f"pyoffload_{hook}").spec.argnames)
    with pytest.warns(OffloadWarning, match=f"skipping the toy plugin: pyoffload_{hook} returned"):
        assert plugin.ask(f"pyoffload_{hook}", **arguments) is None
    assert plugin.state == "broken"


def test_a_device_that_opens_as_nonsense_is_an_error(site, monkeypatch):
    site.add(
        "opens_as_none", "@hookimpl\ndef pyoffload_devices(): yield DeviceInfo(arch='a', open=id)"
    )
    monkeypatch.syspath_prepend(site.folder)
    with Runtime() as runtime, pytest.raises(BackendError, match="which is no Backend"):
        runtime.devices[0].allocate(4)


def test_a_missing_driver_shows_each_attempt(site):
    site.add("toy", NO_DRIVER)
    toy = site.plugins()["toy"]
    assert (toy["state"], toy["usable"], toy["version"]) == ("formats-only", False, "2.5")
    assert [library["name"] for library in toy["libraries"]] == ["libtoy.so", "libtoy.so.1"]
    text = site.run("plugins").stdout
    assert "tried libtoy.so.1: cannot open shared object file" in text
    assert "remedy: install the toy driver" in text


def test_the_loader_falls_back_and_takes_an_override(site):
    site.add("toy", NO_DRIVER)
    library = site.folder / "libtoy.so.1"
    compile_c(library, *EMPTY_LIBRARY)

    def attempts(**env):
        toy = site.plugins(**env)["toy"]
        return toy["state"], [(tried["name"], not tried["error"]) for tried in toy["libraries"]]

    on_path = {"LD_LIBRARY_PATH": str(site.folder)}
    assert attempts(**on_path) == ("ready", [("libtoy.so", False), ("libtoy.so.1", True)])
    assert attempts(TOY_LIBRARY=str(library)) == ("ready", [(str(library), True)])
    assert attempts(TOY_LIBRARY="/absent", **on_path) == ("formats-only", [("/absent", False)])


@pytest.mark.parametrize(
    ("preferred", "used"),
    [(READY.format(arch="high"), "high"), (NO_DRIVER, "low"), ("1 / 0", "low")],
    ids=["ready", "no driver", "broken"],
)
def test_the_higher_priority_is_tried_first(site, preferred, used):
    site.add("low", READY.format(arch="low"))
    site.add("z_high", preferred, priority=5)
    assert [d["arch"] for d in site.listing("devices") if d["rtl"] == "toy"] == [used]
    unused = site.plugins()["low" if used == "high" else "z_high"]
    assert not unused["in_use"]
    assert "is used instead" in unused["reason"]


def test_gpus_come_first_and_the_variable_limits_and_orders(site):
    for name in ("x", "y"):
        site.add(name, READY.format(arch=name), name=name)

    def rtls(selection):
        devices = site.listing("devices", PYOFFLOAD_PLUGINS=selection, PYOFFLOAD_HOST_DEVICES="1")
        return [device["rtl"] for device in devices]

    assert rtls("host, y,x") == ["y", "x", "host"]
    assert rtls("x") == ["x"]
    assert "did you mean host?" in site.run("devices", PYOFFLOAD_PLUGINS="hots").stderr


def test_a_zipped_package_is_found(site, tmp_path_factory):
    site.add("toy", READY.format(arch="toy"))
    archive = tmp_path_factory.mktemp("zipped") / "plugins.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in site.folder.rglob("*"):
            zipped.write(path, path.relative_to(site.folder))
    assert site.plugins(PYTHONPATH=str(archive))["toy"]["usable"]


def test_a_simulated_machine_has_exactly_the_devices_listed():
    arguments = ["devices", "--simulate", "gfx906;host", "--simulate", "sm_86,pvc"]
    devices = json.loads(pyoffload(*arguments, "--json").stdout)["devices"]
    assert [(device["rtl"], device["simulated"]) for device in devices] == [
        ("amdgpu_stub", True),
        ("host", False),
        ("cuda_stub", True),
        ("level_zero", True),
    ]
    assert pyoffload(*arguments).stdout.count("(simulated)") == 3
