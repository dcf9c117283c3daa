"""Finding this machine's AMD GPUs, in a fake KFD topology."""

import pytest

import pyoffload
from pyoffload.errors import UnavailableError
from tests.support.tools import SAMPLES

CPU = "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n"
MI210 = "simd_count 416\ngfx_target_version 90010\ncapability 746037888\n"
RX6700 = "simd_count 80\ngfx_target_version 100301\ncapability 671588992\n"


@pytest.fixture
def topology(tmp_path, monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "amdgpu_stub")
    monkeypatch.setenv("PYOFFLOAD_KFD_TOPOLOGY", str(tmp_path))

    def write(*nodes):
        for number, properties in enumerate(nodes):
            (tmp_path / "nodes" / str(number)).mkdir(parents=True)
            if properties:
                (tmp_path / "nodes" / str(number) / "properties").write_text(properties)

    return write


def verdicts(name):
    return {result.device: result.verdict for result in pyoffload.check(SAMPLES / name).results}


def test_gpus_are_found_among_other_nodes(topology, monkeypatch):
    topology(CPU, MI210, None, "gfx_target_version x\n\n", RX6700, MI210)
    assert verdicts("hip_cov5.hsaco") == {"gfx90a:sramecc+": "depends", "gfx1031": "none"}
    monkeypatch.setenv("HSA_XNACK", "0")
    assert verdicts("hip_cov5.hsaco")["gfx90a:sramecc+:xnack-"] == "all"


def test_an_override_may_name_one_node(topology, monkeypatch):
    topology(CPU, MI210, RX6700)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0")
    assert verdicts("hip_plain.hipfb") == {"gfx90a:sramecc+": "none", "gfx1031": "all"}


@pytest.mark.parametrize(("nodes", "cause"), [([], "cannot read"), ([CPU], "lists no GPU")])
def test_no_gpu_has_a_reason(topology, nodes, cause):
    topology(*nodes)
    with pytest.raises(UnavailableError, match=cause):
        verdicts("hip_plain.hipfb")
