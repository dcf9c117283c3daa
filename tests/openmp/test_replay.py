"""Replay gives way whenever something that it rests on changes."""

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
count = ctypes.CDLL("libpyoffload-openmp.so").pyoffload_replay_count

def doubled_by_replay():
    before = count()
    library.scale(values, 4, 2.0)
    return count() > before

assert [doubled_by_replay() for _ in range(3)] == [False, False, True]
values[:] = 1
"""


@pytest.mark.parametrize("clang", compilers.CLANG_VERSIONS)
@pytest.mark.parametrize("env", [{}, {"PYOFFLOAD_REPLAY": "0"}], ids=["on", "off"])
def test_each_guard(build, clang, env):
    output = quiet_output(run(build("replay.c", clang=clang), env=env))
    assert output.count("ok ") == len(cases_of(SCENES / "replay.c"))


@pytest.mark.parametrize(("clang", "seed"), [(22, 1), (19, 2)])
def test_random_constructs_give_the_same_results_without_it(build, clang, seed):
    program = build("random_constructs.c", "-fopenmp-extensions", clang=clang)
    on, off = (run(program, seed, 6000, env={"PYOFFLOAD_REPLAY": value}) for value in "10")
    assert (on.returncode, off.returncode, off.stderr) == (0, 0, "0\n"), on.stderr
    assert int(on.stderr) > 1000
    for replayed, decided in zip(on.stdout.splitlines(), off.stdout.splitlines(), strict=True):
        assert replayed == decided


def test_random_constructs_give_the_same_results_when_relayed(build, tmp_path):
    program = build("random_constructs.c", "-fopenmp-extensions", clang=22)
    on = run(program, 3, 3000, options=["--report-json", tmp_path / "report.json"])
    off = run(program, 3, 3000, env={"PYOFFLOAD_REPLAY": "0"})
    assert int(on.stderr) > 50
    assert (on.returncode, on.stdout) == (0, off.stdout)


def test_a_fault_in_a_relayed_region_is_explained(build):
    done = run(build("late_fault.c"), options=["--strict", "--report"])
    message = fatal_message(done)
    assert done.stdout == "replayed\n"
    assert "late_fault.c:14: in the target region" in message
    assert "values[0:4]" in message
    assert "Left mapped\n" in message  # So the runtime was closed in good order.


SCRIPTS = {
    "python maps and unmaps": """
        with device.map(tofrom=values):
            assert [doubled_by_replay() for _ in range(3)][-1]
            assert values[0] == 1
        assert values[0] == 8
        doubled_by_replay()
        assert values[0] == 16
    """,
    "a tool attaches": """
        class Counter(tools.Tool):
            events = 0
            def target_submit(self, event):
                self.events += 1

        tool = library.runtime.attach(Counter())
        assert not any(doubled_by_replay() for _ in range(3))
        assert tool.events == 6
        library.runtime.detach(tool)
        assert any([doubled_by_replay() for _ in range(3)])
    """,
    "a tool sees a relayed region as it saw the first": """
        class Log(tools.Tool):
            def target(self, event):
                seen[-1].append((event.endpoint, event.kind, event.location[:3], event.kernel))
            def target_map(self, event):
                seen[-1].append(event.items)
            def target_submit(self, event):
                seen[-1].append((event.endpoint, event.groups, event.target.kernel))

        with device.map(tofrom=values):
            seen, tool, replayed = [], library.runtime.attach(Log()), []
            for _ in range(4):
                seen.append([])
                replayed.append(doubled_by_replay())
            library.runtime.detach(tool)
        assert replayed == [False, False, True, True]
        assert len(seen[0]) == 5 and seen == [seen[0]] * 4
        assert values[0] == 16
    """,
    "a region comes the moment that its plan is installed": """
        import linecache
        lines = [""]

        def follow(frame, _event, _argument):
            if "replay_install" in lines[-1]:
                library.do_nothing()  # As another thread might.
            lines.append(linecache.getline(frame.f_code.co_filename, frame.f_lineno))
            return follow

        library.runtime.attach(tools.Tool())
        before = count()
        sys.settrace(lambda frame, *_: follow if frame.f_code.co_name == "_install" else None)
        library.do_nothing(), library.do_nothing()
        sys.settrace(None)
        assert count() == before + 1
    """,
    "the device is reset": """
        assert [library.advance() for _ in range(3)] == [1, 2, 3]
        device.reset()
        assert [library.advance() for _ in range(3)] == [1, 2, 3]
    """,
    "a reset waits for the kernel": """
        import contextlib, threading
        flags = np.ones(2, np.int32)

        def launch():
            with contextlib.suppress(errors.ClosedError):
                library.wait_in_a_kernel(flags)

        def warm_up_and_wait():
            for round in range(4):
                flags[:] = 0, round < 3
                launch()

        before, resetter = count(), threading.Thread(target=device.reset)
        threading.Thread(target=warm_up_and_wait).start()
        while count() < before + 2 or not flags[0]:
            pass
        resetter.start()
        resetter.join(0.2)
        waited, flags[1] = resetter.is_alive(), 1
        resetter.join()
        assert waited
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
    "its memory is wanted": """
        assert device.memory_statistics().in_use == 0
        assert not doubled_by_replay()
        assert values[0] == 2
    """,
}


@pytest.mark.parametrize("change", SCRIPTS)
def test_a_change_from_python(library, change):
    quiet_output(python(PRELUDE + textwrap.dedent(SCRIPTS[change]), library(1), library(10)))


def test_debug_output_sees_every_launch(build):
    environment = {"LIBOMPTARGET_DEBUG": "Kernel"}
    done = run(build("replay.c", clang=22), "literals_are_read_afresh", env=environment)
    assert done.stderr.count("_add_l") == 5
