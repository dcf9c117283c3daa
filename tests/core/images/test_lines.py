"""The source line of an instruction."""

import sys
from concurrent.futures import ThreadPoolExecutor

from pyoffload.rtl import Elf, line_at
from tests.support.sources import SHARED, compile_c


def test_a_thread_that_is_overtaken_by_another_gets_its_line(tmp_path):
    source = tmp_path / "two.c"
    source.write_text("int first(void) { return 1; }\nint second(void) { return 2; }\n")
    elf = Elf(memoryview(compile_c(tmp_path / "two.so", "-g", *SHARED, source).read_bytes()))
    addresses = {symbol.name: symbol.value for symbol in elf.symbols()}
    seconds = []

    def overtake(frame, event, function):
        # Between a seek and its read, where a shared file position would be lost.
        in_dwarf = "dwarf" in frame.f_globals["__name__"]
        if in_dwarf and event == "c_return" and function.__name__ == "seek":
            seconds.append(other.submit(line_at, elf, addresses["second"]).result())

    with ThreadPoolExecutor(1) as other:
        sys.setprofile(overtake)
        try:
            first = line_at(elf, addresses["first"])
        finally:
            sys.setprofile(None)
    assert first == (str(source), 1)
    assert set(seconds) == {(str(source), 2)}
