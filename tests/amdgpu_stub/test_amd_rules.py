"""AMD's load rules and specs."""

import pytest

import pyoffload
from pyoffload.errors import DeviceSpecError, OffloadWarning
from pyoffload_amdgpu_stub import _specs
from tests.core.images.builders import host_elf, names, patched, sample


def result(name, device):
    (only,) = pyoffload.check(sample(name), devices=device).results
    return only


@pytest.mark.parametrize(
    ("name", "device", "verdict", "chosen"),
    [
        ("hip_plain.hipfb", "gfx906:sramecc+:xnack-", "all", "gfx906"),
        ("hip_plain.hipfb", "gfx906", "all", "gfx906"),
        ("hip_plain.hipfb", "gfx908", "none", ""),
        ("hip_plain.hipfb", "gfx1031", "none", ""),
        ("hip_cov5.hsaco", "gfx90a:xnack-", "all", "gfx90a:xnack-"),
        ("hip_cov5.hsaco", "gfx90a:xnack+", "none", ""),
        ("hip_cov5.hsaco", "gfx90a", "depends", ""),
        ("hip_cov5.hsaco", "MI250X", "all", "gfx90a:xnack-"),
        ("hip_cov5.hsaco", "MI250X:xnack+", "none", ""),
        ("hip_amdgcnspirv.hipfb", "amdgcnspirv", "all", "amdgcnspirv"),
        ("hip_plain.hipfb", "amdgcnspirv", "none", ""),
        ("newer/amdgpu_triple_gfx90a.bc", "gfx90a", "all", "gfx90a"),
        ("newer/amdgpu_triple_gfx90a.bc", "gfx942", "none", ""),
        ("newer/gfx1154.o", "gfx1154", "all", "gfx1154"),
        ("newer/gfx1250.o", "gfx1250:sramecc+", "all", "gfx1250:sramecc+"),
        ("newer/gfx1250.o", "gfx1250:sramecc-", "none", ""),
        ("hip_cov5.hsaco", "gfx90a:sramecc+", "depends", ""),
        ("hip_features.hipfb", "gfx90a", "all", "gfx90a:xnack-"),
        ("hip_features.hipfb", "gfx90a:xnack+", "all", "gfx90a:xnack+"),
        ("hip_features.hipfb", "gfx906:xnack-", "depends", ""),
        ("hip_features.hipfb", "gfx906:xnack+", "none", ""),
        ("hip_features.hipfb", "gfx906:xnack-:sramecc+", "all", "gfx906:sramecc+:xnack-"),
        ("hip_features.hipfb", "gfx908:sramecc+", "none", ""),
        ("hip_generic.hipfb", "gfx90c", "all", "gfx9-generic"),
        ("hip_generic.hipfb", "gfx90a", "none", ""),
        ("hip_generic.hipfb", "gfx1036", "all", "gfx10-3-generic"),
        ("hip_generic.hipfb", "gfx1010", "none", ""),
        ("hip_generic.hipfb", "gfx1100", "all", "gfx1100"),
        ("hip_generic.hipfb", "gfx1151", "all", "gfx11-generic"),
        ("hip_amdgcnspirv.hipfb", "gfx906", "all", "gfx906"),
        ("hip_amdgcnspirv.hipfb", "gfx1201", "all", "amdgcnspirv"),
        ("hip_amdgcnspirv.hipfb", "pvc", "none", ""),
        ("spirv_kernel64.spv", "gfx906", "none", ""),
        ("amd_cov2.hsaco", "gfx906", "all", "gfx906"),
        ("amdgcn_gfx90a.bc", "gfx90a", "all", "gfx90a"),
        ("amdgcn_gfx90a.bc", "gfx1100", "none", ""),
    ],
)
def test_verdicts(name, device, verdict, chosen):
    found = result(name, device)
    assert (found.verdict, "".join(image.arch for image in found.chosen)) == (verdict, chosen)


def test_a_refusal_gives_the_flag_and_depends_gives_the_cases():
    assert result("hip_cov5.hsaco", "gfx90a:xnack+").problems[0].endswith("=gfx90a:xnack+")
    cases = result("hip_cov5.hsaco", "gfx90a:sramecc+").problems[0]
    assert cases.endswith("all on gfx90a:sramecc+:xnack-, none on gfx90a:sramecc+:xnack+")


def test_amdgcnspirv_is_amds_in_any_plugin_order(monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "level_zero,amdgpu_stub")
    (binary,) = pyoffload.inspect(sample("hip_amdgcnspirv.hipfb"))
    (spirv,) = (image for image in binary.images if image.kind == "spirv")
    assert names(spirv.data) == [str(spirv)] == ["amdgcnspirv spirv"]


def test_the_override_swaps_the_processor_and_is_named(monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    with pytest.warns(OffloadWarning, match="is set here, so MI300X is judged as a gfx1030"):
        report = pyoffload.check(sample("hip_plain.hipfb"), devices="MI300X")
    assert report.passed
    assert "HSA_OVERRIDE_GFX_VERSION" in str(report)
    assert result("hip_plain.hipfb", "gfx1030").verdict == "all"
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.10")
    with pytest.warns(OffloadWarning, match="judged as a gfx90a"):
        assert result("hip_cov5.hsaco", "gfx908:xnack-").verdict == "all"
        assert result("hip_plain.hipfb", "gfx906").verdict == "none"


@pytest.mark.parametrize("value", ["gfx1030", "10.3", "99.0.0"])
def test_a_bad_override_is_ignored_with_a_warning(monkeypatch, value):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", value)
    with pytest.warns(OffloadWarning, match="ignoring HSA_OVERRIDE_GFX_VERSION"):
        assert result("hip_plain.hipfb", "gfx906").verdict == "all"


def test_an_old_code_object_without_a_feature_bit_has_it_off():
    assert names(patched(sample("amd_cov3.hsaco"), 48, "<I", 0x22F)) == ["gfx906:xnack- hsaco"]


def test_an_unknown_processor_is_listed_and_refused():
    future = patched(sample("hip_cov5.hsaco"), 48, "B", 0xEE)
    with pytest.warns(OffloadWarning, match="0xee is unknown"):
        assert names(future) == ["unknown hsaco"]
        assert not pyoffload.check(future, devices="gfx90a:xnack-")


def test_a_library_split_by_kpack_says_so():
    marker = b"\x82\xabkernel_name\xa6libx.so\xb2kpack_search_paths\x91\xb1../.kpack/b.kpack"
    library = host_elf({".hip_fatbin": bytes(64), ".rocm_kpack_ref": marker})
    with pytest.warns(OffloadWarning, match=r"kpack moved .* \.\./\.kpack/b\.kpack"):
        (found,) = pyoffload.check(library, devices="gfx942").results
    assert found.verdict == "none"
    assert "kpack moved" in found.problems[0]


@pytest.mark.parametrize(
    ("arch", "spellings"),
    [
        ("gfx942", "gfx942, GFX942, MI300X, mi300x, AMD Instinct MI300X, MI-300X"),
        ("gfx942", "AMD Instinct MI300X OAM, AMD Instinct MI300X VF"),
        ("gfx90a", "AMD Instinct MI250X/MI250"),
        ("gfx900", "RX Vega 56, RXVega64"),
        ("gfx1100", "RX 7900 XTX, rx7900xt, AMD Radeon RX 7900 GRE, Radeon PRO W7900"),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-:sramecc+, MI250X:sramecc+:xnack-"),
        ("gfx90a:xnack-", "amdgcn-amd-amdhsa--gfx90a:xnack-"),
    ],
)
def test_spellings(arch, spellings):
    assert {d.arch for text in spellings.split(", ") for d in _specs.parse(text)} == {arch}


def test_every_suggested_spec_is_valid():
    assert all(_specs.parse(name) for name in _specs.known())


@pytest.mark.parametrize(
    ("spec", "remedy"),
    [
        ("gfx90a:xnack", r"xnack\+ or xnack-"),
        ("gfx90a:xnack+:xnack-", "takes"),
        ("gfx1030:xnack+", "takes none"),
        ("gfx90a:rocm=six", "as in gfx90a:rocm=6.2"),
    ],
)
def test_bad_specs(spec, remedy):
    with pytest.raises(DeviceSpecError, match=remedy):
        _specs.parse(spec)
