"""Product names as the vendors' tools print them, and beside the PCI and libdrm databases."""

import collections
import contextlib
import re
from pathlib import Path

import pytest

import pyoffload
from fuzz.targets import plugins
from pyoffload._binaries.targets import parse_specs
from pyoffload.errors import DeviceSpecError
from tests.support.tools import SAMPLES, missing

PRINTED = {
    "sm_35": "Tesla K40m",
    "sm_50": "NVIDIA GeForce GTX 750 Ti|NVIDIA GeForce GTX 960M",
    "sm_61": "NVIDIA GeForce GTX 1060 6GB|NVIDIA GeForce GT 1030|NVIDIA TITAN X (Pascal)",
    "sm_70": "Tesla V100-DGXS-32GB|Tesla V100S-PCIE-32GB|Quadro GV100|GRID V100DX-16Q",
    "sm_75": "NVIDIA GeForce RTX 2070 with Max-Q Design|NVIDIA GeForce MX450|NVIDIA T1000 8GB",
    "sm_80": "GRID A100D-40C|NVIDIA A100-SXM4-40GB MIG 1g.5gb|NVIDIA A800 40GB Active",
    "sm_86": "NVIDIA A10-24Q|NVIDIA RTX A1000 Laptop GPU|NVIDIA RTX A2000 12GB|GeForce RTX 2050",
    "sm_87": "Orin (nvgpu)|NVIDIA Jetson AGX Orin 64GB",
    "sm_89": "NVIDIA GeForce RTX 4070 Ti SUPER|NVIDIA RTX 4000 SFF Ada Generation|NVIDIA L40S-48Q",
    "sm_90": "NVIDIA H20-3e|NVIDIA GH200 480GB|NVIDIA GH200 144G HBM3e|NVIDIA H200 NVL",
    "sm_103": "NVIDIA B300 SXM6 AC",
    "sm_107": "Vera Rubin|VR200",
    "sm_110": "NVIDIA Thor",
    "sm_120": "NVIDIA GeForce RTX 5090 D|NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    "sm_121": "NVIDIA GB10|DGX Spark",
    "gfx803": "Radeon RX 580 Series",
    "gfx942": "AMD Instinct MI300A Accelerator|MI325|AMD Instinct MI300X HF",
    "gfx950": "MI355|MI350P",
    "gfx1031": "AMD Radeon RX 6800M",
    "gfx1033": "Steam Deck|AMD Custom GPU 0405",
    "gfx1100": "AMD Radeon PRO W7900 Dual Slot|AMD Radeon PRO W7800 48GB",
    "gfx1102": "AMD Radeon RX 7700S|AMD Radeon RX 7600M XT",
    "gfx1151": "Ryzen AI Max+ 395|AMD RYZEN AI MAX+ 395 w/ Radeon 8060S",
    "gfx1152": "AMD Radeon 860M|AMD Ryzen AI 7 350 w/ Radeon 860M",
    "gfx1201": "AMD Radeon AI PRO R9700",
    "gfx1250": "MI455X",
}
CHIPS = {
    "GK10[4-7]": "sm_30", "GK110|GK180|GK208": "sm_35", "GK210": "sm_37", "GM1": "sm_50",
    "GM2": "sm_52", "GP100": "sm_60", "GP10[2-8]": "sm_61", "GV100": "sm_70", "TU1": "sm_75",
    "GA100": "sm_80", "GA10[2-7]": "sm_86", "AD1": "sm_89", "GH100": "sm_90", "GB10[02]": "sm_100",
    "GB20[2-7]": "sm_120", "Ellesmere|Polaris|Baffin|Fiji": "gfx803", "Vega 10": "gfx900",
    "Vega 20": "gfx906", "Navi 10": "gfx1010", "Navi 12": "gfx1011", "Navi 14": "gfx1012",
    "Navi 21": "gfx1030", "Navi 22": "gfx1031", "Navi 23": "gfx1032", "Navi 24": "gfx1034",
    "Navi 31": "gfx1100", "Navi 32": "gfx1101", "Navi 33": "gfx1102", "VanGogh": "gfx1033",
    "Arcturus": "gfx908", "Aldebaran": "gfx90a", "Rembrandt": "gfx1035", "Phoenix": "gfx1103",
}  # fmt: skip


@pytest.mark.parametrize("arch", PRINTED)
def test_names_as_printed(arch):
    for name in PRINTED[arch].split("|"):
        for spelling in (name, name.lower(), name.upper()):
            assert [target.info.arch for target in parse_specs(spelling, plugins())] == [arch], name


def database(path):
    return Path(path).read_text() if Path(path).exists() else missing(path)


def pci_devices(vendor):
    text = re.search(rf"^{vendor} .*\n((?:[\t#].*\n)+)", database("/usr/share/misc/pci.ids"), re.M)
    return dict(re.findall(r"^\t(\w{4})  (.*)", text[1], re.M))


def assert_never_wrong(names_and_chips, least_known):
    """A name may be unknown, but a known one has the architecture of a chip that was sold so."""
    archs, known = collections.defaultdict(set), 0
    for name, chip in names_and_chips:
        archs[name].add(next((a for pattern, a in CHIPS.items() if re.match(pattern, chip)), chip))
    wrong = {}
    for name, possible in archs.items():
        with contextlib.suppress(DeviceSpecError):
            found = {target.info.arch for target in parse_specs(name, plugins())}
            known += 1
            if not found <= possible:
                wrong[name] = found, possible
    assert wrong == {}
    assert known >= least_known


def test_nvidias_names_agree_with_their_chips():
    described = (re.fullmatch(r"(\w+) \[(.*)\]", text) for text in pci_devices("10de").values())
    assert_never_wrong(((f"NVIDIA {found[2]}", found[1]) for found in described if found), 250)


def test_amds_names_agree_with_their_chips():
    chips = pci_devices("1002")
    rows = re.findall(r"^(\w{4}),\t\w\w,\t(.*)", database("/usr/share/libdrm/amdgpu.ids"), re.M)
    assert_never_wrong(((name, chips[id.lower()]) for id, name in rows if id.lower() in chips), 40)


@pytest.mark.parametrize("text", ["NAME\r\nNVIDIA A100\r\n", "gpu 0: nvidia a100 (uuid: gpu-1)"])
def test_the_output_of_nvidia_smi_may_be_in_any_case(text):
    (result,) = pyoffload.check(SAMPLES / "cuda_sm80.cubin", devices=text).results
    assert result.arch == "sm_80"
