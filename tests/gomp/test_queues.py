"""OpenACC's async queues, and the waits that a strict run finds missing."""

import itertools
import json

import pytest

from tests.gomp.building import build, libgomp_14, place
from tests.openmp.running import ALL_IN_MALLOC, fatal_message, run
from tests.support.processes import execute, quiet_output

STRICT = ["--strict"]


def test_correct_programs_pass(anywhere):
    scenes = "waits_order_queues", "round_trips", "free_while_queued", "threads", "scalars"
    assert quiet_output(run(build("queues.c"), *scenes, **anywhere)) == "done\n"


@pytest.mark.parametrize("options", [(), ("--trace", "trace.json")], ids=["native", "observed"])
def test_queues_run_while_the_host_goes_on(options, tmp_path):
    scenes = "queues_run_apart", "a_queued_wait_does_not_block_the_host", "free_behind_a_kernel"
    quiet_output(run(build("queues.c"), *scenes, options=options, cwd=tmp_path))


@pytest.mark.parametrize("release", [None, libgomp_14], ids=["system", "14"])
def test_a_strict_run_holds_each_queue_until_it_is_needed(release):
    env = {"LD_LIBRARY_PATH": str(release())} if release else {}
    done = run(build("queues.c"), "held_until_needed", options=STRICT, env=env)
    assert quiet_output(done) == "9 0 0, 1 0 0, 0, 1 2 0\ndone\n"


def test_the_host_fallback_hides_the_missing_waits():
    output = quiet_output(execute(build("queues.c"), "held_until_needed", "changed_before_sent"))
    assert output == "1 2 3, 1 2 3, 1, 1 2 3\n-2\ndone\n"


def test_data_that_changed_before_it_was_sent_is_reported_once(tmp_path):
    options = [*STRICT, "--report-json", tmp_path / "report.json"]
    done = run(build("queues.c"), "changed_before_sent", options=options)
    assert (done.returncode, done.stdout) == (1, "-3\ndone\n")
    assert done.stderr.count("the host changed x while its copy to the device was queued") == 1
    assert place("queues.c", "// sends") in done.stderr
    (finding,) = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert (finding["kind"], finding["variable"]) == ("changed_under_copy", "x")


def test_data_that_changed_before_it_was_overwritten_is_reported():
    done = run(build("queues.c"), "changed_before_returned", options=STRICT)
    assert done.returncode == 1
    assert "the host changed values while its copy from the device was queued" in done.stderr
    assert place("queues.c", "// fills") in done.stderr


def test_a_routine_that_queues_a_copy_is_named_too():
    done = run(build("queues.c"), "changed_under_a_routine", options=STRICT)
    assert done.returncode == 1
    assert f"{place('queues.c', '// by a routine')}: the host changed" in done.stderr


def test_unmapped_data_can_be_freed_while_a_queue_keeps_its_device_copy():
    assert quiet_output(run(build("queues.c"), "freed_beside_a_queue", options=STRICT)) == "done\n"


def test_freeing_mapped_data_gets_advice_that_compiles():
    done = run(build("queues.c"), "freed_while_mapped", options=STRICT)
    assert "which is still mapped" in done.stderr and "`acc exit data delete(" in done.stderr


def test_a_queued_region_can_end_the_program():
    done = run(build("queues.c"), "exits_on_a_queue", options=["--report"])
    assert done.returncode == 5 and "pyoffload report" in done.stderr


def test_a_copy_to_memory_that_is_gone_is_fatal():
    message = fatal_message(run(build("queues.c"), "freed_before_returned", options=STRICT))
    assert "the host freed values before its queued copy from the device" in message
    assert place("queues.c", "// fills") in message


@pytest.mark.parametrize("scene", ["never_waited", "shut_down_without_waiting"])
def test_work_that_nobody_waits_for_is_reported(scene):
    done = run(build("queues.c"), scene, options=STRICT)
    assert (done.returncode, done.stdout) == (1, "done\n")
    assert done.stderr.count("never waited for") == 1
    assert place("queues.c", "// fills") in done.stderr and "acc wait" in done.stderr


@pytest.mark.parametrize(
    "scene",
    ["many_regions", "many_queued_regions", "many_regions_beside_a_queue"],
)
def test_memory_stays_flat(scene):
    done = run(build("queues.c"), scene, env=ALL_IN_MALLOC)
    pages, allocated = zip(
        *(map(int, line.split()) for line in quiet_output(done).splitlines()[1:-1]), strict=True
    )
    assert pages[-1] - pages[0] < 1000
    growth = [after - before for before, after in itertools.pairwise(allocated)]
    assert min(growth) < 16_000, growth
