"""Finding this machine's NVIDIA GPUs, through a fake driver."""

import json
from pathlib import Path

import pytest

from tests.support.cli import pyoffload
from tests.support.sources import SHARED, compile_c
from tests.support.tools import SAMPLES


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_driver.c")
    compile_c(folder / "libcuda.so.1", *SHARED, source)
    return {"LD_LIBRARY_PATH": str(folder), "PYOFFLOAD_PLUGINS": "cuda_stub"}


def test_check_uses_the_gpus_and_the_driver_that_are_here(machine):
    done = pyoffload(
        "check", "--json", "cuda12_sm80.cubin", "cuda_sm80.ptx", cwd=SAMPLES, env=machine
    )
    results = json.loads(done.stdout)["results"]
    assert [(result["device"], result["verdict"]) for result in results] == [
        ("sm_86", "all"),
        ("sm_90", "none"),
        ("sm_86", "none"),
        ("sm_90", "none"),
    ]
    assert "needs a driver for CUDA 13.0, not 12.2" in results[2]["reasons"][0]
    assert "sm_86 (NVIDIA A10); cuda_stub gives verdicts but cannot launch" in done.stderr


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({}, "cannot launch"),
        ({"FAKE_CUDA_INIT_STATUS": "100"}, "found no GPU"),
        ({"FAKE_CUDA_INIT_STATUS": "803"}, "cuInit failed with CUDA error 803"),
        ({"PYOFFLOAD_CUDA_LIBRARY": "libm.so.6"}, "no function cuInit"),
        ({"PYOFFLOAD_CUDA_LIBRARY": "/absent.so"}, "cannot load /absent.so"),
    ],
)
def test_the_plugin_keeps_its_formats_whatever_the_driver_does(machine, setting, reason):
    (plugin,) = json.loads(pyoffload("plugins", "--json", env=machine | setting).stdout)["plugins"]
    assert plugin["state"] == "formats-only"
    assert reason in plugin["reason"]
