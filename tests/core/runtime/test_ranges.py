import random
from typing import NamedTuple

from pyoffload._device.ranges import RangeMap


class Range(NamedTuple):
    begin: int
    end: int


def test_agrees_with_a_list_while_its_runs_split_and_empty():
    generator = random.Random(1)
    ranges = [Range(10 * i, 10 * i + generator.randint(1, 10)) for i in range(5000)]
    generator.shuffle(ranges)
    table, present = RangeMap(), set()
    for step, item in enumerate(ranges + sorted(ranges)):
        (table.remove if item in present else table.add)(item)
        present ^= {item}
        if step % 50 == 0:
            model = sorted(present)
            assert list(table) == model
            for address in (generator.randrange(-10, 50_010) for _ in range(5)):
                later = [r for r in model if r.end > address]
                assert table.at_or_after(address) == next(iter(later), None)
                touched = [r for r in later if r.begin < address + 35]
                assert list(table.overlapping(address, address + 35)) == touched
    assert not table
