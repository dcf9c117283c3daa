"""`inspect`, `pack` and `extract`, and how the commands treat a terminal."""

import json
import os
import pty
import subprocess
import sys

import pytest

import pyoffload
from pyoffload.errors import ArgumentError, FormatError, OffloadWarning
from tests.core.images import builders as make
from tests.core.images.builders import names, sample
from tests.support.cli import PYOFFLOAD
from tests.support.cli import pyoffload as run
from tests.support.processes import execute
from tests.support.tools import SAMPLES, require

IMAGES = {
    "cuda_sm80.cubin": ("nvptx64-nvidia-cuda", "sm_80"),
    "hip_cov5.hsaco": ("amdgcn-amd-amdhsa", "gfx90a:xnack-"),
    "amdgcn_gfx90a.bc": ("amdgcn-amd-amdhsa", "gfx90a"),
    "spirv_kernel64.spv": ("spirv64-intel", ""),
    "cpu_aarch64.so": ("aarch64-unknown-linux-gnu", ""),
}


def test_inspect_shows_units_kernels_and_sizes():
    lines = run("inspect", "--kernels", "cuda_rdc.so", cwd=SAMPLES).stdout.splitlines()
    rows = [" ".join(line.split()) for line in lines]
    assert rows[:5] == [
        "cuda_rdc.so: 5 images in 3 units",
        "unit vendor kind arch stored unpacked",
        "0 nvidia ptx sm_80 327 B 835 B link input",
        "_Z5scaleIfEvPT_S0_",
        "= void scale<float>(float*, float)",
    ]
    sizes = rows[rows.index("arch kind images stored unpacked") + 1 :]
    starts = (
        "sm_80 cubin 3",
        "sm_80 ptx 2",
        "total machine code 3",
        "total portable code 2",
        "total 5",
    )
    assert all(row.startswith(start) for row, start in zip(sizes, starts, strict=False))


def test_llvm_reads_what_pack_writes(tmp_path):
    packed = tmp_path / "ünï code.offload"
    assert run("pack", "-o", packed, *IMAGES, cwd=SAMPLES).returncode == 0
    for name, (triple, arch) in IMAGES.items():
        wanted = f"--image=file={tmp_path / name},triple={triple},arch={arch},kind=openmp"
        subprocess.run([require("llvm-offload-binary-22"), packed, wanted], check=True)
        assert (tmp_path / name).read_bytes() == sample(name)


def test_pack_labels_spirv_as_spirv():
    assert pyoffload.pack(SAMPLES / "spirv_kernel64.spv")[32:34] == b"\6\0"


def test_pack_takes_llvms_image_option(tmp_path):
    image = "--image=file=cuda_zstd.fatbin,arch=sm_80,kind=cuda,feature=+a,feature=+b"
    assert run("pack", "-o", tmp_path / "x", image, cwd=SAMPLES).stderr == ""
    images = pyoffload.inspect(tmp_path / "x")[0].images
    assert len(images) == 3
    assert images[0].labels == {
        "triple": "nvptx64-nvidia-cuda",
        "arch": "sm_80",
        "producer": "cuda",
        "feature": "+a,+b",
    }


def test_pack_can_extend_a_pack(tmp_path):
    packed, extended = tmp_path / "x", tmp_path / "y"
    pyoffload.pack(SAMPLES / "omp_multi.so", output=packed)
    pyoffload.pack(packed, sample("cuda_sm90a.cubin"), output=extended)
    assert names(extended) == [*names(SAMPLES / "omp_multi.so"), "sm_90a cubin"]


def test_pack_warns_of_a_false_label():
    with pytest.warns(OffloadWarning, match="sm_90 holds sm_80"):
        pyoffload.pack({"file": SAMPLES / "cuda_sm80.cubin", "arch": "sm_90"})


@pytest.mark.parametrize(
    ("sources", "error", "message"),
    [
        ([], ArgumentError, "nothing to pack"),
        ([{"arch": "sm_80"}], ArgumentError, "no file"),
        ([{"file": __file__, "kind": "metal"}], ArgumentError, "use one of .*openmp"),
        ([{"file": __file__}], FormatError, "cannot tell which target .*triple="),
        ([__file__], FormatError, "no known format"),
        ([SAMPLES / "cuda_two_units.so"], FormatError, "2 units"),
        ([SAMPLES / "cuda_static.a"], FormatError, "an archive or wheel"),
        ([5], ArgumentError, "path or bytes"),
    ],
)
def test_pack_refuses_and_writes_nothing(tmp_path, sources, error, message):
    with pytest.raises(error, match=message):
        pyoffload.pack(*sources, output=tmp_path / "x")
    assert list(tmp_path.iterdir()) == []


def test_extract_writes_unpacked_images(tmp_path):
    done = run("extract", SAMPLES / "hip_ccob3.hipfb", "-o", tmp_path / "new")
    written = done.stdout.splitlines()
    assert [os.path.basename(path) for path in written] == [
        "hip_ccob3.hipfb.0.0.gfx1030.hsaco",
        "hip_ccob3.hipfb.0.1.gfx906.hsaco",
    ]
    unbundle = [require("clang-offload-bundler-22"), "--unbundle", "--type=o", "--output=theirs"]
    what = [f"--input={SAMPLES}/hip_ccob3.hipfb", "--targets=hipv4-amdgcn-amd-amdhsa--gfx906"]
    subprocess.run([*unbundle, *what], cwd=tmp_path, check=True)
    assert (tmp_path / written[1]).read_bytes() == (tmp_path / "theirs").read_bytes()


def test_extract_stays_inside_its_folder(tmp_path):
    pack = make.offload_pack(b"data", arch="../../" + "x" * 300)
    wheel = make.wheel({"../../up": pack, f"{tmp_path}/root": pack, "a/..": pack, "b/..": pack})
    folder, outside = tmp_path / "deep" / "out", tmp_path / "outside"
    first = pyoffload.extract(wheel, output=folder)[0]
    outside.write_text("kept")
    os.unlink(first)
    os.symlink(outside, first)
    written = pyoffload.extract(wheel, output=folder)
    files = {path for path in tmp_path.rglob("*") if path.is_file()} - {outside}
    assert {str(path) for path in files} == set(written)
    assert [path.parent for path in files] == [folder] * 4
    assert outside.read_text() == "kept"


@pytest.mark.parametrize(
    "command", ["inspect --kernels", "check -v -d sm_90,gfx906", "extract", "supports"]
)
def test_names_from_a_binary_stay_text(tmp_path, command):
    cubin = sample("cuda_sm80.cubin").replace(b"add_one", b"\x1b[2J[b]")
    members = {"\x1b]0;x\a\nfake": make.offload_pack(cubin, arch="\x1b[31m"), "\x1b[0m": cubin[:99]}
    (tmp_path / "x.whl").write_bytes(make.wheel(members))
    done = run(*command.split(), "x.whl", cwd=tmp_path)
    assert done.returncode == 2
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    assert r"\x1b]0;x\x07\nfake" in done.stderr


def test_a_reader_that_leaves_early_is_no_error(tmp_path):
    (tmp_path / "many").write_bytes(sample("cuda_zstd.fatbin") * 2000)
    command = [*PYOFFLOAD, "inspect", tmp_path / "many"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_long_scan_shows_progress_on_a_terminal():
    terminal, device = pty.openpty()
    with subprocess.Popen(
        [*PYOFFLOAD, "inspect", "--json", "/dev/stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=device,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        shown = b""
        while b"reading file 1: /dev/stdin" not in shown:  # The scan lasts until it is fed.
            shown += os.read(terminal, 4096)
        output, _ = process.communicate(sample("cuda_plain.fatbin"))
    os.close(terminal)
    os.close(device)
    assert len(json.loads(output)["files"][0]["images"]) == 3


def test_pack_refuses_to_strip_an_image_of_what_identifies_it():
    with pytest.raises(FormatError, match=r"sm_80 lto-ir cannot be recognised.*--image=file="):
        pyoffload.pack(SAMPLES / "cuda_lto.fatbin")
    assert names(pyoffload.pack({"file": sample("cuda_lto.fatbin")})) == ["sm_80 lto-ir"]


def test_extract_needs_a_folder(tmp_path):
    (tmp_path / "file").touch()
    done = run("extract", SAMPLES / "cuda.o", "-o", "file", cwd=tmp_path)
    assert done.returncode == 2
    assert "file is not a folder" in done.stderr


def test_a_listing_does_not_import_the_rules():
    code = (
        "import sys; from pyoffload._cli import main; main(sys.argv[1:]); "
        "print(*sys.modules, file=sys.stderr)"
    )
    done = execute(sys.executable, "-c", code, "inspect", SAMPLES / "cuda_two_units.so")
    modules = done.stderr.split()
    assert "pyoffload_cuda_stub._fatbin" in modules
    assert not [name for name in modules if name.endswith(("stub._rules", "binaries.selection"))]
