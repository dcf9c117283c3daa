import functools
import resource
import subprocess

import pytest

from tests.openmp import compilers
from tests.openmp.running import SCENES
from tests.support import tools


@pytest.fixture(scope="session", autouse=True)
def no_core_dumps():
    """Many programs here are meant to abort."""
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, before)


@pytest.fixture(scope="session")
def require_clang():
    def require(version):
        if absent := compilers.missing_tools(version):
            tools.missing(", ".join(absent))

    return require


@pytest.fixture(scope="session")
def build(require_clang):
    """Build a file of scenes/ with clang, once for each set of flags."""

    @functools.cache
    def build(name, *flags, clang=22):
        require_clang(clang)
        return compilers.cached_build(SCENES / name, clang, flags)

    return build


@pytest.fixture(scope="session")
def library(build):
    """Build the shared library whose `advance` adds `step` to a device variable."""
    return lambda step=1, clang=22: build(
        "library.c", "-shared", "-fPIC", f"-DSTEP={step}", clang=clang
    )


@pytest.fixture(scope="session")
def process(build):
    return build("process.c")


@pytest.fixture(scope="session")
def plain_host(tmp_path_factory):
    output = tmp_path_factory.mktemp("openmp") / "plain_host"
    command = [tools.require("gcc"), "-Wall", "-Wextra", "-Werror", SCENES / "plain_host.c"]
    subprocess.run([*command, "-o", output, "-ldl"], check=True)
    return output
