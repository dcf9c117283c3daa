"""Seeded random constructs, some of which fail, leave the engine as they leave the model."""

import collections
import copy
import ctypes
import random
import warnings

import pytest

import pyoffload
from pyoffload.errors import BackendError, MappingError
from pyoffload.rtl import PoolLimits, memory_at
from pyoffload.tools import Tool
from tests.core.engine import model as m
from tests.core.engine.raw import RawDevice
from tests.support import fake_driver
from tests.support.sources import SHARED, compile_c

WORDS = 48
POINTERS = range(0, WORDS, 6)
KINDS = ["enter_data"] * 3 + ["exit_data"] * 4 + ["update", "target", "target"]
RARE = (m.ALWAYS, m.IMPLICIT, m.IMPLICIT, m.CLOSE, m.PRESENT, m.HOLD)
IMAGE = fake_driver.MAGIC + b"def idle(): pass"


def word_at(address):
    return memory_at(address, m.WORD).cast("Q")


class Trial:
    def __init__(self, raw, seed, driver=None):
        self.raw, self.driver, self.random = raw, driver, random.Random(seed)
        self.memory = (ctypes.c_uint64 * WORDS)()
        self.addresses = [ctypes.addressof(self.memory) + m.WORD * i for i in range(WORDS)]
        self.model = m.Model({}, unified=seed % 4 == 3)
        self.outcomes = collections.Counter()
        raw.set_unified(self.model.unified)

    def items(self, kind):
        choose, pointers = self.random, self.random.sample(POINTERS, 4)
        for pointer in pointers[: choose.randint(1, 4)]:
            # Mostly within one of a few variables, so that sections meet again.
            first = choose.choice(POINTERS) + choose.choice([0, 0, 0, 1, 3])
            size = m.WORD * min(choose.choice([0, 1, 3, 6, 6, 8]), WORDS - first)
            begin, base = self.addresses[first], self.addresses[first // 6 * 6]
            flags = choose.randrange(4) | sum({bit for bit in RARE if choose.random() < 0.08})
            if kind == "exit_data" and choose.random() < 0.3:
                flags |= m.DELETE
            if choose.random() < 0.3:
                word_at(self.addresses[pointer])[0] = base
                base, attaches = self.addresses[pointer], choose.random() < 0.5
                flags = flags & m.ALWAYS | m.ATTACH if attaches else flags | m.PTR_AND_OBJ
                size = m.WORD if attaches else size
            yield base, begin, size, flags

    def scribble(self):
        for at in self.random.sample(self.addresses, 4):
            word_at(at)[0] = self.random.getrandbits(32)
        for entry in self.model.entries:
            if (at := self.random.choice(list(entry.words))) not in entry.attached:
                entry.words[at] = word_at(at + entry.offset)[0] = self.random.getrandbits(32)

    def step(self):
        self.scribble()
        kind = self.random.choice(KINDS)
        items = list(self.items(kind))
        self.model.host = {at: word_at(at)[0] for at in self.addresses}
        before = copy.deepcopy(self.model.entries)
        if self.driver:
            self.driver.before.clear()
            if self.random.random() < 0.15:
                call = self.random.choice(["allocate", "copy", "run copy", "launch", "run launch"])
                self.driver.fail(call, after=self.random.randrange(2))
        got, expected = (outcome(side, kind, items) for side in (self.raw, self.model))
        self.outcomes[got] += 1
        if got != "failed":
            assert got == expected, (kind, items)
        elif kind in ("enter_data", "target"):  # An exit that fails still unmaps.
            self.model.entries = self.either(
                before, self.model.entries if kind == "target" else before
            )
        self.compare(exact=got == "done")

    def either(self, *choices):
        real = [entry[:3] for entry in self.raw.entries()]
        return next((c for c in choices if shape(c) == real), choices[0])

    def compare(self, exact):
        """After a failure, only what is mapped is certain, and not how far the copies got."""
        real, entries = self.raw.entries(), sorted(self.model.entries, key=lambda e: e.begin)
        assert [entry[:3] for entry in real] == shape(entries)
        for entry, (*_, offset, attached) in zip(entries, real, strict=True):
            assert entry.attached == attached or not exact
            entry.offset, entry.attached = offset, attached
        for entry in entries:
            for at, expected in entry.words.items():
                if isinstance(expected, tuple):
                    pointee, host = expected
                    expected = (host + pointee.offset) % 2**64 if pointee in entries else None
                got = entry.words[at] = word_at(at + entry.offset)[0]
                assert expected in (None, got) or not exact
        for at, expected in self.model.host.items():
            assert expected in (None, word_at(at)[0]) or not exact


def shape(entries):
    return sorted((entry.begin, entry.end, entry.counts) for entry in entries)


def outcome(side, kind, items):
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "ignoring an item")
            side.perform(kind, items)
    except MappingError:
        return "refused"
    except BackendError:
        return "failed"
    return "done"


def play(raw, seed, driver=None, steps=500):
    trial = Trial(raw, seed, driver)
    for _ in range(steps):
        trial.step()
    if driver:
        driver.before.clear()
    assert trial.outcomes["done"] > steps / 2 and trial.outcomes["refused"]
    return trial.outcomes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("watched", [False, True], ids=["alone", "with a tool"])
def test_through_callbacks_and_streams(driver, runtime, device, watched, seed):
    driver.pool_limits = PoolLimits(largest=32)
    if watched:
        runtime.attach(Tool())
    assert play(RawDevice(runtime.load(IMAGE), "idle", device), seed, driver)["failed"]


@pytest.mark.parametrize("seed", range(4, 8))
def test_through_native_operations(tmp_path, seed):
    (tmp_path / "idle.c").write_text("void idle(void) {}")
    image = compile_c(tmp_path / "idle.so", *SHARED, tmp_path / "idle.c")
    with pyoffload.Runtime(simulate="host") as runtime:
        play(RawDevice(runtime.load(image), "idle", runtime.devices[0]), seed)
