"""What is read of a kernel, against what LLVM's tools say of it."""

import re

import pytest

import pyoffload
from pyoffload.errors import FormatError
from tests.support import tools
from tests.support.processes import execute

SOURCE = """
kernel __attribute__((reqd_work_group_size(96, 1, 1)))
void k(char a, double b, global int *c, float4 d) {
  local volatile int tile[50];
  tile[a] = b + d.x, *c = tile[*c];
}
"""


def kernel_of(data):
    with pyoffload.Runtime(simulate="gfx906") as runtime:
        kernel = runtime.load(data).kernel("k")
        return kernel.signature, kernel.attributes


def test_the_metadata_states_parameters_and_resources(tmp_path):
    (source := tmp_path / "k.cl").write_text(SOURCE)
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx906", "-nogpulib", "-O2"]
    done = execute(tools.require("clang-22"), *flags, source, "-o", image := tmp_path / "k.hsaco")
    assert done.returncode == 0, done.stderr
    signature, attributes = kernel_of(image)
    assert [(p.kind, p.size) for p in signature] == [
        ("int", 1),
        ("float", 8),
        ("pointer", 8),
        ("any", 16),
    ]
    notes = execute(tools.require("llvm-readelf-22"), "--notes", image).stdout
    assert attributes.registers == int(re.search(r"\.vgpr_count:\s+(\d+)", notes)[1])
    assert (attributes.largest_group, attributes.static_group_memory) == (96, 200)
    with pytest.raises(FormatError, match=r"metadata .* is corrupt"):
        kernel_of(image.read_bytes().replace(b".value_kind", b".value_what"))
