"""Our verdicts beside those of ptxas and nvlink, for every pair of architectures they know."""

import re
import subprocess

import pytest

import pyoffload
from tests.support.tools import SAMPLES, require

DEVICES = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]
CODE = [*map(str, DEVICES), "90a", "100a", "100f", "103f", "110f", "120a", "120f", "121f"]


def write_ptx(folder, arch):
    text = f".version 9.0\n.target sm_{arch}\n.address_size 64\n.visible .entry k() {{ ret; }}\n"
    (folder / "k.ptx").write_text(text)
    return folder / "k.ptx"


def devices_that_tool_takes(tool, source):
    def takes(sm):
        # A GPU runs code with any suffix, so ask for the target that admits the most.
        arch = f"-arch=sm_{sm}{'a' if sm >= 90 else ''}"
        command = [require(tool), arch, source, "-o", source.with_name("out")]
        return subprocess.run(command, capture_output=True).returncode == 0

    return [sm for sm in DEVICES if takes(sm)]


def devices_that_we_take(source):
    report = pyoffload.check(source, devices=[f"sm_{sm}" for sm in DEVICES])
    return [sm for sm, r in zip(DEVICES, report.results, strict=True) if r.verdict == "all"]


@pytest.mark.parametrize("arch", CODE)
def test_ptx_loads_where_ptxas_assembles_it(tmp_path, arch):
    source = write_ptx(tmp_path, arch)
    assert devices_that_we_take(source) == devices_that_tool_takes("ptxas", source) != []


@pytest.mark.parametrize("arch", CODE)
def test_a_cubin_loads_where_nvlink_links_it(tmp_path, arch):
    cubin = tmp_path / "k.cubin"
    command = [require("ptxas"), "-c", f"-arch=sm_{arch}", write_ptx(tmp_path, arch), "-o", cubin]
    subprocess.run(command, check=True)
    assert pyoffload.inspect(cubin)[0].images[0].arch == f"sm_{arch}"
    assert devices_that_we_take(cubin) == devices_that_tool_takes("nvlink", cubin) != []


def test_extracted_cubins_are_the_ones_that_cuobjdump_extracts(tmp_path):
    fatbin = SAMPLES / "cuda_lz4.fatbin"
    command = [require("cuobjdump"), "-xelf", "all", fatbin]
    listed = subprocess.check_output(command, cwd=tmp_path, text=True)
    theirs = [(tmp_path / name).read_bytes() for name in re.findall(r"\S+\.cubin", listed)]
    ours = [image.data for image in pyoffload.inspect(fatbin)[0].images if image.kind == "cubin"]
    assert ours == theirs != []
