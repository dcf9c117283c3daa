"""The gate on packages that their makers publish and support."""

import io
import json
import mmap
import shutil
import struct

import pytest
from elftools.elf.elffile import ELFFile

import pyoffload
from fuzz.targets import plugins
from pyoffload._binaries.checking import targets_to_check
from pyoffload._binaries.coverage import Coverage
from pyoffload._binaries.inspection import scan
from pyoffload._binaries.parts import parts_of
from pyoffload._images.records import stored_bytes
from pyoffload.rtl import Elf
from tests.support import published
from tests.support.cli import pyoffload as run

pytestmark = pytest.mark.published

NVIDIA, AMD = "A100,H100,RTX 4090", "MI100,MI50,RX 6800"
# The devices, and whether the package passes with no policy at all.
PACKAGES = {
    published.TORCH: (NVIDIA, True),
    published.CUBLAS: (NVIDIA, False),
    published.CUFFT: (NVIDIA, False),
    "nvidia-curand==10.4.5.76": (NVIDIA, True),
    "nvidia-nccl-cu13==2.32.7": (NVIDIA, False),
    "bitsandbytes==0.51.0": (f"{NVIDIA},MI300X,pvc", False),
    "onnxruntime-gpu==1.32.0": (NVIDIA, False),
    "warp-lang==1.20.1": (NVIDIA, True),
    "librocrand1": (AMD, True),
    published.ROCSPARSE: (AMD, True),
}


@pytest.fixture(params=PACKAGES)
def package(request):
    return published.download(request.param), *PACKAGES[request.param]


def test_it_passes_with_a_baseline_and_fails_when_a_unit_loses_a_gpu(package, tmp_path):
    path, devices, passes = package
    baseline, folder = tmp_path / "baseline.json", tmp_path / "next-release"
    plain = run("check", path, "-d", devices)
    assert (plain.returncode, plain.stderr) == (0 if passes else 1, "")
    assert len(plain.stdout.splitlines()) <= 80
    policy = "-d", devices, "--require-native"
    assert run("check", path, *policy, "--write-baseline", baseline).returncode == 0
    assert len(baseline.read_text().splitlines()) <= 120
    published.unpack(path, folder)
    assert run("check", folder, *policy, "--baseline", baseline).returncode == 0
    device = devices.split(",")[0]
    member = take_out(folder, device)
    done = run("check", folder, *policy, "--baseline", baseline, "--json")
    shutil.rmtree(folder)
    failures = {(f["path"], f["device"]) for f in json.loads(done.stdout)["failures"]}
    assert done.returncode == 1
    assert (member, device) in failures


def take_out(folder, device):
    """Remove what `device` can take from one unit that has more, and return that file's path."""
    (listing,), (target,) = scan([folder], plugins()), targets_to_check(device, plugins()).values()
    for part in parts_of(listing):
        for _, choice in Coverage(part, target).deciding:
            usable = [image for image, verdict in choice.verdicts if verdict.accepted]
            if choice.image and choice.image.kind != "ptx" and len(usable) < len(choice.own):
                payloads = [(image.kind, bytes(stored_bytes(image))) for image in usable]
                with open(part.path, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
                    for kind, payload in payloads:
                        remove = remove_from_bundle if kind == "hsaco" else remove_from_fatbin
                        remove(data, data.find(payload))
                return part.path
    raise AssertionError(f"no unit has an image for {device} beside others")


def remove_from_fatbin(data, payload_at):
    start = data.rfind(b"\x50\xed\x55\xba\1\0\x10\0", 0, payload_at)
    position, end = start + 16, start + 16 + struct.unpack_from("<Q", data, start + 8)[0]
    while position + (length := sum(struct.unpack_from("<IQ", data, position + 4))) <= payload_at:
        position += length
    data[position:end] = data[position + length : end] + bytes(length)
    struct.pack_into("<Q", data, start + 8, end - start - 16 - length)


def remove_from_bundle(data, payload_at):
    start = data.rfind(b"__CLANG_OFFLOAD_BUNDLE__", 0, payload_at)
    entry = data.find(struct.pack("<Q", payload_at - start), start)
    (size,) = struct.unpack_from("<Q", data, entry + 8)
    data[payload_at : payload_at + size] = bytes(size)
    struct.pack_into("<Q", data, entry + 8, 0)


def test_every_image_is_read_as_pyelftools_reads_it(package):
    images = [image for binary in pyoffload.inspect(package[0]) for image in binary.images]
    elves = [image for image in images if image.kind in ("cubin", "hsaco")]
    assert elves
    for image in elves:
        data = image.data
        ours, theirs = Elf(data), ELFFile(io.BytesIO(data))
        sections = list(theirs.iter_sections())
        assert [(s.name, s.offset) for s in ours.sections] == [
            (s.name, s["sh_offset"]) for s in sections
        ]
        # A section that we take to have no bytes must not have a place of its own in the file.
        starts = {len(data), theirs["e_shoff"], *(s.offset for s in ours.sections if s.data)}
        for mine, other in zip(ours.sections, sections, strict=True):
            if len(mine.data) != other["sh_size"] and other["sh_type"] != "SHT_NOBITS":
                assert not mine.data
                assert min(start for start in starts if start >= mine.offset) - mine.offset < 1024
        table = theirs.get_section_by_name(".symtab" if image.kind == "cubin" else ".dynsym")
        symbols = list(table.iter_symbols())
        assert [(s.name, s.value, s.size) for s in ours.symbols(dynamic=image.kind == "hsaco")] == [
            (s.name, s["st_value"], s["st_size"]) for s in symbols
        ]
        if image.kind == "cubin":  # Every kernel, and nothing else, has a bank of parameters.
            banks = (s.name for s in sections if s.name.startswith(".nv.constant0."))
            assert set(image.kernels) == {name.removeprefix(".nv.constant0.") for name in banks}
        else:
            assert set(image.kernels) == {s.name[:-3] for s in symbols if s.name.endswith(".kd")}


def test_torch_lacks_its_int4_kernels_on_turing():
    wheel = published.download(published.TORCH)
    (result,) = pyoffload.check(wheel, devices="T4", include="libtorch_cuda.so").results
    assert (result.verdict, len(result.missing_kernels)) == ("some", 15)
    assert all("m16n8k16" in kernel for kernel in result.missing_kernels)


def test_bitsandbytes_serves_an_old_driver_with_one_of_its_libraries():
    wheel, devices = published.download("bitsandbytes==0.51.0"), "V100,A100:cuda=11.8,B200"
    assert not pyoffload.check(wheel, devices=devices)
    assert pyoffload.check(wheel, devices=devices, alternatives="libbitsandbytes_*")
    assert run("inspect", "--json", wheel).returncode == 0
