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
NATIVE_QUEUES = {
    "queues.a_native_queue_waits_for_another_on_the_device",
    "queues.a_native_queue_tells_whether_it_is_done",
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
        results = [suite.run(check) for check in CHECKS]
    failures = [f"{r.check}: {r.reason}\n{r.output}" for r in results if r.status == "failed"]
    assert not failures, "\n\n".join(failures)
    for status, expected in (("skipped", skipped), ("unsupported", unsupported)):
        reasons = {r.check: r.reason for r in results if r.status == status}
        assert reasons.keys() == expected, (
            f"{status} unexpectedly: { ({c: reasons[c] for c in reasons.keys() - expected}) }, "
            f"and not {status}: {expected - reasons.keys()}"
        )
