"""What stands in two places, because each must be whole by itself, is the same in both."""

import re
from pathlib import Path

from pyoffload._native import libraries
from pyoffload._native.abis import SONAMES
from tests.support.sources import compile_c
from tests.support.tools import ROOT

HOST = ROOT / "plugins/host"


def test_the_host_plugins_launch_record_is_the_engines(tmp_path):
    header = (ROOT / "core/src/pyoffload/_engine/engine.h").read_text()
    record = re.sub(r"/\*.*?\*/", "", header.split("struct engine_launch {")[1].split("};")[0])
    fields = re.findall(r"(\w+)(?:\[3\])?[,;]", record)
    checks = "".join(
        f"_Static_assert(offsetof(struct engine_launch, {field}) == "
        f'offsetof(struct native_launch, {field}), "{field}");'
        for field in fields
    )
    (tmp_path / "both.c").write_text(f'#include "engine.h"\n#include "launch.h"\n{checks}')
    folders = ROOT / "core/src/pyoffload/_engine", HOST / "src/pyoffload_host/native"
    compile_c(tmp_path / "both.o", "-c", *(f"-I{f}" for f in folders), tmp_path / "both.c")
    assert len(fields) == 9


def test_each_abi_has_its_alias():
    aliases = {path.name for path in Path(libraries.FOLDER).glob("libomptarget.*")}
    assert aliases == set(SONAMES)


def test_the_build_hooks_are_one():
    copies = {path.read_text() for path in ROOT.glob("plugins/*/hatch_build.py")}
    assert copies == {(ROOT / "core/hatch_build.py").read_text()}
