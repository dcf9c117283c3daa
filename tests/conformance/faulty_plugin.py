"""The fake RTL with one fault, which FAULT names. Each function here plants one."""

import atexit
import contextlib
import ctypes
import dataclasses
import os
import resource
import sys
import threading
import time

from pyoffload.errors import BackendError, UnavailableError
from pyoffload.rtl import (
    DeviceInfo,
    EntryPoint,
    Feature,
    Launch,
    NativeOps,
    RtlInfo,
    Verdict,
    hookimpl,
)
from tests.support import fake_driver
from tests.support.fake_driver import FakeModule, FakeQueue, NativeBackend


class Hooks:
    pyoffload_rtl = staticmethod(fake_driver.pyoffload_rtl)
    pyoffload_identify_image = staticmethod(fake_driver.pyoffload_identify_image)
    pyoffload_check_image = staticmethod(fake_driver.pyoffload_check_image)

    @hookimpl
    def pyoffload_devices(self):
        return [DeviceInfo(arch="native", open=NativeBackend)] * 2


def answer(hook, function):
    setattr(Hooks, hook, staticmethod(hookimpl(function)))


def wrap(owner, name):
    """Replace a method by a function that takes the original, bound, and then the arguments."""
    original = getattr(owner, name)

    def install(replacement):
        def method(self, *arguments):
            return replacement(original.__get__(self), *arguments)

        setattr(owner, name, method)

    return install


def throw(error):
    raise error


def none():
    pass


def raises_on_import():
    raise ImportError("no module named vendor_sdk")


def wrong_api_version():
    answer("pyoffload_rtl", lambda: RtlInfo(api_version=99))


def forgets_to_mark_a_hook():
    Hooks.pyoffload_known_specs = lambda self: ["native"]


def no_driver():
    answer("pyoffload_devices", lambda: throw(UnavailableError("no driver", remedy="install it")))


def no_driver_and_no_remedy():
    answer("pyoffload_devices", lambda: throw(UnavailableError("no driver")))


def discovery_raises():
    answer("pyoffload_devices", lambda: throw(OSError("the driver is confused")))


def device_does_not_open():
    wrap(NativeBackend, "__init__")(lambda *_: throw(BackendError("the device is on fire")))


def claims_every_spec():
    answer("pyoffload_parse_spec", lambda spec: DeviceInfo(arch=spec))


def accepts_every_image():
    answer("pyoffload_check_image", lambda: Verdict.accept("why not"))


def verdicts_raise():
    answer("pyoffload_check_image", lambda: throw(OSError("no table")))


def claims_any_bytes():
    answer("pyoffload_identify_image", lambda image: image.replace(vendor="fake", kind="python"))


def trips_over_a_short_image():
    def identify(image):
        return fake_driver.pyoffload_identify_image(image) if image.data[40] else None

    answer("pyoffload_identify_image", identify)


def misaligned_memory():
    wrap(NativeBackend, "allocate")(lambda allocate, size, kind: allocate(size + 4, kind) + 4)


def short_copies():
    wrap(NativeBackend, "copy")(lambda copy, to, at, size, *rest: copy(to, at, size & ~3, *rest))


def short_fills():
    wrap(NativeBackend, "fill")(lambda fill, to, unit, _, queue: fill(to, unit, len(unit), queue))


def peer_copies_do_nothing():
    wrap(NativeBackend, "copy_peer")(lambda *_: True)


def prepared_copies_do_nothing():
    idle = NativeBackend.idle = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
    native = NativeOps(copy=ctypes.cast(idle, ctypes.c_void_p).value)
    wrap(NativeBackend, "native_ops")(lambda *_: native)


def declares_what_it_lacks():
    NativeBackend.features |= Feature.UNIFIED_MEMORY


def copies_nothing_back():
    @wrap(NativeBackend, "copy")
    def _(copy, target, source, size, direction, queue):
        if direction != "to_host":
            copy(target, source, size, direction, queue)


def cuts_scalars_to_32_bits():
    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        pairs = zip(given.types, given.values, strict=True)
        values = [ctypes.c_int32(value).value if code == "q" else value for code, value in pairs]
        launch(kernel, Launch(given.types, values, given.groups, given.group_size), queue)


def ignores_the_third_dimension():
    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        groups = (*given.groups[:2], 1)
        launch(kernel, Launch(given.types, given.values, groups, given.group_size), queue)


def alter_launches(change):
    """`change` takes a launch, and returns the fields to replace."""

    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        launch(kernel, dataclasses.replace(given, **change(given)), queue)


def alter_values(change):
    """`change` takes an argument's place, type and value."""
    alter_launches(
        lambda given: {"values": list(map(change, range(99), given.types, given.values))}
    )


def zeroes_doubles():
    alter_values(lambda _, code, value: 0 if code == "d" else value)


def zeroes_halves():
    alter_values(lambda _, code, value: 0 if code == "e" else value)


def drops_arguments_after_the_sixth():
    alter_values(lambda index, _, value: value if index < 6 else 0)


def cuts_structs_to_16_bytes():
    alter_values(lambda _, code, value: value[:16].ljust(24, b"\0") if code == "s" else value)


def caps_groups():
    alter_launches(lambda given: {"groups": tuple(min(n, 65535) for n in given.groups)})


def drops_group_memory():
    alter_launches(lambda _: {"group_memory": 0})


def runs_no_group_for_a_count_of_zero():
    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        if given.groups[0]:
            launch(kernel, given, queue)


def takes_regions_for_grid_kernels():
    wrap(FakeModule, "kernel")(lambda kernel, name: EntryPoint(kernel(name).handle, "grid"))


def native_launches_do_nothing():
    idle = NativeBackend.idle = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
    native = NativeOps(launch=ctypes.cast(idle, ctypes.c_void_p).value)
    wrap(NativeBackend, "native_ops")(lambda *_: native)
    wrap(FakeModule, "kernel")(lambda kernel, name: dataclasses.replace(kernel(name), native=1))


def native_waits_do_nothing():
    idle = NativeBackend.idle = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
    native = NativeOps(wait=ctypes.cast(idle, ctypes.c_void_p).value)
    wrap(NativeBackend, "native_ops")(lambda *_: native)


def cuts_sizes_to_31_bits():
    wrap(NativeBackend, "copy")(lambda copy, to, at, size, *rest: copy(to, at, size % 2**31, *rest))


def constructs_twice():
    @wrap(NativeBackend, "load")
    def _(load, image):
        module = load(image)
        module.kernel("construct").handle[1]()
        return module


def accepts_every_architecture():
    def identify(image):
        found = fake_driver.pyoffload_identify_image(image)
        return found and found.replace(arch="native")

    answer("pyoffload_identify_image", identify)


def block_in_copies():
    """As real drivers do. With `queue=None` too, so that no copy can see unfinished work."""
    queues = []
    wrap(NativeBackend, "create_queue")(lambda create: queues.append(create()) or queues[-1])
    join = FakeQueue.synchronize

    @wrap(NativeBackend, "copy")
    def _(copy, *arguments):
        for queue in queues:
            if queue._thread.is_alive():
                join(queue)
        copy(*arguments[:-1], None)


def calls_back_at_once_behind_blocking_copies():
    block_in_copies()
    wrap(FakeQueue, "callback")(lambda _, done: done(None))


def is_always_done_behind_blocking_copies():
    block_in_copies()
    always_says_it_is_done()


def synchronize_swallows_errors():
    @wrap(FakeQueue, "synchronize")
    def _(synchronize):
        with contextlib.suppress(BackendError):
            synchronize()


def queues_hide_errors():
    wrap(FakeQueue, "callback")(lambda callback, done: callback(lambda _error: done(None)))
    wrap(FakeQueue, "test")(lambda _: False)


def queues_leak_a_stream():
    @wrap(NativeBackend, "create_queue")
    def _(create):
        ctypes.CDLL(None).malloc(256)
        return create()


def stamps_with_the_time_of_reading():
    FakeQueue.timestamp = lambda _: time.perf_counter


def wraps_a_stream_of_its_own():
    FakeQueue.handle = property(id)
    NativeBackend.wrap_queue = lambda *_: FakeQueue()


def queues_share_a_handle():
    FakeQueue.handle = 7


def crashes_unlocking_at_exit():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    wrap(NativeBackend, "unlock")(lambda *_: threading.main_thread().is_alive() or os.abort())


def launches_without_waiting():
    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        launch(kernel, given, queue or FakeQueue())


def modules_share_variables():
    modules = []

    @wrap(NativeBackend, "load")
    def _(load, image):
        modules.append(load(image))
        return modules[0]


def copies_jump_the_queue():
    wrap(NativeBackend, "copy")(lambda copy, *arguments: copy(*arguments[:-1], None))


def calls_back_early():
    wrap(FakeQueue, "callback")(lambda _, done: done(None))
    wrap(FakeQueue, "synchronize")(lambda _: None)


def serialize_does_nothing():
    wrap(FakeQueue, "serialize")(lambda *_: None)


def always_says_it_is_done():
    wrap(FakeQueue, "test")(lambda _: True)


def never_calls_back():
    wrap(FakeQueue, "callback")(lambda *_: None)


def untyped_out_of_memory():
    @wrap(NativeBackend, "allocate")
    def _(allocate, size, kind):
        return allocate(size, kind) if size < 1 << 40 else throw(RuntimeError("status -4"))


def finds_any_kernel():
    wrap(FakeModule, "kernel")(lambda kernel, name: kernel(name) or EntryPoint(None, "plain"))


def invents_a_convention():
    wrap(FakeModule, "kernel")(lambda kernel, name: EntryPoint(kernel(name).handle, "simt"))


def shares_arguments_between_threads():
    latest = [None]

    @wrap(NativeBackend, "launch")
    def _(launch, kernel, given, queue):
        latest[0] = given
        time.sleep(1e-4)
        launch(kernel, latest[0], queue)


def never_frees():
    wrap(NativeBackend, "free")(lambda *_: None)


def modules_leak_a_file():
    wrap(NativeBackend, "load")(lambda load, image: (os.dup(0), load(image))[1])


def queues_leak_a_thread():
    wrap(FakeQueue, "close")(lambda _: None)


def a_thread_raises():
    @wrap(NativeBackend, "copy")
    def _(copy, *arguments):
        thread = threading.Thread(target=throw, args=[OSError("lost in a thread")])
        thread.start()
        thread.join()
        copy(*arguments)


def fills_crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    wrap(NativeBackend, "fill")(lambda *_: ctypes.memset(0, 0, 1))


def fills_exit_quietly():
    wrap(NativeBackend, "fill")(lambda *_: os._exit(0))


def hangs_holding_the_interpreter():
    wrap(NativeBackend, "allocate")(lambda *_: ctypes.PyDLL(None).sleep(1000))


def crashes_at_exit():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    atexit.register(os.abort)


def raises_at_exit():
    wrap(NativeBackend, "close")(lambda _: throw(BackendError("cannot close")))


getattr(sys.modules[__name__], os.environ["FAULT"])()
HOOKS = Hooks()
