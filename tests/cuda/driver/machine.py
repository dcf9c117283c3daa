"""What the software driver keeps: GPUs, contexts, streams, events and the count of handles."""

import collections
import itertools
import os
import sys
import threading
import time
from queue import SimpleQueue

from pyoffload.errors import KernelError
from pyoffload_ptx_cpu import engine

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY, INVALID_PTX, PTX_TOO_NEW = 200, 201, 209, 218, 222
INVALID_HANDLE, NOT_FOUND, NOT_READY, NOT_SUPPORTED = 400, 500, 600, 801
ILLEGAL_ADDRESS, ASSERT, ALREADY_REGISTERED, NOT_REGISTERED = 700, 710, 712, 713
MISALIGNED_ADDRESS, LAUNCH_FAILED = 716, 719


class Failure(Exception):
    """A call's result, if it is not success."""


def setting(name, default):
    return os.environ.get(f"SOFTWARE_CUDA_{name}") or default


def say(text):
    print(f"software libcuda: {text}", file=sys.stderr, flush=True)


class Handles:
    """A handle is never used again, so a stale one is always noticed."""

    def __init__(self):
        self.live, self.violations = {}, []
        self.leaked = collections.Counter()
        """What was still live when its context was destroyed."""
        self._numbers = itertools.count(0x5000_0000_0000, 64)

    def add(self, kind, context, thing, number=None):
        number = number or next(self._numbers)
        self.live[number] = kind, context, thing
        return number

    def find(self, kind, number, status=INVALID_HANDLE):
        found = self.live.get(number)
        if not found or found[0] != kind:
            self.violations.append(f"{number:#x} is no live {kind}")
            raise Failure(status)
        return found[2]

    def remove(self, kind, number, status=INVALID_HANDLE):
        thing = self.find(kind, number, status)
        del self.live[number]
        return thing


handles = Handles()


class Gpu:
    def __init__(self, arch):
        self.sm = int(arch.removeprefix("sm_"))
        self.shared_memory = {75: 64, 80: 163, 90: 227}.get(self.sm, 99) << 10
        self.context, self.references, self.flags = None, 0, 0
        self.handle = 0x4000_0000_0000 + id(self) % (1 << 32)
        """A primary context keeps its handle when it is destroyed and made again."""


class Context:
    def __init__(self, gpu):
        self.gpu, self.error = gpu, 0
        self.device = engine.Device(
            checked=setting("CHECKED", "1") == "1", shared_memory=gpu.shared_memory, workers=4
        )
        self.streams, self.defaults, self.limits = set(), {}, {}

    def default_stream(self, key):
        return self.defaults.get(key) or self.defaults.setdefault(key, Stream(self))

    def drain(self):
        for stream in list(self.streams):
            stream.mark().wait()

    def close(self):
        self.drain()
        for number, (kind, context, _) in list(handles.live.items()):
            if context is self:
                del handles.live[number]
                handles.leaked[kind] += kind not in ("function", "variable")
        self.device.close()


class Mark(threading.Event):
    time = 0.0

    def reach(self):
        self.time = time.perf_counter()
        self.set()


class Stream:
    """Work starts only a while after it is submitted, or once somebody waits for it."""

    DELAY = float(setting("DELAY", "0.002"))

    def __init__(self, context):
        self.context = context
        self._work, self._lock, self._pending = SimpleQueue(), threading.Lock(), 0
        self._wanted = threading.Event()

    @property
    def is_idle(self):
        return not self._pending

    def submit(self, work, even_after_a_fault=False):
        with self._lock:
            self._work.put((work, even_after_a_fault))
            self._pending += 1
            if self._pending == 1:
                self._wanted.clear()
                self.context.streams.add(self)
                threading.Thread(target=self._serve, name="software stream", daemon=True).start()

    def mark(self):
        """Return what is set once the work so far has ended."""
        mark = Mark()
        self.submit(mark, True) if self._pending else mark.reach()
        return mark

    def synchronize(self):
        mark = self.mark()
        self._wanted.set()
        mark.wait()
        if self.context.error:
            raise Failure(self.context.error)

    def _serve(self):
        self._wanted.wait(self.DELAY)
        while True:
            work, always = self._work.get()
            if not isinstance(work, Mark) and (always or not self.context.error):
                self._run(work)
            with self._lock:
                self._pending -= 1
                if isinstance(work, Mark):
                    work.reach()
                if not self._pending:
                    self.context.streams.discard(self)
                    return

    def _run(self, work):
        try:
            work()
        except Exception as error:
            say(error)
            kinds = {engine.AssertionFailure: ASSERT, engine.MisalignedAccess: MISALIGNED_ADDRESS}
            other = ILLEGAL_ADDRESS if hasattr(error, "address") else LAUNCH_FAILED
            self.context.error = self.context.error or kinds.get(type(error), other)
            if not isinstance(error, KernelError):
                handles.violations.append(repr(error))
