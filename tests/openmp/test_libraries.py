"""Shared libraries that offload, in C hosts."""

import pytest

from tests.openmp.running import ALL_IN_MALLOC, assert_flat, run
from tests.support.processes import quiet_output


def play(host, script, **libraries):
    return quiet_output(run(host, *(libraries.get(word, word) for word in script.split()))).split()


def test_a_linked_library_shares_the_programs_runtime(build, library):
    assert quiet_output(run(build("linked_host.c", str(library(10))))) == "10 device 20\n"


@pytest.mark.parametrize("first_closed", [0, 1])
def test_libraries_of_two_clang_versions_come_and_go_in_any_order(
    plain_host, library, first_closed
):
    other = 1 - first_closed
    script = f"""
        open 0 new  call 0 advance  open 1 old  call 1 advance  call 0 advance  call 1 advance
        close {first_closed}  call {other} advance  call {other} count_devices
        open 2 {["new", "old"][first_closed]}  call 2 advance  close {other}  call 2 advance
    """
    totals = play(plain_host, script, new=library(1), old=library(100, clang=19))
    after = ["300", "4", "1", "2"] if first_closed == 0 else ["3", "4", "100", "200"]
    assert totals == ["1", "100", "2", "200", *after]


def test_a_library_unloaded_before_any_call_is_forgotten(plain_host, library):
    script = "open 0 one  close 0  open 0 ten  call 0 advance  close 0  open 0 one  call 0 advance"
    assert play(plain_host, script, one=library(1), ten=library(10)) == ["10", "1"]


@pytest.mark.parametrize("ending", ["close 0", ""], ids=["dlclose", "exit"])
def test_constructors_and_destructors_offload(plain_host, build, ending):
    path = build("lifetime.cpp", "-shared", "-fPIC")
    output = play(plain_host, f"open 0 path  call 0 advance  call 0 advance {ending}", path=path)
    assert output == ["40", "40", "resident", "42"]


def test_a_thousand_rounds_leave_the_process_flat(plain_host, library):
    # The first rounds fill Python's free lists, which hold up to 2,000 objects each.
    script = ["rounds", 2200, library(), *["rounds", 100, library()] * 10]
    done = run(plain_host, *script, env=ALL_IN_MALLOC)
    rows = [map(int, line.split()) for line in quiet_output(done).splitlines()]
    assert_flat(*zip(*rows, strict=True))
