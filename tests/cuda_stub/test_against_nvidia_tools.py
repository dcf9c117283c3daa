"""Our verdicts beside those of ptxas and nvlink, for every pair of architectures they know."""

import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

import pyoffload
from pyoffload.rtl import Elf
from pyoffload_cuda_stub import _specs
from tests.core.images.builders import names
from tests.support.gpu_builds import KERNEL, gencodes, newest, nvcc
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
        command = [tool, arch, source, "-o", source.with_name("out")]
        return subprocess.run(command, capture_output=True).returncode == 0

    return [sm for sm in DEVICES if takes(sm)]


def devices_that_we_take(source, option=""):
    report = pyoffload.check(source, devices=[f"sm_{sm}{option}" for sm in DEVICES])
    return [sm for sm, r in zip(DEVICES, report.results, strict=True) if r.verdict == "all"]


@pytest.mark.parametrize("arch", CODE)
def test_ptx_loads_where_ptxas_assembles_it(tmp_path, arch):
    source = write_ptx(tmp_path, arch)
    assert devices_that_we_take(source) == devices_that_tool_takes(require("ptxas"), source) != []


@pytest.mark.parametrize("arch", CODE)
def test_a_cubin_loads_where_nvlink_links_it(tmp_path, arch):
    cubin = tmp_path / "k.cubin"
    command = [require("ptxas"), "-c", f"-arch=sm_{arch}", write_ptx(tmp_path, arch), "-o", cubin]
    subprocess.run(command, check=True)
    assert pyoffload.inspect(cubin)[0].images[0].arch == f"sm_{arch}"
    linked = devices_that_tool_takes(require("nvlink"), cubin)
    assert devices_that_we_take(cubin, ":cuda=13.0") == linked != []
    assert devices_that_we_take(cubin) == devices_that_tool_takes(newest("nvlink"), cubin)


@pytest.mark.parametrize("build_list", ["all", "all-major"])
def test_all_promises_what_nvcc_builds(tmp_path, build_list):
    fatbin = nvcc(tmp_path / "k.fatbin", KERNEL, "-fatbin", f"-arch={build_list}")
    assert pyoffload.check(fatbin, built_for=build_list)
    assert sorted(_specs.promised_images(build_list)) == sorted(names(fatbin))


def test_concatenated_entries_are_the_ones_that_cuobjdump_extracts(tmp_path):
    targets = gencodes("80 86 100f 120a p80 p90")
    fatbin = nvcc(tmp_path / "k", KERNEL, "-fatbin", "--concat", *targets, program=newest("nvcc"))
    assert b"\0\1\1\1" in fatbin.read_bytes(), "no entry is of the concatenated kind"
    command = [require("cuobjdump"), "-xelf", "all", fatbin]
    listed = subprocess.check_output(command, cwd=tmp_path, text=True)
    theirs = [(tmp_path / name).read_bytes() for name in re.findall(r"\S+\.cubin", listed)]
    images = pyoffload.inspect(fatbin)[0].images
    ours = [bytes(image.data) for image in images if image.kind == "cubin"]
    assert ours == [cubin + bytes(-len(cubin) % 8) for cubin in theirs] != []
    assert {image.kernels for image in images} == {("twice",)}
    assert pyoffload.check(fatbin, built_for="8.0+PTX;8.6;90-virtual;10.0f;12.0a")


def test_shared_memory_that_takes_no_room_in_the_file_is_no_corruption(tmp_path):
    source = "__global__ void k(float *x) { __shared__ float s[8192]; s[*(int *)x] = 1; *x = *s; }"
    cubin = nvcc(tmp_path / "k.cubin", source, "-cubin", "-rdc=true", "-arch=sm_80")
    elf = Elf(memoryview(cubin.read_bytes()))
    assert [len(s.data) for s in elf.sections if s.type == 0x7000000A] == [0]
    assert pyoffload.check(cubin, devices="A100")


def test_a_kernels_size_is_that_of_its_section():
    (image,) = pyoffload.inspect(SAMPLES / "cuda_sm80.cubin")[0].images
    with open(SAMPLES / "cuda_sm80.cubin", "rb") as file:
        sections = ELFFile(file).iter_sections()
        code = {s.name[6:]: s["sh_size"] for s in sections if s.name.startswith(".text.")}
    assert image.kernel_sizes == code != {}


def test_extracted_cubins_are_the_ones_that_cuobjdump_extracts(tmp_path):
    fatbin = SAMPLES / "cuda_lz4.fatbin"
    command = [require("cuobjdump"), "-xelf", "all", fatbin]
    listed = subprocess.check_output(command, cwd=tmp_path, text=True)
    theirs = [(tmp_path / name).read_bytes() for name in re.findall(r"\S+\.cubin", listed)]
    ours = [image.data for image in pyoffload.inspect(fatbin)[0].images if image.kind == "cubin"]
    assert ours == theirs != []
