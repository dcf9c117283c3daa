"""What must hold for any PTX. Both the fuzzer and the quick property tests call this."""

import re
from pathlib import Path

import pyoffload_ptx_cpu
from pyoffload.errors import FormatError, NoImageError, SymbolError, UnavailableError
from pyoffload_ptx_cpu._ptx.images import texts_of
from pyoffload_ptx_cpu._ptx.program import Program
from pyoffload_ptx_cpu._ptx.records import Function
from pyoffload_ptx_cpu._translation.kernel import translate

TESTS = Path(__file__).resolve().parents[1] / "tests"
SEEDS = [
    (TESTS / name).read_bytes() for name in ("ptx_cpu/kernels/syntax.ptx", "samples/cuda_sm80.ptx")
]
REFUSALS = FormatError, NoImageError, SymbolError, UnavailableError

_PACKAGE = Path(pyoffload_ptx_cpu.__file__).parent
_WORD = re.compile(r"\b[A-Za-z_]+")
_OWN_TEXT = " ".join(
    p.read_text() for g in ("native/*.h", "_translation/*.py") for p in _PACKAGE.glob(g)
)
_OWN_WORDS = set(re.findall("[A-Za-z]+", _OWN_TEXT))


def translate_anything(data):
    """Return the C of each kernel, which may hold only the translator's own words."""
    try:
        program = Program(texts_of(memoryview(data)))
        kernels = [
            item for item in program.definitions if isinstance(item, Function) and item.is_kernel
        ]
        sources = [translate(program, kernel, checked=len(data) % 2 == 0)[0] for kernel in kernels]
    except REFUSALS:
        return []
    for source in sources:
        code = source.removeprefix('#include "kernel.h"')
        assert not re.search(r"""["'\\$@`]|/[/*]|[^ -~\n]""", code)
        # A name may end with a math function's suffix.
        words = set(re.findall("[A-Za-z]+", " ".join(_WORD.findall(code))))
        assert not {word for word in words - _OWN_WORDS if word[:-1] not in _OWN_WORDS}
    return sources
