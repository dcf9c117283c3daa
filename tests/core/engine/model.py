"""OpenMP's mapping rules over words of memory, as plainly as they can be said.

A word whose value the model cannot know, such as new device memory, is None.
"""

import copy
from dataclasses import dataclass, field

from pyoffload.errors import MappingError

TO, FROM, ALWAYS, DELETE, PTR_AND_OBJ = 0x1, 0x2, 0x4, 0x8, 0x10
IMPLICIT, CLOSE, PRESENT, HOLD, ATTACH = 0x200, 0x400, 0x1000, 0x2000, 0x4000
WORD = 8


@dataclass(eq=False)
class Entry:
    base: int
    begin: int
    end: int
    counts: list = field(default_factory=lambda: [0, 0])
    words: dict = field(default_factory=dict)
    """By host address. A pointer to the device is (entry, host address)."""
    attached: set = field(default_factory=set)
    holders: list = field(default_factory=list)


class Model:
    def __init__(self, host, unified):
        self.host, self.unified, self.entries = host, unified, []

    def perform(self, kind, items):
        """Items are (base, begin, size, type). A construct that is refused changes no entry."""
        saved = copy.deepcopy(self.entries)
        try:
            if kind == "update":
                self.update(items)
            elif kind == "exit_data":
                self.exit([(item, self.match(item, True)) for item in items])
            elif kind == "enter_data":
                self.enter(items)
            else:
                self.exit(*self.enter(items))
        except MappingError:
            self.entries = saved
            raise

    def near(self, begin, size):
        for entry in sorted(self.entries, key=lambda entry: entry.begin):
            if begin < entry.end:
                touches = (
                    entry.begin < begin + size if size else min(entry.base, entry.begin) <= begin
                )
                return entry if touches else None
        return None

    def match(self, item, lenient):
        _, begin, size, flags = item
        if flags & ATTACH:
            return None
        entry = self.near(begin, size)
        if entry is None and flags & PRESENT and (flags & CLOSE or not self.unified):
            raise MappingError("absent")
        fits = not (entry and size) or entry.begin <= begin <= entry.end - size
        if not (fits or flags & IMPLICIT):
            if lenient and not flags & PRESENT:
                return None
            raise MappingError("overlap")
        return entry

    def base_of(self, item):
        return self.host[item[0]] if item[3] & (PTR_AND_OBJ | ATTACH) else item[0]

    def add(self, base, begin, size, fresh):
        entry = Entry(base, begin, begin + size)
        entry.words = dict.fromkeys(range(begin, begin + size, WORD))
        self.entries.append(entry)
        fresh.append(entry)
        return entry

    def moved(self, item, entry):
        wanted = range(item[1], item[1] + item[2], WORD)
        return [at for at in wanted if at in entry.words and at not in entry.attached]

    def enter(self, items):
        fresh, pairs, counted = [], [], set()
        for item in items:
            _, begin, size, flags = item
            entry = self.match(item, False)
            if not (entry or flags & ATTACH) and size and (flags & CLOSE or not self.unified):
                entry = self.add(self.base_of(item), begin, size, fresh)
            pairs.append((item, entry))
            if entry and (entry, flags & HOLD) not in counted:
                counted.add((entry, flags & HOLD))
                entry.counts[bool(flags & HOLD)] += 1
            if entry and flags & TO and (flags & ALWAYS or entry in fresh):
                entry.words.update((at, self.host[at]) for at in self.moved(item, entry))
        for index, (item, entry) in enumerate(pairs):
            pairs[index] = item, entry or self.near(item[1], 0)
            if item[3] & (PTR_AND_OBJ | ATTACH):
                self.attach(*pairs[index], fresh)
        return pairs, counted

    def attach(self, item, pointee, fresh):
        pointer, _, _, flags = item
        holder = self.near(pointer, WORD)
        if flags & ATTACH:
            if not (holder and pointee and (flags & ALWAYS or holder in fresh or pointee in fresh)):
                return
        elif holder is None:
            if pointee is None or self.unified:
                return
            holder = self.add(pointer, pointer, WORD, fresh)
            holder.counts[0] = 1
            pointee.holders.append(holder)
        elif pointee is None and holder not in fresh:
            return
        holder.words[pointer] = (pointee, self.host[pointer]) if pointee else self.host[pointer]
        if pointee:
            holder.attached.add(pointer)

    def exit(self, pairs, counted=None):
        pairs = [(item, entry) for item, entry in pairs if entry]
        if counted is None:
            counted = {(entry, item[3] & HOLD) for item, entry in pairs}
        for entry, hold in counted:
            entry.counts[bool(hold)] = max(entry.counts[bool(hold)] - 1, 0)
        for item, entry in pairs:
            if item[3] & DELETE:
                entry.counts[bool(item[3] & HOLD)] = 0
        for item, entry in pairs:
            if item[3] & FROM and (item[3] & ALWAYS or not any(entry.counts)):
                self.host.update((at, entry.words[at]) for at in self.moved(item, entry))
        leaving = [entry for _, entry in pairs]
        for entry in leaving:
            if entry in self.entries and not any(entry.counts):
                self.entries.remove(entry)
                for holder in entry.holders:
                    holder.counts[0] = max(holder.counts[0] - 1, 0)
                    leaving.append(holder)

    def update(self, items):
        for item, entry in [(item, self.match(item, True)) for item in items]:
            if entry and item[3] & FROM:
                self.host.update((at, entry.words[at]) for at in self.moved(item, entry))
            if entry and item[3] & TO:
                entry.words.update((at, self.host[at]) for at in self.moved(item, entry))
