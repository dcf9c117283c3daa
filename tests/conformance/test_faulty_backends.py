"""The suite fails for each kind of fault, and says what it saw."""

import pytest

from pyoffload.testing.conformance import CHECKS, Suite
from tests.conformance.running import (
    ARCHITECTURES,
    FAKE_KERNELS,
    HUGE_COPY,
    NATIVE_WAIT,
    PREPARED_COPY,
    STREAMS,
    UNIFIED_MEMORY,
)

LOADS = "discovery.the_plugin_loads_and_explains_an_absent_device"
COPIES = "memory.copies_reach_the_device_and_return"
EXITS = "leaks.exit_with_work_queued_is_clean"
REGION = "launch.an_openmp_region_gets_its_arguments_and_a_geometry"

FAULTS = [
    ("raises_on_import", LOADS, "vendor_sdk"),
    ("wrong_api_version", COPIES, "API version 99"),
    ("no_driver_and_no_remedy", LOADS, "no remedy"),
    ("forgets_to_mark_a_hook", "discovery.every_hook_is_marked", "known_specs is never called"),
    ("discovery_raises", COPIES, "the driver is confused"),
    ("device_does_not_open", COPIES, "on fire"),
    ("claims_every_spec", "discovery.foreign_specs_are_left_alone", "not its own"),
    ("accepts_every_image", "verdicts.a_foreign_image_gets_no_verdict", "instead of None"),
    ("claims_any_bytes", "verdicts.random_bytes_are_not_claimed", "random bytes"),
    ("trips_over_a_short_image", "verdicts.a_damaged_image_does_not_break_the_plugin", "Index"),
    ("misaligned_memory", "memory.allocations_are_aligned_and_apart", "not aligned"),
    ("short_copies", COPIES, "1 bytes: got"),
    ("short_fills", "memory.native_fills", "a fill with"),
    ("peer_copies_do_nothing", "memory.direct_peer_copies", "the copy to"),
    ("prepared_copies_do_nothing", "memory.prepared_copies_can_be_repeated", "and back"),
    ("declares_what_it_lacks", "memory.unified_memory", "not allocated"),
    ("copies_nothing_back", "mapping.to_and_tofrom", "after the unmap"),
    ("invents_a_convention", "launch.kernels_have_a_known_convention", "'simt' is none of"),
    ("cuts_scalars_to_32_bits", "launch.scalars_of_every_width_arrive", "the scalars"),
    ("ignores_the_third_dimension", "launch.every_item_of_a_grid_runs", "(3, 2, 4) groups"),
    ("launches_without_waiting", "launch.a_launch_without_a_queue_waits", "launch returned"),
    ("modules_share_variables", "globals.each_library_has_its_own_copy", "two libraries"),
    ("copies_jump_the_queue", "queues.copies_and_fills_wait_for_a_kernel", "to the host"),
    ("copies_jump_the_queue", "acc.test_and_wait_cover_one_queue_or_all", "the results"),
    ("copies_jump_the_queue", "lifetimes.unlocking_waits_for_queued_copies", "the unlock"),
    ("serialize_does_nothing", "queues.a_native_queue_waits_for_another_on_the_device", "wait"),
    ("always_says_it_is_done", "queues.a_native_queue_tells_whether_it_is_done", "test was"),
    ("calls_back_early", "queues.query_is_false_until_the_last_operation_ends", "query was"),
    ("calls_back_early", "events.an_event_follows_the_device", "the event happened"),
    ("untyped_out_of_memory", "errors.too_much_memory_is_out_of_memory", "status -4"),
    ("untyped_out_of_memory", "tool_events.a_failure_ends_its_event", "status -4"),
    ("finds_any_kernel", "errors.a_missing_kernel_is_a_symbol_error", "did not raise"),
    (
        "shares_arguments_between_threads",
        "threads.launches_of_one_kernel_keep_their_arguments",
        "the states",
    ),
    ("a_thread_raises", COPIES, "lost in a thread"),
    ("never_frees", "leaks.freed_memory_is_returned", "of memory"),
    ("modules_leak_a_file", "leaks.closed_libraries_are_unloaded", "4 more open files"),
    ("queues_leak_a_thread", "leaks.closed_queues_are_destroyed", "4 more threads"),
    ("fills_exit_quietly", "memory.native_fills", "exited in the middle"),
    ("crashes_at_exit", EXITS, "crashed: Abort"),
    ("raises_at_exit", EXITS, "raised as it exited"),
    ("crashes_unlocking_at_exit", "leaks.exit_with_everything_open_is_clean", "crashed: Abort"),
    ("zeroes_doubles", "launch.doubles_and_halves_arrive", "got (0.0, 1.5"),
    ("zeroes_halves", "launch.doubles_and_halves_arrive", "333, 0.0, 2.25"),
    ("drops_arguments_after_the_sixth", "launch.twenty_arguments_arrive", "item 5 of 20"),
    ("cuts_structs_to_16_bytes", "launch.a_struct_arrives_by_value", "item 3 of 7"),
    ("caps_groups", "launch.more_than_65535_groups_run_or_are_refused", "item 65535"),
    ("drops_group_memory", "launch.a_group_gets_its_dynamic_memory", "the sums"),
    ("runs_no_group_for_a_count_of_zero", REGION, "the result with {}"),
    ("takes_regions_for_grid_kernels", REGION, "convention"),
    ("constructs_twice", "launch.constructors_run_once", "got 2"),
    ("accepts_every_architecture", *ARCHITECTURES, "every device accepts"),
    ("native_launches_do_nothing", "native.a_construct_maps_launches_and_copies_back", "left"),
    ("native_waits_do_nothing", *NATIVE_WAIT, "the native wait returned"),
    ("calls_back_at_once_behind_blocking_copies", "native.a_callback_waits_for_a_kernel", "to go"),
    ("is_always_done_behind_blocking_copies", "native.test_is_false_while_a_kernel_runs", "to go"),
    ("calls_back_early", "native.synchronize_waits_for_a_kernel", "synchronize returned"),
    ("synchronize_swallows_errors", "native.synchronize_raises_a_kernels_failure", "not raise"),
    ("queues_hide_errors", "native.a_callback_or_test_tells_of_a_kernels_failure", "not raise"),
    ("stamps_with_the_time_of_reading", "native.timestamps_are_the_devices", "a kernel took"),
    ("wraps_a_stream_of_its_own", "native.a_wrapped_stream_is_shared_and_left_alive", "both"),
    ("queues_share_a_handle", "native.a_handle_is_stable", "one handle"),
    ("queues_leak_a_stream", "leaks.native_queues_leave_nothing_in_the_driver", "bytes"),
]


@pytest.mark.parametrize(("fault", "check", "words"), FAULTS)
def test_a_fault_fails_its_check(faulty, fault, check, words):
    with Suite("faulty", kernels=FAKE_KERNELS, env=faulty(fault)) as suite:
        result = suite.run(check)
    assert result.status == "failed", result
    assert words in result.reason


def test_the_same_checks_pass_without_a_fault(faulty):
    checks = {check for _, check, _ in FAULTS} - UNIFIED_MEMORY - PREPARED_COPY
    checks -= ARCHITECTURES | NATIVE_WAIT | STREAMS
    with Suite("faulty", kernels=FAKE_KERNELS, env=faulty("none")) as suite:
        results = [suite.run(check) for check in CHECKS if check in checks]
    assert [result for result in results if result.status != "passed"] == []


def test_every_area_has_been_seen_to_fail():
    areas = {check.partition(".")[0] for check in CHECKS}
    assert {check.partition(".")[0] for _, check, _ in FAULTS} == areas


def test_a_crash_shows_where_and_the_next_check_runs(faulty):
    with Suite("faulty", env=faulty("fills_crash")) as suite:
        crashed, after = suite.run("memory.native_fills"), suite.run(COPIES)
    assert (crashed.status, crashed.reason) == ("failed", "the process crashed: Segmentation fault")
    assert "faulty_plugin.py" in crashed.output
    assert after.status == "passed"


def test_a_queue_that_never_ends_is_a_failure(faulty):
    with Suite("faulty", env=faulty("never_calls_back"), timeout=1.5) as suite:
        result = suite.run("queues.synchronizing_twice_is_harmless")
    assert (result.status, result.reason) == ("failed", "it hung: no result after 1.5 s")


def test_a_backend_that_always_hangs_ends_the_run_early(faulty):
    with Suite("faulty", env=faulty("hangs_holding_the_interpreter"), timeout=0.5) as suite:
        results = [suite.run(COPIES) for _ in range(4)]
    assert {result.status for result in results} == {"failed"}
    assert [result.reason[:7] for result in results] == ["it hung"] * 3 + ["not run"]
    assert "most recent call first" in results[0].output


@pytest.mark.parametrize(
    ("fault", "status"), [("none", "passed"), ("cuts_sizes_to_31_bits", "failed")]
)
def test_a_size_that_is_cut_to_31_bits(faulty, fault, status):
    with Suite("faulty", env=faulty(fault), timeout=150) as suite:
        result = suite.run(HUGE_COPY)
    if result.status == "skipped":
        pytest.skip(result.reason)
    assert result.status == status, result


def test_a_broken_plugin_is_reported_once(faulty):
    with Suite("faulty", env=faulty("raises_on_import")) as suite:
        statuses = [suite.run(check).status for check in CHECKS]
    assert statuses == ["failed"] + ["skipped"] * (len(CHECKS) - 1)


def test_a_plugin_with_only_the_first_kernels_fails_nothing(faulty, tmp_path):
    (old := tmp_path / "kernels.py").write_text(FAKE_KERNELS.read_text().split("def conform_f")[0])
    with Suite("faulty", kernels=old, env=faulty("none")) as suite:
        results = [suite.run(check) for check in CHECKS if check.startswith(("launch", "native"))]
    assert {result.status for result in results} == {"passed", "unsupported"}
    assert sum("optional kernel" in result.reason for result in results) == 9


def test_a_hook_that_always_raises_ends_the_run(faulty):
    with Suite("faulty", kernels=FAKE_KERNELS, env=faulty("verdicts_raise")) as suite:
        statuses = [suite.run(check).status for check in CHECKS if check.startswith("launch")]
    assert statuses[:3] == ["failed", "failed", "skipped"] and statuses.count("failed") == 2
