"""C writes the trace of a replayed construct, and it reads as if Python had."""

import json
import signal
import textwrap
from collections import defaultdict
from pathlib import Path

import pytest

from tests.openmp.running import SCENES, run
from tests.openmp.test_replay import PRELUDE
from tests.support import compilers, tools
from tests.support.processes import python, quiet_output
from tests.support.sources import line_of
from tests.tools.watching import PROGRAMS, slices

TRACE = ("--trace", "trace.json")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replayed(found):
    return sum("replayed" in each["args"] for each in found)


def stories(found):
    """Return each track's constructs with their operations, less what differs from run to run."""
    at_exit = []
    tracks, by_id = defaultdict(list, {"": [at_exit]}), {0: at_exit}
    for each in found:
        arguments = dict(each["args"])
        assert each["end"]
        if each["cat"] == "region":
            assert (each["depth"], arguments["id"] in by_id) == (0, False)
            arguments.pop("replayed", None)
            story = by_id[arguments.pop("id")] = []
            tracks[each["track"]].append(story)
        else:
            story = by_id[arguments.pop("target")]
        # A pointer is not attached again when the pool gives its target the same address.
        if not each["name"].startswith("to device node.pointer"):
            story.append((each["cat"], each["name"], arguments))
    return list(tracks.values())


@pytest.mark.parametrize(("clang", "seed"), [(22, 4), (19, 5)])
def test_random_constructs_leave_the_same_trace_without_replay(clang, seed):
    source = SCENES / "random_constructs.c"
    program = compilers.cached_build(source, clang, ("-fopenmp-extensions",))
    runs = []
    for setting in "10":
        done = run(program, seed, 4000, options=TRACE, env={"PYOFFLOAD_REPLAY": setting})
        assert done.returncode == 0, done.stderr
        runs.append((done.stdout, slices("trace.json"), int(done.stderr)))
    (output, found, count), (expected_output, expected, _) = runs
    assert output == expected_output
    assert replayed(found) == count > 500
    assert replayed(expected) == 0
    for track, expected_track in zip(stories(found), stories(expected), strict=True):
        for one, other in zip(track, expected_track, strict=True):
            assert one == other


def test_both_writers_use_one_clock(scenes):
    quiet_output(run(scenes, "frugal", options=TRACE))
    regions = [each for each in slices("trace.json") if each["cat"] == "region"]
    assert 0 < replayed(regions) < len(regions)
    times = [time for each in regions for time in (each["ts"], each["end"])]
    assert times == sorted(times)


def test_directives_that_do_the_same_keep_their_own_lines(scenes):
    quiet_output(run(scenes, "twins", options=TRACE))
    updates = [each for each in slices("trace.json") if each["name"].startswith("update")]
    lines = [line_of(PROGRAMS / "scenes.c", f"// the {n} twin") for n in ("first", "second")]
    assert [each["name"] for each in updates] == [f"update scenes.c:{n}" for n in lines] * 10
    assert replayed(updates) == 16


def test_a_replayed_kernel_that_is_killed_is_on_disk(scenes):
    assert run(scenes, "killed_when_warm", options=TRACE).returncode == -signal.SIGKILL
    region, kernel = (each for each in slices("trace.json") if each["end"] is None)
    assert (region["args"]["replayed"], kernel["cat"]) == (True, "kernel")


def test_a_mapping_that_outlives_its_replay_is_released_at_exit(scenes):
    quiet_output(run(scenes, "adopting", options=TRACE))
    found = slices("trace.json")
    assert replayed(found) == 8
    assert [sum(each["cat"] == kind for each in found) for kind in ("alloc", "delete")] == [10, 10]
    last = json.loads(Path("trace.json").read_text())["traceEvents"][-1]
    assert (last["name"], last["args"]) == ("finalize", {"mappings_left": 1})


def test_constructs_inside_a_kernel_are_written_in_order(scenes):
    quiet_output(run(scenes, "nesting", options=TRACE))
    regions = [each for each in slices("trace.json") if each["cat"] == "region"]
    assert replayed(regions) == 8
    assert [each["depth"] for each in regions] == [0] + [2] * 10


def test_a_signal_handler_may_exit_in_the_middle_of_a_replay(scenes):
    done = run(scenes, "exiting", options=TRACE, timeout=20)
    assert (done.returncode, done.stderr) == (signal.SIGXFSZ, "")
    assert replayed(slices("trace.json")) == 7


ATTACHED = """
import contextlib, resource, warnings
from os.path import getsize
from tests.tools.watching import Recorder, slices

def kernels():
    return [each for each in slices("trace.json") if each["cat"] == "kernel"]

@contextlib.contextmanager
def full_disk():
    limits, size = resource.getrlimit(resource.RLIMIT_FSIZE), getsize("trace.json")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, limits[1]))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (warning,) = caught
    assert "File too large" in str(warning.message)

trace = library.runtime.attach(tools.Trace("trace.json"))
assert [doubled_by_replay() for _ in range(3)] == [False, False, True]
"""

SCRIPTS = {
    "the trace is detached": """
        library.runtime.detach(trace)
        with open("other", "wb") as other:  # It gets the trace's descriptor.
            assert any([doubled_by_replay() for _ in range(4)])
        assert (len(kernels()), getsize("other"), values[0]) == (3, 0, 128)
    """,
    "another tool attaches": """
        recorder = library.runtime.attach(Recorder())
        assert not any(doubled_by_replay() for _ in range(3))
        assert len(recorder.of("target_submit")) == len(kernels()) == 6
    """,
    "another tool comes and goes": """
        with device.map(tofrom=values):
            recorder = library.runtime.attach(Recorder())
            assert [doubled_by_replay() for _ in range(3)][-1]
            library.runtime.detach(recorder)
            assert [doubled_by_replay() for _ in range(3)][-1]
            assert "replayed" in slices("trace.json")[-2]["args"]
    """,
    "a subclass takes its place": """
        class Counting(tools.Trace):
            events = 0
            def target_submit(self, event):
                self.events += 1

        library.runtime.detach(trace)
        counting = library.runtime.attach(Counting("other.json"))
        assert not any(doubled_by_replay() for _ in range(3))
        assert counting.events == 6
    """,
    "a queue's thread changes its track before an adoption": """
        flags, queue, before = np.array([0, 1], np.int32), device.queue(), count()
        buffer = device.allocate(8)
        for _ in range(3):
            queue.call(library.wait_in_a_kernel, flags)
        buffer.write(bytes(8), queue=queue)
        queue.call(flags.fill, 0)
        queue.call(library.wait_in_a_kernel, flags)
        while flags.tolist() != [1, 0]:
            pass
        device.memory_statistics()  # Adopts the flight.
        flags[1] = 1
        queue.synchronize()
        assert count() - before == 2
        assert all(each["end"] for each in slices("trace.json"))
    """,
    "the disk fills up": """
        with full_disk():
            assert doubled_by_replay()
            assert not doubled_by_replay()
        assert (len(kernels()), values[0]) == (3, 32)
    """,
    "the disk fills up at the very end": """
        with full_disk():
            assert doubled_by_replay()
            library.runtime.detach(trace)
        assert len(kernels()) == 3
    """,
    "the backend fails": """
        from pyoffload.rtl import NativeCall

        failing = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda frame: 7)
        call = NativeCall(ctypes.cast(failing, ctypes.c_void_p).value, b"")
        device._context().backend.prepare_copy = lambda *copy: call
        device.memory_statistics()  # Drops the plans.
        try:
            [doubled_by_replay() for _ in range(3)]
        except errors.BackendError:
            failed = [each["cat"] for each in slices("trace.json") if "error" in each["args"]]
        assert failed == ["region", "to_device"]
        assert all(each["end"] for each in slices("trace.json"))
    """,
}


@pytest.mark.parametrize("change", SCRIPTS)
def test_a_change_from_python(change):
    library = compilers.cached_build(SCENES / "library.c", 22, ("-shared", "-fPIC", "-DSTEP=1"))
    script = PRELUDE + ATTACHED + textwrap.dedent(SCRIPTS[change])
    quiet_output(python(script, library, env={"PYTHONPATH": str(tools.ROOT)}))
