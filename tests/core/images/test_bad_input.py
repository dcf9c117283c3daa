"""Any bytes give a result or a FormatError, within the limits."""

import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyoffload
from fuzz.targets import SEEDS, read_anything
from pyoffload.errors import FormatError
from tests.core.images import builders as make
from tests.core.images.builders import names, sample

HSACO = sample("hip_cov5.hsaco")
ID = "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
BUNDLE = make.bundle(HSACO, ID)
TEXT_LIKE = (".ptx", ".spv")  # They record no length, so a part of one may be a whole one.

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)


@pytest.mark.parametrize(
    "path", [p for p in SEEDS if p.suffix not in TEXT_LIKE], ids=lambda p: p.name
)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_an_error_with_an_offset(path, share):
    data = path.read_bytes()
    with pytest.raises(FormatError, match=r"^<bytes>.*offset 0x"):
        names(data[: int(len(data) * share)])


def test_an_error_gives_the_offset_of_the_container_in_the_file():
    library = sample("cuda_two_units.so")
    second = library.rindex(b"\x50\xed\x55\xba")
    with pytest.raises(FormatError, match=f"offset {second:#x}: fatbin: truncated"):
        names(make.patched(library, second + 8, "<Q", 1 << 40))
    with pytest.raises(FormatError, match=f"offset {second:#x}: .*no known container"):
        names(make.patched(library, second, "4s", b"junk"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"just some text", "no known format"),
        (b"!<thin>\n", "thin archive"),
        (make.patched(make.offload_pack(HSACO), 4, "<I", 9), "version 9 is unknown"),
        (make.patched(make.offload_pack(HSACO), 8, "<Q", 0), "less than its header"),
        (make.patched(make.offload_pack(HSACO), 48, "<Q", 1 << 40), "string maps"),
        (make.patched(BUNDLE, 24, "<Q", 1 << 60), "entry table"),
        (make.patched(make.compressed_bundle(BUNDLE), 6, "<H", 7), "method 7"),
        (make.compressed_bundle(b"not a bundle"), "does not unpack to a bundle"),
        (make.compressed_bundle(BUNDLE, size=10), "holds .* bytes, not 10"),
        (make.compressed_bundle(BUNDLE, method="zlib", size=10), "10 bytes promised"),
        (make.compressed_bundle(BUNDLE[:-9]), "offset 0x0: compressed bundle: truncated"),
        (make.compressed_bundle(BUNDLE, size=1 << 40), "over the limit"),
        (make.patched(sample("cuda_zstd.fatbin"), 16 + 56, "<Q", 1 << 40), "over the limit"),
        (make.wheel({"a.so": HSACO}, zipfile.ZIP_BZIP2), "method 12 is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(data, cause):
    with pytest.raises(FormatError, match=cause):
        names(data)


@pytest.mark.parametrize(
    "wrap",
    [
        make.offload_pack,
        lambda data: make.compressed_bundle(make.bundle(data, ID)),
        lambda data: make.wheel({"inner": data}),
    ],
)
def test_nesting_is_limited(wrap):
    data = HSACO
    for depth in range(20):
        data = wrap(data)
        if depth == 3:
            assert len(names(data)) == 1
    with pytest.raises(FormatError, match="nested deeper"):
        names(data)


def test_entries_that_share_bytes_cannot_multiply_without_limit():
    data = b"?"
    for _ in range(6):
        data = make.bundle(data, *[ID] * 100)
    with pytest.raises(FormatError, match="add up to over the limit"):
        names(data)


def test_sections_that_share_bytes_cannot_multiply_the_work():
    library = make.host_elf({".hip_fatbin": bytes(1 << 16)})
    library = make.patched(library, 60, "<H", 1003) + library[-128:-64] * 1000
    with pytest.raises(FormatError, match="sections overlap"):
        names(library)


def test_a_fault_that_only_unpacking_shows_names_the_file(tmp_path):
    fatbin = sample("cuda_zstd.fatbin")
    frame = fatbin.index(b"\x28\xb5\x2f\xfd")
    (tmp_path / "bad").write_bytes(make.patched(fatbin, 16 + 56, "<Q", 999))
    (binary,) = pyoffload.inspect(tmp_path / "bad")
    with pytest.raises(FormatError, match=f"bad: offset {frame:#x}: sm_75 cubin: the zstd"):
        _ = binary.images[0].kernels


@st.composite
def damaged_samples(draw):
    data = bytearray(draw(st.sampled_from(SEEDS)).read_bytes())
    magics = (b"\x7fELF", b"\x10\xff\x10\xad", b"\x50\xed\x55\xba", b"CCOB", b"__CLANG", b"PK")
    headers = [0, max(len(data) - 128, 0), *(data.rfind(m) for m in magics if m in data)]
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.sampled_from(headers)) + draw(st.integers(0, 128))
        patch = draw(st.sampled_from([b"\xff" * 8, bytes(8), b"\xff\x7f"]) | st.binary(max_size=4))
        data[at : at + len(patch)] = patch
    return bytes(data)


@seeded
@given(damaged_samples())
def test_a_damaged_sample_gives_a_result_or_a_format_error(data):
    read_anything(data)


@seeded
@given(st.sampled_from(SEEDS), st.integers(0, 32), st.binary(max_size=200))
def test_noise_after_a_known_start_gives_a_result_or_a_format_error(path, length, noise):
    read_anything(path.read_bytes()[:length] + noise)
