"""Tools hear of this device's work, in OMPT's order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyoffload.errors import OutOfMemoryError
from pyoffload.testing.conformance._kernels import churn, churned, words
from pyoffload.testing.conformance._outcomes import expect, expect_equal, raises
from pyoffload.testing.conformance._rig import Rig
from pyoffload.tools import Tool

if TYPE_CHECKING:
    from pyoffload import Runtime


class _Recorder(Tool):
    def __init__(self) -> None:
        self.heard: list[tuple[str, Any]] = []

    def device_initialize(self, event: Any) -> None:
        self.heard.append(("initialize", event))

    def device_load(self, event: Any) -> None:
        self.heard.append(("load", event))

    def target_data_op(self, event: Any) -> None:
        self.heard.append((event.kind, event))

    def target_submit(self, event: Any) -> None:
        self.heard.append(("submit", event))

    def device_unload(self, event: Any) -> None:
        self.heard.append(("unload", event))

    def device_finalize(self, event: Any) -> None:
        self.heard.append(("finalize", event))

    def half(self, endpoint: str) -> list[tuple[str, Any]]:
        return [pair for pair in self.heard if getattr(pair[1], "endpoint", None) == endpoint]


def a_whole_run_is_reported_in_order(rig: Rig) -> None:
    runtime, state = rig.new_runtime(), words(1)
    device, tool = rig.device_in(runtime), _attach(rig, runtime)
    kernel = runtime.load(rig.binary).kernel("conform_churn", device)
    with device.map(tofrom=state):
        churn(kernel, state, 3, 1, None)
    runtime.close()
    work = [name for name in ("alloc", "to_device", "submit", "to_host", "delete") for _ in "be"]
    names = [name for name, _ in tool.heard]
    expect_equal("the events", names, ["initialize", "load", *work, "unload", "finalize"])
    expect(all(event.device is device for _, event in tool.heard), "an event names another device")
    begun, ended = ([event.id for _, event in tool.half(half)] for half in ("begin", "end"))
    expect_equal("the ids that ended", ended, begun)


def events_carry_addresses_and_geometry(rig: Rig) -> None:
    kernel, tool, data = rig.kernel("conform_churn"), _attach(rig, rig.runtime), words(1)
    buffer = rig.upload(data)
    churn(kernel, buffer, 3, 1, None)
    ended = dict(tool.half("end"))
    copy, submit = ended["to_device"], ended["submit"]
    expect_equal("the allocation's address", ended["alloc"].device_address, buffer.address)
    due = data.buffer_info()[0], buffer.address, 4
    expect_equal("the copy", (copy.host_address, copy.device_address, copy.size), due)
    expect_equal("the launch", (submit.kernel, submit.groups), (kernel.name, (1, 1, 1)))


def queued_work_is_reported_when_it_runs(rig: Rig) -> None:
    queue, state, seen, rounds = rig.queue(), rig.upload(words(1)), words(0), rig.slow
    tool = _attach(rig, rig.runtime)
    with rig.hold(queue):
        rig.churn(state, 3, rounds, queue)
        rig.device.copy(seen, state, queue=queue)
        expect(not tool.half("begin"), "work was reported while its queue was held")
    queue.synchronize()
    ended = [(name, event.queue) for name, event in tool.half("end")]
    expect_equal("the events", ended, [("submit", queue.id), ("to_host", queue.id)])
    expect_equal("the result", seen, words(churned(1, 3, rounds)))


def a_failure_ends_its_event(rig: Rig) -> None:
    device, tool = rig.device, _attach(rig, rig.runtime)
    with raises(OutOfMemoryError, "allocating an exabyte"):
        device.allocate(1 << 60)
    errors = [type(event.error) for _, event in tool.half("end")]
    expect_equal("the errors reported", errors, [OutOfMemoryError])


def _attach(rig: Rig, runtime: Runtime) -> _Recorder:
    tool = runtime.attach(_Recorder())
    rig.cleanup.callback(runtime.detach, tool)
    return tool
