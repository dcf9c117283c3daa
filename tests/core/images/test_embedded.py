"""Device code that a host file keeps as plain data, as applications and GCC do."""

import subprocess

import pytest

import pyoffload
from pyoffload.errors import OffloadWarning
from tests.core.images import builders as make
from tests.core.images.builders import names, sample
from tests.support.gpu_builds import cubin, fatbin
from tests.support.tools import TOOLS, missing, require, require_machine

REGIONS = """
int main(void) {
  int x[64];
#pragma acc parallel loop copyout(x)
#pragma omp target teams distribute parallel for map(from: x)
  for (int i = 0; i < 64; i++) x[i] = i;
  return x[0];
}
"""


def verdicts(source, devices):
    return [result.verdict for result in pyoffload.check(source, devices=devices).results]


@pytest.mark.parametrize("qualifier", ["const", ""])
def test_each_format_is_cut_out_of_a_c_array_whole(tmp_path, qualifier):
    files = [
        "cuda_zstd.fatbin",
        "cuda_sm80.cubin",
        "cuda_sm80.ptx",
        "hip_cov5.hsaco",
        "hip_ccob3.hipfb",
    ]
    arrays = (
        f"{qualifier} unsigned char a{n}[] = {{{','.join(map(str, sample(name)))}, 0}};"
        for n, name in enumerate(files)
    )
    command = [require("cc"), "-shared", "-fPIC", "-s", "-xc", "-", "-o", tmp_path / "a.so"]
    subprocess.run(command, input="\n".join(arrays), text=True, check=True)

    def contents(*sources):
        images = (image for binary in pyoffload.inspect(*sources) for image in binary.images)
        return sorted((str(image), bytes(image.data).strip()) for image in images)

    assert contents(tmp_path / "a.so") == contents(*map(sample, files))


def test_a_magic_number_in_text_or_code_is_no_image():
    text = b"CCOB, __CLANG_OFFLOAD_BUNDLE__, \x7fELF\2\1\1 and P\xedU\xba, says this text. " * 3
    template = b"\0.version 8.0\n.target sm_%d\n\0"
    assert names(make.host_elf({".rodata": text + template + sample("cpu_aarch64.so")})) == []


@pytest.mark.parametrize("name", ["cuda_zstd.fatbin", "cuda_sm80.cubin"])
def test_corrupt_code_in_data_is_mentioned(name):
    with pytest.warns(OffloadWarning, match="its data holds device code that is corrupt"):
        assert names(make.host_elf({".data": sample(name)[:-100]})) == []


def test_code_in_data_counts_beside_registered_code():
    library = make.host_elf({".nv_fatbin": fatbin("a", "80 90"), ".rodata": fatbin("b", "80")})
    assert verdicts(library, "A100,H100") == ["all", "some"]


def test_arrays_with_the_same_kernels_are_alternatives():
    arrays = [cubin("a", "80"), cubin("a", "90"), cubin("b_sm80", "80"), cubin("b_sm90", "90")]
    assert verdicts(make.host_elf({".data": b"".join(arrays)}), "A100,H100") == ["all", "all"]
    assert verdicts(make.host_elf({".data": b"".join(arrays[:3])}), "A100,H100") == ["all", "some"]


def test_loading_a_cpu_library_ignores_its_data(tmp_path, simulated_machine):
    array = ",".join(map(str, sample("cuda_sm80.cubin")))
    source = f"const unsigned char a[] = {{{array}}}; void k(void) {{}}"
    command = [require("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "a.so"]
    subprocess.run(command, input=source, text=True, check=True)
    machine = simulated_machine("host")
    assert machine.load(tmp_path / "a.so").devices == machine.devices


def gcc(folder, *flags):
    require_machine("x86_64", "GCC's offload compiler")
    root = TOOLS / "gcc-offload" / "usr"
    if not root.exists():
        missing("gcc-12-offload-nvptx")
    command = [require("gcc-12"), "-O1", "-no-pie", f"-B{root}/lib/gcc/x86_64-linux-gnu/12/"]
    command += [f"-B{root}/bin/", *flags, "-xc", "-", "-o", folder / "program"]
    path = {"PATH": "/usr/bin:/bin"}  # GCC would check its PTX with any ptxas, however new.
    subprocess.run(command, input=REGIONS, text=True, env=path, check=True)
    return folder / "program"


@pytest.mark.parametrize("model", ["-fopenacc", "-fopenmp"])
def test_a_stripped_program_from_gcc_is_judged(tmp_path, model):
    flags = "-s", "-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80"
    old, new = pyoffload.check(gcc(tmp_path, model, *flags), devices="T4,H100").results
    assert (old.verdict, new.verdict, new.units) == ("none", "all", 1)
    assert new.chosen[0].kernels == ("main$_omp_fn$0",)
    assert "-foffload-options=nvptx-none=-misa=sm_75" in old.problems[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["-foffload=disable"], "for no device"), (["-c"], "still GCC's own IR")],
)
def test_a_file_from_gcc_without_images_says_why(tmp_path, flags, message):
    with pytest.warns(OffloadWarning, match=message):
        (result,) = pyoffload.check(gcc(tmp_path, "-fopenacc", *flags), devices="A100").results
    assert message in result.problems[0]


def test_gccs_code_object_gets_gccs_remedy():
    program = make.host_elf({".gnu.offload_funcs": bytes(8), ".data": sample("hip_cov5.hsaco")})
    (result,) = pyoffload.check(program, devices="MI100").results
    assert result.problems[0].endswith("-foffload-options=amdgcn-amdhsa=-march=gfx908")


def test_the_size_of_a_host_entry_does_not_follow_from_its_sections_name():
    (unit,) = pyoffload.inspect(sample("newer/basic.clang20"))[0].units
    assert unit.entries == unit.images[0].kernels
    assert len(unit.entries) == 2
