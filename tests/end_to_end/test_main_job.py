import sys

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import SymbolError
from tests.support import compilers, tools
from tests.support.processes import execute

REGIONS = """
void scale(float *x, int n, float a) {
#pragma omp target teams distribute parallel for map(tofrom : x[0 : n])
  for (int i = 0; i < n; i++) x[i] = a * x[i];
}
void twice(int *x) {
#pragma omp target map(tofrom : x[0 : 1])
  x[0] += 1;
#pragma omp target map(tofrom : x[0 : 1])
  x[0] *= 2;
}
"""


def test_the_demo():
    demo = tools.ROOT / "examples" / "saxpy" / "demo.py"
    done = execute(sys.executable, demo)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("results are right") == 7
    assert "(simulated sm_86) took the sm_80 cubin image" in done.stdout
    assert "(simulated sm_86) ran the sm_80 ptx image" in done.stdout
    assert "(simulated gfx906) took the gfx906 hsaco image" in done.stdout


@pytest.mark.parametrize("suffix", [".c", ".cpp"])
def test_a_library_built_by_clang_runs_from_python(tmp_path, suffix):
    source = (tmp_path / "regions").with_suffix(suffix)
    source.write_text(REGIONS)
    built = compilers.compile_source(source, tmp_path / "regions.so", 22, ["-shared", "-fPIC"])
    x = np.arange(1000, dtype=np.float32)
    with pyoffload.Runtime() as runtime:
        library = runtime.load(built)
        with library.devices[0].map(tofrom=[x]):
            # A region's parameters are its captures, in the order of their first use.
            library.kernel("scale").launch(np.int32(x.size), x, np.float32(0.5))
        with pytest.raises(SymbolError, match=r"2 target regions; name one of .*_l7, .*_l9"):
            library.kernel("twice")
    assert x.tolist() == [i / 2 for i in range(1000)]
