"""The RTL "fake": a backend over a pretend driver that can be watched, starved and made to fail.

Its devices are "bare", with only the required methods, and "native", with every optional one and
really asynchronous queues. An image is Python source that starts with MAGIC: its functions are
kernels, its bytearrays are variables, and `array(address, count, code)` reaches device memory.

A wrong use of the driver, such as touching freed memory, is recorded in `driver.violations`.
"""

import collections
import ctypes
import functools
import inspect
import queue as queues
import threading

from pyoffload.errors import BackendError, OutOfMemoryError
from pyoffload.rtl import (
    Backend,
    DeviceInfo,
    EntryPoint,
    Feature,
    Module,
    NativeQueue,
    PoolLimits,
    RtlInfo,
    Symbol,
    Verdict,
    hookimpl,
    memory_at,
)

ENTRY_POINTS = {"fake": __name__}
MAGIC = b"#!fake\n"


class Driver:
    def __init__(self):
        self.reset()

    def reset(self):
        self.capacity = 1 << 40
        self.pool_limits = PoolLimits()
        self.calls = collections.Counter()
        self.live = collections.Counter()
        self.memory = {}
        self.violations = []
        self.before = {}
        """By call name: a function that runs first, to block or to raise."""
        self.lock = threading.RLock()

    def fail(self, name, *, after=0):
        """Make one call of `name` fail. "run copy" and "run launch" fail inside a queue."""
        remaining = iter(range(after, -1, -1))

        def maybe_fail():
            if next(remaining, None) == 0:
                raise BackendError(f"injected failure of {name}")

        self.before[name] = maybe_fail

    def call(self, name):
        with self.lock:
            self.calls[name] += 1
        if threading.current_thread().name == "fake queue" and not name.startswith("run "):
            self.violations.append(f"{name} was called from a driver callback")
        if hook := self.before.get(name):
            hook()

    def count(self, kind, change):
        with self.lock:
            self.live[kind] += change

    def check(self, address, size):
        with self.lock:
            for begin, block in self.memory.items():
                if begin <= address and address + size <= begin + len(block):
                    return
        self.violations.append(f"{size} bytes at {address:#x} are not allocated")
        raise BackendError(self.violations[-1])

    def array(self, address, count, code="i"):
        size = count * memoryview(bytes(8)).cast(code).itemsize
        self.check(address, size)
        return memory_at(address, size).cast(code)

    def leaks(self):
        return +self.live + collections.Counter(memory=len(self.memory))


driver = Driver()


def _address(block):
    return ctypes.addressof(ctypes.c_char.from_buffer(block))


class FakeModule(Module):
    def __init__(self, image):
        self._names = {"array": driver.array, "driver": driver}
        try:
            exec(bytes(image.data), self._names)
        except (SyntaxError, ValueError) as error:
            raise BackendError(f"cannot compile the image: {error}") from None
        self._variables = {
            _address(value): value for value in self._names.values() if type(value) is bytearray
        }
        with driver.lock:
            driver.memory.update(self._variables)
        driver.count("module", 1)

    def kernel(self, name):
        function = self._names.get(name)
        if not inspect.isfunction(function):
            return None
        return EntryPoint(
            (self, function),
            getattr(function, "convention", "plain"),
            getattr(function, "signature", None),
        )

    def symbol(self, name):
        value = self._names.get(name)
        return Symbol(_address(value), len(value)) if type(value) is bytearray else None

    def close(self):
        with driver.lock:
            for address in self._variables:
                del driver.memory[address]
        self._variables = None
        driver.count("module", -1)
        driver.call("unload")


class FakeQueue(NativeQueue):
    """After a failure it skips its work until it is synchronized, as do queues that follow it."""

    def __init__(self):
        self._work = queues.Queue()
        self._error = None
        self._thread = threading.Thread(target=self._serve, name="fake queue", daemon=True)
        self._thread.start()
        driver.count("queue", 1)

    def _serve(self):
        while step := self._work.get():
            step()
            del step
            self._work.task_done()

    def append(self, work):
        def step():
            try:
                if not self._error:
                    work()
            except Exception as error:
                self._error = error

        self._work.put(step)

    def test(self):
        if self._error:
            raise self._error
        return not self._work.unfinished_tasks

    def synchronize(self):
        self._work.join()
        error, self._error = self._error, None
        driver.call("synchronize")
        if error:
            raise error

    def serialize(self, earlier):
        driver.call("serialize")
        outcome = queues.Queue()
        earlier._work.put(lambda: outcome.put(earlier._error))

        def wait():
            if error := outcome.get():
                raise error

        self.append(wait)

    def callback(self, done):
        driver.call("callback")
        self._work.put(lambda: done(self._error))

    def close(self):
        self._work.put(None)
        self._thread.join()
        driver.count("queue", -1)


class BareBackend(Backend):
    features = Feature.VARIABLES

    def __init__(self, options):
        driver.call("open")
        driver.count("backend", 1)

    def allocate(self, size, kind):
        driver.call("allocate")
        with driver.lock:
            if size + sum(map(len, driver.memory.values())) > driver.capacity:
                raise OutOfMemoryError("the fake device is full")
            block = (ctypes.c_longdouble * -(-size // 16))()  # For its alignment.
            driver.memory[ctypes.addressof(block)] = memoryview(block).cast("B")[:size]
        return ctypes.addressof(block)

    def free(self, address, kind):
        with driver.lock:
            if driver.memory.pop(address, None) is None:
                driver.violations.append(f"{address:#x} is freed twice")
        driver.call("free")

    def pool_limits(self, kind):
        return driver.pool_limits

    def copy(self, target, source, size, direction, queue):
        def work():
            if direction != "to_host":
                driver.check(target, size)
            if direction != "to_device":
                driver.check(source, size)
            ctypes.memmove(target, source, size)

        _submit("copy", work, queue)

    def load(self, image):
        driver.call("load")
        return FakeModule(image)

    def launch(self, kernel, launch, queue):
        module, function = kernel.handle

        def work():
            if module._variables is None:
                driver.violations.append("a kernel ran after its module was closed")
            module._names["launch"] = launch
            function(*launch.values)

        _submit("launch", work, queue)

    def close(self):
        driver.count("backend", -1)


class NativeBackend(BareBackend):
    features = ~Feature.UNIFIED_MEMORY

    def fill(self, target, pattern, size, queue):
        if len(pattern) not in (1, 2, 4):
            return False

        def work():
            driver.array(target, size, "B")[:] = pattern * (size // len(pattern))

        _submit("fill", work, queue)
        return True

    def copy_peer(self, target, peer, source, size, queue):
        if not isinstance(peer, NativeBackend):
            return False
        driver.call("copy_peer")
        self.copy(target, source, size, "on_device", queue)
        return True

    def lock(self, address, size):
        driver.call("lock")
        driver.count("lock", 1)

    def unlock(self, address, size):
        driver.call("unlock")
        driver.count("lock", -1)

    def create_queue(self):
        driver.call("create_queue")
        return FakeQueue()


def _submit(name, work, queue):
    def run():
        driver.call(f"run {name}")
        work()

    driver.call(name)
    queue.append(run) if queue else run()


@hookimpl
def pyoffload_rtl():
    return RtlInfo(api_version=1)


@hookimpl
def pyoffload_identify_image(image):
    if bytes(image.data[: len(MAGIC)]) != MAGIC:
        return None
    return image.replace(vendor="fake", kind="python", arch="any")


@hookimpl
def pyoffload_check_image(image):
    return Verdict.accept("it is Python") if image.vendor == "fake" else None


@hookimpl
def pyoffload_devices():
    describe = functools.partial(DeviceInfo, name="Fake device")
    return [
        describe(arch="bare", open=BareBackend),
        describe(arch="native", open=NativeBackend),
        describe(arch="native", open=NativeBackend),
    ]
