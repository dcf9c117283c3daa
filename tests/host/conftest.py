import functools
from pathlib import Path

import pytest

import pyoffload
import pyoffload_host
from tests.support import compilers
from tests.support.sources import SHARED, compile_c

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Build a file of kernels/ as a shared library, once for each set of options."""

    @functools.cache
    def build(name, *flags, compiler="cc"):
        output = tmp_path_factory.mktemp("host") / f"lib{Path(name).stem}.so"
        options = ["-O2", "-g", *SHARED, f"-I{pyoffload_host.include_dir()}"]
        options += ["-xc++"] if "++" in compiler else []
        return compile_c(output, *options, HERE / "kernels" / name, *flags, compiler=compiler)

    return build


@pytest.fixture(scope="session")
def build_openmp(tmp_path_factory):
    """Build a source with clang's OpenMP offloading, once for each set of options."""

    @functools.cache
    def build(name, *flags):
        output = tmp_path_factory.mktemp("openmp") / Path(name).stem
        return compilers.compile_source(HERE / name, output, 22, flags)

    return build


@pytest.fixture(params=[False, True], ids=["ordinary", "strict"])
def strict(request):
    return request.param


@pytest.fixture
def runtime(strict):
    with pyoffload.Runtime(simulate="host,host", strict=strict) as runtime:
        yield runtime
