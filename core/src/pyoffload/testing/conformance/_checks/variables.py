"""Each loaded image has its own global variables, which the host can reach."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyoffload.errors import SymbolError
from pyoffload.rtl import Feature
from pyoffload.testing.conformance._kernels import COUNTER, COUNTER_START, words, words_in
from pyoffload.testing.conformance._outcomes import expect_equal, raises
from pyoffload.testing.conformance._rig import Rig

if TYPE_CHECKING:
    from pyoffload import Device, Library


def a_variable_lasts_between_launches(rig: Rig) -> None:
    library = rig.new_library()
    counts = [_count(rig, library, rig.device) for _ in range(3)]
    expect_equal("the counts", counts, [1, 2, 3])


def the_host_reads_and_writes_a_variable(rig: Rig) -> None:
    rig.needs(Feature.VARIABLES)
    library = rig.new_library()
    counter = library.symbol(COUNTER, rig.device)
    expect_equal(f"the size of {COUNTER}", counter.size, 4)
    expect_equal(f"the first value of {COUNTER}", words_in(counter), words(COUNTER_START))
    counter.write(words(COUNTER_START + 40))
    expect_equal("the count after a write", _count(rig, library, rig.device), 41)
    expect_equal("the value after a launch", words_in(counter), words(COUNTER_START + 41))


def each_library_has_its_own_copy(rig: Rig) -> None:
    first, second = rig.new_library(), rig.new_library()
    counts = [_count(rig, library, rig.device) for library in (first, first, second, first)]
    expect_equal("the counts of two libraries", counts, [1, 2, 1, 3])


def each_device_has_its_own_copy(rig: Rig) -> None:
    library, here, there = rig.new_library(), rig.device, rig.sibling
    counts = [_count(rig, library, device) for device in (here, here, there, here)]
    expect_equal("the counts of two devices", counts, [1, 2, 1, 3])


def loading_again_starts_afresh(rig: Rig) -> None:
    for _ in range(2):
        with rig.new_library() as library:
            expect_equal("the first count", _count(rig, library, rig.device), 1)


def a_missing_variable_is_a_symbol_error(rig: Rig) -> None:
    library, device = rig.library, rig.device
    with raises(SymbolError, "asking for a missing variable"):
        library.symbol("no_such_variable", device)


def _count(rig: Rig, library: Library, device: Device) -> int:
    out = rig.upload(words(0), device)
    rig.kernel("conform_count", library, device).launch(out, groups=1, group_size=1)
    return words_in(out)[0] - COUNTER_START
