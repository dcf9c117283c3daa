"""Eight threads mix load, map, launch, queues and close, under failures, Ctrl-C and low memory.

    python -m tests.soak.soak [SECONDS]

They share host, strict and fake devices. The fake driver fails at random and is nearly full. The
main thread is one of the eight, and gets Ctrl-C at random. It then forks, and signals the strict
device. Each round ends by closing the runtimes under the running threads, and by reusing another's
descriptors. A wrong result, an untyped error, a hang, a leak or growth fails it.
"""

import collections
import contextlib
import faulthandler
import gc
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np

import pyoffload
from pyoffload.errors import BackendError, ClosedError, OffloadError, OffloadWarning, QueueError
from pyoffload.rtl import PoolLimits
from tests.core.runtime.kernels import IMAGE
from tests.soak import neighbours
from tests.support import fake_driver
from tests.support.fake_driver import driver
from tests.support.packages import advertise

THREADS = 8
ROUND_SECONDS = 1.5
MOST_GROWTH = 4 << 20
SOURCE = b"void add(int *x, int n, int amount) { while (n--) x[n] += amount; }"
FAILING = ("allocate", "copy", "run copy", "launch", "run launch", "load", "callback", "serialize")

outcomes = collections.Counter()
surprises = []


def work(device, image, shared, generator):
    """Add to an array in one of several ways, and check the result."""
    runtime, common = shared[device]
    values = np.arange(generator.choice([1, 50, 400]), dtype=np.int32)
    expected = values + 3
    count = np.int32(values.size)
    with contextlib.ExitStack() as stack:
        add = stack.enter_context(runtime.load(image)).kernel("add", device)
        stack.enter_context(device.map(to=common))
        way = generator.randrange(3)
        if way == 0:
            with device.map(tofrom=values):
                add.launch(values, count, np.int32(3))
        elif way == 1:
            first, second = (stack.enter_context(device.queue()) for _ in range(2))
            with device.map(tofrom=values, queue=second):
                first.wait(second)
                add.launch(values, count, np.int32(1), queue=first)
                second.wait(first)
                add.launch(values, count, np.int32(2), queue=second)
            second.synchronize()
        else:
            buffer = device.allocate(values.nbytes)  # Left to the garbage collector.
            with device.lock(values), device.queue() as queue:
                buffer.write(values, queue=queue)
                add.launch(buffer, count, np.int32(3), queue=queue)
                device.copy(values, buffer, queue=queue)
                queue.synchronize()
    assert values.tolist() == expected.tolist(), f"wrong result on {device}, way {way}"


def attempt(device, images, shared, generator):
    """Do one piece of work, and say whether the runtime is still open."""
    try:
        work(device, images[device.rtl], shared, generator)
        outcomes["right"] += 1
    except ClosedError:
        outcomes["closed"] += 1
        return False
    except OffloadError as error:
        cause = error.__cause__ if isinstance(error, QueueError) else error
        outcomes[type(cause).__name__] += 1
        if device.rtl != "fake" or not isinstance(cause, BackendError):
            raise
    return True


def keep_working(images, shared, seed):
    generator = random.Random(seed)
    try:
        while attempt(generator.choice(list(shared)), images, shared, generator):
            pass
    except Exception as error:
        surprises.append(error)


def work_under_ctrl_c(images, shared, generator, until):
    # Not on the fake driver, which is Python too and could not keep its own books, nor on
    # the strict device, which Ctrl-C stops.
    devices = [device for device in shared if device.rtl == "host" and not device.strict]
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    while time.monotonic() < until:
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, generator.uniform(1e-5, 0.02))
                attempt(generator.choice(devices), images, shared, generator)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            outcomes["interrupted"] += 1


def one_round(images, seed):
    generator = random.Random(seed)
    driver.reset()
    driver.capacity, driver.pool_limits = 4096, PoolLimits(size=2048)

    def sometimes_fail():
        if generator.random() < 0.02:
            raise BackendError("injected")

    driver.before = dict.fromkeys(FAILING, sometimes_fail)
    runtimes = pyoffload.Runtime(), pyoffload.Runtime(simulate="host", strict=True)
    shared = {d: (runtime, np.arange(8)) for runtime in runtimes for d in runtime.devices}
    threads = [
        threading.Thread(target=keep_working, args=(images, shared, generator.random()))
        for _ in range(THREADS - 1)
    ]
    for thread in threads:
        thread.start()
    try:
        work_under_ctrl_c(images, shared, generator, time.monotonic() + ROUND_SECONDS)
        outcomes["signalled"] += neighbours.signal_the_job(generator)
        for strict in (False, True):
            neighbours.fork_a_child(images["host"], strict)
    finally:
        for runtime in runtimes:
            runtime.close()
        for thread in threads:
            thread.join()
    if surprises:
        raise surprises[0]
    assert not driver.violations, driver.violations
    assert not driver.leaks(), driver.leaks()
    neighbours.reuse_descriptors(images["host"])


def import_what_the_work_needs(images):
    """Ctrl-C inside an import can leave Python's own import lock held, and other threads hung."""
    generator = random.Random(0)
    with pyoffload.Runtime(simulate="host") as runtime:
        (device,) = runtime.devices
        for _ in range(20):
            work(device, images["host"], {device: (runtime, np.arange(8))}, generator)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(seconds):
    # Work that is abandoned half way leaves failures that nobody asks about.
    warnings.filterwarnings("ignore", "never synchronized", OffloadWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        advertise(folder, "fake-driver", fake_driver.ENTRY_POINTS)
        sys.path.append(name)
        os.environ.update(PYOFFLOAD_PLUGINS="fake,host", PYOFFLOAD_HOST_DEVICES="2")
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "add.so"]
        subprocess.run(command, input=SOURCE, check=True)
        images = {"fake": IMAGE, "host": (folder / "add.so").read_bytes()}
        import_what_the_work_needs(images)
        sizes, descriptors, until = [], [], time.monotonic() + seconds
        while len(sizes) < 3 or time.monotonic() < until:
            faulthandler.dump_traceback_later(60, exit=True)
            one_round(images, seed=len(sizes))
            sizes.append(resident_bytes())
            descriptors.append(len(os.listdir("/proc/self/fd")))
    growth = sizes[-1] - sizes[len(sizes) // 2]
    print(f"{len(sizes)} rounds: {dict(outcomes)}; grew {growth >> 10} KiB in the second half")
    assert growth < MOST_GROWTH
    assert len(set(descriptors)) == 1, descriptors
    assert all(
        outcomes[kind] for kind in ("right", "interrupted", "closed", "signalled", "BackendError")
    )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 300)
