"""Builds the packages from a copy of the sources, and installs them in bare environments.

Other projects' wheels are fetched once. Installs then use no index, so none can take a package of
ours by name.
"""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.packaging.distributions import PROJECTS, metadata_of, run
from tests.support import compilers, tools

OPENMP_PROGRAM = """
#include <omp.h>
#include <stdio.h>

int main(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  puts(on_host ? "host" : "device");
}
"""


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("program") / "where.c"
    source.write_text(OPENMP_PROGRAM)
    return compilers.compile_source(source, source.with_suffix(""), 22)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    git, folder = tools.require("git"), tmp_path_factory.mktemp("repository")
    litter = shutil.ignore_patterns(
        "__pycache__", "*.egg-info", "build", "dist", "lib", "*_bindings.py"
    )
    for name in ("core", "plugins", "examples"):
        shutil.copytree(tools.ROOT / name, folder / name, ignore=litter)
    for name in ("pyproject.toml", "build_backend.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(tools.ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Sources"]):
        run(git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def built(repository, tmp_path_factory):
    """For each project, its sdist and the wheel that is built from that sdist."""
    found = {}
    for name, path in PROJECTS.items():
        folder = tmp_path_factory.mktemp(name)
        run(sys.executable, "-m", "build", "--no-isolation", "-o", folder, repository / path)
        (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
        found[name] = sdist, wheel
    return found


@pytest.fixture(scope="session")
def wheels(built):
    return {name: wheel for name, (_, wheel) in built.items()}


@pytest.fixture(scope="session")
def requirements(wheels):
    """What our packages need from other projects."""
    needs = {need for w in wheels.values() for need in metadata_of(w).get_all("Requires-Dist")}
    return sorted(need for need in needs if not need.startswith("pyoffload"))


@pytest.fixture(scope="session")
def wheelhouse(requirements, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    run(sys.executable, "-m", "pip", "wheel", "-w", folder, *requirements, "hatchling", "numpy")
    return folder


class Installation:
    """A virtual environment outside the checkout, which starts with nothing in it."""

    def __init__(self, folder, wheelhouse):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin" / "python"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYOFF"))}
        self.variables = inherited | {"PYOFFLOAD_CACHE_DIR": str(folder / "cache")}
        self._offline = ("--no-index", "--find-links", wheelhouse)

    def hide_the_compiler(self):
        self.variables.pop("CC", None)
        self.variables["PATH"] = str(self.folder / "bin")

    def install(self, *what, use_index=False):
        pip = (sys.executable, "-m", "pip", "--python", self.python, "install", "--no-compile")
        run(*pip, *(() if use_index else self._offline), *what, env=self.variables)

    def run(self, program, *arguments):
        return subprocess.run(
            [self.folder / "bin" / program, *arguments],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=150,
        )


@pytest.fixture(scope="session")
def new_installation(wheelhouse, tmp_path_factory):
    return lambda: Installation(tmp_path_factory.mktemp("environment"), wheelhouse)


@pytest.fixture
def installation(new_installation):
    return new_installation()
