"""Device specs, and which image each GPU takes."""

import re
import struct

import pytest

import pyoffload
from pyoffload.errors import DeviceSpecError
from pyoffload_level_zero._gpus import MODELS, model_of_pci_id
from pyoffload_level_zero.plugin import pyoffload_known_specs, pyoffload_parse_spec
from tests.level_zero import images
from tests.support import tools

FLOAT16_BUFFER, FLOAT16, FLOAT64, INT64_ATOMICS, IMAGE_BASIC, UNHEARD_OF = 8, 9, 10, 12, 13, 9999


def sample(name):
    return (tools.SAMPLES / f"spirv_{name}.spv").read_bytes()


def module(*capabilities, version=(1, 4), memory_model=2):
    plain = sample("kernel64").replace(
        struct.pack("<3I", 3 << 16 | 14, 2, 2), struct.pack("<3I", 3 << 16 | 14, 2, memory_model)
    )
    declared = b"".join(struct.pack("<II", 2 << 16 | 17, each) for each in capabilities)
    return plain[:4] + bytes([0, version[1], version[0], 0]) + plain[8:20] + declared + plain[20:]


def native(*ip_version, **rest):
    return images.zebin(ip_version=ip_version, **rest)


@pytest.fixture
def check(tmp_path):
    def check(data, device):
        (path := tmp_path / "input").write_bytes(data)
        (result,) = pyoffload.check(path, devices=device).results
        return result

    return check


@pytest.mark.parametrize(
    ("spec", "arch"),
    [
        ("pvc", "pvc"),
        ("PVC", "pvc"),
        ("Ponte Vecchio", "pvc"),
        ("intel_gpu_pvc", "pvc"),
        ("Intel(R) Data Center GPU Max 1550", "pvc"),
        ("max1100", "pvc"),
        ("12.60.7", "pvc"),
        ("dg2", "dg2"),
        ("Arc A770", "dg2"),
        ("a770", "dg2"),
        ("Intel(R) Arc(TM) A750 Graphics", "dg2"),
        ("intel_gpu_acm_g10", "dg2"),
        ("Flex 170", "dg2"),
        ("Arc A380", "dg2-g11"),
        ("Arc Pro A40", "dg2-g11"),
        ("Arc B580", "bmg"),
        ("bmg_g21", "bmg"),
        ("Intel(R) Arc(TM) Pro B65 Graphics", "bmg-g31"),
        ("Arc Pro B70", "bmg-g31"),
        ("Lunar Lake", "lnl"),
        ("Intel(R) Arc(TM) B390 GPU", "ptl"),
        ("Wildcat Lake", "wcl"),
        ("30.3.1", "wcl"),
        ("30.4.4", "nvl-s"),
        ("nvl-h", "nvl-u"),
        ("30.5.4", "nvl-u"),
        ("35.10.4", "nvl-p"),
        ("35.11.0", "cri"),
        ("Iris Xe", "tgllp"),
        ("Intel(R) UHD Graphics 770", "adl-s"),
        ("dg2:spirv=1.2", "dg2:spirv=1.2"),
        ("Arc A770: SPIRV = 1.6", "dg2:spirv=1.6"),
    ],
)
def test_specs_as_people_type_them(spec, arch):
    assert pyoffload_parse_spec(spec).arch == arch
    assert pyoffload_parse_spec(arch).arch == arch


@pytest.mark.parametrize("spec", ["A40", "A100", "B200", "8.6", "sm_86", "gfx906", "Arc", "", ":"])
def test_other_specs_are_not_ours(spec):
    assert pyoffload_parse_spec(spec) is None


def test_no_name_or_pci_id_belongs_to_two_models():
    names = [(name, model.arch) for model in MODELS for name in (model.arch, *model.aliases)]
    assert [(name, pyoffload_parse_spec(name).arch) for name, _ in names] == names
    assert sorted(pyoffload_known_specs()) == sorted(name for name, _ in names)
    patterns = [re.compile(model.pci_ids) for model in MODELS]
    for pci_id in map("{:04x}".format, range(1 << 16)):
        assert sum(1 for pattern in patterns if pattern.fullmatch(pci_id)) <= 1, pci_id


@pytest.mark.parametrize(
    ("pci_id", "arch"),
    [(0x56A0, "dg2"), (0xE223, "bmg-g31"), (0xFD81, "wcl"), (0xD743, "nvl-s"), (0xD745, "nvl-u"),
     (0xD74A, "nvl-p"), (0xD750, "nvl-p"), (0x6750, "cri")],
)  # fmt: skip
def test_pci_ids(pci_id, arch):
    assert model_of_pci_id(pci_id).arch == arch


@pytest.mark.parametrize(
    ("spec", "message"), [("pvc:cuda=12", "as in pvc:spirv=1.2"), ("Arc A777", "mean Arc A770")]
)
def test_a_wrong_spec_gets_help(check, spec, message):
    with pytest.raises(DeviceSpecError, match=message):
        check(module(), spec)


@pytest.mark.parametrize(
    ("data", "device", "refusal"),
    [
        (module(), "pvc", None),
        (module(UNHEARD_OF, FLOAT16_BUFFER, FLOAT16, INT64_ATOMICS), "dg2", None),
        (sample("vulkan_shader"), "pvc", "Shader SPIR-V.*--target=spirv64"),
        (sample("kernel32"), "pvc", "32-bit addressing.*--target=spirv64"),
        (module(memory_model=1), "pvc", "OpenCL memory model"),
        (module(version=(1, 5)), "pvc", None),
        (module(version=(1, 6)), "pvc", r"SPIR-V 1\.6, and pvc takes up to 1\.5.*spirv64v1\.5"),
        (module(version=(1, 6)), "pvc:spirv=1.6", None),
        (module(), "dg2:spirv=1.2", r"--spirv-max-version=1\.2"),
        (sample("fp64"), "pvc", None),
        (sample("fp64"), "mtl", None),
        (sample("fp64"), "Arc B580", None),
        (sample("fp64"), "Arc A770", "needs Float64, which dg2 lacks.*use float"),
        (sample("fp64"), "Iris Xe", "needs Float64"),
        (module(IMAGE_BASIC), "dg2", None),
        (module(IMAGE_BASIC), "pvc", "needs ImageBasic"),
        (native(12, 60, 7), "pvc", None),
        (native(12, 60, 7), "dg2", "compiled for pvc.*ocloc -device dg2"),
        (native(12, 60, 3), "pvc", r"\(12\.60\.3\), not pvc \(12\.60\.7\)"),
        (native(12, 55, 8), "Arc A380", None),
        (native(12, 56, 5), "Arc A770", "compiled for dg2-g11"),
        (native(20, 1, 0), "lnl", None),
        (native(20, 1, 1), "bmg", None),
        (native(20, 1, 4), "bmg", None),
        (native(20, 1, 4), "Arc Pro B70", None),
        (native(20, 1, 2), "lnl", r"\(20\.1\.2\), not lnl"),
        (native(12, 55, 4), "Arc A380", r"\(12\.55\.4\), not dg2-g11"),
        *((native(30, 0, 4), gpu, None) for gpu in ("ptl-u", "wcl", "nvl-s", "nvl-u", "nvl-h")),
        (native(30, 0, 4), "nvl-p", "compiled for ptl"),
        (native(30, 3, 1), "ptl", "compiled for wcl"),
        (native(35, 10, 4), "nvl-p", None),
        (native(35, 11, 0), "cri", None),
        (module(IMAGE_BASIC), "cri", "needs ImageBasic"),
        (native(20, 4, 4), "bmg", "compiled for lnl"),
        (native(99, 1, 0), "bmg", r"compiled for 99\.1\.0"),
        (native(family=1270), "Arc A380", None),
        (native(family=1270), "pvc", "compiled for dg2, not pvc"),
        (native(), "pvc", "does not say which GPU"),
        (native(12, 60, 7, source=module()), "dg2", None),
        (native(12, 60, 7, source=module(FLOAT64)), "dg2", "refused too: it needs Float64"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_verdicts(check, data, device, refusal):
    result = check(data, device)
    assert result.verdict == ("none" if refusal else "all")
    assert not refusal or re.search(refusal, "\n".join(result.reasons))


@pytest.mark.parametrize(
    ("device", "chosen"),
    [("dg2-g11", "dg2-g11 native"), ("dg2-g12", "dg2 native"), ("bmg", "spirv64 spirv")],
)
def test_exact_code_beats_compatible_code_which_beats_spirv(check, device, chosen):
    rebuildable = native(12, 60, 7, source=module())
    data = images.note_elf(rebuildable, module(), native(12, 55, 8), native(12, 56, 5))
    assert list(map(str, check(data, device).chosen)) == [chosen]


def test_bitcode_counts_only_where_it_is_still_to_be_linked(check):
    bitcode = images.spirv("doubles.cl", "-emit-llvm")
    assert "takes SPIR-V, not bitcode" in check(images.offload_binary(bitcode), "pvc").reasons[0]
