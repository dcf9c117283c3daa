"""A kernel is compiled once, and a damaged cache is only slower."""

import os
import subprocess
import sys

import pytest

from tests.ptx_cpu.support import module_text
from tests.support import tools
from tests.support.processes import python

SCRIPT = """
import sys
import numpy as np
from tests.ptx_cpu.support import Gpu
with Gpu(checked=sys.argv[2] == "checked") as gpu:
    gpu.run(gpu.load(sys.argv[1]).kernel("k"), out := np.zeros(1, "i"))
print(out[0])
"""


@pytest.fixture
def run(tmp_path):
    def run(value=1, mode="checked", **env):
        env = {"PYOFFLOAD_CACHE_DIR": str(tmp_path / "cache"), **env}
        text = module_text(f"st.u32 [%rd0], {value};")
        done = python(SCRIPT, text, mode, env=env, cwd=tools.ROOT)
        return done.stdout.strip() or done.stderr

    return run


def test_only_a_new_kernel_needs_the_compiler(run, tmp_path):
    (absent := tmp_path / "bin").mkdir()
    compiler = absent / "compiler"
    compiler.write_text(f'#!/bin/sh\ntest -e "$0.gone" || exec {os.environ.get("CC", "cc")} "$@"')
    compiler.chmod(0o755)
    assert run(CC=str(compiler)) == "1"
    compiler.with_suffix(".gone").touch()
    assert run(CC=str(compiler)) == "1"
    assert "install a C compiler" in run(2, CC=str(compiler))
    assert "install a C compiler" in run(1, "unchecked", CC=str(compiler))


def test_damaged_files_are_built_again(run, tmp_path):
    assert run() == "1"
    (entry,) = tmp_path.glob("cache/ptx/*")
    (library,) = (path for path in tmp_path.glob("cache/**/ptx-*.so") if "engine" not in path.name)
    for path, kept in (library, 2000), (entry, 60), (entry, 0):
        path.write_bytes(path.read_bytes()[:kept])
        assert run() == "1"
        assert path.stat().st_size > kept


def test_a_cache_that_cannot_be_written(run, tmp_path):
    (tmp_path / "cache").touch()
    assert run(TMPDIR=str(tmp_path)) == "1"


def test_processes_that_start_at_once(tmp_path):
    command = [sys.executable, "-c", SCRIPT, module_text("st.u32 [%rd0], 9;"), "checked"]
    options = {"env": {**os.environ, "PYOFFLOAD_CACHE_DIR": str(tmp_path)}, "cwd": tools.ROOT}
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, **options) for _ in range(3)]
    assert [rank.communicate()[0] for rank in ranks] == [b"9\n"] * 3
