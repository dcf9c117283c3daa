"""`pyoffload inspect` on large published libraries, beside each vendor's lister.

The libraries, 1.8 GB in all, are downloaded once into the cache folder. Each row is printed only
if both tools count the same images.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import harness

from pyoffload.rtl import cache_directory

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.tools import TOOLS

CACHE = Path(cache_directory(), "benchmarks")
INSPECT = [sys.executable, "-m", "pyoffload", "inspect"]
# Mapped pages of the library are not heap, so peak RSS would mislead: sample the anonymous part.
WITH_HEAP_SAMPLER = """
import re, sys, threading, time
from pyoffload._cli import main

def heap():
    with open("/proc/self/status") as status:
        return int(re.search(r"RssAnon:\\s+(\\d+)", status.read())[1])

sys.setswitchinterval(0.001)
command = threading.Thread(target=main, args=[["inspect", *sys.argv[1:]]])
command.start()
peak = 0
while command.is_alive():
    peak = max(peak, heap())
    time.sleep(0.001)
print(peak * 1024, file=sys.stderr)
"""


def from_debian(package, folder):
    subprocess.run(["apt-get", "download", package], cwd=folder, check=True, capture_output=True)
    subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), folder], check=True)


def from_pypi(package, folder):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*download, "-d", folder, package], check=True, capture_output=True)
    with zipfile.ZipFile(*folder.glob("*.whl")) as wheel:
        wheel.extractall(folder)


def library(package, fetch):
    kept = CACHE / f"{package}.so"
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            fetch(package, Path(folder))
            max(Path(folder).rglob("*.so*"), key=lambda path: path.lstat().st_size).rename(kept)
    return kept


def output(command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def peak_heap(*arguments):
    command = [sys.executable, "-c", WITH_HEAP_SAMPLER, *arguments]
    done = subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return f"{int(done.stderr) / 1e6:.0f} MB"


def measure(package, fetch, peer, image_line, goal):
    """Print the row for one library and return its path, or say why it was skipped."""
    name = package.partition("==")[0]
    tool = shutil.which(peer[0]) or shutil.which(peer[0], path=TOOLS / "cuda" / "bin")
    if tool is None:
        return harness.row(f"List {name}", f"skipped: needs {peer[0]}")
    try:
        path = library(package, fetch)
    except (OSError, subprocess.CalledProcessError):
        return harness.row(f"List {name}", f"skipped: cannot download {package}")
    ours, theirs = [*INSPECT, path], [tool, *peer[1:], path]
    count = int(re.search(r"(\d+) images", output(ours))[1])
    expected = len(re.findall(image_line, output(theirs), re.MULTILINE))
    if count != expected:
        raise SystemExit(f"{name}: pyoffload lists {count} images, and {peer[0]} {expected}")
    harness.compare(
        f"List {name} ({path.stat().st_size / 1e9:.2f} GB, {count} images)",
        harness.timed(lambda: output(ours)),
        harness.timed(lambda: output(theirs)),
        peer=f"`{' '.join(peer)}`",
        goal=goal,
        rounds=7,
    )
    return path


def main():
    readobj = ["llvm-readobj-22", "--offloading"]
    if rocsparse := measure("librocsparse0", from_debian, readobj, r"^hip\S*-amdgcn", goal=1):
        harness.row("Peak heap of that listing", peak_heap(rocsparse), goal="150 MB")
        harness.row("Peak heap with every kernel's name", peak_heap("--json", rocsparse))
    cuobjdump = ["cuobjdump", "-lelf", "-lptx"]
    measure("nvidia-cusparse-cu12==12.5.10.65", from_pypi, cuobjdump, "^(ELF|PTX) file", goal=1.5)


if __name__ == "__main__":
    main()
