"""Cross-checks against Intel's own compiler and driver, which need no GPU.

In its capture mode the driver describes a GPU, compiles for it and accepts commands, but writes
them to a file and runs nothing. So these tests check calls and verdicts, never results.
"""

import json

import pytest

import pyoffload
from pyoffload.rtl import Elf
from pyoffload_level_zero._formats.native import local_parameters
from pyoffload_level_zero._gpus import dotted, parse_spec
from tests.level_zero import images, software_driver
from tests.support import tools
from tests.support.processes import execute, python

INTEL = tools.TOOLS / "intel-gpu" / "usr"
LIBRARIES = INTEL / "lib" / "x86_64-linux-gnu"
OLD_SPIRV = "--target=spirv64v1.2"
KERNELS = ("by_vector", "count", "eights", "geometry", "reverse", "saxpy", "scalars", "sum")


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    tools.require_machine("x86_64", "Intel's GPU driver")
    if not (INTEL / "bin" / "ocloc").exists():
        tools.missing(f"Debian's intel-opencl-icd, unpacked in {INTEL.parent}")
    monkeypatch.chdir(tmp_path)


def ocloc(*arguments):
    return execute(INTEL / "bin" / "ocloc", *arguments, env={"LD_LIBRARY_PATH": str(LIBRARIES)})


def compiled(source, device, *options):
    """Return the name of ocloc's output, or None if it refuses."""
    output = ("-output", device, "-output_no_suffix")
    module = images.built(source, OLD_SPIRV)
    done = ocloc("compile", "-spirv_input", "-file", module, "-device", device, *output, *options)
    return None if done.returncode else device


def on_intel_driver(family, script, *arguments, loader="current"):
    loader_folder = software_driver.environment(loader)["LD_LIBRARY_PATH"]
    variables = {
        "LD_LIBRARY_PATH": f"{LIBRARIES}:{loader_folder}",
        "ZE_ENABLE_ALT_DRIVERS": str(LIBRARIES / "libze_intel_gpu.so.1"),
        "ZE_ENABLE_VALIDATION_LAYER": "1",
        "ZE_ENABLE_PARAMETER_VALIDATION": "1",
        "NEOReadDebugKeys": "1",
        "SetCommandStreamReceiver": "1",
        "ProductFamilyOverride": family,
        "PYOFFLOAD_PLUGINS": "level_zero",
        "PYOFFLOAD_CACHE_DIR": "cache",
    }
    done = python(script, *arguments, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def verdict(path, device):
    (result,) = pyoffload.check(path, devices=device).results
    return result.verdict


@pytest.mark.parametrize(
    "device", ["skl", "icllp", "tgllp", "adl-p", "dg1", "acm-g10", "acm-g11", "pvc"]
)
def test_ocloc_agrees_on_ip_version_family_and_doubles(device):
    gpu = parse_spec(device)
    assert ocloc("ids", device).stdout.split()[-1] == dotted(gpu.ip_version)
    (binary,) = pyoffload.inspect(compiled("exporter.cl", device, "--format", "zebin"))
    assert binary.images[0].details.family == gpu.model.family
    takes_doubles = compiled("doubles.cl", device) is not None
    assert verdict(images.built("doubles.cl"), device) == ("all" if takes_doubles else "none")


def test_a_real_binary_without_spirv_names_its_kernels_and_local_pointers():
    path = compiled("basics.cl", "pvc", "--format", "zebin", "-exclude_ir")
    (image,) = pyoffload.inspect(path)[0].images
    assert (str(image), image.kernels, image.details.source) == ("pvc native", KERNELS, None)
    found = {name: local_parameters(Elf(image.data), name) for name in KERNELS}
    assert {name: local for name, local in found.items() if local} == {"reverse": {1}}
    assert [verdict(path, device) for device in ("pvc", "dg2")] == ["all", "none"]


@pytest.mark.parametrize("form", ["zebin", "patchtokens"])
def test_a_real_archive(form):
    path = compiled("importer.cl", "tgllp,acm-g10", "--format", form)
    (unit,) = pyoffload.inspect(path)[0].units
    assert list(map(str, unit.images)) == ["tgllp native", "dg2 native", "spirv64 spirv"]
    assert {image.kernels for image in unit.images} == {("use_triple",)}


DESCRIBE = """
import json
from pyoffload.rtl import LibraryLoader
from pyoffload_level_zero.plugin import pyoffload_devices
(gpu,) = pyoffload_devices(LibraryLoader())
print(json.dumps(sorted(gpu.lacks)))
"""


@pytest.mark.parametrize("family", ["skl", "tgllp", "dg1", "dg2", "pvc"])
def test_the_driver_agrees_on_optional_capabilities(family):
    assert set(json.loads(on_intel_driver(family, DESCRIBE))) == parse_spec(family).lacks


SHARING_GROUPS = """
import sys, pyoffload
with pyoffload.Runtime() as runtime:
    try:
        runtime.load(sys.argv[1]).kernel("sum").launch(None, None, group_size=4096)
    except pyoffload.errors.ArgumentError as error:
        print(error)
"""


def test_groups_are_not_split_where_the_driver_reports_local_memory():
    module = images.built("basics.cl", OLD_SPIRV)
    assert "cannot be split" in on_intel_driver("dg1", SHARING_GROUPS, module)


FUNCTIONS = """
import sys, pyoffload
with pyoffload.Runtime() as runtime:
    exporter, importer = map(runtime.load, sys.argv[1:])
    try:
        print(exporter.symbol("triple").size, importer.kernel("use_triple").name)
    except pyoffload.errors.SymbolError as error:
        print(error)
"""


@pytest.mark.parametrize("family", ["skl", "tgllp", "dg1"])
def test_a_function_beside_a_kernel_is_kept(family):
    modules = (images.built(name, OLD_SPIRV) for name in ("mixed.cl", "importer.cl"))
    assert on_intel_driver(family, FUNCTIONS, *modules) == "0 use_triple\n"


def test_native_code_that_was_built_without_its_functions_says_so():
    modules = compiled("mixed.cl", "dg1", "--format", "zebin"), images.built("importer.cl")
    assert "-options -library-compilation" in on_intel_driver("dg1", FUNCTIONS, *modules)


EVERY_CALL = """
import sys, numpy as np, pyoffload
basics, exporter, importer, constructors, openmp, precompiled = sys.argv[1:]
with pyoffload.Runtime() as runtime:
    (device,) = runtime.devices
    x = np.zeros(1024, dtype=np.float32)
    for source in (basics, basics, precompiled):  # Compiled, cached, and compiled by ocloc.
        library = runtime.load(source)
        with device.lock(x), device.queue() as queue, device.map(tofrom=[x], queue=queue):
            saxpy = library.kernel("saxpy")
            saxpy.launch(np.float32(2), x, x, np.int32(64), group_size=64, queue=queue)
            library.kernel("reverse").launch(x, 256, group_size=64, queue=queue)
    library = runtime.load(basics)
    for kind in ("device", "host", "shared"):
        with device.allocate(64, kind) as buffer:
            device.fill(buffer, b"abcd")
            library.kernel("scalars").launch(buffer, 1, 2, 3, 4, None)
    with device.map(to=[x]):
        runtime.load(openmp).kernel("saxpy").launch(np.int32(0), x, np.float32(0), x)
    function = runtime.load(exporter).symbol("triple")
    runtime.load(importer).kernel("use_triple")
    variable = runtime.load(constructors).symbol("constructed")
    print(device.arch, library.symbol("counter").size, variable.size, function.size)
"""


@pytest.mark.parametrize("loader", software_driver.LOADERS)
def test_the_driver_accepts_every_kind_of_call(loader):
    printed = on_intel_driver(
        "dg1",
        EVERY_CALL,
        *(images.built(name, OLD_SPIRV) for name in ("basics.cl", "exporter.cl", "importer.cl")),
        images.built("constructors.ll", "-mtriple=spirv64v1.2-intel"),
        images.built("bare.c"),
        compiled("basics.cl", "dg1", "--format", "zebin", "-exclude_ir"),
        loader=loader,
    )
    assert printed == "dg1 4 4 0\n"
