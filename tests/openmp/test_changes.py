"""A construct that has run before notices whatever has changed since."""

import textwrap

import pytest

from tests.openmp.catalogue import cases_of
from tests.openmp.running import SCENES, fatal_message, run
from tests.support import compilers
from tests.support.processes import python, quiet_output

PRELUDE = """
import ctypes, sys
import numpy as np
import pyoffload, pyoffload.openmp as openmp
from pyoffload import errors, tools

library = openmp.load(sys.argv[1])
device, values = library.device, np.ones(4)

def double(times=1):
    for _ in range(times):
        library.scale(values, 4, 2.0)

double(3)
values[:] = 1
"""


@pytest.mark.parametrize("clang", compilers.CLANG_VERSIONS)
def test_each_change(build, clang):
    output = quiet_output(run(build("changes.c", clang=clang), env={"PYOFFLOAD_REPLAY": "0"}))
    assert output.count("ok ") == len(cases_of(SCENES / "changes.c"))


@pytest.mark.parametrize(("clang", "seed"), [(22, 1), (19, 2)])
def test_random_constructs_give_the_same_results_under_a_tool(build, tmp_path, clang, seed):
    program = build("random_constructs.c", "-fopenmp-extensions", clang=clang)
    observed = run(program, seed, 4000, options=["--report-json", tmp_path / "report.json"])
    assert quiet_output(observed) == quiet_output(run(program, seed, 4000))


def test_a_fault_in_a_later_run_is_explained(build):
    message = fatal_message(run(build("late_fault.c"), options=["--strict", "--report"]))
    assert "late_fault.c:6: in the target region" in message
    assert "values[0:4]" in message
    assert "Left mapped\n" in message  # So the runtime was closed in good order.


SCRIPTS = {
    "python maps and unmaps": """
        with device.map(tofrom=values):
            double(3)
            assert values[0] == 1
        assert values[0] == 8
        double()
        assert (values[0], device.memory_statistics().in_use) == (16, 0)
    """,
    "nothing is replayed": """
        assert ctypes.CDLL("libpyoffload-openmp.so").pyoffload_replay_count() == 0
    """,
    "only a tool brings a construct to Python": """
        class Counter(tools.Tool):
            events = 0
            def target_submit(self, event):
                self.events += 1

        def python_calls():
            calls, unwrapped = [], ctypes.CDLL(sys.argv[1]).scale
            arguments = ctypes.c_void_p(values.ctypes.data), 4, ctypes.c_double(2)
            sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
            unwrapped(*arguments)
            sys.setprofile(None)
            return len(calls)

        assert python_calls() == 0
        tool = library.runtime.attach(Counter())
        assert python_calls() > 0
        library.runtime.detach(tool)
        assert (python_calls(), tool.events, values[0]) == (0, 2, 8)
    """,
    "a tool sees each run as it saw the first": """
        class Log(tools.Tool):
            def target(self, event):
                seen[-1].append((event.endpoint, event.kind, event.location[:3], event.kernel))
            def target_map(self, event):
                seen[-1].append(event.items)
            def target_submit(self, event):
                seen[-1].append((event.endpoint, event.groups, event.target.kernel))

        with device.map(tofrom=values):
            seen, tool = [], library.runtime.attach(Log())
            for _ in range(4):
                seen.append([])
                double()
            library.runtime.detach(tool)
        assert len(seen[0]) == 5 and seen == [seen[0]] * 4
        assert values[0] == 16
    """,
    "the device is reset": """
        assert [library.advance() for _ in range(3)] == [1, 2, 3]
        device.reset()
        assert [library.advance() for _ in range(3)] == [1, 2, 3]
    """,
    "a reset waits for the kernel": """
        import contextlib, threading
        flags = np.array([0, 0], np.int32)

        def launch():
            with contextlib.suppress(errors.ClosedError):
                library.wait_in_a_kernel(flags)

        resetter = threading.Thread(target=device.reset)
        threading.Thread(target=launch).start()
        while not flags[0]:
            pass
        resetter.start()
        resetter.join(0.2)
        waited, flags[1] = resetter.is_alive(), 1
        resetter.join()
        assert waited
    """,
    "a reset that cannot wait leaves the kernel its image": """
        import threading
        flags, closed = np.array([0, 0], np.int32), threading.Event()

        class Closing(tools.Tool):
            def device_unload(self, event):
                closed.set()

        launcher = threading.Thread(target=library.wait_in_a_kernel, args=[flags])
        launcher.start()
        while not flags[0]:
            pass
        library.runtime.attach(Closing())
        with library.devices[1].queue() as queue:
            queue.call(device.reset)
        assert not closed.is_set()
        flags[1] = 1
        launcher.join()
        assert closed.is_set()
    """,
    "the library is replaced": """
        assert [library.advance() for _ in range(3)] == [1, 2, 3]
        library.close()
        library = openmp.load(sys.argv[2])
        assert [library.advance() for _ in range(3)] == [10, 20, 30]
    """,
    "an error is latched": """
        @ctypes.CFUNCTYPE(None)
        def fail_then_scale():
            unwrapped = ctypes.CDLL(sys.argv[1])
            unwrapped.fail_on_another_thread()
            for _ in range(3):
                unwrapped.scale(ctypes.c_void_p(values.ctypes.data), 4, ctypes.c_double(2))

        try:
            library.call_back(fail_then_scale)
        except errors.MappingError:
            assert values[0] == 1
        else:
            raise AssertionError("no error")
    """,
}


@pytest.mark.parametrize("change", SCRIPTS)
def test_a_change_from_python(library, change):
    quiet_output(python(PRELUDE + textwrap.dedent(SCRIPTS[change]), library(1), library(10)))


def test_debug_output_sees_every_launch(build):
    environment = {"LIBOMPTARGET_DEBUG": "Kernel"}
    done = run(build("changes.c", clang=22), "literals_are_read_afresh", env=environment)
    assert done.stderr.count("_add_l") == 5
