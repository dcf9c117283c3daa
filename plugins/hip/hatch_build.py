"""Compiles the package's C into its wheel, as [tool.hatch.build.targets.wheel.hooks.custom] lists.

Each package that has C has the same copy of this file, since each must build by itself.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FLAGS = ["-O2", "-g", "-Wall", "-Wextra", "-fPIC", "-pthread"]


def system_compiler():
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    return command if shutil.which(command[0]) else None


class NativeCode(BuildHookInterface):
    @property
    def compiles(self):
        """Where the C cannot run, the wheel is pure, and only checks binaries."""
        machine = platform.machine()
        return sys.platform == "linux" and machine in self.config.get("machines", [machine])

    def dependencies(self):
        # Installing must not need a system compiler, and PyPI's ziglang holds one.
        return ["ziglang>=0.13"] if self.compiles and not system_compiler() else []

    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        self.sources = Path(self.root, "src")
        self.outputs = Path(self.scratch.name)
        for module, header in self.config.get("bindings", {}).items():
            self.generate(module, header)
        if self.compiles:
            for product in self.config["products"]:
                self.compile(product)
            build_data.update(pure_python=False, tag=f"py3-none-linux_{platform.machine()}")
        for file in (path for path in self.outputs.rglob("*") if path.is_file()):
            name = file.relative_to(self.outputs)
            if version == "editable":  # Removed first, since a running program may have it mapped.
                (self.sources / name).parent.mkdir(exist_ok=True)
                (self.sources / name).unlink(missing_ok=True)
                shutil.copy(file, self.sources / name)
            else:
                build_data["force_include"][str(file)] = name.as_posix()

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()

    def generate(self, module, header):
        import cffi

        lines = (self.sources / header).read_text(encoding="utf-8").splitlines()
        builder = cffi.FFI()
        builder.cdef("\n".join(line for line in lines if not line.startswith("#")))
        builder.set_source(module, None)
        path = self.outputs / f"{module.replace('.', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        builder.emit_python_code(str(path))

    def compile(self, product):
        """`{name}` in a flag is the file that is being made, and `{folder}` is where it goes."""
        folder = self.outputs / self.config["folder"]
        folder.mkdir(parents=True, exist_ok=True)
        compiler = system_compiler() or [sys.executable, "-m", "ziglang", "cc"]
        sources = sorted(file for glob in product["sources"] for file in self.sources.glob(glob))
        extra = shlex.split(os.environ.get("PYOFFLOAD_CFLAGS", ""))
        for name in product["names"]:
            flags = [flag.format(name=name, folder=folder) for flag in product["flags"]]
            command = [*compiler, *FLAGS, *sources, "-o", folder / name, *flags, *extra]
            subprocess.run(command, cwd=self.sources, check=True)
