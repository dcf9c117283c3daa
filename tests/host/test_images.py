"""Loading and unloading: each device has its own copy of an image."""

import ctypes
import gc
import inspect
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import BackendError, SymbolError
from tests.host.support import output_of
from tests.support.processes import python


def test_each_device_has_its_own_globals_and_constructors(build, runtime):
    library = runtime.load(build("plain.c"))
    first, second = library.devices
    counts = [output_of(library, "count", device=d, count=3) for d in (first, first, second)]
    assert counts == [[11, 1, 5], [12, 1, 6], [11, 1, 5]]
    assert library.symbol("counter", first).read() == bytes(ctypes.c_long(12))


def test_each_device_has_its_own_inline_statics(build, runtime):
    library = runtime.load(build("statics.cpp", "-std=c++17", compiler="g++"))
    first, second = library.devices
    counts = [output_of(library, "count", device=d, count=2) for d in (first, first, second)]
    assert counts == [[1, 1], [2, 2], [1, 1]]


def test_destructors_run_on_each_device_at_close(build, runtime, capfd):
    library = runtime.load(build("plain.c"))
    for device in library.devices:
        library.symbol("counter", device).write(ctypes.c_long(-1 - device.index))
    assert capfd.readouterr().out == ""
    library.close()
    assert sorted(capfd.readouterr().out.splitlines()) == ["destructor saw -1", "destructor saw -2"]


@pytest.mark.parametrize("flags", [(), ("-Wl,-z,nodelete",), ("-Wl,-soname,libsame.so",)])
def test_a_library_that_is_loaded_again_starts_afresh(build, runtime, flags):
    for _ in range(3):
        with runtime.load(build("plain.c", *flags)) as library:
            assert output_of(library, "count", count=3) == [11, 1, 5]


def test_threads_load_and_close_libraries_at_once(build, runtime):
    image = build("plain.c").read_bytes()

    def use_once(_):
        with runtime.load(image) as library:
            return output_of(library, "count", count=3)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(use_once, range(300))) == [[11, 1, 5]] * 300


def held():
    maps = Path("/proc/self/maps").read_text()
    return maps.count("memfd:pyoffload"), len(os.listdir("/proc/self/fd"))


def test_closing_leaves_no_mapping_and_no_descriptor(build, strict):
    paths = build("plain.c"), build("statics.cpp", "-std=c++17", compiler="g++")
    before = held()
    with pyoffload.Runtime(simulate="host", strict=strict) as runtime:
        for path in paths:
            output_of(runtime.load(path), "count", count=3)
        assert all(map(int.__gt__, held(), before))
    assert held() == before


def test_ctrl_c_anywhere_in_a_load_leaves_a_usable_runtime_and_no_leak(build):
    image, before = build("saxpy.c").read_bytes(), held()

    def interrupt(frame, _event, _argument):
        # A generator is also entered to be thrown away, and Python drops what is raised there.
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return
        # Not the parsing of the image, which is long and holds nothing.
        file = Path(frame.f_code.co_filename)
        if file.parent.name == "pyoffload_host" and file.stem != "_symbols" and not next(left):
            raise KeyboardInterrupt

    for steps in itertools.count():
        left = itertools.count(steps, -1)
        with pyoffload.Runtime(simulate="host") as runtime:
            library = runtime.load(image)
            library.devices[0].allocate(1)
            sys.setprofile(interrupt)
            try:
                library.kernel("saxpy")
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            x, y = np.ones(1, np.float32), np.ones(1, np.float32)
            with library.devices[0].map(to=x, tofrom=y):
                library.kernel("saxpy").launch(2.0, x, y, 1)
            assert y[0] == 3, steps
    gc.collect()
    assert steps > 30 and held() == before


def test_a_dependencys_symbols_are_not_the_images(build, runtime):
    with pytest.raises(SymbolError):
        runtime.load(build("plain.c")).kernel("printf")


def test_a_missing_dependency_is_named(build, runtime):
    helper = build("plain.c", "-Wl,-soname,libabsent.so.7")
    library = runtime.load(build("dependent.c", str(helper)))
    with pytest.raises(BackendError, match=r"needs libabsent\.so\.7.*LD_LIBRARY_PATH"):
        library.kernel("relay")


def test_a_missing_symbol_is_named(build, runtime):
    with pytest.raises(BackendError, match="undefined symbol: say"):
        runtime.load(build("dependent.c")).kernel("relay")


def test_a_dependency_that_the_application_has_loaded_is_found(build, runtime, capfd):
    helper = build("plain.c", "-Wl,-soname,libpresent.so.7")
    libraries = ctypes.CDLL(helper), ctypes.CDLL(None)
    runtime.load(build("dependent.c", str(helper))).kernel("relay").launch()
    libraries[1].fflush(None)
    assert capfd.readouterr().out == "kernel 1\n"


def test_an_openmp_region_runs_with_each_devices_globals(build_openmp, runtime):
    library = runtime.load(build_openmp("kernels/regions.c", "-shared", "-fPIC"))
    values = np.arange(1000)
    with library.devices[0].map(to=values):
        library.kernel("accumulate", library.devices[0]).launch(np.int32(values.size), values)
    totals = [np.frombuffer(library.symbol("total", d).read(), int)[0] for d in library.devices]
    assert totals == [100 + values.sum(), 100]


def test_llvms_runtime_is_never_mapped(build_openmp, strict):
    script = """
        import os, sys, pyoffload
        runtime = pyoffload.Runtime(simulate="host", strict=sys.argv[2] == "True")
        runtime.load(sys.argv[1]).kernel("accumulate")
        for process in filter(str.isdigit, os.listdir("/proc")):
            try:
                parent = open(f"/proc/{process}/stat").read().rpartition(")")[2].split()[1]
            except OSError:
                continue
            if str(os.getpid()) in (process, parent):
                print(open(f"/proc/{process}/maps").read())
    """
    done = python(script, build_openmp("kernels/regions.c", "-shared", "-fPIC"), strict)
    (standin,) = {word for word in done.stdout.split() if "libomptarget" in word}
    assert (
        standin == "/memfd:libomptarget" if strict else b"pyoffload" in Path(standin).read_bytes()
    )
    assert "libLLVM" not in done.stdout
