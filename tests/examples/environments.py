"""Private places to install plugins, so that other tests keep their list of devices."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

# Builds use the hatchling that the tests have. pip reads "0" here as --no-build-isolation.
OFFLINE_PIP = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


def install_into(folder, project):
    """Build and install one project, without its dependencies. Put `folder` on the path."""
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
    subprocess.run([*command, project], env={**os.environ, **OFFLINE_PIP}, check=True, timeout=120)


def overlay(folder):
    """Create a virtual environment that also sees this one's packages. Return its variables."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)}))
    lines = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (packages / "outer.pth").write_text("".join(lines))
    for command in ("pip", "pyoffload", "pytest"):
        script = folder / "bin" / command
        script.write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m {command} "$@"\n')
        script.chmod(0o755)
    return {**os.environ, **OFFLINE_PIP, "PATH": f"{folder}/bin:{os.environ['PATH']}"}
