import textwrap

import pytest

import pyoffload
from pyoffload.errors import (
    ArgumentError,
    BackendError,
    ClosedError,
    NoImageError,
    SymbolError,
    UnavailableError,
)
from pyoffload_cuda_stub.plugin import pyoffload_conformance_kernels
from tests.core.runtime.kernels import IMAGE, ints
from tests.support.fake_driver import MAGIC
from tests.support.tools import SAMPLES


def test_loading_is_lazy_and_per_device(driver, runtime):
    library = runtime.load(IMAGE)
    assert library.devices == runtime.devices
    assert not driver.calls
    for name in ("add", "crash"):
        library.kernel(name, runtime.devices[1])
    assert (driver.calls["open"], driver.calls["load"]) == (1, 1)


def test_libraries_and_devices_have_their_own_variables(runtime, bare, native):
    first, second = runtime.load(IMAGE), runtime.load(IMAGE)
    first.kernel("add", bare).launch(first.symbol("counter", bare), 1, 5)
    assert first.symbol("counter", bare).read() == ints(5).tobytes()
    assert first.symbol("counter", native).read() == bytes(4)
    assert second.symbol("counter", bare).read() == bytes(4)


def test_closing_a_library_releases_everything(driver, library, add, device):
    counter = library.symbol("counter", device)
    library.close()
    library.close()
    assert driver.live["module"] == 0
    for use in (counter.read, lambda: add.launch(None, 0, 0), lambda: library.kernel("add")):
        with pytest.raises(ClosedError, match="the library <bytes> is closed"):
            use()


@pytest.mark.parametrize("call", ["open", "load"])
def test_a_failed_load_can_be_tried_again(driver, library, call):
    driver.fail(call)
    with pytest.raises(BackendError):
        library.kernel("add")
    library.kernel("record").launch()
    assert driver.calls["run launch"] == 1


def test_an_image_with_imports_gets_its_exporters_loaded(driver, runtime):
    def image(name, needs):
        return (
            MAGIC
            + textwrap.dedent(f"""
            from pyoffload.errors import SymbolError
            if {needs!r} and not driver.calls[{needs!r}]:
                raise SymbolError("unresolved import {needs}")
            driver.calls[{name!r}] += 1
            def main(): pass
        """).encode()
        )

    program = runtime.load(image("program", "middle"))
    runtime.load(image("middle", "base"))
    with pytest.raises(SymbolError, match="unresolved import middle"):
        program.kernel("main")
    runtime.load(image("base", ""))
    program.kernel("main").launch()


def test_missing_names(library):
    with pytest.raises(SymbolError, match="no kernel 'absent' on device 0"):
        library.kernel("absent")
    with pytest.raises(SymbolError, match="no symbol 'absent' on device 0"):
        library.symbol("absent")


def test_a_device_of_another_runtime_is_refused(library):
    with pyoffload.Runtime() as other, pytest.raises(ArgumentError, match="no device of this"):
        library.kernel("add", other.devices[0])


@pytest.mark.parametrize("machine", [["sm_75", "sm_86"], ["sm_86", "sm_75"]])
def test_an_image_is_registered_only_where_it_is_accepted(machine):
    with pyoffload.Runtime(simulate=machine) as runtime:
        library = runtime.load(SAMPLES / "omp_multi.so")
        assert [device.arch for device in runtime.devices] == machine
        assert [(d.arch, d.simulated) for d in library.devices] == [("sm_86", True)]
        with pytest.raises(NoImageError, match=r"(?s)sm_75\) took no image.*sm_80 cubin"):
            library.kernel("scale", runtime.devices[machine.index("sm_75")])


def test_each_device_takes_its_best_image():
    specs = "sm_86, gfx906:sramecc+:xnack-, pvc"
    with pyoffload.Runtime(simulate=specs) as runtime:
        library = runtime.load((SAMPLES / "omp_multi.so").read_bytes())
        taken = [str(*library.images(device)) for device in library.devices]
        assert taken == ["sm_80 cubin", "gfx906 hsaco", "spirv64 spirv"]
        assert str(*runtime.load(SAMPLES / "cuda_plain.fatbin").images()) == "sm_80 cubin"


def test_with_no_taker_the_error_lists_every_image_device_and_reason():
    with pyoffload.Runtime(simulate="sm_75,gfx90a") as runtime:
        with pytest.raises(NoImageError) as error:
            runtime.load(SAMPLES / "omp_multi.so")
        message = str(error.value)
    for image in ("x86_64 elf", "spirv64 spirv", "sm_80 cubin", "gfx906 hsaco"):
        assert f"\n  {image}\n    device 0 (simulated sm_75): " in message
    assert message.count("device 1 (simulated gfx90a): ") == 4


def test_a_simulated_device_with_no_cpu_image_never_pretends():
    with pyoffload.Runtime(simulate="sm_86") as runtime:
        library = runtime.load(SAMPLES / "cuda_sm80.cubin")
        kernel = library.kernel("add_one")
        with pytest.raises(NoImageError, match=r"cannot run it: .* CPU image"):
            kernel.launch(None)
        with pytest.raises(SymbolError, match="did you mean add_one"):
            library.kernel("add_on")


def test_a_simulated_device_with_no_host_plugin_still_gives_verdicts(monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_PLUGINS", "cuda_stub")
    with pyoffload.Runtime(simulate="sm_86") as runtime:
        kernel = runtime.load(SAMPLES / "omp_multi.so").kernel("answer")
        with pytest.raises(UnavailableError, match=r"verdicts only.*pyoffload-host"):
            kernel.launch(None)


def test_a_kernel_in_a_refused_unit_says_why():
    with pyoffload.Runtime(simulate="sm_75") as runtime:
        library = runtime.load(SAMPLES / "cuda_two_units.so")
        with pytest.raises(SymbolError, match=r"(?s)did not take have it.*sm_86 cubin"):
            library.kernel("negate")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PYOFFLOAD_PLUGINS": "cuda_stub"}, "no backend that can launch kernels is installed"),
        ({"PYOFFLOAD_PLUGINS": "host", "PYOFFLOAD_HOST_DEVICES": "0"}, "has a driver and a device"),
    ],
)
def test_a_machine_without_devices_says_why(monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pyoffload.Runtime() as runtime, pytest.raises(NoImageError, match=message):
        runtime.load(SAMPLES / "omp_multi.so")


def test_strict_leaves_out_devices_that_cannot_be(driver):
    with pyoffload.Runtime(strict=True) as runtime:
        assert not runtime.devices
        with pytest.raises(NoImageError, match="no device here can be strict"):
            runtime.load(IMAGE)
    with pytest.raises(ArgumentError, match="ask for strict devices"):
        pyoffload.Runtime(time_limit=1)


def test_a_kernel_is_asked_for_by_name_and_device(library):
    with pytest.raises(ArgumentError, match="no kernel name"):
        library.kernel(3)
    with pytest.raises(ArgumentError, match="no device of this runtime"):
        library.kernel("add", ints(1, 2))


def test_a_library_lists_its_kernels():
    with pyoffload.Runtime(simulate="sm_80") as runtime:
        library = runtime.load(pyoffload_conformance_kernels())
        assert "conform_churn" in library.kernels
        assert library.kernels == tuple(sorted(library.images()[0].kernels))
