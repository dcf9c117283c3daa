"""Whatever is left out, the rest works, and commands say what is missing."""

import json

import pytest

from tests.support.tools import SAMPLES

pytestmark = pytest.mark.packaging

# For each plugin: a file with only its images, and a device that takes one.
CASES = {
    "host": ("omp_multi.so", "x86_64"),
    "level_zero": ("spirv_kernel64.spv", "pvc"),
    "cuda_stub": ("cuda_two_units.so", "sm_86"),
    "amdgpu_stub": ("hip_plain.hipfb", "gfx906"),
}
LOAD = "import sys, pyoffload; pyoffload.Runtime().load(sys.argv[1])"


def package_of(rtl):
    return f"pyoffload-{rtl.replace('_', '-')}"


@pytest.fixture(scope="module")
def beside_the_core(new_installation, wheels):
    """Return an installation of the core and the plugins named."""
    made = {}

    def get(*rtls):
        if rtls not in made:
            made[rtls] = new_installation()
            made[rtls].install(*(wheels[name] for name in ("core", *rtls)))
        return made[rtls]

    return get


@pytest.mark.parametrize("rtl", CASES)
def test_a_plugin_works_with_only_the_core(beside_the_core, rtl):
    installation, (sample, device) = beside_the_core(rtl), CASES[rtl]
    listed = installation.run("pyoffload", "plugins", "--json")
    (plugin,) = json.loads(listed.stdout)["plugins"]
    assert (plugin["name"], plugin["package"], listed.stderr) == (rtl, package_of(rtl), "")
    assert plugin["state"] != "broken"
    checked = installation.run("pyoffload", "check", SAMPLES / sample, "--device", device)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_ptx_runs_without_the_host_plugin(beside_the_core):
    command = "pyoffload", "conform", "ptx_cpu", "--only", "launch"
    done = beside_the_core("cuda_stub", "ptx_cpu").run(*command)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def built_without_a_compiler(installation, built):
    """An installation from the sdists, whose builds have to get PyPI's ziglang."""
    installation.hide_the_compiler()
    installation.install(*(built[name][0] for name in ("core", "host")), use_index=True)
    installation.variables["PYOFFLOAD_CACHE_DIR"] = "/dev/null/cache"
    return installation


def test_installing_and_running_need_no_system_compiler(built_without_a_compiler, request):
    done = built_without_a_compiler.run("pyoffload", "conform", "host", "--only", "launch")
    assert done.returncode == 0, done.stdout
    program = request.getfixturevalue("program")  # Only this part needs clang.
    for options in ([], ["--strict"]):
        ran = built_without_a_compiler.run("pyoffload", "run", *options, "--", program)
        assert (ran.returncode, ran.stdout, ran.stderr) == (0, "device\n", "")


@pytest.mark.parametrize("command", [["plugins"], ["devices"]])
def test_with_no_plugin_listings_say_what_to_install(beside_the_core, command):
    done = beside_the_core().run("pyoffload", *command)
    assert "install the pyoffload-host package" in done.stdout + done.stderr


def test_with_no_plugin_conform_and_load_say_what_to_install(beside_the_core):
    done = beside_the_core().run("pyoffload", "conform", "host")
    assert done.returncode == 2 and "install its package" in done.stderr
    done = beside_the_core().run("python", "-c", LOAD, SAMPLES / "omp_multi.so")
    assert "install the pyoffload-host package" in done.stderr


def test_with_no_plugin_run_says_what_to_install(beside_the_core, program):
    done = beside_the_core().run("pyoffload", "run", "--", program)
    assert "install the pyoffload-host package" in done.stderr


@pytest.mark.parametrize("present", [(), ("host",)], ids=["no plugin", "only host"])
@pytest.mark.parametrize("rtl", list(CASES)[1:])
def test_a_missing_vendor_plugin_is_named(beside_the_core, present, rtl):
    installation, (sample, device) = beside_the_core(*present), CASES[rtl]
    commands = [
        ("pyoffload", "inspect", SAMPLES / sample),
        ("pyoffload", "check", SAMPLES / sample, "--device", device),
        ("pyoffload", "devices", "--simulate", device),
    ]
    if present:
        commands.append(("python", "-c", LOAD, SAMPLES / sample))
    for command in commands:
        done = installation.run(*command)
        output = done.stdout + done.stderr
        assert f"install the {package_of(rtl)} package" in output, command
        assert "no device code" not in output
