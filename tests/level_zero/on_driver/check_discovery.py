"""Several drivers and devices, some of them broken."""

import pytest

import pyoffload
from pyoffload.errors import NoImageError, OffloadWarning
from pyoffload.rtl import LibraryLoader
from pyoffload_level_zero.plugin import pyoffload_check_device, pyoffload_devices
from tests.level_zero import images


def devices(driver, machine):
    driver.configure(machine)
    with pyoffload.Runtime() as runtime:
        return runtime.devices


def test_discrete_gpus_come_first_and_otherwise_the_order_is_kept(driver):
    found = devices(driver, "integrated:id=0x9a49,discrete:id=0x56a0;empty;discrete:id=0x0bd5")
    assert [device.properties["pci_id"] for device in found] == [
        *("8086:56a0", "8086:0bd5", "8086:9a49")
    ]
    assert [device.properties["discrete"] for device in found] == [True, True, False]


def test_properties(driver):
    (device,) = devices(driver, f"discrete:memory=1048576:fp64=0,version={1 << 24 | 6 << 16 | 333}")
    assert (device.rtl, device.kind, device.simulated) == ("level_zero", "gpu", False)
    assert (
        dict(device.properties).items()
        >= {"memory": 1 << 20, "float64": False, "driver": "1.6.333"}.items()
    )


@pytest.mark.parametrize(
    ("machine", "arch"),
    [
        (f"discrete:ip={20 << 22 | 1 << 14}", "bmg"),
        (f"discrete:ip={45 << 22 | 2 << 14 | 1}", "45.2.1"),
        ("discrete:ip=0:id=0x56a5", "dg2-g11"),
        ("discrete:ip=0:id=0x1234", "spirv64"),
    ],
)
def test_the_architecture_comes_from_the_ip_version_or_else_the_pci_id(driver, machine, arch):
    assert [device.arch for device in devices(driver, machine)] == [arch]


@pytest.mark.parametrize(
    ("machine", "skipped"),
    [("broken;discrete", "Level Zero driver 0: zeDeviceGet failed"),
     ("discrete:broken,discrete", "device 0 of Level Zero driver 0: zeDeviceGetProperties")],
)  # fmt: skip
def test_one_failure_leaves_the_other_devices_usable(driver, machine, skipped):
    driver.configure(machine)
    with pytest.warns(OffloadWarning, match=f"skipping {skipped}"):
        runtime = pyoffload.Runtime()
    with runtime:
        assert len(runtime.devices) == 1
        runtime.load(images.spirv("basics.cl")).kernel("count").launch(1)


def test_a_device_that_is_no_gpu_is_passed_over(driver):
    assert len(devices(driver, "integrated:gpu=0;discrete")) == 1
    assert driver.report().calls["zeDeviceGetComputeProperties"] == 1


def test_an_image_registers_only_on_the_devices_that_can_run_it(driver):
    driver.configure("discrete:fp64=0,discrete")
    with pyoffload.Runtime() as runtime:
        library = runtime.load(images.spirv("doubles.cl"))
        assert library.devices == runtime.devices[1:]
        with pytest.raises(NoImageError, match="needs Float64"):
            library.kernel("halve", runtime.devices[0])


@pytest.mark.parametrize(("revision", "accepted"), [(4, True), (1, False)])
def test_only_the_released_stepping_runs_the_code_of_another_design(driver, revision, accepted):
    driver.configure(f"integrated:ip={20 << 22 | 4 << 14 | revision}")
    (gpu,) = pyoffload_devices(LibraryLoader())
    (image,) = pyoffload.inspect(images.zebin(ip_version=(20, 1, 0)))[0].images
    assert pyoffload_check_device(image, gpu).accepted == accepted


def test_the_devices_of_a_driver_share_a_context_that_opens_on_first_use(driver):
    driver.configure("discrete,discrete;discrete")
    with pyoffload.Runtime() as runtime:
        contexts = [driver.report().live["context"]]
        for device in runtime.devices:
            device.allocate(1)
            contexts.append(driver.report().live["context"])
    assert contexts == [0, 1, 1, 2]
