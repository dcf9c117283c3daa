"""Lists of device specs. Each vendor's spellings are tested with its plugin."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.targets import SPEC_SEEDS, parse_anything, plugins
from pyoffload._binaries.targets import parse_specs, promises_of
from pyoffload.errors import DeviceSpecError


@pytest.mark.parametrize(
    ("specs", "archs"),
    [
        ("sm_86, gfx90a:xnack-;pvc,", "sm_86 gfx90a:xnack- pvc"),
        (["sm_86", "x86_64,sm_86"], "sm_86 x86_64 sm_86"),
        ("7.5 8.0;8.6+PTX  9.0a", "sm_75 sm_80 sm_86 sm_90"),
        ("sm_86:cuda=12.2 gfx906", "sm_86 gfx906"),
        ("RTX 4090,MI300X,Arc A770", "sm_89 gfx942 dg2"),
        ("Turing Ampere", "sm_75 sm_80 sm_86"),
        ("A100 H100", "sm_80 sm_90"),
        ("75-real;90a-real;100f-real;120-virtual", "sm_75 sm_90 sm_100 sm_120"),
        ("all-major", "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120"),
        ("['sm_75', 'sm_80', 'compute_120']", "sm_75 sm_80 sm_120"),
        ("[(8, 6), (9, 0)]", "sm_86 sm_90"),
        ("cc80,cc90", "sm_80 sm_90"),
        ("-gencode arch=compute_80,code=sm_86 -gencode=arch=compute_90,code=sm_90", "sm_86 sm_90"),
        ("--offload-arch=gfx90a --offload-arch=gfx942", "gfx90a gfx942"),
        ("gfx90a-xnack-;gfx12-generic", "gfx90a:xnack- gfx1200 gfx1201"),
        ("gfx110X-dgpu gfx94X-dcgpu", "gfx1100 gfx1101 gfx1102 gfx942"),
        ("RDNA4,CDNA3", "gfx1200 gfx1201 gfx942"),
        ("GPU 0: NVIDIA L4 (UUID: GPU-00)\nGPU 1: Tesla T4 (UUID: GPU-01)\n", "sm_89 sm_75"),
        ("\ufeffname, memory.total [MiB]\r\nNVIDIA H100 NVL, 95830 MiB\r\n", "sm_90"),
        ("  Marketing Name:          AMD Instinct MI300X  ", "gfx942"),
    ],
)
def test_lists(specs, archs):
    assert [target.info.arch for target in parse_specs(specs, plugins())] == archs.split()


@pytest.mark.parametrize(
    ("build_list", "images"),
    [
        ("8.0;9.0a;12.0+PTX", "sm_80 cubin, sm_90a cubin, sm_120 cubin, sm_120 ptx"),
        ("75-real;80;100f-virtual", "sm_75 cubin, sm_80 cubin, sm_80 ptx, sm_100f ptx"),
        ("['sm_75', 'compute_120']", "sm_75 cubin, sm_120 ptx"),
        ('-gencode arch=compute_80,code=\\"sm_80,compute_80\\"', "sm_80 cubin, sm_80 ptx"),
        ("Turing Ampere+PTX", "sm_75 cubin, sm_80 cubin, sm_86 cubin, sm_86 ptx"),
        ("gfx908:xnack-;gfx11-generic", "gfx908:xnack- hsaco, gfx11-generic hsaco"),
        ("amdgcnspirv pvc", "amdgcnspirv spirv, pvc image"),
    ],
)
def test_build_lists(build_list, images):
    assert ", ".join(promise.name for promise in promises_of([build_list], plugins())) == images


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gfx90aa", "did you mean gfx90a"),
        ("RTX 4099", "did you mean .*RTX 4090"),
        ("MI3000X", "did you mean MI300X"),
        ("sm_68", "did you mean sm_86"),
        ("7.5 8.66", "unknown device '8.66'"),
        ("NVIDIA TITAN X", "unknown device"),
        ("GeForce GTX 860M", "unknown device"),
        ("AMD Radeon Graphics", "unknown device"),
        ("toaster", "name one such as .*sm_86"),
        ([86], "is text"),
    ],
)
def test_an_unknown_spec_gets_suggestions(spec, message):
    with pytest.raises(DeviceSpecError, match=message):
        parse_specs(spec, plugins())


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(SPEC_SEEDS), st.integers(0, 24), st.integers(0, 24), st.text(max_size=6))
def test_any_text_gives_devices_or_a_spec_error(seed, start, end, noise):
    parse_anything(seed[:start] + noise + seed[end:])
