"""`pyoffload.openmp` loads libraries that offload into the running interpreter."""

import sys
import textwrap

import pytest

from tests.openmp.running import ALL_IN_MALLOC, CPU, assert_flat, fatal_message, run
from tests.support import compilers, tools
from tests.support.manual import blocks
from tests.support.processes import python, quiet_output
from tests.support.sources import EMPTY_LIBRARY, SHARED, compile_c

PRELUDE = """
import ctypes, gc, os, sys, threading
import numpy as np
import pyoffload, pyoffload.openmp as openmp
from pyoffload import errors

path = sys.argv[1]
values = np.arange(4.0)

def error_of(kind, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")
"""


def check(script, *paths, **options):
    return quiet_output(python(PRELUDE + textwrap.dedent(script), *paths, **options))


@pytest.mark.parametrize("clang", compilers.CLANG_VERSIONS)
@pytest.mark.parametrize("strict", [False, True])
def test_an_array_mapped_in_python_stays_on_the_device(library, clang, strict):
    script = f"""
        with pyoffload.Runtime(strict={strict}) as runtime, openmp.load(path, runtime) as library:
            with library.device.map(tofrom=[values]):
                for _ in range(3):
                    library.scale(values, values.size, 2.0)
                assert values.tolist() == [0, 1, 2, 3]
            assert values.tolist() == [0, 8, 16, 24]
            library.scale(values, np.int32(2), np.float64(0.5))
            assert values.tolist() == [0, 4, 16, 24]
    """
    check(script, library(1 if clang == 22 else 100, clang=clang))


def test_a_runtime_that_served_a_library_is_collected(library):
    script = """
        import weakref

        devices = weakref.WeakSet()
        for _ in range(3):
            with pyoffload.Runtime() as runtime, openmp.load(path, runtime) as library:
                library.scale(values, values.size, 2.0)
                devices.add(library.device)
        gc.collect()
        assert len(devices) == 1
    """
    check(script, library(1))


def test_python_unmaps_what_c_mapped(library):
    script = """
        library = openmp.load(path)
        assert library.devices == library.runtime.devices[-4:]
        library.keep(values, 4)
        values[:] = 0
        library.device.unmap(from_=[values])
        assert values.tolist() == [0, 1, 2, 3]
    """
    check(script, library())


def test_functions_take_ctypes_declarations(library):
    script = """
        library = openmp.load(path)
        library.scale.argtypes = [np.ctypeslib.ndpointer(np.float64), ctypes.c_int, ctypes.c_double]
        library.scale.restype = None
        assert library.scale(values, 4, 3) is None
        assert values.tolist() == [0, 3, 6, 9]
        assert library["advance"]() == 1
        assert "a c_int" in error_of(errors.ArgumentError, library.scale, values, 2**31, 3)
        assert "does not fit" in error_of(errors.ArgumentError, library.keep, values, 2**64)
        assert "no function absent" in error_of(errors.SymbolError, library.__getitem__, "absent")
        assert not hasattr(library, "absent")
        assert "contiguous" in error_of(errors.ArgumentError, library.keep, values[::2], 2)
    """
    check(script, library())


def test_the_first_error_is_raised_and_the_rest_of_the_call_does_nothing(library):
    script = """
        library = openmp.load(path)
        for _ in range(2):
            message = error_of(errors.MappingError, library.fail_midway, values, 4)
            assert "library.c" in message and "absent" in message and "device 77" not in message
            assert values.tolist() == [0, 1, 2, 3]
        # The data region that was open has been left, or this would reach stale device data.
        values[:] = 5
        library.scale(values, 4, 2.0)
        assert values.tolist() == [10] * 4
        with library.device.map(tofrom=[values]):
            error_of(errors.MappingError, library.fail_midway, values, 4)
            library.scale(values, 4, 2.0)
            assert values.tolist() == [10] * 4
        assert values.tolist() == [20] * 4
    """
    check(script, library())


def test_an_error_on_a_helper_thread_reaches_the_caller(library):
    script = """
        library = openmp.load(path)
        assert "absent" in error_of(errors.MappingError, library.fail_on_another_thread)
        assert library.advance() == 1
    """
    check(script, library())


def test_an_error_stays_with_the_thread_that_made_it(library):
    script = """
        library = openmp.load(path)
        @ctypes.CFUNCTYPE(None)
        def meanwhile():
            arguments = errors.MappingError, library.fail_midway, values, 4
            thread = threading.Thread(target=error_of, args=arguments)
            thread.start()
            thread.join()
            print(library.advance())
        library.call_back(meanwhile)
    """
    assert check(script, library()) == "1\n"


def test_an_error_outside_the_loaders_wrappers_is_fatal(library):
    script = "openmp.load(path); ctypes.CDLL(path).fail_on_another_thread(); print('went on')"
    done = python(PRELUDE + script, library())
    assert "absent" in fatal_message(done)
    assert done.stdout == ""


def test_one_runtime_is_bound_and_stays_open_while_libraries_are_loaded(library):
    script = """
        first, second = pyoffload.Runtime(), pyoffload.Runtime(simulate=[os.uname().machine])
        library = openmp.load(path, first)
        assert "one Runtime" in error_of(errors.ArgumentError, openmp.load, sys.argv[2], second)
        advance = library.advance
        assert path in error_of(errors.OffloadError, first.close)
        assert advance() == 1
        library.close()
        first.close()
        library.close()
        assert "closed" in error_of(errors.ClosedError, advance)
        error_of(errors.ClosedError, openmp.load, path, first)
        with openmp.load(path, second) as library:
            assert (library.advance(), library.count_devices()) == (1, 1)
    """
    check(script, library(1), library(10))


def test_a_library_cannot_be_closed_under_a_running_call(library):
    script = """
        library = openmp.load(path)
        @ctypes.CFUNCTYPE(None)
        def meanwhile():
            library.close()
        library.call_back(meanwhile)
        error_of(errors.ClosedError, lambda: library.advance())
        assert openmp.load(path).advance() == 1
    """
    check(script, library())


def test_later_libraries_append_devices_and_numbers_never_change(library):
    tools.require_machine("x86_64", "the CPU image of omp_multi.so")
    script = """
        runtime = pyoffload.Runtime(simulate=["sm_86", "x86_64"], strict=False)
        gpu, cpu = runtime.devices
        first = openmp.load(path, runtime)
        assert list(first.devices) == [cpu]
        second = openmp.load(sys.argv[2])
        assert list(second.devices) == [cpu, gpu]
        assert (second.answer(), first.count_devices()) == (42, 2)
        second.close()
        assert (first.advance(), first.count_devices()) == (1, 2)
    """
    check(script, library(), tools.SAMPLES / "omp_multi.so")


@pytest.mark.parametrize("ending", ["library.close()", ""], ids=["close", "exit"])
def test_destructors_offload_before_the_runtime_closes(build, ending):
    script = f"library = openmp.load(path); library.advance(); {ending}"
    assert check(script, build("lifetime.cpp", "-shared", "-fPIC")) == "resident 41\n"


def test_a_forked_child_gets_an_exception(library):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        library = openmp.load(path)
        advance = library.advance
        advance()
        if os.fork() == 0:
            print("fork" in error_of(errors.ClosedError, advance))
            sys.exit()
        assert os.wait()[1] == 0 and library.advance() == 2
    """
    assert check(script, library()) == "True\n"


def test_the_first_loads_may_race(library):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(8) as pool:
            loaded = list(pool.map(openmp.load, [path] * 8))
        assert [library.advance() for library in loaded] == list(range(1, 9))
    """
    check(script, library())


def test_threads_load_call_and_unload_at_once(library):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-4)

        def work(path):
            for _ in range(25):
                mine = np.ones(8)
                with openmp.load(path) as library:
                    library.scale(mine, 8, 3.0)
                assert mine.sum() == 24
                # This takes the loader's lock while it holds the GIL.
                ctypes.CDLL("libm.so.6")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, sys.argv[1:] * 2))
    """
    check(script, library(1), library(10))


def test_unified_memory_comes_too_late_for_a_strict_device_in_use(build, library):
    script = """
        runtime = pyoffload.Runtime(simulate=[os.uname().machine], strict=True)
        first = openmp.load(path, runtime)
        first.advance()
        with openmp.load(sys.argv[2]) as second:
            print(error_of(errors.UnavailableError, second.advance))
        assert first.advance() == 2
    """
    unified = build("library.c", "-shared", "-fPIC", "-DSTEP=1", "-fopenmp-force-usm")
    assert "load it before a strict device is first used" in check(script, library(), unified)


def test_a_missing_dependency_is_named(build, tmp_path):
    dependency = tmp_path / "libvanished.so"
    compile_c(dependency, *EMPTY_LIBRARY, "-Wl,-soname,libvanished.so")
    path = build("library.c", "-shared", "-fPIC", "-DSTEP=1", "-Wl,--no-as-needed", str(dependency))
    script = """
        print(error_of(errors.UnavailableError, openmp.load, path))
        print(error_of(errors.FormatError, openmp.load, "/nonexistent/libnone.so"))
    """
    needs, absent = check(script, path).splitlines()
    assert "needs libvanished.so" in needs
    assert "LD_LIBRARY_PATH" in needs
    assert "/nonexistent/libnone.so" in absent


def test_a_library_without_device_code_warns():
    script = "print(error_of(errors.OffloadWarning, openmp.load, 'libm.so.6'))"
    assert "registered no device image" in check(script, "")


def test_llvms_runtime_in_the_process_is_reported(library):
    script = """
        ctypes.CDLL(sys.argv[2])
        print(error_of(errors.UnavailableError, openmp.load, path))
    """
    message = check(script, library(), compilers.llvm_runtime(22))
    assert "LLVM's own offload runtime" in message
    assert str(compilers.llvm_runtime(22)) in message


def test_the_loader_works_under_run_and_takes_its_options(library):
    script = PRELUDE + "library = openmp.load(path); print(len(library.devices), library.advance())"
    done = run(sys.executable, "-c", script, library(), options=["--simulate", CPU])
    assert quiet_output(done) == "1 1\n"


def test_a_thousand_rounds_leave_the_interpreter_flat(library):
    script = """
        runtime = pyoffload.Runtime()

        mallinfo = ctypes.CDLL(None).mallinfo2
        fields = [(f"word{i}", ctypes.c_size_t) for i in range(10)]
        mallinfo.restype = type("Mallinfo", (ctypes.Structure,), {"_fields_": fields})

        for _ in range(11):
            for _ in range(100):
                with openmp.load(path, runtime) as library:
                    assert library.advance() == 1
                    device = library.device
            with open("/proc/self/statm") as statm, open("/proc/self/maps") as maps:
                pages, mappings = statm.read().split()[1], len(maps.readlines())
            memory = device.memory_statistics()
            # The cache of attribute look-ups keeps thousands of names, and fills only slowly.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            gc.collect()
            descriptors, allocated = len(os.listdir("/proc/self/fd")), mallinfo().word7
            print(pages, descriptors, mappings, allocated, memory.in_use, memory.reserved)
    """
    rows = [
        map(int, line.split()) for line in check(script, library(), env=ALL_IN_MALLOC).splitlines()
    ]
    *footprint, in_use, reserved = zip(*rows, strict=True)
    assert_flat(*footprint)
    assert (set(in_use), len(set(reserved))) == ({0}, 1)


def test_the_manuals_example(tmp_path):
    (tmp_path / "scale.c").write_text(blocks("docs/openmp.md", "c")[0])
    compilers.compile_source(tmp_path / "scale.c", tmp_path / "libscale.so", 22, SHARED)
    script = blocks("docs/openmp.md", "python")[0] + "print(round(values[1], 4))"
    assert quiet_output(python(script, cwd=tmp_path)) == "2.7048\n"
