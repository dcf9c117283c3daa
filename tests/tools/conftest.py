import functools

import pytest

from tests.core.runtime.conftest import add, bare, device, driver, library, native, runtime
from tests.support import compilers
from tests.support.sources import SHARED, compile_c
from tests.tools.watching import PROGRAMS, Recorder

__all__ = ["add", "bare", "device", "driver", "library", "native", "runtime"]


@pytest.fixture(autouse=True)
def outside_mpi(monkeypatch):
    for name in ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def recorder(runtime):
    return runtime.attach(Recorder())


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Build a file of programs/ with clang, once for each set of flags."""

    @functools.cache
    def build(name, *flags):
        output = tmp_path_factory.mktemp("tools") / (PROGRAMS / name).stem
        return compilers.compile_source(PROGRAMS / name, output, 22, flags)

    return build


@pytest.fixture(scope="session")
def scenes(build):
    return build("scenes.c", "-fopenmp-version=51")


@pytest.fixture(scope="session")
def ompt_tool(tmp_path_factory):
    """The environment that loads the C tool."""
    output = tmp_path_factory.mktemp("ompt") / "printer.so"
    compile_c(output, *SHARED, "-Wno-unused-parameter", PROGRAMS / "printer.c", compiler="clang-22")
    return {"OMP_TOOL_LIBRARIES": str(output)}


@pytest.fixture
def idle(library, device):
    """A kernel that takes no arguments and does nothing."""
    return library.kernel("record", device)
