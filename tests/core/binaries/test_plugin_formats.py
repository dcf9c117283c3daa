"""Formats that a plugin adds, and what is said when the plugin is missing."""

import json
import struct

import pytest

from pyoffload._binaries.inspection import scan
from pyoffload._binaries.reading import read_units
from pyoffload.rtl import Container, RtlInfo, bytes_at, hookimpl, struct_at
from pyoffload.rtl._entry_points import Advertised
from pyoffload.rtl._plugins import Plugin, Plugins
from tests.core.images import builders as make
from tests.support.cli import pyoffload as run
from tests.support.tools import SAMPLES


class Acme:
    """An outside plugin with a container and an image kind of its own."""

    @hookimpl
    def pyoffload_rtl(self):
        return RtlInfo(api_version=1)

    @hookimpl
    def pyoffload_containers(self):
        def read(data, reader):
            (size,) = struct_at(data, 4, "<I", "the header")
            assert size, "a bug in the plugin"
            return 8 + size, reader.images(bytes_at(data, 8, size, "the payload"))

        return [Container("crate", b"CRAT", read, sections=(".acme",))]

    @hookimpl
    def pyoffload_identify_image(self, image):
        if image.data[:4] == b"NPU1":
            return image.replace(vendor="acme", kind="npu", arch="n1", kernels=["blur"])
        return None


class Offer(Advertised):
    def load(self):
        return Acme()


def crate(payload):
    return b"CRAT" + struct.pack("<I", len(payload)) + payload


def listing(data):
    return scan([data], Plugins([Plugin(Offer("acme", "acme"))]))[0]


@pytest.mark.parametrize(
    ("data", "units"),
    [
        (b"NPU1", 1),
        (crate(b"NPU1"), 1),
        (make.offload_pack(crate(b"NPU1")), 1),
        (make.wheel({"a": crate(make.offload_pack(b"NPU1"))}), 1),
        (make.host_elf({".acme": crate(b"NPU1") + bytes(7) + crate(b"NPU1")}), 2),
    ],
    ids=["bare", "container", "in a pack", "in a wheel", "in a section"],
)
def test_a_plugins_formats_are_found_wherever_the_common_ones_are(data, units):
    (binary,) = listing(data).binaries
    assert [(str(u.images[0]), u.images[0].kernels) for u in binary.units] == [
        ("n1 npu", ("blur",))
    ] * units


def test_the_core_says_where_a_plugins_reader_failed():
    (error,) = listing(crate(b"NPU1") + crate(b"NPU1")[:-1]).errors
    assert str(error).startswith("<bytes>: offset 0xc: crate: truncated or corrupt: the payload")
    (error,) = listing(crate(b"")).errors
    assert "the crate reader raised AssertionError" in str(error)


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("cuda_two_units.so", "cuda-stub"),
        ("cuda_static.a", "cuda-stub"),
        ("cuda_zstd.fatbin", "cuda-stub"),
        ("cuda_sm80.cubin", "cuda-stub"),
        ("cuda_sm80.ptx", "cuda-stub"),
        ("nvptx_sm80.bc", "cuda-stub"),
        ("hip_ccob_two_units.so", "amdgpu-stub"),
        ("hip_rdc.o", "amdgpu-stub"),
        ("spirv_kernel64.spv", "level-zero"),
        ("omp_multi.so", "level-zero"),
    ],
)
def test_without_its_plugin_an_image_is_listed_with_what_to_install(name, package):
    for binary in scan([SAMPLES / name], [])[0].binaries:
        assert binary.images
        assert f"install the pyoffload-{package} package" in binary.warnings[-1]


def test_the_commands_say_what_to_install():
    only_amd = {"PYOFFLOAD_PLUGINS": "amdgpu_stub"}
    listed = run("inspect", "--json", SAMPLES / "cuda.o", env=only_amd)
    assert json.loads(listed.stdout)["files"][0]["images"][0]["vendor"] == "unknown"
    checked = run("check", SAMPLES / "cuda.o", "-d", "sm_86", env=only_amd)
    assert checked.returncode == 2
    for done in (listed, checked):
        assert "pyoffload-cuda-stub package (plugins/cuda_stub in the source tree)" in done.stderr


def test_units_for_loading_outlive_their_source(tmp_path):
    source = tmp_path / "a.so"
    source.write_bytes(original := make.sample("no_device_code.so") + bytes(1 << 16))
    buffer = bytearray(original)
    units = read_units(source, []) + read_units(buffer, [])
    source.write_bytes(b"")
    buffer.clear()
    assert [unit.images[0].data for unit in units] == [original, original]
