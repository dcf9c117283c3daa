"""What the parts share."""

import subprocess
import sys
from pathlib import Path

KIT = Path(__file__).resolve().parents[1]


def result(name, status, detail="", **figures):
    """`status` is passed, failed, skipped, unsupported or measured."""
    return {"name": name, "status": status, "detail": detail, **figures}


def command(*arguments, **options):
    words = [sys.executable, "-m", "pyoffload", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, errors="replace", **options)


def first_gpus(runtime):
    """Return the first GPU of each backend, by the backend's name."""
    return {device.rtl: device for device in reversed(runtime.devices) if device.kind == "gpu"}


def no_gpu(vendors):
    return result("all", "skipped", f"this part is for {vendors} GPUs, and there is none")
