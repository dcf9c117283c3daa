import json
import resource
import signal
import threading

import pytest

from pyoffload.errors import ArgumentError, KernelError, OffloadWarning
from pyoffload.tools import Trace
from tests.core.runtime.kernels import IMAGE, ints
from tests.support.sources import line_of
from tests.tools.watching import slices


@pytest.fixture
def trace(runtime, tmp_path):
    return runtime.attach(Trace(tmp_path / "trace.json"))


def test_an_empty_trace_is_a_versioned_object(trace):
    with open(trace.path) as file:
        written = json.load(file)
    assert written["traceEvents"] == []
    assert (written["otherData"]["format"], written["otherData"]["version"]) == (
        "pyoffload-trace",
        1,
    )


def test_operations_nest_in_their_construct(trace, device, add):
    values = ints(1, 2)
    with device.map(tofrom=[values]):
        add.launch(values, 2, 1, groups=3)  # the launch
    found = slices(trace.path)
    assert [(each["depth"], each["name"].split(" test_")[0]) for each in found] == [
        *[(0, "enter data"), (1, "alloc values"), (1, "to device values")],
        *[(0, "target"), (1, "add")],
        *[(0, "exit data"), (1, "to host values"), (1, "delete values")],
    ]
    assert all(each["end"] for each in found)
    region, kernel = found[3]["args"], found[4]["args"]
    assert region["source"] == f"{__file__}:{line_of(__file__, '# the launch')}"
    assert (kernel["target"], kernel["groups"]) == (region["id"], [3, 1, 1])
    assert found[2]["args"]["bytes"] == 8


def test_each_device_queue_and_thread_has_a_track(trace, library, bare, native):
    expected = set()
    for device in (bare, native):
        idle = library.kernel("record", device)
        with device.queue() as first, device.queue() as second:
            for queue in (first, second, None):
                idle.launch(queue=queue)
                expected.add((str(device), f"queue {queue.id}" if queue else "main thread"))
    thread = threading.Thread(target=idle.launch)
    thread.start()
    thread.join()
    expected.add((str(native), f"thread {thread.native_id}"))
    kernels = [each for each in slices(trace.path) if each["cat"] == "kernel"]
    assert {(each["process"], each["track"]) for each in kernels} == expected


def test_a_late_release_is_on_its_queues_track(trace, device):
    gate = threading.Event()
    with device.queue() as queue:
        queue.call(gate.wait)
        device.map(to=[ints(1)], queue=queue).close()
        gate.set()
    (release,) = (each for each in slices(trace.path) if each["cat"] == "delete")
    assert release["track"] == f"queue {queue.id}"


def test_a_running_kernel_is_already_on_disk(driver, trace, bare, library):
    seen = []
    driver.before["launch"] = lambda: seen.extend(slices(trace.path))
    library.kernel("record", bare).launch()
    assert [(each["cat"], each["end"]) for each in seen] == [("region", None), ("kernel", None)]


def test_a_failure_is_on_its_slice(trace, library):
    with pytest.raises(KernelError):
        library.kernel("crash").launch()
    assert slices(trace.path)[1]["args"]["error"] == "KernelError: the kernel crashed"


def test_names_stay_text(runtime, trace):
    name = 'a"}]\\\x1b[2J\n\udc80'
    runtime.load(IMAGE + f"globals()[{name!r}] = record".encode()).kernel(name).launch()
    assert slices(trace.path)[1]["name"] == 'a"}]\\\\x1b[2J\\n\\udc80'


def test_a_full_disk_leaves_a_valid_trace_and_a_running_program(trace, idle):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with pytest.warns(OffloadWarning, match="detached the tool Trace"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
        try:
            for _ in range(20):
                idle.launch()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 2 < len(slices(trace.path)) < 40


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"PMI_RANK": "3"}, "trace.rank3.json"),
        ({"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4"}, "trace.rank2.json"),
        ({"SLURM_PROCID": "0"}, "trace.json"),
        ({"PMI_RANK": "../3"}, "trace.json"),
    ],
)
def test_the_rank_is_part_of_the_name(tmp_path, monkeypatch, variables, name):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    Trace(tmp_path / "trace.json").close()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["absent/trace.json", "."])
def test_a_bad_path_is_refused_at_once(tmp_path, name):
    with pytest.raises(ArgumentError, match="cannot write"):
        Trace(tmp_path / name)
