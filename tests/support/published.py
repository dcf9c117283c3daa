"""Published wheels and Debian packages, which are downloaded once into the cache folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

from pyoffload.rtl import cache_directory

CACHE = Path(cache_directory(), "published")
TORCH = "torch==2.14.1"
CUBLAS = "nvidia-cublas==13.11.0.59"
CUFFT = "nvidia-cufft==12.5.0.65"
ROCSPARSE = "librocsparse0"


def download(package):
    """Return the wheel for NAME==VERSION, or the Debian package NAME."""
    folder = CACHE / package
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command = [*pip, "--python-version=3.11"] if "==" in package else ["apt-get", "download"]
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            (partial := Path(scratch, "partial")).mkdir()
            subprocess.run([*command, package], cwd=partial, check=True, capture_output=True)
            partial.rename(folder)
    (path,) = folder.iterdir()
    return path


def unpack(path, folder):
    if path.suffix == ".deb":
        subprocess.run(["dpkg", "-x", path, folder], check=True)
    else:
        subprocess.run([sys.executable, "-m", "zipfile", "-e", path, folder], check=True)
