"""AMD's product names, read by family and model number."""

from __future__ import annotations

import re

# Words that tell boards and memory apart, and never the processor.
_DECORATION = re.compile(
    r"\b(?:amd|ati|instinct|radeon|pro|ai|rx|oam|vf|hf|mxgpu|accelerator|graphics|series|gpu|tm"
    r"|dual slot|duo|xtx?|gre|oem|2048sp|50th anniversary|\d+ ?gi?b)\b"
)
# An APU is named after its CPU and then its GPU, and a board may list two models of one chip.
_BEFORE_THE_GPU = re.compile(r".*\b(?:w/|with) *(?=radeon +(?:\d{3}m|\d{4}s))")
_SECOND_MODEL = re.compile(r" */ *(?:mi250|\d{4}(?: xt)?)$")

# Each pattern is matched against a whole name, without its decoration and spaces. Laptop parts
# carry the number of the desktop part above them, so their letters count.
_FAMILIES = (
    ("gfx803", "[45][78]0|590|mi[68]"),
    ("gfx900", "mi25|vega(56|64)"),
    ("gfx906", "mi[56]0|vii"),
    ("gfx908", "mi100"),
    ("gfx90a", "mi2(00|10|50x?)"),
    ("gfx942", "mi3(00[ax]?|08x?|25x?)"),
    ("gfx950", "mi35(0[px]?|5x?)"),
    ("gfx1010", "5[67]00m?|w5700x?"),
    ("gfx1011", "v520|pro5600m"),
    ("gfx1012", "5[35]00m?|w5500[mx]?"),
    ("gfx1030", "6(800|900|950)|w6[89]00x?|v620"),
    ("gfx1031", "67[05]0m?|68[05]0m"),
    ("gfx1032", "66[05]0m?|6[678]00s|w6600[mx]?"),
    ("gfx1033", "steamdeck(oled)?|custom0(405|932)"),
    ("gfx1034", "6[345]00m?|6[45]50[ms]|w6[345]00m?"),
    ("gfx1035", "6[68]0m"),
    ("gfx1100", "7900m?|w7[89]00"),
    ("gfx1101", "7[78]00|7800m|w7700|v710"),
    ("gfx1102", "76[05]0|7600[ms]|7700s|w7[56]00"),
    ("gfx1103", "7[468]0m"),
    ("gfx1150", "8[89]0m|strixpoint"),
    ("gfx1151", r"80[456]0s|strixhalo|ryzenmax\+?3(8[058]|9[025])"),
    ("gfx1152", "8[46]0m|krackanpoint"),
    ("gfx1200", "9060"),
    ("gfx1201", "9070|r9700s?|r9600d"),
    ("gfx1250", "mi4(00|55x?)"),
)
EXAMPLES = (
    "MI50, MI100, MI210, MI250X, MI300A, MI300X, MI325X, MI355X, RX 580, Radeon VII, RX 5700, "
    "RX 6600, RX 6700, RX 6800, RX 6900, RX 7600, RX 7800, RX 7900, RX 9060, RX 9070, W6800, "
    "W7900, R9700, Radeon 780M, Radeon 890M, Radeon 8060S, Strix Halo"
)


def processor_of(name: str) -> tuple[str, str] | None:
    """Return a product's processor and its model, from a name in lower case."""
    name = _SECOND_MODEL.sub("", _BEFORE_THE_GPU.sub("", name))
    words = re.sub(r"\brx(?=\d|vega)|(?<=\d)(?:xtx?|gre)\b|[\s_()-]+", " ", name)
    model = _DECORATION.sub(" ", words).split()
    key = "pro5600m" if "pro 5600m" in words else "".join(model)  # Unlike the RX 5600M.
    if re.fullmatch("[0-9]{3}", key) and not re.search("rx|radeon", name):
        return None  # It could as well be a driver's number, or a compute capability.
    found = (processor for processor, pattern in _FAMILIES if re.fullmatch(pattern, key))
    series = "RX " if re.search(r"\brx", name) else ""
    return next(((processor, series + " ".join(model).upper()) for processor in found), None)
