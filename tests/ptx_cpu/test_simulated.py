"""A simulated NVIDIA device that executes its PTX, from Python."""

import ctypes
import json

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import ArgumentError, KernelError, NoImageError, UnavailableError
from pyoffload.rtl import KernelAttributes, MemoryFault
from tests.ptx_cpu.support import HEADER, KERNELS, Echo, module_text
from tests.support import nvidia, tools
from tests.support.cli import pyoffload as command

PTX, CUBIN, WITH_CPU_IMAGE = (
    tools.SAMPLES / name for name in ("cuda_sm80.ptx", "cuda_sm80.cubin", "omp_multi.so")
)


def add_one(library):
    values = np.arange(4, dtype="i")
    with library.devices[0].map(tofrom=values):
        library.kernel("add_one").launch(values, group_size=4)
    return values.tolist()


@pytest.mark.parametrize(
    ("sample", "spec", "taken", "executed"),
    [
        ("cuda_sm80.ptx", "sm_120", "ptx", "ptx"),
        ("cuda_ptx_only.fatbin", "sm_90", "ptx", "ptx"),
        ("cuda_zstd.fatbin", "sm_90", None, "ptx"),
        ("cuda_lz4.fatbin", "sm_90", None, "ptx"),
        ("cuda_two_units.so", "sm_86", "cubin", "ptx"),
    ],
)
def test_with_no_cpu_image_it_executes_the_ptx(sample, spec, taken, executed):
    with pyoffload.Runtime(simulate=spec) as runtime:
        library = runtime.load(tools.SAMPLES / sample)
        assert add_one(library) == [1, 2, 3, 4]
        assert runtime.devices[0].executes == "gpu"
        assert taken in (None, library.images()[0].kind)
        assert library.executed()[0].kind == executed


def test_ptx_that_the_vendors_rules_refuse_is_not_executed():
    with pyoffload.Runtime(simulate="sm_75") as runtime, pytest.raises(NoImageError):
        runtime.load(PTX)
    newer = module_text("").replace(" k(", " add_one(").encode()
    with pyoffload.Runtime(simulate="sm_86", execute="gpu") as runtime:
        library = runtime.load(pyoffload.pack(CUBIN, newer))
        assert library.executed() == (None,)
        with pytest.raises(NoImageError, match=r"only machine code; keep its PTX: .*-lineinfo"):
            add_one(library)


def test_a_device_executes_one_kind_of_image_until_its_reset():
    with pyoffload.Runtime(simulate="sm_86") as runtime:
        (device,) = runtime.devices
        device.allocate(4)
        library = runtime.load(PTX)
        with pytest.raises(NoImageError, match='execute="gpu"'):
            add_one(library)
        device.reset()
        assert add_one(library) == [1, 2, 3, 4]
        device.reset()
        with runtime.load(WITH_CPU_IMAGE):  # Its cubin has no PTX.
            assert device.executes == "cpu"
        assert device.executes == "gpu"


def test_execute_is_never_ignored(monkeypatch):
    with pyoffload.Runtime(simulate="sm_86", execute="cpu") as runtime:
        library = runtime.load(PTX)
        with pytest.raises(NoImageError, match="no CPU image"):
            add_one(library)
    with pytest.raises(UnavailableError, match="no plugin here executes the code of gfx906"):
        pyoffload.Runtime(simulate="sm_86,gfx906", execute="gpu")
    for options in {"execute": "gpu"}, {"simulate": "sm_86", "execute": "ptx"}:
        with pytest.raises(ArgumentError, match="execute"):
            pyoffload.Runtime(**options)
    for options in ["--execute", "gpu"], ["--execute", "gpu", "--simulate", "gfx906"]:
        assert command("run", *options, "--", "true").returncode == 2
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "cuda_stub,host")
    with pytest.raises(UnavailableError, match="add ptx_cpu to PYOFFLOAD_PLUGINS"):
        pyoffload.Runtime(simulate="sm_86", execute="gpu")
    with (
        pyoffload.Runtime(simulate="sm_86") as runtime,
        pytest.raises(NoImageError, match="ptx_cpu"),
    ):
        add_one(runtime.load(PTX))


def test_the_listing_says_what_each_device_can_execute():
    listed = json.loads(command("devices", "--simulate", "sm_86,gfx906,host", "--json").stdout)
    assert [device["executes"] for device in listed["devices"]] == [["cpu", "gpu"], ["cpu"], []]


@pytest.fixture
def library():
    with pyoffload.Runtime(simulate="sm_86") as runtime:
        yield runtime.load(nvidia.nvcc(KERNELS / "ordinary.cu", "-cubin", "-lineinfo"))


def test_group_memory(library):
    kernel, data = library.kernel("reverse"), np.arange(64, dtype="i")
    attributes = library.kernel("product").attributes
    assert attributes.static_group_memory == 2048 and attributes.registers > 0
    with kernel.device.map(tofrom=data), kernel.device.queue() as queue:
        kernel.launch(data, group_size=64, group_memory=np.int64(90 << 10), queue=queue)
        queue.synchronize()
        with pytest.raises(KernelError, match=r"kernel reverse failed .* more group_memory"):
            kernel.launch(data, group_size=64)
        for size in (100 << 10, -1, 1.5, None):
            with pytest.raises(ArgumentError, match="memory"):
                kernel.launch(data, group_memory=size)
    assert data.tolist() == list(range(1063, 999, -1))


def test_a_mapping_bug_names_the_remedy(library):
    kernel, data = library.kernel("tallies"), np.zeros(63, "i")
    with pytest.raises(MemoryFault, match="map a larger array"), kernel.device.map(to=data):
        kernel.launch(data, group_size=64)


class Pair(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_int8), ("weight", ctypes.c_double), ("parts", ctypes.c_int16 * 3))


class Two(ctypes.Structure):
    _fields_ = (("a", ctypes.c_float), ("b", ctypes.c_float))


def echo(runtime, parameter, size):
    """Return a function that passes one argument, and gives the bytes that the kernel got."""
    kernel = Echo(runtime, None, size, parameter)

    def run(argument):
        kernel.launch(argument)
        return kernel.seen()

    return run


def test_structures_vectors_and_complex_numbers_go_by_value():
    pair = Pair(-3, 1.25, (1, 2, 3))
    record = np.frombuffer(bytes(pair), np.dtype(Pair))[0]
    with pyoffload.Runtime(simulate="sm_90") as runtime:
        large, small = (
            echo(runtime, ".align 8 .b8 x[24]", 24),
            echo(runtime, ".align 8 .b8 x[8]", 8),
        )
        assert large(pair) == large(record) == bytes(pair)
        pair.tag = 5
        assert large(pair)[0] == 5
        for each in (1 + 2j, np.complex64(1 + 2j), Two(1, 2), (ctypes.c_float * 2)(1, 2)):
            assert small(each) == np.array([1, 2], "f").tobytes()
        assert echo(runtime, ".align 16 .b8 x[16]", 16)(1 + 2j) == np.complex128(1 + 2j).tobytes()
        packed = np.zeros(1, [("tag", "i1"), ("weight", "f8"), ("parts", "i2", 3)])[0]
        for wrong, message in [
            (packed, r"15 bytes, but the kernel takes 24 bytes.*align=True"),
            (np.zeros(1, [("a", ">f8", 3)])[0], "byte order"),
            (1j, "numpy.complex64"),
            (np.zeros(24, "u1"), "takes a struct of 24 bytes"),
            (1.5, "takes a struct of 24 bytes"),
        ]:
            with pytest.raises(ArgumentError, match=message):
                large(wrong)


def test_a_mapped_structure_still_goes_by_address():
    with pyoffload.Runtime(simulate="sm_90", execute="gpu") as runtime:
        word, sized = echo(runtime, ".u64 x", 8), echo(runtime, ".b64 x", 8)
        (device,), two = runtime.devices, Two(1, 2)
        assert sized(two) == bytes(two)
        with device.map(to=two):
            assert word(two) == sized(two) == device.mapped(two).address.to_bytes(8, "little")


def test_python_numbers_take_their_types_from_the_ptx():
    with pyoffload.Runtime(simulate="sm_90") as runtime:
        real, short, word = (
            echo(runtime, f".{t} x", int(t[1:]) // 8) for t in ("f32", "s16", "u64")
        )
        assert real(2) == real(2.0) == np.float32(2).tobytes()
        assert (short(-2), word(-1), word(None)) == (b"\xfe\xff", b"\xff" * 8, bytes(8))
        for run, wrong in (
            (real, np.int32(2)),
            (short, 1.0),
            (short, 70000),
            (word, 1.0),
            (real, 1j),
        ):
            with pytest.raises(ArgumentError, match="argument 2 of k"):
                run(wrong)


def test_attributes_come_from_the_ptx():
    text = f"{HEADER}.entry k() .maxntid 8, 4 {{ .shared .b8 s[40]; st.shared.u8 [s], 1; }}"
    with pyoffload.Runtime(simulate="sm_90") as runtime:
        kernel = runtime.load(text.encode()).kernel("k")
        assert kernel.attributes == KernelAttributes(largest_group=32, static_group_memory=40)
        assert kernel.signature == []


def test_a_kernel_of_a_published_library_runs_by_name():
    with pyoffload.Runtime(simulate="sm_121") as runtime:
        library = runtime.load(nvidia.toolkit_file("lib/libcurand.so.10"))
        kernel = library.kernel("_Z20generate_seed_pseudoyyP24curandStatePhilox4_32_10")
        states = np.zeros((65536, 16), np.uint32)
        with kernel.device.map(tofrom=states):
            kernel.launch(0, 0, states, groups=512, group_size=128)
    # Philox4x32-10 of a zero counter and key, from the known answers of Random123.
    assert states[0, 4:8].tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize(
    "words", [["ptx_cpu"], ["cuda_stub", "--simulate", "sm_80", "--execute", "gpu"]]
)
def test_it_conforms(words):
    only = ["--only", "launch"] if words == ["ptx_cpu"] else []
    done = command("conform", *words, *only, "--json")
    (run,) = json.loads(done.stdout)["runs"]
    assert [check for check in run["checks"] if check["status"] == "failed"] == []
    assert done.returncode == 0 and "executing the GPU's code" in run["device"]
