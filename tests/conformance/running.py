"""Runs the whole suite, and says exactly which checks did not pass."""

from pathlib import Path

from pyoffload.testing.conformance import CHECKS, Suite

FAKE_KERNELS = Path(__file__).with_name("fake_kernels.py")

NEED_A_SECOND_DEVICE = {
    "memory.copies_between_its_devices",
    "launch.each_of_its_devices_runs_the_kernel",
    "globals.each_device_has_its_own_copy",
    "queues.a_copy_to_another_of_its_devices_is_in_order",
    "events.waits_cross_its_devices",
}
NEED_ANOTHER_PLUGIN = {
    "memory.copies_to_and_from_another_plugin",
    "queues.a_copy_to_another_plugin_is_in_order",
    "events.waits_cross_plugins",
}
SPECS = {
    "discovery.known_specs_describe_devices",
    "verdicts.check_predicts_what_a_described_device_takes",
}
CONTAINERS = {"discovery.containers_have_a_magic_number"}
KERNEL_NAMES = {"verdicts.the_image_lists_its_kernels"}
NATIVE_BINARY = {"launch.the_native_binary_is_bytes"}
ARCHITECTURES = {"verdicts.code_for_one_architecture_is_refused_by_another"}
BY_VALUE = {"launch.a_struct_arrives_by_value", "launch.a_group_gets_its_dynamic_memory"}
CONSTRUCTORS = {"launch.constructors_run_once"}
LATER_KERNELS = {
    "launch.doubles_and_halves_arrive",
    "launch.twenty_arguments_arrive",
    "launch.an_openmp_region_gets_its_arguments_and_a_geometry",
    "native.a_construct_maps_launches_and_copies_back",
}
NATIVE_WAIT = {"native.the_c_wait_waits_for_a_kernel"}
STREAMS = {
    "native.a_handle_is_stable",
    "native.a_wrapped_stream_is_shared_and_left_alive",
    "native.timestamps_are_the_devices",
}
TRAPS = {
    "native.synchronize_raises_a_kernels_failure",
    "native.a_callback_or_test_tells_of_a_kernels_failure",
}
HUGE_COPY = "memory.copies_of_over_2_gib"
"""It takes gigabytes, so it has tests of its own."""
NATIVE_QUEUES = {
    "queues.a_native_queue_waits_for_another_on_the_device",
    "queues.a_native_queue_tells_whether_it_is_done",
    "leaks.native_queues_leave_nothing_in_the_driver",
    "native.test_is_false_while_a_kernel_runs",
    "native.a_callback_waits_for_a_kernel",
    "native.synchronize_waits_for_a_kernel",
    *STREAMS,
    *NATIVE_WAIT,
    *TRAPS,
}
PREPARED_COPY = {"memory.prepared_copies_can_be_repeated"}
PEER_COPY = {"memory.direct_peer_copies"}
UNIFIED_MEMORY = {"memory.unified_memory"}
MEMORY_EXTRAS = {
    "memory.native_fills",
    "memory.host_memory",
    "memory.shared_memory",
    "memory.locked_memory_is_copied",
}


def assert_conforms(rtl, *, skipped=frozenset(), unsupported=frozenset(), **options):
    with Suite(rtl, **options) as suite:
        results = [suite.run(check) for check in CHECKS if check != HUGE_COPY]
    failures = [f"{r.check}: {r.reason}\n{r.output}" for r in results if r.status == "failed"]
    assert not failures, "\n\n".join(failures)
    for status, expected in (("skipped", skipped), ("unsupported", unsupported)):
        reasons = {r.check: r.reason for r in results if r.status == status}
        assert reasons.keys() == expected, (
            f"{status} unexpectedly: { ({c: reasons[c] for c in reasons.keys() - expected}) }, "
            f"and not {status}: {expected - reasons.keys()}"
        )
