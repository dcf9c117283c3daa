"""Build options, build logs, linking, and the cache of native binaries."""

import os

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import BackendError, FormatError, SymbolError
from pyoffload.rtl import Elf
from tests.level_zero import images
from tests.level_zero.software_driver import MODULE_BUILD_FAILURE, UNSUPPORTED_FEATURE

STANDARD = "-cl-std=CL2.0 -cl-take-global-address"


def build(driver, image=None):
    """Load an image in a runtime of its own, check it, and return how the driver came by it."""
    driver.clear_records()
    with pyoffload.Runtime() as runtime:
        library = runtime.load(image or images.spirv("basics.cl"))
        library.kernel("count").launch(1)
        assert library.symbol("counter").read() == np.int32(6).tobytes()
    return "compiled" if driver.report().compilations else "cached"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache" / "level_zero"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: images.offload_binary(module, compile_opts="-DA", link_opts="-g"),
        lambda module: images.offload_binary(
            images.offload_binary(module, compile_opts="-DA", link_opts="-g")
        ),
        lambda module: images.note_elf(module, compile_options="-DA", link_options="-g"),
    ],
    ids=["pack", "nested pack", "note elf"],
)
def test_options_of_the_user_then_of_the_image(driver, monkeypatch, wrap):
    monkeypatch.setenv("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", "-ze-opt-disable")
    build(driver, wrap(images.spirv("basics.cl")))
    assert driver.report().build_options == [
        "-cl-std=CL2.0 -ze-opt-disable -cl-take-global-address -DA -g"
    ]


def test_flags_of_the_host_compiler_are_translated(driver):
    options = "-foffload-fp32-prec-div"
    build(driver, images.note_elf(images.spirv("basics.cl"), compile_options=options))
    assert driver.report().build_options == [f"{STANDARD} -ze-fp32-correctly-rounded-divide-sqrt"]


def test_a_failed_build_shows_its_log_and_can_be_repeated(driver, runtime):
    library = runtime.load(images.spirv("basics.cl"))
    driver.fail_call("zeModuleCreate", result=MODULE_BUILD_FAILURE)
    with pytest.raises(BackendError, match=r"MODULE_BUILD_FAILURE:\n.+"):
        library.kernel("count")
    assert driver.report().calls["zeModuleBuildLogDestroy"] == 1
    library.kernel("count").launch(1)


def test_a_truncated_module_never_reaches_the_driver(driver, runtime):
    with pytest.raises(FormatError, match="cut short"):
        runtime.load(images.spirv("basics.cl")[:-4])
    assert not driver.report().calls["zeModuleCreate"]


def test_the_native_binary_is_an_elf_with_the_symbols(runtime):
    binary = runtime.load(images.spirv("basics.cl")).native_binary()
    assert {"saxpy", "counter"} <= {symbol.name for symbol in Elf(memoryview(binary)).symbols()}


def test_native_code_that_the_driver_refuses_is_rebuilt_from_its_spirv(driver, runtime):
    for_this_gpu = images.zebin(family=1271, source=images.spirv("basics.cl"))
    assert build(driver, for_this_gpu) == "compiled"
    assert driver.report().calls["zeModuleCreate"] == 2
    with pytest.raises(BackendError, match="INVALID_NATIVE_BINARY"):
        runtime.load(images.zebin(family=1271)).kernel("saxpy")


def test_a_driver_that_gives_no_native_binary_still_runs_constructors(driver, runtime):
    driver.fail_call("zeModuleGetNativeBinary", result=UNSUPPORTED_FEATURE)
    library = runtime.load(images.spirv("constructors.ll"))
    assert library.native_binary() is None
    assert library.symbol("constructed").read() == np.int32(123).tobytes()


def test_each_library_has_its_own_variables(runtime):
    first, second = (runtime.load(images.spirv("basics.cl")) for _ in range(2))
    first.kernel("count").launch(10)
    assert [np.frombuffer(each.symbol("counter").read(), "i4") for each in (first, second)] == [
        15,
        5,
    ]


def test_a_constructor_with_a_bad_priority_is_refused(runtime):
    module = images.spirv("constructors.ll").replace(b"5eed_65535", b"5eed_65536")
    with pytest.raises(FormatError, match="5eed_65536 does not end in a priority"):
        runtime.load(module).symbol("constructed")


def test_constructors_are_not_skipped_for_want_of_native_symbols(runtime, monkeypatch):
    monkeypatch.setenv("SOFTWARE_ZE_STRIP", "1")
    library = runtime.load(images.spirv("constructors.ll"))
    assert library.symbol("constructed").read() == np.int32(123).tobytes()
    with pytest.raises(FormatError, match="no symbols that say what it should call"):
        runtime.load(library.native_binary()).symbol("constructed")


def triple(device, library):
    value = np.array([14], dtype=np.int32)
    with device.map(tofrom=[value]):
        library.kernel("use_triple").launch(value)
    return value.item()


def test_imports_are_linked_and_outlive_their_library(driver, runtime, device):
    exporter = runtime.load(images.spirv("exporter.cl"))
    importer = runtime.load(images.spirv("importer.cl"))
    assert triple(device, importer) == 42
    assert f"{STANDARD} -library-compilation" in driver.report().build_options
    exporter.close()
    assert triple(device, importer) == 42
    importer.close()
    assert not driver.report().live["module"]


def test_a_function_beside_a_kernel_has_an_address_and_can_be_imported(driver):
    for compilations in (2, 0):  # The second round loads both from the cache.
        driver.clear_records()
        with pyoffload.Runtime() as runtime:
            exporter = runtime.load(images.spirv("mixed.cl"))
            assert exporter.symbol("triple").address != exporter.symbol("own_index").address
            assert triple(runtime.devices[0], runtime.load(images.spirv("importer.cl"))) == 42
        assert driver.report().compilations == compilations


@pytest.mark.parametrize(
    ("pci_id", "given", "options"),
    [
        (0x56A0, "", "-library-compilation"),
        (0x56A0, "-library-compilation", "-library-compilation"),
        (0x9A49, "", "-library-compilation -igc_opts 'EnableGlobalStateBuffer=1'"),
        (0x9A49, "-igc_opts 'A=1'",
         "-igc_opts 'EnableGlobalStateBuffer=1,A=1' -library-compilation"),
    ],
)  # fmt: skip
def test_options_for_a_module_that_exports_functions(driver, pci_id, given, options):
    driver.configure(f"discrete:id={pci_id}")
    with pyoffload.Runtime() as runtime:
        runtime.load(images.note_elf(images.spirv("mixed.cl"), compile_options=given)).kernel(
            "clear"
        )
    assert driver.report().build_options == [f"{STANDARD} {options}"]


def test_an_unresolved_import_is_named(runtime, device):
    with pytest.raises(SymbolError, match=r"(?s)imports:\n.*triple.*load a library"):
        triple(device, runtime.load(images.spirv("importer.cl")))


def test_the_cache_is_keyed_by_image_options_device_and_driver(driver, monkeypatch, cache):
    assert [build(driver), build(driver)] == ["compiled", "cached"]
    assert build(driver, images.spirv("basics.cl", "--target=spirv64v1.3")) == "compiled"
    for machine in ("discrete:id=0x0bd9", "discrete:ip=0x030f0006", "discrete,version=12345"):
        driver.configure(machine)
        assert [build(driver), build(driver)] == ["compiled", "cached"]
        assert driver.report().calls["zeModuleCreate"] == 1
    monkeypatch.setenv("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", "-g")
    assert build(driver) == "compiled"
    assert len(os.listdir(cache)) == 6


def test_nothing_is_cached_for_a_driver_with_a_uuid_and_no_version(driver, cache):
    driver.configure("discrete,version=0")
    assert build(driver) == "compiled"
    assert not cache.exists()


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]]
)
def test_a_damaged_entry_is_rebuilt_without_the_driver_seeing_it(driver, cache, damage):
    build(driver)
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert build(driver) == "compiled"
    assert driver.report().calls["zeModuleCreate"] == 1
    assert build(driver) == "cached"


def test_an_entry_that_the_driver_refuses_is_rebuilt(driver):
    build(driver)
    driver.fail_call("zeModuleCreate", result=0x7800000F)
    assert build(driver) == "compiled"


def test_a_cache_that_cannot_be_written_costs_only_time(driver, cache):
    cache.parent.mkdir()
    cache.touch()
    assert [build(driver), build(driver)] == ["compiled", "compiled"]


def test_the_cache_can_be_turned_off(driver, monkeypatch, cache):
    monkeypatch.setenv("PYOFFLOAD_LEVEL_ZERO_CACHE_MB", "0")
    assert build(driver) == "compiled"
    assert not cache.exists()


def test_a_full_cache_drops_the_least_recently_used(driver, monkeypatch, cache):
    monkeypatch.setenv("PYOFFLOAD_LEVEL_ZERO_CACHE_MB", "1")
    cache.mkdir(parents=True)
    for age, name in enumerate(("oldest", "older")):
        (cache / name).write_bytes(bytes(600_000))
        os.utime(cache / name, (age, age))
    assert [build(driver), build(driver)] == ["compiled", "cached"]
    assert [(cache / name).exists() for name in ("oldest", "older")] == [False, True]
