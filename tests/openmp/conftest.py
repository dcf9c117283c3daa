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
def build_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("openmp")


@pytest.fixture(scope="session")
def require_clang():
    def require(version):
        if absent := compilers.missing_tools(version):
            tools.missing(", ".join(absent))

    return require


@pytest.fixture(scope="session")
def build(build_folder, require_clang):
    """Build a file of scenes/ with clang, once for each set of flags."""

    @functools.cache
    def build(name, *flags, clang=22):
        require_clang(clang)
        output = build_folder / f"{name.partition('.')[0]}-{len(list(build_folder.iterdir()))}"
        return compilers.compile_source(SCENES / name, output, clang, flags)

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
def plain_host(build_folder):
    output = build_folder / "plain_host"
    command = [tools.require("gcc"), "-Wall", "-Wextra", "-Werror", SCENES / "plain_host.c"]
    subprocess.run([*command, "-o", output, "-ldl"], check=True)
    return output
