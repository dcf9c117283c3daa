"""What the application around the soak's runtimes does: it forks, signals and closes files."""

import contextlib
import json
import os
import signal
import tempfile
import warnings
from pathlib import Path

import numpy as np

import pyoffload
from pyoffload.tools import Trace


def add_three(runtime, image):
    add, values = runtime.load(image).kernel("add"), np.arange(4, dtype=np.int32)
    with add.device.map(tofrom=values):
        add.launch(values, np.int32(4), np.int32(3))
    assert values.tolist() == [3, 4, 5, 6]


def fork_a_child(image, strict):
    """The child makes a runtime of its own, whatever the other threads were doing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(40)
            with pyoffload.Runtime(simulate="host", strict=strict) as runtime:
                add_three(runtime, image)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    assert status == 0, f"a forked child ended with the wait status {status}"


def signal_the_job(generator):
    """Send the strict devices' processes what a scheduler would, and return how many there are."""
    children = []
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            children += map(int, (thread / "children").read_text().split())
    for child in children:
        os.kill(child, generator.choice([signal.SIGUSR1, signal.SIGTERM, signal.SIGXCPU]))
    return len(children)


def reuse_descriptors(image):
    """Put a file of the application's under each number that a traced strict device took."""
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/own", "wb") as own:
        before = _descriptors()
        with pyoffload.Runtime(simulate="host", strict=True) as runtime:
            trace = runtime.attach(Trace(f"{folder}/trace.json"))
            add_three(runtime, image)
            taken = _descriptors() - before
            for number in taken:
                os.dup2(own.fileno(), number)
            add_three(runtime, image)
        assert taken
        for number in taken:
            assert os.path.sameopenfile(number, own.fileno())
            os.close(number)
        assert os.path.getsize(own.name) == 0
        events = json.loads(Path(trace.path).read_text())["traceEvents"]
        assert sum(event.get("cat") == "kernel" for event in events) == 2


def _descriptors():
    listed = os.listdir("/proc/self/fd")
    return {int(number) for number in listed if os.path.lexists(f"/proc/self/fd/{number}")}
