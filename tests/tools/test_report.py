import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pyoffload.errors import KernelError, QueueError
from pyoffload.tools import Report
from tests.core.runtime.kernels import IMAGE
from tests.support.sources import line_of

COUNT = 64
SIZE = COUNT * 4


@pytest.fixture
def report(runtime):
    return runtime.attach(Report(quiet=True))


@pytest.fixture
def x():
    return np.arange(COUNT, dtype=np.int32)


def waste(report, *fields):
    found = report.as_dict()["waste"]
    return {row["kind"]: tuple(row[field] for field in fields or ("count",)) for row in found}


def test_an_array_sent_ten_times_is_named_with_its_line_and_cure(report, device, add, x):
    for _ in range(10):
        with device.map(to=[x]):  # sends again
            add.launch(x, COUNT, 0)
    expected = "x", __file__, line_of(__file__, "# sends again"), 9, "with device.map(to=[x])"
    found = waste(report, "variable", "file", "line", "count", "clause")
    assert found == {"sent_again": expected, "allocated_again": expected}
    assert waste(report, "bytes")["sent_again"] == (9 * SIZE,)


def test_a_data_region_leaves_nothing_to_say(report, device, add, x):
    total = np.zeros(1, np.int32)
    with device.map(tofrom=[x]):
        for _ in range(10):
            with device.map(tofrom=[x, total]):
                add.launch(x, COUNT, 1)
    assert waste(report) == {}
    assert "Waste, by time lost: none" in report.as_text()


def test_a_round_trip_is_cured_by_tofrom(report, device, add, x):
    for _ in range(3):
        with device.map(tofrom=[x]):
            add.launch(x, COUNT, 1)
    assert waste(report, "count", "clause")["sent_again"] == (2, "with device.map(tofrom=[x])")
    assert "copied_back_unchanged" not in waste(report)
    assert "`device.update(from_=[x])`" in waste(report, "remedy")["sent_again"][0]


@pytest.mark.parametrize("changer", ["host", "kernel", "fill"])
def test_a_send_that_changes_the_device_copy_is_no_waste(report, device, add, x, changer):
    def change():
        if changer == "host":
            x[-1] += 1
        elif changer == "kernel":
            add.launch(x, COUNT, 1)
        else:
            device.fill(device.mapped(x)[:4], np.int32(-1))

    for _ in range(3):
        with device.map(to=[x]):
            change()
            device.update(to=[x])
            change()
    assert waste(report).keys() == {"allocated_again"}
    assert "`device.update(to=[x])`" in waste(report, "remedy")["allocated_again"][0]


def test_equal_bytes_elsewhere_are_no_waste(report, bare, native, x):
    twin = x.copy()
    for device in (bare, native):
        device.map(to=[x]).close()
        device.map(to=[twin]).close()  # The pool hands out memory that already holds these bytes.
        with device.allocate(SIZE) as first, device.allocate(SIZE) as second:
            first.write(x)
            second.write(x)
    assert waste(report) == {}


def test_needless_updates_and_copies(report, device, add, x):
    with device.map(to=[x]), device.allocate(SIZE) as buffer:
        for amount in (0, 0, 1):
            add.launch(x, COUNT, amount)
            device.update(from_=[x])
        buffer.write(x)
        buffer.write(x)
    assert waste(report, "count", "remedy") == {
        "copied_back_unchanged": (2, "copy only after a kernel has changed the data"),
        "sent_again": (1, "remove this copy"),
    }


def test_always_is_blamed_inside_a_data_region(report, device, x):
    with device.map(to=[x]):
        device.map(to=[x], always=True).close()
    assert waste(report, "remedy")["sent_again"][0].startswith("drop `always`")


def test_an_always_from_that_is_sometimes_needed_is_not_told_to_map(report, device, add, x):
    with device.map(to=[x]):
        for amount in (1, 0):
            with device.map(from_=[x], always=True):
                add.launch(x, COUNT, amount)
    remedy = "copy only after a kernel has changed the data"
    assert waste(report, "remedy") == {"copied_back_unchanged": (remedy,)}


def test_threads_that_share_a_pool_are_each_counted(report, bare):
    def send(array):
        for _ in range(100):
            bare.map(to=[array]).close()

    arrays = [np.full(COUNT, value, np.int32) for value in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(send, arrays))
    assert waste(report) == {"sent_again": (396,), "allocated_again": (396,)}


def test_an_input_mapped_tofrom_should_be_to(report, device, add, x):
    with device.map(tofrom=[x]):
        add.launch(x, COUNT, 0)
    assert waste(report, "count", "clause") == {"copied_back_unchanged": (1, "to=[x]")}


def test_an_output_that_comes_out_the_same_is_never_told_to_drop_from(report, device, x):
    for _ in range(3):
        with device.map(from_=[x]):
            device.fill(device.mapped(x), np.int32(5))
    assert waste(report, "clause") == {"allocated_again": ("with device.map(from_=[x])",)}


def test_an_output_that_settles_is_never_told_to_drop_from(report, device, add, x):
    for amount in (1, 0, 0):
        with device.map(tofrom=[x]):
            add.launch(x, COUNT, amount)
    assert set(waste(report, "clause").values()) == {("with device.map(tofrom=[x])",)}


def test_queued_work_is_judged_as_it_runs(report, device, add, x):
    with device.queue() as queue:
        for _ in range(4):
            with device.map(to=[x], queue=queue):
                add.launch(x, COUNT, 0, queue=queue)
            queue.synchronize()
    assert waste(report) == {"sent_again": (3,), "allocated_again": (3,)}


def test_work_that_is_queued_far_ahead_is_judged_too(report, device, add, x):
    with device.queue() as queue:
        queue.call(time.sleep, 0.05)
        for _ in range(4):
            with device.map(to=[x], queue=queue):
                add.launch(x, COUNT, 0, queue=queue)
    assert waste(report) == {"sent_again": (3,), "allocated_again": (3,)}


def test_waste_is_ranked_by_time(driver, report, bare, x):
    large = np.zeros(1 << 16, np.int32)
    for _ in range(2):
        bare.map(to=[large]).close()
    driver.before["copy"] = lambda: time.sleep(0.05)
    for _ in range(2):
        bare.map(to=[x]).close()
    first = report.as_dict()["waste"][0]
    assert (first["variable"], first["kind"]) == ("x", "sent_again")
    assert first["seconds"] >= 0.05


def test_regions_and_variables_are_counted(driver, report, bare, library, x):
    driver.before["launch"] = lambda: time.sleep(0.01)
    with bare.map(tofrom=[x]), bare.queue() as queue:
        for where in (None, queue, queue):
            library.kernel("add", bare).launch(x, COUNT, 1, queue=where)  # three calls
        bare.update(to=[x[:8]], queue=queue)
    region = report.as_dict()["regions"][0]
    assert (region["line"], region["kernel"]) == (line_of(__file__, "# three calls"), "add")
    assert (region["calls"], region["failures"], region["device"]["index"]) == (3, 0, 0)
    assert region["image"]["arch"] == library.images(bare)[0].arch
    assert region["seconds"] >= region["kernel_seconds"] >= 0.03
    variable = report.as_dict()["variables"][0]
    assert variable["variable"] == "x"
    assert variable["to_device"] == variable["to_host"] == {"count": 1, "bytes": SIZE}


def test_failures_are_counted_once(report, device, library):
    for queue in (None, device.queue()):
        with pytest.raises((KernelError, QueueError)):
            library.kernel("crash", device).launch(queue=queue)
            queue.close()
    assert "2 (2 failed)" in report.as_text()


def test_at_close_it_prints_and_writes_what_was_left_mapped(runtime, bare, x, tmp_path, capsys):
    report = runtime.attach(Report(tmp_path / "report.json"))
    bare.map(to=[x])  # never unmapped
    runtime.close()
    written = json.loads((tmp_path / "report.json").read_text())
    assert written == report.as_dict()
    assert (written["format"], written["version"]) == ("pyoffload-report", 1)
    (left,) = written["left_mapped"]
    assert (left["variable"], left["bytes"]) == ("x", SIZE)
    assert left["line"] == line_of(__file__, "# never unmapped")
    assert capsys.readouterr() == ("", report.as_text())


def test_names_cannot_drive_the_terminal(runtime, report, bare, x):
    code = compile("for _ in 1, 2: bare.map(to=[x]).close(); kernel.launch()", "\x1b[2J", "exec")
    exec(code, {"bare": bare, "x": x, "kernel": runtime.load(IMAGE).kernel("record")})
    assert "\x1b" not in report.as_text()
    assert "x at \\x1b[2J:1" in report.as_text()


def test_the_text_has_one_remedy_for_a_line_and_sums_up_what_costs_little(driver, report, bare, x):
    arrays = [np.full(COUNT, value, np.int32) for value in range(12)]
    y, z = x + 1, x + 2
    for _ in range(2):
        for array in arrays:
            exec(compile("bare.map(to=[array]).close()", f"small{array[0]}.py", "exec"))
    driver.before["copy"] = lambda: time.sleep(0.05)
    for _ in range(2):
        bare.map(to=[x, y], alloc=[z]).close()
    first, *others = report.as_dict()["directives"]
    assert (first["variables"], len(others)) == (["x", "y", "z"], 12)
    assert first["remedies"] == [
        "put `with device.map(alloc=[z], to=[x, y])` around all their uses"
    ]
    lines = report.as_text().partition("Waste, by time lost\n")[2].splitlines()
    assert "x, y, z at " in lines[0]
    assert "other directives" in lines[-1]
    assert " us" not in report.as_text().replace(" uses", "")
