"""Host files, wheels, archives and folders in the shapes that people ship."""

import os
import resource
import subprocess
import tracemalloc

import pytest

import pyoffload
from pyoffload.errors import FormatError, OffloadWarning
from tests.core.images import builders as make
from tests.core.images.builders import names, sample
from tests.support.cli import pyoffload as run
from tests.support.tools import SAMPLES, require

HSACO = sample("hip_cov5.hsaco")
HSACO_ID = "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"


def paths(*sources, **options):
    return [binary.path for binary in pyoffload.inspect(*sources, **options)]


@pytest.mark.parametrize("name", ["cuda_two_units.so", "hip_and_cuda.so", "hip_ccob_two_units.so"])
def test_a_library_needs_no_section_table(name):
    stripped = make.patched(sample(name), 40, "<Q", 0)
    assert names(stripped) == names(sample(name)) != []


def test_a_magic_number_among_other_data_is_only_a_warning():
    data = make.patched(sample("omp_nosections.so"), 8, "4s", b"CCOB")
    with pytest.warns(OffloadWarning, match="only looks like device code.*offset 0x8"):
        assert len(names(data)) == 4


def test_packs_nest():
    assert names(make.offload_pack(make.offload_pack(HSACO))) == ["gfx90a:xnack- hsaco"]


def test_an_unknown_payload_is_listed():
    (binary,) = pyoffload.inspect(make.offload_pack(b"?" * 40, triple="npu-acme", arch="n1"))
    (image,) = binary.images
    assert (image.vendor, image.kind, image.arch, image.size) == ("unknown", "unknown", "n1", 40)


def test_an_unknown_machine_is_named():
    with pytest.warns(OffloadWarning, match="EM_AVR"):
        assert names(make.patched(HSACO, 18, "<H", 83)) == ["unknown elf"]


@pytest.mark.parametrize(
    "labels",
    [{"arch": "gfx906"}, {"arch": "gfx90a:xnack+"}, {"triple": "nvptx64-nvidia-cuda"}],
)
def test_the_payload_wins_over_its_label(labels):
    with pytest.warns(OffloadWarning, match="labelled .* holds gfx90a:xnack- hsaco"):
        assert names(make.offload_pack(HSACO, **labels)) == ["gfx90a:xnack- hsaco"]


@pytest.mark.parametrize("name", [HSACO_ID, "hip-amdgcn-amd-amdhsa-gfx90a:xnack-"])
def test_a_bundle_id_may_lack_its_environment(name):
    (binary,) = pyoffload.inspect(make.bundle(HSACO, name))
    labels = {"producer": "hip", "triple": "amdgcn-amd-amdhsa", "arch": "gfx90a:xnack-"}
    assert binary.images[0].labels == labels


@pytest.mark.parametrize("form", ["gnu", "bsd", "coff"])
def test_archive_members_keep_their_names(tmp_path, form):
    member = tmp_path / "a rather long name, é.o"
    member.write_bytes(sample("omp_coff.obj"))
    archive = tmp_path / "lib.a"
    command = [require("llvm-ar-22"), "rc", f"--format={form}", archive, member, SAMPLES / "hip.o"]
    subprocess.run(command, check=True)
    assert paths(archive) == [f"{archive}!{member.name}", f"{archive}!hip.o"]


def test_a_big_coff_object_is_read(tmp_path):
    source = tmp_path / "big.s"
    filler = "".join(f'.section .f{i},"dr"\n' for i in range(66000))
    source.write_text(f'{filler}.section .nv_fatbin,"dr"\n.incbin "{SAMPLES}/cuda_zstd.fatbin"\n')
    target = "--target=x86_64-pc-windows-msvc"
    subprocess.run([require("clang-22"), target, "-c", source], cwd=tmp_path, check=True)
    assert names(tmp_path / "big.o") == names(SAMPLES / "cuda_zstd.fatbin")


@pytest.fixture
def wheel(tmp_path):
    members = {
        "pkg/__init__.py": b"pass",
        "pkg/lib/gpu.so": sample("cuda_two_units.so") + bytes(100_000),
        "pkg/lib/cpu.so": sample("no_device_code.so"),
        "pkg/kernel.ptx": sample("cuda_sm80.ptx"),
        "pkg/static.a": sample("omp_multi.a"),
    }
    (tmp_path / "x.whl").write_bytes(make.wheel(members))
    return tmp_path / "x.whl"


@pytest.mark.parametrize(
    ("include", "members"),
    [
        ((), ["pkg/lib/gpu.so", "pkg/kernel.ptx", "pkg/static.a!omp_multi.o"]),
        ("*.so", ["pkg/lib/gpu.so"]),
        ("gpu.so", ["pkg/lib/gpu.so"]),
        ("pkg/lib", ["pkg/lib/gpu.so"]),
        ("*!pkg/k*", ["pkg/kernel.ptx"]),
        (["*.a", "*.ptx"], ["pkg/kernel.ptx", "pkg/static.a!omp_multi.o"]),
    ],
)
def test_a_wheel_lists_the_members_with_device_code(wheel, include, members):
    assert paths(wheel, include=include) == [f"{wheel}!{member}" for member in members]


def test_a_folder_is_read_once_and_safely(wheel):
    folder = wheel.parent
    (folder / "libz.so.1").write_bytes(sample("hip_two_units.so"))
    (folder / "libz.so").symlink_to("libz.so.1")
    (folder / "loop").symlink_to(".")
    (folder / "empty").touch()
    os.mkfifo(folder / "pipe")
    assert paths(folder, include="*.so*") == [f"{folder}/libz.so.1", f"{wheel}!pkg/lib/gpu.so"]
    assert len(paths(folder)) == 4


def test_a_folder_may_hold_more_binaries_than_there_are_descriptors(tmp_path):
    for number in range(100):
        (tmp_path / f"{number}.so").write_bytes(sample("hip_two_units.so"))
    limit = (resource.RLIMIT_NOFILE, (40, 40))
    done = run("check", tmp_path, "-d", "gfx906", preexec_fn=lambda: resource.setrlimit(*limit))
    assert done.stdout.endswith("PASS: 100 binaries on 1 device\n")


def test_a_mapping_lasts_as_long_as_its_images(tmp_path):
    def mapped():
        with open("/proc/self/maps") as maps:
            return str(tmp_path) in maps.read()

    (tmp_path / "a.so").write_bytes(sample("hip_two_units.so"))
    data = pyoffload.inspect(tmp_path / "a.so")[0].images[0].data
    assert mapped()
    assert data[:4] == b"\x7fELF"
    del data
    assert not mapped()


def test_a_pipe_is_read_and_a_device_file_is_not():
    with subprocess.Popen(["cat", SAMPLES / "hip_two_units.so"], stdout=subprocess.PIPE) as cat:
        assert "3 images in 2 units" in run("inspect", "/dev/stdin", stdin=cat.stdout).stdout
    with pytest.raises(FormatError, match="not a regular file"):
        pyoffload.inspect("/dev/zero")


def test_listing_holds_one_compressed_bundle_at_a_time(tmp_path):
    big = make.compressed_bundle(make.bundle(HSACO + bytes(4 << 20), HSACO_ID))
    (tmp_path / "big.so").write_bytes(make.host_elf({".hip_fatbin": big * 20}))
    names(HSACO)  # Imports are not what is measured.
    tracemalloc.start()
    try:
        (binary,) = pyoffload.inspect(tmp_path / "big.so")
        kernels = {image.kernels for image in binary.images}
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(binary.units), kernels) == (20, {("_Z5scaleIfEvPT_S0_", "add_one")})
    assert peak < 12 << 20


def test_text_that_only_quotes_ptx_is_no_image():
    source = b'KERNEL = """\n.version 8.0\n.target sm_80\n"""\n'
    assert names(make.wheel({"kernels.py": source})) == []
    with pytest.raises(FormatError, match="no known format"):
        names(source)
