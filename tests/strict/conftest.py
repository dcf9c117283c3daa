import functools
import json
import shlex
import zlib
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.openmp.running import run
from tests.support import cli, compilers
from tests.support.sources import line_of

PROGRAMS = Path(__file__).parent / "programs"


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    findings: list

    def of(self, severity):
        return [finding for finding in self.findings if finding["severity"] == severity]


class Program:
    def __init__(self, name, executable, folder):
        self.source, self.executable, self._folder = PROGRAMS / name, executable, folder

    def line(self, marker):
        return line_of(self.source, f"// {marker}")

    def play(self, *scenes, options=("--strict",), **more):
        report = self._folder / f"{scenes[0]}.json"
        done = run(self.executable, *scenes, options=[*options, "--report-json", report], **more)
        findings = json.loads(report.read_text())["findings"]
        return Outcome(done.returncode, done.stdout, done.stderr, findings)


@pytest.fixture(scope="session")
def strict_flags():
    flags = shlex.split(cli.pyoffload("flags", "--for", "strict").stdout)
    folder, hooks = (next(f for f in flags if f.startswith(p))[len(p) :] for p in ("-L", "-l:"))
    # The test's own command names the target. The hooks' contents must count for its cache.
    rest = [flag for flag in flags if not flag.startswith("-fopenmp-targets")]
    return [*rest, f"-DHOOKS={zlib.crc32(Path(folder, hooks).read_bytes())}"]


@pytest.fixture(scope="session")
def build(tmp_path_factory, strict_flags):
    @functools.cache
    def build(name, *flags, instrumented=True, version=22):
        flags = [*(strict_flags if instrumented else ()), *flags]
        executable = compilers.cached_build(PROGRAMS / name, version, flags)
        return Program(name, executable, tmp_path_factory.mktemp("strict"))

    return build
