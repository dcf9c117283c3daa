"""Every sample, against what the vendor tools say of it."""

import json

import pytest
from elftools.elf.elffile import ELFFile

import pyoffload
from pyoffload.rtl import Elf
from tests.core.images.builders import sample
from tests.support.cli import pyoffload as run
from tests.support.tools import SAMPLES

EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
EXPECTED["cuda_sm100f.cubin"]["images"][0]["arch"] = "sm_100f"  # cuobjdump drops the suffix.


@pytest.fixture(scope="module")
def listed():
    done = run("inspect", "--json", *EXPECTED, cwd=SAMPLES)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("warning") == 1, "only pack_wrong_label.offload deserves one"
    images = {}
    for file in json.loads(done.stdout)["files"]:
        images.setdefault(file["path"].partition("!")[0], []).extend(file["images"])
    return images


def essentials(images):
    return sorted((i["vendor"], i["kind"], i["arch"], i["kernels"] or []) for i in images)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_agrees_with_the_vendor_tools(listed, name):
    assert essentials(listed[name]) == essentials(EXPECTED[name]["images"])


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("omp_multi.so", [4]),
        ("omp_nosections.so", [4]),
        ("pack_mixed.offload", [6]),
        ("pack_nested_fatbin.offload", [3]),
        ("cuda_two_units.so", [3, 1]),
        ("hip_two_units.so", [2, 1]),
        ("hip_ccob_two_units.so", [2, 1]),
        ("hip_rdc.o", [2]),
    ],
)
def test_images_are_grouped_into_units(name, sizes):
    (binary,) = pyoffload.inspect(SAMPLES / name)
    assert [len(unit.images) for unit in binary.units] == sizes


@pytest.mark.parametrize(
    ("name", "inputs", "loadable"),
    [
        ("cuda_rdc.so", 4, 1),
        ("cuda.o", 3, 0),
        ("omp_multi.a", 4, 0),
        ("omp_coff.obj", 2, 0),
        ("omp_host_lto.bc", 2, 0),
        ("cuda_lto.fatbin", 1, 0),
        ("omp_jit.so", 0, 2),
        ("omp_pe.dll", 0, 2),
    ],
)
def test_link_inputs_are_marked(listed, name, inputs, loadable):
    marks = [image["link_input"] for image in listed[name]]
    assert (marks.count(True), marks.count(False)) == (inputs, loadable)


@pytest.mark.parametrize(
    ("packed", "plain"),
    [
        ("cuda_lz4.fatbin", "cuda_plain.fatbin"),
        ("hip_ccob3.hipfb", "hip_plain.hipfb"),
        ("synthetic_ccob1.hipfb", "hip_plain.hipfb"),
        ("synthetic_ccob2_zlib.hipfb", "hip_plain.hipfb"),
    ],
)
def test_compressed_images_unpack_to_the_plain_ones(packed, plain):
    left, right = pyoffload.inspect(SAMPLES / packed, SAMPLES / plain)
    for ours, theirs in zip(left.images, right.images, strict=True):
        assert ours.stored_size < ours.size == len(ours.data)
        if ours.kind != "ptx":  # nvcc strips the comments from PTX that it compresses.
            assert ours.data == theirs.data


@pytest.mark.parametrize("name", ["omp_multi.so", "omp_multi.exe", "omp_multi.o", "omp_pe.dll"])
def test_host_entries_are_the_openmp_regions(name):
    (binary,) = pyoffload.inspect(SAMPLES / name)
    assert list(binary.units[0].entries) == EXPECTED[name]["images"][0]["kernels"]


@pytest.mark.parametrize("name", ["omp_multi.so", "cuda_sm80.cubin", "hip_cov5.hsaco", "cuda.o"])
def test_the_elf_view_agrees_with_pyelftools(name):
    ours = Elf(memoryview(sample(name)))
    with open(SAMPLES / name, "rb") as file:
        theirs = ELFFile(file)
        assert [(s.name, s.address, s.offset) for s in ours.sections] == [
            (s.name, s["sh_addr"], s["sh_offset"]) for s in theirs.iter_sections()
        ]
        assert [(s.name, s.value, s.size) for s in ours.symbols()] == [
            (s.name, s["st_value"], s["st_size"])
            for s in theirs.get_section_by_name(".symtab").iter_symbols()
        ]
        dynamic = theirs.get_section_by_name(".dynamic")
        needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []
        assert list(ours.needed) == needed
        notes = [note for s in theirs.iter_sections("SHT_NOTE") for note in s.iter_notes()]
        assert [(n.owner, n.data) for n in ours.notes()] == [
            (note["n_name"], note["n_descdata"]) for note in notes
        ]
