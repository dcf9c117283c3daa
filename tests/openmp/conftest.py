import functools

import pytest

from tests.openmp.running import SCENES
from tests.support import compilers
from tests.support.sources import compile_c


@pytest.fixture(scope="session")
def build():
    """Build a file of scenes/ with clang, once for each set of flags."""

    @functools.cache
    def build(name, *flags, clang=22):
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
    return compile_c(output, SCENES / "plain_host.c", "-ldl", compiler="gcc")


@pytest.fixture(scope="session")
def guest(build):
    return build("guest.c")
