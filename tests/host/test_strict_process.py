"""A strict device's process: crashes, time limits, output and lifetime."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import pyoffload
from pyoffload.errors import BackendError, KernelError, QueueError
from tests.host.support import output_of
from tests.support.processes import python
from tests.support.sources import line_of

SOURCE = Path(__file__).parent / "kernels" / "faults.c"


@pytest.fixture
def strict():
    return True


@pytest.fixture
def library(runtime, build):
    return runtime.load(build("faults.c"))


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_a_crash_spares_the_other_devices_and_a_reset_recovers(library, capfd):
    first, second = library.devices
    (bystander,) = output_of(library, "process_id", device=second)
    with pytest.raises(KernelError, match=f"aborted at .*faults.c:{line_of(SOURCE, '// assert')}$"):
        output_of(library, "divide", np.int64(0), device=first)
    assert capfd.readouterr().out == "about to fail\n"
    with pytest.raises(BackendError, match=r"because kernel divide failed.*device\.reset\(\)"):
        first.allocate(8)
    assert output_of(library, "process_id", device=second) == [bystander]
    first.reset()
    assert output_of(library, "divide", np.int64(8), device=first) == [125]


def test_a_kernel_that_exits(library):
    with pytest.raises(KernelError, match="exit status 3"):
        library.kernel("leave").launch(np.int32(3))


def test_a_process_that_is_killed(library):
    (process,) = output_of(library, "process_id")
    os.kill(process, signal.SIGKILL)
    with pytest.raises(KernelError, match=r"lost the device's process to a signal \(Killed\)"):
        output_of(library, "process_id")


@pytest.mark.parametrize("groups", [1, 2])
def test_a_stack_overflow_on_any_thread(library, groups):
    with pytest.raises(KernelError, match=r"overflowed its stack at .*faults\.c"):
        library.kernel("recurse").launch(library.devices[0].allocate(1), groups=groups)


def test_a_constructor_that_crashes(runtime, build):
    with pytest.raises(KernelError, match="an image's constructor aborted"):
        runtime.load(build("faults.c", "-DBAD_CONSTRUCTOR")).kernel("spin")


def test_the_time_limit(build):
    with pyoffload.Runtime(simulate="host", strict=True, time_limit=0.5) as runtime:
        library = runtime.load(build("faults.c"))
        (process,) = output_of(library, "process_id")
        with pytest.raises(KernelError, match=r"passed its time limit of 0\.5 s .*faults\.c"):
            library.kernel("spin").launch()
        assert not is_running(process)
        runtime.devices[0].reset()
        assert output_of(library, "process_id") != [process]


def test_a_kernel_that_another_takes_down_says_so(library, runtime, build):
    device = library.devices[0]
    buffer = device.allocate(24, "shared")
    flags = np.frombuffer(buffer.view(), np.int64)
    flags[:] = 0
    queue = device.queue()
    runtime.load(build("plain.c")).kernel("handshake").launch(buffer, queue=queue)
    assert eventually(lambda: flags[0])
    with pytest.raises(KernelError, match=r"kernel store failed on [^:]*: it \w+ 0x0 at"):
        library.kernel("store").launch(None, np.int64(0))
    with pytest.raises(QueueError, match="it was stopped when store, on the same device,"):
        queue.synchronize()


def test_ctrl_c_ends_the_kernel_and_is_blamed_later(library):
    spin = library.kernel("spin")
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    timer = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            spin.launch()
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, before)
    with pytest.raises(BackendError, match=r"because Ctrl-C interrupted.*reset"):
        spin.launch()


def test_output_keeps_its_order_on_a_pipe(build):
    script = """
        import ctypes, sys, pyoffload
        say = pyoffload.Runtime(simulate="host", strict=True).load(sys.argv[1]).kernel("say")
        for number in range(3):
            ctypes.CDLL(None).printf(b"host %d\\n", number)
            say.launch(ctypes.c_int(number))
    """
    lines = python(script, build("plain.c")).stdout.splitlines()
    assert lines == [f"{who} {number}" for number in range(3) for who in ("host", "kernel")]


def test_the_process_holds_none_of_the_applications_files(runtime, build):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    output_of(runtime.load(build("faults.c")), "process_id")
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""


def test_the_process_outlives_the_thread_that_started_it_but_not_the_runtime(library, runtime):
    found = []
    thread = threading.Thread(target=lambda: found.extend(output_of(library, "process_id")))
    thread.start()
    thread.join()
    assert output_of(library, "process_id") == found
    runtime.close()
    assert not Path(f"/proc/{found[0]}").exists()


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("forks", [False, True])
def test_a_running_kernel_does_not_outlive_the_application(build, end, forks):
    script = f"""if True:
        import os, signal, sys, pyoffload
        signal.signal(signal.SIGINT, signal.default_int_handler)
        runtime = pyoffload.Runtime(simulate="host", strict=True)
        kernel = runtime.load(sys.argv[1]).kernel("announce_and_spin")
        if {forks} and not os.fork():  # It keeps the sockets open until the test is over.
            os._exit(len(sys.stdin.read()))
        kernel.launch()
    """
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, build("faults.c")], **pipes) as parent:
        process = int(parent.stdout.readline())
        parent.send_signal(end)
        assert parent.wait(20) == -end
        assert eventually(lambda: not is_running(process))


def test_a_forked_child_that_exits_leaves_the_device_alone(build):
    script = """
        import ctypes, os, sys, warnings, pyoffload
        say = pyoffload.Runtime(simulate="host", strict=True).load(sys.argv[1]).kernel("say")
        warnings.simplefilter("error", ResourceWarning)
        if os.fork():
            os.wait()
            say.launch(ctypes.c_int(1))
    """
    done = python(script, build("plain.c"))
    assert (done.stdout, done.stderr) == ("kernel 1\n", "")


def test_an_application_that_ignores_sigchld(library):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(KernelError, match="null pointer"):
            library.kernel("store").launch(None, ctypes.c_long(0))
    finally:
        signal.signal(signal.SIGCHLD, before)
