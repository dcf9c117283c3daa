"""SPIR-V, Intel's note ELF, native binaries and SYCL sections, whole and damaged."""

import random
import struct
import subprocess

import pytest
import zstandard

import pyoffload
from pyoffload.errors import FormatError, OffloadWarning
from pyoffload_level_zero._formats.spirv import Spirv
from tests.level_zero import images
from tests.support import tools

ADD_ONE = (tools.SAMPLES / "spirv_kernel64.spv").read_bytes()
DOUBLES = (tools.SAMPLES / "spirv_fp64.spv").read_bytes()
PVC = images.zebin(ip_version=(12, 60, 7), kernels=["add_one"])
DG2 = images.zebin(ip_version=(12, 55, 8), kernels=["add_one"])
PORTABLE = images.elf([("SPIRV Object", 0xFF000009, ADD_ONE)], machine=0, file_type=0xFF02)
ARCHIVE = images.archive({"64.12.60.7": PVC, "64.12.55.8": DG2, "generic_ir": PORTABLE})


@pytest.fixture(autouse=True)
def only_this_plugin(monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "level_zero")


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "input").write_bytes(data)
        (binary,) = pyoffload.inspect(path)
        return binary

    return read


def listed(binary):
    return [[f"{image}: {' '.join(image.kernels)}" for image in u.images] for u in binary.units]


def test_parameters_are_read_from_the_module():
    module = Spirv(memoryview(images.spirv("basics.cl")))
    found = {name: [p[:2] for p in module.parameters(name)] for name in module.kernels}
    pointer = ("pointer", 8)
    assert found["saxpy"] == [("float", 4), pointer, pointer, ("int", 4)]
    assert found["scalars"] == [pointer, *(("int", size) for size in (1, 2, 4, 8)), pointer]
    assert found["reverse"] == [pointer, ("local", None)]
    assert found["by_vector"] == [pointer, ("aggregate", None)]


@pytest.mark.parametrize("name", ["basics.cl", "exporter.cl", "constructors.ll"])
def test_every_truncation_that_loses_code_is_noticed(name):
    module = memoryview(images.spirv(name))
    for size in [*range(0, len(module), 4), len(module) - 1]:
        try:
            cut = Spirv(module[:size])
        except FormatError:
            continue
        # What ends before the first kernel or export is named is a valid, empty module.
        assert not cut.kernels and not cut.exports, size


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ADD_ONE[:20] + bytes(4) + ADD_ONE[20:], "byte 20 has no length"),
        (ADD_ONE[:20] + struct.pack("<I", 1 << 16 | 17) + ADD_ONE[20:], "byte 20 is too short"),
        (ADD_ONE[:20], "no memory model"),
        (ADD_ONE[:-4], "inside a function"),
        (ADD_ONE + ADD_ONE[-4:], "do not pair up"),
        (ADD_ONE + b"\0", "whole 32-bit words"),
        (images.note_elf(ADD_ONE[:-4]), "inside a function"),
        (images.note_elf(ADD_ONE, version="2.0"), "version '2.0'"),
        (images.note_elf(ADD_ONE, count=2), "promise '2' images, and it holds 1"),
        (images.note_elf([ADD_ONE, DOUBLES]), "only native code"),
        (images.zebin(source=ADD_ONE[:-4]), "inside a function"),
        (ARCHIVE[:-9], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(read, data, message):
    with pytest.raises(FormatError, match=message):
        read(data)


@pytest.mark.parametrize(
    "original",
    [
        ADD_ONE,
        images.note_elf(ADD_ONE, [PVC, PVC]),
        images.zebin(family=1, source=ADD_ONE),
        ARCHIVE,
    ],
    ids=["spirv", "note elf", "native", "archive"],
)
@pytest.mark.filterwarnings("ignore:.*no plugin")
def test_random_damage_gives_a_verdict_or_a_format_error(tmp_path, original):
    # A reader that raised anything else would break the plugin, which warns.
    chance, refused = random.Random(6), 0
    for _ in range(100):
        damaged = bytearray(original)
        for _ in range(chance.randint(1, 6)):
            damaged[chance.randrange(4, len(damaged))] = chance.choice([0, 1, 0x7F, 0xFF])
        (path := tmp_path / "damaged").write_bytes(damaged)
        try:
            pyoffload.check(path, devices="pvc")
        except FormatError:
            refused += 1
    assert 0 < refused < 100


def test_a_note_elf_gives_its_payloads_with_their_options(read):
    binary = read(images.note_elf(ADD_ONE, PVC, compile_options="-g", link_options="-O0"))
    assert listed(binary) == [["spirv64 spirv: add_one", "pvc native: add_one"]]
    assert bytes(binary.images[0].data) == ADD_ONE
    assert dict(binary.images[0].labels) == {"compile-opts": "-g", "link-opts": "-O0"}


def test_the_parts_of_a_split_image_are_one_image(read):
    other = images.zebin(ip_version=(12, 60, 7), kernels=["'other'"])
    assert listed(read(images.note_elf([PVC, other]))) == [["pvc native: add_one other"]]


def test_an_archive_is_one_unit(read):
    assert listed(read(ARCHIVE)) == [
        ["pvc native: add_one", "dg2 native: add_one", "spirv64 spirv: add_one"]
    ]


def test_amds_flavour_is_left_to_its_plugin(read):
    with pytest.warns(OffloadWarning, match="install the pyoffload-amdgpu-stub"):
        (image,) = read(images.offload_binary(ADD_ONE, triple="spirv64-amd-amdhsa")).images
    assert image.vendor == "unknown"


def sycl_library(folder, entries, producer="sycl"):
    """Link a library as DPC++ does, from (target, stored bytes, size in the table) entries."""
    lines = []
    for number, (target, stored, size) in enumerate(entries):
        (folder / f"{number}.bin").write_bytes(stored)
        lines += [
            f'.section "__CLANG_OFFLOAD_BUNDLE__{producer}-{target}","a"',
            f'image{number}: .incbin "{number}.bin"',
            '.section .tgtimg,"aw"\n.balign 16',
            f".quad image{number}, {size}",
        ]
    (folder / "sycl.s").write_text("\n".join(lines) + "\n")
    command = [tools.require("gcc"), "-shared", "-Wl,-z,noexecstack", "sycl.s", "-o", "sycl.so"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "sycl.so"


def test_the_image_of_icx_and_ifx_is_listed_once(tmp_path):
    wrapper = bytearray(images.note_elf(ADD_ONE))
    wrapper[18:20] = bytes(2)  # They leave its machine at 0.
    path = sycl_library(tmp_path, [("spirv", wrapper, len(wrapper))], producer="openmp")
    assert listed(*pyoffload.inspect(path)) == [["spirv64 spirv: add_one"]]
    assert pyoffload.check(path, devices="pvc")


def test_sycl_entries_with_the_same_kernels_are_alternatives(tmp_path):
    path = sycl_library(
        tmp_path,
        [
            ("spir64_gen", zstandard.compress(ARCHIVE), len(ARCHIVE)),
            ("spir64", zstandard.compress(DOUBLES), len(DOUBLES)),
            ("spir64", ADD_ONE, len(ADD_ONE)),
        ],
    )
    (binary,) = pyoffload.inspect(path)
    assert listed(binary) == [
        ["pvc native: add_one", "dg2 native: add_one", *["spirv64 spirv: add_one"] * 2],
        ["spirv64 spirv: add_one halve"],
    ]
    assert bytes(binary.images[-1].data) == DOUBLES
    results = pyoffload.check(path, devices="pvc, Arc A770").results
    assert [result.verdict for result in results] == ["all", "some"]


@pytest.mark.parametrize(
    ("stored", "size", "message"),
    [
        (ADD_ONE, 1 << 40, "a SYCL image takes"),
        (zstandard.compress(ADD_ONE), 1 << 40, "over the limit"),
        (zstandard.compress(ADD_ONE), len(ADD_ONE) + 4, "zstd"),
    ],
    ids=["plain", "huge", "wrong"],
)
def test_a_sycl_table_with_a_wrong_size(tmp_path, stored, size, message):
    with pytest.raises(FormatError, match=message):
        pyoffload.inspect(sycl_library(tmp_path, [("spir64", stored, size)]))
