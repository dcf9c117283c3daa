"""NVIDIA's product names, read by family and model number."""

from __future__ import annotations

import re

# Words that tell boards, memory and virtual slices apart, and never the architecture.
_DECORATION = re.compile(
    r"\b(?:nvidia|geforce|tesla|grid|gpu|generation|laptop|mobile|embedded|notebook"
    r"|(?:with )?max q(?: design)?|(?:server|workstation) edition|edition|workstation"
    r"|ti|super|lhr|oem|sff|pcie?|nvl\d*|sxm\d?|dgxs?|fhhl|hbm\d\w?|3e|ac|active|ls|pc"
    r"|\d+ ?gi?b|\d{2,3}g|mig \dg\.\d+gb(?:\+me)?|nvgpu|developer kit|superchip)\b"
)
_VIRTUAL_PROFILE = re.compile(r"(?<=\w)(?:-\d)?-\d{1,3}[abcq]$")

# Each pattern is matched against a whole name, without its decoration and spaces. A number that
# NVIDIA gave to chips of two architectures, such as GTX 860M or a bare Titan X, matches none.
_FAMILIES = (
    # Data centre
    (30, "k10"),
    (35, "k[24]0x?[cmstd]?"),
    (37, "k80"),
    (50, "m10"),
    (52, "m[46]0?"),
    (60, "p100|(quadro)?gp100"),
    (61, "p(4|6|10|40)"),
    (70, "v100s?d?x?|(quadro)?gv100"),
    (75, "t(4g?|10)"),
    (80, "a[18]00[dx]?|a30x?"),
    (86, "a(2|10[gm]?|16|40)"),
    (89, "l(2|4|20|40[gs]?)"),
    (90, "h(20|[128]00)(xm|l)?|gh200"),
    (100, "b100|g?b200"),
    (103, "g?b300"),
    (107, "(vera)?rubin|vr200"),
    (121, "gb10|(dgx)?spark"),
    # GeForce
    (30, "gtx(6[5-9]|7[67])0"),
    (35, "gtx780|gtxtitan(black|z)?"),
    (50, "(gtx)?(745|750|850m|9[56]0m)|9[34]0mx?|mx1[13]0"),
    (52, "(gtx)?(9[5-8]0|965m|9[78]0m)|gtxtitanx"),
    (61, "(gtx)?10[5-8]0|(gt)?10[13]0|mx(150|[23][35]0)|titanx(p|pascal)"),
    (70, "titanv"),
    (75, "(gtx)?16[356]0|(rtx)?20[678]0|mx[45]50|titanrtx"),
    (86, "(rtx)?(2050|30[5-9]0)|mx570"),
    (89, "(rtx)?40[5-9]0d?"),
    (120, "(rtx)?50[5-9]0d?(v2)?"),
    # Workstation
    (50, "quadro(k620|k[12]200|m[56]00m|m[12]000m|m[56]20|m1200)"),
    (52, "quadro(m[2456]000|m[345]000m|m2200)"),
    (61, "(quadro)?p([456][02]0|[1-6][02]00)"),
    (75, "(quadro)?t(400|500|550|600|1[02]00|2000)|quadrortx[34568]000"),
    (86, "(rtx)?a([45]00|[1-6]000|[45]500)"),
    (89, r"rtx\d{3,4}ada"),
    (120, r"rtxpro([1-6][05]00|500)d?(blackwell)?"),
    # Jetson
    (53, "(jetson)?(nano|tx1)"),
    (62, "(jetson)?tx2"),
    (72, "(jetson)?(agx)?xavier(nx)?"),
    (87, "(jetson)?(agx)?orin(nx|nano)?"),
    (110, "(jetson)?((agx)?thor|t[45]000)"),
)
EXAMPLES = (
    "K80, P100, V100, T4, A10, A10G, A30, A40, A100, L4, L40S, H20, H100, H200, GH200, B200, "
    "GB200, B300, GB10, GTX 1060, GTX 1080, GTX 1650, RTX 2060, RTX 2080, RTX 3060, RTX 3080, "
    "RTX 3090, RTX 4060, RTX 4070, RTX 4080, RTX 4090, RTX 5070, RTX 5080, RTX 5090, Titan V, "
    "Titan Xp, GTX Titan X, Quadro RTX 6000, RTX A4000, RTX A6000, RTX 6000 Ada, RTX PRO 6000, "
    "Jetson Orin, Jetson Thor, DGX Spark"
)


def capability_of(name: str) -> tuple[int, str] | None:
    """Return a product's compute capability and its model, from a name in lower case."""
    model = plain_words(name)
    key = "".join(model)
    found = (sm for sm, pattern in _FAMILIES if re.fullmatch(pattern, key))
    return next(((sm, " ".join(model).upper()) for sm in found), None)


def plain_words(name: str) -> list[str]:
    """Return the words of a name in lower case, less those that say nothing of its architecture."""
    words = re.sub(r"[\s_()-]+", " ", _VIRTUAL_PROFILE.sub("", name))
    words = re.sub(r"(?<=\d)(ti|super)\b", "", words)
    return _DECORATION.sub(" ", words).split()
