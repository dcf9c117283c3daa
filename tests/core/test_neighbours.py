"""Forked children, workers of multiprocessing, and plugins that print."""

import json
import sys

import pytest

from tests.support.cli import pyoffload
from tests.support.packages import advertise
from tests.support.processes import execute, python, quiet_output
from tests.support.sources import SHARED, compile_c
from tests.support.tools import SAMPLES

SLOW_TO_LOAD = """
#include <stdlib.h>
#include <unistd.h>
__attribute__((constructor)) static void load(void) {
  const char *pipe = getenv("LOADING");
  if (pipe && write(atoi(pipe), "", 1) == 1) usleep(500000);
  unsetenv("LOADING");
}
void nothing(void) {}
"""


def test_a_fork_waits_for_another_threads_load(tmp_path):
    (tmp_path / "slow.c").write_text(SLOW_TO_LOAD)
    script = """
        import ctypes, os, sys, threading, pyoffload

        def job():
            with pyoffload.Runtime() as runtime:
                runtime.load(sys.argv[1]).kernel("nothing").launch()

        loading, tell = os.pipe()
        os.environ["LOADING"] = str(tell)
        threading.Thread(target=job).start()
        os.read(loading, 1)
        if os.fork() == 0:
            print("loading" if ctypes.CDLL(None).getenv(b"LOADING") else "loaded", flush=True)
            job()
            os._exit(0)
        print(os.wait()[1])
    """
    image = compile_c(tmp_path / "slow.so", *SHARED, tmp_path / "slow.c")
    assert quiet_output(python(script, image, warnings="ignore")) == "loaded\n0\n"


def test_a_child_forked_inside_a_cached_property_can_use_it():
    script = """
        import os, signal, threading
        from pyoffload.rtl import cached_property

        parent, inside, leave = os.getpid(), threading.Event(), threading.Event()

        class Lazy:
            @cached_property
            def value(self):
                if os.getpid() == parent:
                    inside.set(), leave.wait()
                return object()

        threading.Thread(target=lambda: Lazy().value).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(30)
            lazy = Lazy()
            os._exit(lazy.value is not lazy.value)
        leave.set()
        print(os.wait()[1])
    """
    assert quiet_output(python(script, warnings="ignore")) == "0\n"


WORKER = """
import multiprocessing, sys, threading, time, pyoffload
from pyoffload.tools import Tool

class Closing(Tool):
    def close(self):
        print("closed", flush=True)

def submit(queue, pause):
    time.sleep(pause)
    queue.call(time.sleep, 0.2)
    queue.call(lambda: print("ran", flush=True))

def job(late):
    runtime = pyoffload.Runtime()
    runtime.attach(Closing())
    queue = runtime.devices[0].queue()
    threading.Thread(target=submit, args=(queue, 0.2)).start() if late else submit(queue, 0)

if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=job, args=(sys.argv[2:],))
    worker.start()
    worker.join()
    print(worker.exitcode)
"""


@pytest.mark.parametrize("how", ["fork", "forkserver", "spawn", "fork late"])
def test_a_worker_finishes_its_queues_and_closes_its_tools(tmp_path, how):
    (tmp_path / "job.py").write_text(WORKER)
    done = execute(sys.executable, tmp_path / "job.py", *how.split())
    assert quiet_output(done) == "ran\nclosed\n0\n"


NOISY = """
import ctypes, os
from pyoffload import rtl

print("a banner")
os.write(1, b"a raw banner\\n")

@rtl.hookimpl
def pyoffload_rtl():
    return rtl.RtlInfo(api_version=1)

@rtl.hookimpl
def pyoffload_devices():
    ctypes.CDLL(None).puts(b"a driver's banner")

@rtl.hookimpl
def pyoffload_identify_image(image):
    print("a hook's remark")
"""


@pytest.mark.parametrize(
    ("command", "heard"),
    [
        (["check", SAMPLES / "cuda_sm80.cubin", "--device", "A100"], "a raw banner"),
        (["inspect", SAMPLES / "cuda_sm80.cubin"], "a hook's remark"),
        (["devices"], "a driver's banner"),
        (["plugins"], "a banner"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_a_plugin_prints_stays_out_of_the_results(tmp_path, command, heard):
    (tmp_path / "noisy.py").write_text(NOISY)
    advertise(tmp_path, "noisy", {"a_noisy": "noisy"})
    done = pyoffload(*command, "--json", env={"PYTHONPATH": str(tmp_path)})
    assert json.loads(done.stdout)
    assert heard in done.stderr.splitlines()
