"""`pyoffload inspect` and `check` on large published packages, beside the usual tools.

The packages are downloaded once into the cache folder. A listing's row is printed only if both
tools count the same images.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

from pyoffload._binaries.reading import formats_of
from pyoffload._images.files import map_file
from pyoffload._images.limits import Budget
from pyoffload._images.units import read_binary
from pyoffload.rtl._plugins import Plugins

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support import published
from tests.support.tools import TOOLS

PYOFFLOAD = [sys.executable, "-m", "pyoffload"]
# Mapped pages of the library are not heap, so peak RSS would mislead: sample the anonymous part.
WITH_HEAP_SAMPLER = """
import re, sys, threading, time
from pyoffload._cli import main

def heap():
    with open("/proc/self/status") as status:
        return int(re.search(r"RssAnon:\\s+(\\d+)", status.read())[1])

sys.setswitchinterval(0.001)
command = threading.Thread(target=main, args=[sys.argv[1:]])
command.start()
peak = 0
while command.is_alive():
    peak = max(peak, heap())
    time.sleep(0.001)
print(peak * 1024, file=sys.stderr)
"""


def name_of(package):
    return package.partition("==")[0]


def download(package, work):
    """Return the package's file, or say why `work` is skipped."""
    try:
        return published.download(package)
    except (OSError, subprocess.CalledProcessError):
        return harness.row(work, f"skipped: cannot download {package}")


def library(package, work):
    """Return the package's largest library, or say why `work` is skipped."""
    kept = published.CACHE / f"{package}.so"
    if not kept.exists():
        if not (path := download(package, work)):
            return None
        with tempfile.TemporaryDirectory(dir=published.CACHE) as folder:
            published.unpack(path, folder)
            max(Path(folder).rglob("*.so*"), key=lambda path: path.lstat().st_size).rename(kept)
    return kept


def tool(name, work):
    path = shutil.which(name) or shutil.which(name, path=TOOLS / "cuda" / "bin")
    return path or harness.row(work, f"skipped: needs {name}")


def output(command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def peak_heap(*arguments):
    command = [sys.executable, "-c", WITH_HEAP_SAMPLER, *arguments]
    done = subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return f"{int(done.stderr) / 1e6:.0f} MB"


def measure_listing(package, peer, image_line, goal):
    """Print the row for one library and return its path, or say why it was skipped."""
    work = f"List {name_of(package)}"
    if not ((program := tool(peer[0], work)) and (path := library(package, work))):
        return None
    ours, theirs = [*PYOFFLOAD, "inspect", "--verbose", path], [program, *peer[1:], path]
    listed = output(ours)
    count = int(re.search(r"(\d+) images", listed)[1]) - listed.count("in data")
    expected = len(re.findall(image_line, output(theirs), re.MULTILINE))
    if count != expected:
        raise SystemExit(f"{work}: pyoffload lists {count} images, and {peer[0]} {expected}")
    harness.compare(
        f"{work} ({path.stat().st_size / 1e9:.2f} GB, {count} images)",
        harness.timed(lambda: output(ours)),
        harness.timed(lambda: output(theirs)),
        peer=f"`{' '.join(peer)}`",
        goal=goal,
        rounds=7,
    )
    return path


def measure_search(package):
    work = f"Read {name_of(package)}, searching its data"
    if not (path := library(package, work)):
        return
    data, formats = map_file(str(path)), formats_of(Plugins.discover())

    def read(search):
        return read_binary(str(path), data, formats, Budget(len(data)), search_data=search)

    found = len(read(True).images) - len(read(False).images)
    harness.compare(
        f"{work} ({found} images found)",
        harness.timed(lambda: read(True)),
        harness.timed(lambda: read(False)),
        peer="without the search",
        rounds=5,
    )


def measure_check():
    work = "Check the torch wheel on 3 GPUs"
    if not ((unzip := tool("unzip", work)) and (wheel := download(published.TORCH, work))):
        return
    check = "check", wheel, "--device", "A100,H100,RTX 4090"

    def unzipping():
        with tempfile.TemporaryDirectory() as folder:
            return harness.timed(lambda: output([unzip, "-q", wheel, "-d", folder]))()

    harness.compare(
        f"{work} ({wheel.stat().st_size / 1e9:.2f} GB)",
        harness.timed(lambda: output([*PYOFFLOAD, *check])),
        unzipping,
        peer="`unzip`",
        goal=1.5,
        rounds=3,
    )
    harness.row("Peak heap of that check", peak_heap(*check), goal="500 MB")


def main():
    readobj = ["llvm-readobj-22", "--offloading"]
    if rocsparse := measure_listing(published.ROCSPARSE, readobj, r"^hip\S*-amdgcn", goal=0.7):
        harness.row("Peak heap of that listing", peak_heap("inspect", rocsparse), goal="150 MB")
        harness.row("Peak heap with every kernel's name", peak_heap("inspect", "--json", rocsparse))
    cuobjdump = ["cuobjdump", "-lelf", "-lptx"]
    measure_listing("nvidia-cusparse-cu12==12.5.10.65", cuobjdump, "^(ELF|PTX) file", goal=1.5)
    for package in (published.ROCSPARSE, published.TORCH, published.CUBLAS, published.CUFFT):
        measure_search(package)
    measure_check()


if __name__ == "__main__":
    main()
