"""A fatbin's entries are confirmed against their payloads, compressed or not."""

import struct

import cramjam
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import pyoffload
from pyoffload.errors import FormatError, OffloadWarning
from pyoffload_cuda_stub._compression import unpack_start
from tests.core.images.builders import names, patched, sample

PTX, CUBIN = 1, 2
SCRAMBLED = 0x10000


def lz4(data):
    return bytes(cramjam.lz4.compress_block(data, store_size=False))


METHODS = {"plain": (0, bytes), "lz4": (0x2000, lz4), "zstd": (0x8000, zstandard.compress)}
each_method = pytest.mark.parametrize("method", METHODS)


def fatbin(kind, sm, payload, method, flags=0):
    flag, compress = METHODS[method]
    data = compress(payload)
    fields = kind, 64, len(data), len(data), 0, 7, sm, flag | flags, len(payload)
    entry = struct.pack("<H2xIQI4xHHI8xQ8xQ", *fields) + data
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


@each_method
@pytest.mark.parametrize(
    ("kind", "payload", "actual"),
    [
        (CUBIN, sample("cuda_sm90a.cubin"), "sm_90a cubin"),
        (PTX, sample("cuda_sm80.ptx"), "sm_80 ptx"),
        (PTX, b"// Some terms.\n" * 99 + b".version 8.0\n.target sm_75a\n", "sm_75a ptx"),
    ],
    ids=["cubin", "ptx", "late target"],
)
def test_the_payload_wins_over_a_false_header(kind, payload, actual, method):
    with pytest.warns(OffloadWarning, match=f"labelled sm_75 holds {actual}"):
        (binary,) = pyoffload.inspect(fatbin(kind, 75, payload, method))
    assert [(str(image), image.data) for image in binary.images] == [(actual, payload)]


@each_method
def test_the_ptx_version_is_the_payloads(method):
    data = fatbin(PTX, 80, sample("cuda_sm80.ptx"), method)
    assert "PTX 9.0 needs" in str(pyoffload.check(data, devices="sm_80:cuda=12.8"))


@each_method
def test_a_cubin_that_is_none_is_an_error(method):
    with pytest.raises(FormatError, match=r"the sm_80 cubin at \+0x10: it is corrupt"):
        names(fatbin(CUBIN, 80, bytes(999), method))


@pytest.mark.parametrize("name", ["cuda_lz4.fatbin", "cuda_zstd.fatbin"])
def test_a_stream_with_a_corrupt_start_is_an_error(name):
    (header,) = struct.unpack_from("<I", sample(name), 20)
    with pytest.raises(FormatError, match=r"offset 0x0: fatbin: the sm_75 cubin .* is corrupt"):
        pyoffload.check(patched(sample(name), 16 + header, "<I", 0), devices="sm_75")


@pytest.mark.parametrize("change", [-1, 1])
def test_an_lz4_block_must_have_the_size_promised(change):
    cubin = sample("cuda_sm80.cubin")
    data = patched(fatbin(CUBIN, 80, cubin, "lz4"), 16 + 56, "<Q", len(cubin) + change)
    with pytest.raises(FormatError, match="the LZ4 block"):
        _ = pyoffload.inspect(data)[0].images[0].data


def test_tile_ir_decides_the_verdict_and_the_empty_unit_beside_it_does_not():
    assert names(sample("newer/tile_ir.o")) == ["sm_80 ptx", "sm_80 tile-ir"]
    results = pyoffload.check(sample("newer/tile_ir.o"), devices="T4,A100").results
    assert [(r.verdict, r.units, r.oldest_driver) for r in results] == [
        ("none", 1, ""),
        ("all", 1, "CUDA 13.1 (driver 590)"),
    ]


def test_what_cannot_be_read_is_listed_by_its_header():
    assert names(fatbin(77, 75, b"?", "plain")) == ["unknown image for sm_75"]
    data = patched(fatbin(PTX, 80, b"?" * 99, "zstd", SCRAMBLED), 16 + 64, "<I", 0)
    (image,) = pyoffload.inspect(data)[0].images
    assert (str(image), image.kernels) == ("sm_80 ptx", ())


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.binary(max_size=300), st.integers(1, 300))), st.integers(1, 999))
def test_the_start_of_an_lz4_block_is_what_was_compressed(runs, size):
    plain = b"".join(run * times for run, times in runs)
    assert unpack_start(memoryview(lz4(plain)), size=size, zstd=False) == plain[:size]


def test_rdc_inputs_do_not_count_in_a_library_without_a_section_table():
    library = patched(sample("cuda_rdc.so"), 40, "<Q", 0)
    assert [i.link_input for i in pyoffload.inspect(library)[0].images] == [True] * 4 + [False]
    assert [r.verdict for r in pyoffload.check(library, devices="8.6 9.0").results] == [
        "all",
        "none",
    ]
