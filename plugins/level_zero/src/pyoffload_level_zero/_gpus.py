"""Intel's GPUs: what each can run, and the names that people call them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from pyoffload.errors import DeviceSpecError
from pyoffload.rtl import DeviceInfo
from pyoffload_level_zero._formats import spirv

IpVersion = tuple[int, int, int]
"""Intel's number for a GPU design: architecture, release and revision."""

OPTIONAL_CAPABILITIES = {
    spirv.FLOAT16: "Float16",
    spirv.FLOAT64: "Float64",
    spirv.INT64_ATOMICS: "Int64Atomics",
    spirv.IMAGE_BASIC: "ImageBasic",
}
_NEWEST_SPIRV = (1, 5)
COMPILE_WITH = "-fopenmp-targets=spirv64-intel, -fsycl-targets=spir64 or --target=spirv64"


class Model(NamedTuple):
    """One GPU design, named as ocloc and -fsycl-targets name it."""

    arch: str
    title: str
    ip_version: IpVersion
    family: int
    """The product family, which is all that older native binaries record."""
    lacks: frozenset[int]
    pci_ids: str
    """A pattern for its PCI device IDs, in hexadecimal."""
    aliases: tuple[str, ...] = ()
    also_runs: tuple[IpVersion, ...] = ()
    """The IP versions whose native code the driver accepts for `ip_version` too."""


_NOTHING: frozenset[int] = frozenset()
_NO_DOUBLES = frozenset({spirv.FLOAT64})
_NO_IMAGES = frozenset({spirv.IMAGE_BASIC})
_DG2_CODE = ((12, 55, 8),)
_MTL_CODE = ((12, 70, 4),)
_BMG_CODE = ((20, 1, 0), (20, 1, 1), (20, 1, 4))
_PTL_CODE = ((30, 0, 4),)

# fmt: off
MODELS = (
    Model("skl", "Skylake", (9, 0, 9), 18, _NOTHING, "19..", ("gen9", "Skylake")),
    Model("kbl", "Kaby Lake", (9, 1, 9), 19, _NOTHING, "59..", ("Kaby Lake",)),
    Model("cfl", "Coffee Lake", (9, 2, 9), 20, _NOTHING, "3e9.", ("Coffee Lake", "UHD 630")),
    Model("icllp", "Ice Lake", (11, 0, 0), 26, _NO_DOUBLES, "8a..", ("icl", "gen11", "Ice Lake")),
    Model("tgllp", "Tiger Lake", (12, 0, 0), 29, _NO_DOUBLES, "9a..",
          ("tgl", "gen12lp", "xe-lp", "Tiger Lake", "Iris Xe")),
    Model("rkl", "Rocket Lake", (12, 1, 0), 30, _NO_DOUBLES, "4c..", ("Rocket Lake", "UHD 750")),
    Model("adl-s", "Alder Lake S", (12, 2, 0), 31, _NO_DOUBLES, "46[89].|a78.",
          ("rpl-s", "UHD 770")),
    Model("adl-p", "Alder Lake P", (12, 3, 0), 32, _NO_DOUBLES, "46[2abc].|a7[2a].",
          ("adl", "rpl-p", "Alder Lake", "Raptor Lake")),
    Model("adl-n", "Alder Lake N", (12, 4, 0), 33, _NO_DOUBLES, "46d."),
    Model("dg1", "Iris Xe MAX", (12, 10, 0), 1210, _NO_DOUBLES, "490.", ("Iris Xe MAX",)),
    Model("dg2", "Arc A580 to A770", (12, 55, 8), 1270, _NO_DOUBLES,
          "4f8[0-4]|569[0-2]|56a[0-2f]|56b[ef]|56c[02]",
          ("dg2-g10", "acm-g10", "ats-m150", "xe-hpg", "Alchemist", "Arc A770", "Arc A770M",
           "Arc A750", "Arc A730M", "Arc A580", "Arc A550M", "Flex 170")),
    Model("dg2-g11", "Arc A310 to A380", (12, 56, 5), 1270, _NO_DOUBLES,
          "4f8[78]|569[3-5]|56a[56]|56b[01a-d]|56c1",
          ("acm-g11", "ats-m75", "Arc A380", "Arc A370M", "Arc A350M", "Arc A310", "Arc Pro A40",
           "Arc Pro A50", "Flex 140"), _DG2_CODE),
    Model("dg2-g12", "Arc Pro A60", (12, 57, 0), 1270, _NO_DOUBLES,
          "4f8[56]|569[67]|56a[34]|56b[23]",
          ("acm-g12", "Arc A570M", "Arc A530M", "Arc Pro A60"), _DG2_CODE),
    Model("pvc", "Data Center GPU Max", (12, 60, 7), 1271, _NO_IMAGES, "0bd[05-9ab]|0b6[9e]",
          ("xe-hpc", "Ponte Vecchio", "Max 1100", "Max 1350", "Max 1450", "Max 1550")),
    Model("pvc-vg", "Data Center GPU Max VG", (12, 61, 7), 1271, _NO_IMAGES, "0bd4",
          ("Max 1550VG",)),
    Model("mtl", "Meteor Lake U", (12, 70, 4), 1272, _NOTHING, "7d4[015]|7d67",
          ("mtl-u", "mtl-s", "mtl-m", "arl-u", "arl-s", "xe-lpg", "Meteor Lake")),
    Model("mtl-h", "Meteor Lake H", (12, 71, 4), 1272, _NOTHING, "7d[5d]5", ("mtl-p",), _MTL_CODE),
    Model("arl-h", "Arrow Lake H", (12, 74, 4), 1273, _NOTHING, "7d[5d]1",
          ("Arrow Lake", "Arc 130T", "Arc 140T")),
    Model("bmg", "Arc B570 and B580", (20, 1, 0), 1274, _NOTHING, "e2[01].",
          ("bmg-g21", "xe2-hpg", "Battlemage", "Arc B580", "Arc B570", "Arc Pro B50",
           "Arc Pro B60"), _BMG_CODE),
    Model("bmg-g31", "Battlemage G31", (20, 2, 0), 1274, _NOTHING, "e22.",
          ("Arc Pro B65", "Arc Pro B70"), _BMG_CODE),
    Model("lnl", "Lunar Lake", (20, 4, 4), 1275, _NOTHING, "64[2ab]0",
          ("lnl-m", "xe2-lpg", "Lunar Lake", "Arc 130V", "Arc 140V"), _BMG_CODE),
    Model("ptl", "Panther Lake H", (30, 0, 4), 1300, _NOTHING, "b0[8ab].",
          ("ptl-h", "xe3-lpg", "Panther Lake", "Arc B370", "Arc B390")),
    Model("ptl-u", "Panther Lake U", (30, 1, 0), 1300, _NOTHING, "b09.", (), _PTL_CODE),
    Model("wcl", "Wildcat Lake", (30, 3, 1), 1300, _NOTHING, "fd8.", ("Wildcat Lake",), _PTL_CODE),
    Model("nvl-s", "Nova Lake S", (30, 4, 4), 1340, _NOTHING, "d74[034]",
          ("nvl-hx", "nvl-ul", "Nova Lake"), _PTL_CODE),
    Model("nvl-u", "Nova Lake U", (30, 5, 4), 1340, _NOTHING, "d74[125]", ("nvl-h",), _PTL_CODE),
    Model("nvl-p", "Nova Lake P", (35, 10, 4), 1360, _NOTHING, "d74[ab]|d75.", ("xe3p-lpg",)),
    Model("cri", "Crescent Island", (35, 11, 0), 1380, _NO_IMAGES, "674[c-f]|6750",
          ("xe3p-xpc", "Crescent Island")),
)
# fmt: on


@dataclass(frozen=True, kw_only=True, eq=False)
class Gpu(DeviceInfo):
    """A device with what the rules ask of it."""

    model: Model | None
    """None for a GPU that is newer than the table, or not Intel's."""
    ip_version: IpVersion | None
    spirv_version: tuple[int, int]
    lacks: frozenset[int]

    @property
    def predates_xe_hpg(self) -> bool:
        """Only an old driver states no IP version, so an unknown GPU counts as old."""
        return not self.ip_version or self.ip_version < (12, 55, 0)

    @property
    def has_32_bit_offsets(self) -> bool:
        """Whether kernels index a buffer with 32 bits by default, as all before Xe-HPC do."""
        architecture, release, _ = self.ip_version or (0, 0, 0)
        # Meteor Lake and Arrow Lake, from 12.70, derive from Xe-HPG.
        return architecture < 12 or (architecture == 12 and not 60 <= release < 70)


def unpack_ip_version(word: int) -> IpVersion:
    return word >> 22, word >> 14 & 0xFF, word & 0x3F


def parse_ip_version(text: str) -> IpVersion | None:
    match = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})", text)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def model_of_ip_version(version: IpVersion) -> Model | None:
    return next((model for model in MODELS if model.ip_version[:2] == version[:2]), None)


def model_of_family(family: int) -> Model | None:
    return next((model for model in MODELS if model.family == family), None)


def model_of_pci_id(pci_id: int) -> Model | None:
    return next((model for model in MODELS if re.fullmatch(model.pci_ids, f"{pci_id:04x}")), None)


def known_specs() -> list[str]:
    names = (name for model in MODELS for name in (model.arch, *model.aliases))
    return sorted(names, key=lambda name: name != "pvc")


def parse_spec(spec: str) -> Gpu | None:
    """Describe the GPU of a spec such as ``pvc``, ``Arc A770`` or ``dg2:spirv=1.2``."""
    name, *options = map(str.strip, spec.split(":"))
    model = _named(name)
    if model is None:
        return None
    arch, spirv_version = model.arch, _NEWEST_SPIRV
    for option in options:
        if not (match := re.fullmatch(r"spirv\s*=\s*1\.([0-9])", option, re.IGNORECASE)):
            raise DeviceSpecError(
                f"{spec!r} has the unknown option {option!r}",
                remedy=f"give the driver's newest SPIR-V version, as in {model.arch}:spirv=1.2",
            )
        spirv_version = (1, int(match[1]))
        arch = f"{model.arch}:spirv={dotted(spirv_version)}"
    return Gpu(
        arch=arch,
        name=f"Intel {model.title}",
        properties={"ip_version": dotted(model.ip_version), "spirv": dotted(spirv_version)},
        compile_with=COMPILE_WITH,
        compiler_flags={"icx": ("-fopenmp-targets=spir64",)},
        model=model,
        ip_version=model.ip_version,
        spirv_version=spirv_version,
        lacks=model.lacks,
    )


def _named(name: str) -> Model | None:
    if version := parse_ip_version(name):
        return model_of_ip_version(version)
    key = _key(name)
    for model in MODELS:
        if key in map(_key, (model.arch, *model.aliases)):
            # "A40" is NVIDIA's card, so Intel's needs its brand.
            return None if re.fullmatch("[ab][0-9]{2}", name.lower()) else model
    return None


def _key(name: str) -> str:
    """Drop the punctuation and the brand words, which people leave out as they please."""
    letters = re.sub(r"\((r|tm)\)|[^a-z0-9]", "", name.lower())
    return re.sub(r"^(intel)?(datacenter)?(gpu)?(arc)?(pro)?|graphics|gpu$", "", letters)
