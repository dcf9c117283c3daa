"""The checking commands on Windows's Python, under Wine, beside the same commands here."""

import json
import os
import shutil
import subprocess
from importlib.metadata import distribution

import pytest

from tests.core.images import builders as make
from tests.core.images.builders import sample
from tests.support.cli import pyoffload
from tests.support.processes import execute
from tests.support.tools import ROOT, SAMPLES, TOOLS, missing, require_machine

PLUGINS = "host", "level_zero", "cuda_stub", "amdgpu_stub"
WHEEL = "demo-1.0-py3-none-linux_x86_64.whl"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def on_windows(tmp_path_factory):
    require_machine("x86_64", "Wine")
    wine, python = TOOLS / "wine" / "usr" / "lib" / "wine", TOOLS / "windows-python"
    if not all(path.exists() for path in (wine, python, TOOLS / "windows-packages")):
        missing("Wine, with Python for Windows")
    home = tmp_path_factory.mktemp("wine")
    for plugin in PLUGINS:  # The sources are on the path, and this says that they are plugins.
        installed = distribution(f"pyoffload-{plugin.replace('_', '-')}")
        (folder := home / f"pyoffload_{plugin}-{installed.version}.dist-info").mkdir()
        for name in ("METADATA", "entry_points.txt"):
            (folder / name).write_text(installed.read_text(name))
    sources = ROOT / "core" / "src", *(ROOT / "plugins" / plugin / "src" for plugin in PLUGINS)
    environment = {
        "WINEPREFIX": str(home / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "WINELOADER": str(wine / "wine64"),
        "WINESERVER": str(wine / "wineserver64"),
        "WINEPATH": windows_path(python / "Library" / "bin"),
        "PYTHONPATH": ";".join(map(windows_path, (home, TOOLS / "windows-packages", *sources))),
        "PYTHONPYCACHEPREFIX": windows_path(home / "bytecode"),
    }

    def run(*arguments, cwd=SAMPLES):
        command = wine / "wine64", python / "python.exe", "-m", "pyoffload", *arguments
        return execute(*command, env=environment, cwd=cwd, input="")

    def start(*command):
        """Wine's services outlive the command, and would hold its pipes open."""
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=os.environ | environment, check=True, timeout=170, **quiet)

    (home / "prefix").mkdir()
    start(wine / "wineserver64", "--persistent=60")
    try:
        start(wine / "wine64", "wineboot")
        yield run
    finally:
        execute(wine / "wineserver64", "--kill", env=environment)
        shutil.rmtree(home, ignore_errors=True)


@pytest.mark.parametrize(
    "command",
    [
        f"check {WHEEL} omp_pe.dll -d T4,H100,MI50,pvc,x86_64",
        # No LZ4: cramjam needs bcryptprimitives.dll, which Windows has and Wine 8 lacks.
        f"inspect --kernels {WHEEL} hip_pe.dll cuda_zstd.fatbin cuda_static.a",
        "supports --json cuda_two_units.so hip_ccob3.hipfb",
        "diff --markdown cuda_plain.fatbin cuda_sm90a.cubin",
        "check absent.so -d A100",
    ],
)
def test_a_command_gives_the_same_answer(on_windows, command):
    there, here = on_windows(*command.split()), pyoffload(*command.split(), cwd=SAMPLES)
    assert there.stderr == here.stderr
    assert (there.returncode, there.stdout) == (here.returncode, here.stdout)


def test_a_folder_a_policy_and_a_baseline_from_linux_work(on_windows, tmp_path):
    (tmp_path / "pkg" / "lib").mkdir(parents=True)
    (tmp_path / "pkg" / "lib" / "k.so").write_bytes(sample("cuda_two_units.so"))
    (tmp_path / "pkg" / "lib" / "old.so").write_bytes(b"")
    (tmp_path / "pkg" / "k.tar.xz").write_bytes(make.tar({"k.dll": sample("omp_pe.dll")}, "xz"))
    policy = "device = 'H100'\nexclude = 'lib/old.so'\nbaseline = 'linux.json'"
    (tmp_path / "pyproject.toml").write_text(f"[tool.pyoffload.check]\n{policy}")
    assert pyoffload("check", "pkg", "--write-baseline=linux.json", cwd=tmp_path).returncode == 0
    assert json.loads(on_windows("check", "pkg", "--json", cwd=tmp_path).stdout)["passed"]
    assert (
        on_windows("check", ".\\pkg", "--write-baseline=windows.json", cwd=tmp_path).returncode == 0
    )
    assert (tmp_path / "windows.json").read_bytes() == (tmp_path / "linux.json").read_bytes()


def test_extract_and_pack_write_the_same_bytes(on_windows, tmp_path):
    shutil.copy(SAMPLES / "cuda_sm80.cubin", tmp_path)
    assert on_windows("pack", "-o", "k.offload", "cuda_sm80.cubin", cwd=tmp_path).returncode == 0
    assert on_windows("extract", ".\\k.offload", "-o", "out", cwd=tmp_path).returncode == 0
    extracted = tmp_path / "out" / "k.offload.0.0.sm_80.cubin"
    assert extracted.read_bytes() == sample("cuda_sm80.cubin")


def test_without_a_gpu_the_devices_must_be_named(on_windows):
    done = on_windows("check", "cuda.o")
    assert done.returncode == 2
    assert "found no GPU" in done.stderr
    assert "raised" not in done.stderr
