"""A tool that keeps what it is told, and readers of what the built-in tools write."""

import json
import threading
from collections import defaultdict
from pathlib import Path

from pyoffload.tools import Tool

PROGRAMS = Path(__file__).parent / "programs"


class Recorder(Tool):
    def __init__(self):
        self.events = []
        self.threads = {}
        self.closes = 0

    def note(self, callback, event):
        self.events.append((callback, event))
        self.threads[id(event)] = threading.current_thread()

    def close(self):
        self.closes += 1

    def of(self, callback, **fields):
        return [
            event
            for name, event in self.events
            if name == callback and all(getattr(event, k) == v for k, v in fields.items())
        ]

    def story(self):
        """One line for each event, without addresses, ids or times."""
        words = ("kind", "name", "endpoint")
        return [
            " ".join([name, *filter(None, (getattr(event, word, "") for word in words))])
            for name, event in self.events
        ]

    def assert_paired(self):
        open_ids = defaultdict(list)
        for _, event in self.events:
            stack = open_ids[self.threads[id(event)]]
            if getattr(event, "endpoint", "") == "begin":
                stack.append(event.id)
            elif hasattr(event, "endpoint"):
                assert stack.pop() == event.id
        assert not any(open_ids.values())


def _forward(callback):
    return lambda self, event: self.note(callback, event)


for _name in vars(Tool):
    if _name.startswith(("device_", "target")):
        setattr(Recorder, _name, _forward(_name))


def slices(path):
    """Return a trace's slices as they began, with `process`, `track`, `depth` and any `end`."""
    names, stacks, found = {}, defaultdict(list), []
    for event in json.loads(Path(path).read_text())["traceEvents"]:
        ids = event["pid"], event.get("tid")
        if event["ph"] == "M":
            names[ids] = event["args"]["name"]
        elif event["ph"] == "B":
            place = {"process": names[ids[0], None], "track": names[ids]}
            found.append({**event, **place, "depth": len(stacks[ids]), "end": None})
            stacks[ids].append(found[-1])
        elif event["ph"] == "E":
            begun = stacks[ids].pop()
            assert begun["ts"] <= event["ts"]
            begun["end"] = event["ts"]
            begun["args"].update(event.get("args", {}))
    return found
