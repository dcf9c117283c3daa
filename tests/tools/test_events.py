import dataclasses
import threading
import time
import warnings

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import (
    BackendError,
    KernelError,
    MappingError,
    OffloadWarning,
    OutOfMemoryError,
    QueueError,
)
from pyoffload.tools import Tool
from tests.core.runtime.kernels import IMAGE, ints
from tests.support.packages import advertise
from tests.support.sources import line_of
from tests.tools.watching import Recorder


def pair(text):
    return [f"{text} begin", f"{text} end"]


def test_all_eight_callbacks_come_in_the_order_of_ompt(runtime, recorder, device):
    values = ints(1, 2)
    add = runtime.load(IMAGE).kernel("add", device)
    with device.map(tofrom=[values]):
        add.launch(values, 2, 1)
    runtime.close()
    assert recorder.story() == [
        "device_initialize",
        "device_load",
        "target enter_data begin",
        *pair("target_data_op alloc values"),
        *pair("target_data_op to_device values"),
        "target_map",
        "target enter_data end",
        "target target begin",
        *pair("target_submit"),
        "target target end",
        "target exit_data begin",
        "target_map",
        *pair("target_data_op to_host values"),
        *pair("target_data_op delete values"),
        "target exit_data end",
        "device_unload",
        "device_finalize",
    ]
    times = [event.time for _, event in recorder.events]
    assert times == sorted(times)
    assert recorder.closes == 1


def test_operations_name_their_construct_line_and_addresses(recorder, device):
    values = ints(1, 2, 3)
    with device.map(to=[values], always=True):  # the construct
        address = device.mapped(values).address
    construct = recorder.of("target", kind="enter_data")[0]
    assert construct.location[:2] == (__file__, line_of(__file__, "# the construct"))
    begin, end = recorder.of("target_data_op", kind="to_device")
    assert begin.id == end.id != construct.id
    assert (end.target, end.location) == (construct, construct.location)
    assert (end.host_address, end.device_address, end.size) == (values.ctypes.data, address, 12)
    (item,) = recorder.of("target_map", target=construct)[0].items
    assert (item.name, item.device_address, item.map_type) == ("values", address, {"to", "always"})
    with pytest.raises(dataclasses.FrozenInstanceError):
        end.size = 0


def test_direct_calls_have_a_line_but_no_construct(recorder, bare, native):
    with bare.allocate(8) as first, native.allocate(8) as second:
        bare.fill(first, np.int16(7))  # the fill
        native.copy(second, first)
    fill, copy = (recorder.of("target_data_op", kind=kind)[1] for kind in ("fill", "on_device"))
    assert (fill.target, fill.location.line) == (None, line_of(__file__, "# the fill"))
    assert fill.pattern == np.int16(7).tobytes()
    assert (copy.device, copy.source) == (native, (bare, first.address))


def test_a_late_tool_hears_of_open_devices_and_loaded_images(runtime, idle):
    recorder = runtime.attach(Recorder())
    assert recorder.story() == ["device_initialize", "device_load"]
    runtime.detach(recorder)
    idle.launch()
    assert (len(recorder.events), recorder.closes) == (2, 1)


@pytest.mark.parametrize("call", ["allocate", "copy", "launch"])
def test_pairs_stay_paired_when_the_driver_fails(driver, recorder, bare, library, call):
    values = ints(1)
    add = library.kernel("add", bare)
    driver.fail(call)
    with pytest.raises(BackendError) as raised, bare.map(tofrom=[values]):
        add.launch(values, 1, 1)
    recorder.assert_paired()
    failed = [name for name, event in recorder.events if getattr(event, "error", 0) is raised.value]
    assert failed == ["target_submit" if call == "launch" else "target_data_op", "target"]


def test_pairs_stay_paired_when_the_program_is_wrong(driver, recorder, device):
    with pytest.raises(MappingError):
        device.map(to=[ints(1)], present=True)
    driver.capacity = 0
    with pytest.raises(OutOfMemoryError):
        device.map(to=[ints(1)])
    recorder.assert_paired()
    errors = [type(event.error) for event in recorder.of("target", endpoint="end")]
    assert errors == [MappingError, OutOfMemoryError]


def test_queued_work_is_reported_when_it_runs(driver, recorder, device, idle):
    gate = threading.Event()
    driver.before["run launch" if device.index else "launch"] = lambda: time.sleep(0.02)
    with device.queue() as queue:
        queue.call(gate.wait)
        idle.launch(queue=queue)
        queued, early = recorder.of("target"), recorder.of("target_submit")
        opened = time.perf_counter_ns()
        gate.set()
    begin, end = recorder.of("target_submit")
    assert (len(queued), early) == (2, [])
    assert (begin.target, begin.queue) == (queued[0], queue.id)
    assert begin.time > opened
    assert end.time - begin.time >= 20e6


def test_work_that_a_failed_queue_skips_is_not_reported(recorder, device, library, idle):
    gate, queue = threading.Event(), device.queue()
    queue.call(gate.wait)
    library.kernel("crash", device).launch(queue=queue)
    idle.launch(queue=queue)
    gate.set()
    with pytest.raises(QueueError):
        queue.close()
    recorder.assert_paired()
    (end,) = recorder.of("target_submit", endpoint="end")
    assert (end.kernel, type(end.error)) == ("crash", KernelError)


class Faulty(Recorder):
    def __init__(self, callback, error):
        super().__init__()
        self.fault = callback, error

    def note(self, callback, event):
        super().note(callback, event)
        if callback == self.fault[0] and len(self.of(callback)) == 1:
            raise self.fault[1]


@pytest.mark.parametrize("callback", [name for name in vars(Recorder) if "target" in name])
def test_a_tool_that_raises_is_detached_and_the_program_goes_on(runtime, device, add, callback):
    faulty = runtime.attach(Faulty(callback, ValueError("my bug")))
    other, values = runtime.attach(Recorder()), ints(1)
    warning = pytest.warns(OffloadWarning, match=f"detached .*Faulty.*{callback} .*my bug")
    with warning as caught, device.map(tofrom=[values]):
        add.launch(values, 1, 1)
    assert (values.tolist(), len(caught)) == ([2], 1)
    assert (faulty.events[-1][0], faulty.closes) == (callback, 1)
    other.assert_paired()


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (ValueError, OffloadWarning)]
)
def test_an_interrupt_or_a_fatal_warning_leaves_other_tools_paired(runtime, idle, error, raised):
    tools = [Recorder(), Faulty("target_submit", error()), Recorder()]
    for tool in tools:
        runtime.attach(tool)
    with warnings.catch_warnings(), pytest.raises(raised):
        warnings.simplefilter("error")
        idle.launch()
    for tool in tools[::2]:
        tool.assert_paired()
        assert len(tool.of("target_submit")) == 2


def test_a_tool_attached_inside_a_pair_gets_neither_half(driver, runtime, recorder, bare, library):
    late, idle = Recorder(), library.kernel("record", bare)
    driver.before["launch"] = lambda: runtime.attach(late)
    idle.launch()
    assert late.story() == ["device_initialize", "device_load"]


def test_callbacks_never_overlap_or_follow_close(runtime, idle):
    class Slow(Tool):
        inside = overlaps = calls = 0

        def target(self, event):
            self.overlaps += self.inside
            self.inside += 1
            time.sleep(0.0005)
            self.inside -= 1
            self.calls += 1

        def close(self):
            self.overlaps += self.inside
            self.inside = 1

    def launch():
        for _ in range(30):
            idle.launch()

    tool = runtime.attach(Slow())
    threads = [threading.Thread(target=launch) for _ in range(4)]
    for thread in threads:
        thread.start()
    while tool.calls < 20:
        time.sleep(0.001)
    runtime.detach(tool)
    for thread in threads:
        thread.join()
    assert tool.overlaps == 0


def test_entry_points_attach_decline_or_are_skipped(driver, tmp_path, monkeypatch):
    (tmp_path / "my_tools.py").write_text(
        "from tests.tools.watching import Recorder\n"
        "tool = Recorder()\n"
        "def wanted(): return tool\n"
        "def unwanted(): return None\n"
    )
    points = {name: f"my_tools:{name}" for name in ("absent", "unwanted", "wanted")}
    advertise(tmp_path, "my-tools", points, group="pyoffload.tools")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(OffloadWarning, match="skipping the tool absent of my-tools") as caught:
        runtime = pyoffload.Runtime()
    with runtime:
        runtime.devices[0].synchronize()
    assert len(caught) == 1
    assert __import__("my_tools").tool.story() == ["device_initialize", "device_finalize"]
