"""What a strict device sees for itself, in a program that has no hooks."""

import pytest

from tests.openmp.running import ABORTED

WARNINGS = {
    "result_dropped": ("results_discarded", "out", "`map(tofrom: out[0:N])`"),
    "half_returned": ("results_discarded", "out", "`target exit data map(from: out[0:N])`"),
    "host_write_lost": ("overwritten", "values", "`target update to(values[0:N])`"),
    "address_reused": ("freed_while_mapped", "old", "`target exit data map(delete: old[0:N])`"),
    "update_of_nothing": ("not_mapped", "values", "`target data map(tofrom: values[0:N])`"),
    "input_only_allocated": ("uninitialised", "out", "computed from in[0:N]"),
}
TOO_LONG = {
    "length_in_bytes": "heap block of 8000 bytes ends after 8000 of them",
    "long_copy_back": "is 7928 bytes long, but its heap block of 8000 bytes ends after 7920",
    "long_static": "its variable, table, ends after 8000",
}


@pytest.fixture
def bugs(build):
    return build("bugs.c", instrumented=False)


@pytest.mark.parametrize("scene", WARNINGS)
def test_a_warning_names_the_variable_the_line_and_the_cure(bugs, scene):
    kind, variable, remedy = WARNINGS[scene]
    outcome = bugs.play(scene)
    (warning,) = outcome.findings
    assert (warning["kind"], warning["severity"], warning["variable"]) == (
        kind,
        "warning",
        variable,
    )
    assert remedy in warning["remedy"]
    assert f"bugs.c:{warning['line']}: {warning['message']}; " in outcome.stderr
    for marker in f"{scene} maps", f"{scene} frees":
        if f"// {marker}" in bugs.source.read_text():
            assert warning["line"] == bugs.line(marker)
    assert outcome.status == 0


@pytest.mark.parametrize("scene", TOO_LONG)
def test_a_section_that_outruns_its_allocation_is_refused(bugs, scene):
    outcome = bugs.play(scene)
    (error,) = outcome.findings
    assert (error["kind"], error["line"]) == ("too_long", bugs.line(f"{scene} maps"))
    assert TOO_LONG[scene] in outcome.stderr
    assert ("elements, not bytes" in outcome.stderr) == (scene == "length_in_bytes")
    assert outcome.status == ABORTED


def test_scratch_space_is_not_called_a_result(build):
    program = build("correct.cpp", "-O2", instrumented=False)
    outcome = program.play("scratch_space", "stack_reused", "copied_by_routine")
    assert (outcome.status, outcome.stderr) == (0, "")
