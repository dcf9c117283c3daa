"""Packs one kernel for four kinds of device, shows who takes which image, and runs it."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pyoffload
import pyoffload_host

HERE = Path(__file__).parent


def build(folder: Path) -> Path:
    """Compile the CPU image, and pack it with the prebuilt GPU images."""
    cpu_image, binary = folder / "saxpy.so", folder / "saxpy.offload"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O3", "-shared", "-fPIC", f"-I{pyoffload_host.include_dir()}"]
    subprocess.run([*compiler, *flags, HERE / "saxpy.c", "-o", cpu_image], check=True)
    pyoffload.pack(cpu_image, *sorted(HERE.glob("prebuilt/*")), output=binary)
    return binary


def run(runtime: pyoffload.Runtime, binary: Path) -> None:
    library = runtime.load(binary)
    for device in library.devices:
        x = np.arange(16384, dtype=np.float32)
        y = np.ones_like(x)
        saxpy = library.kernel("saxpy", device)
        with device.map(to=[x], tofrom=[y]):
            saxpy.launch(np.float32(2), x, y, np.int32(x.size), groups=64, group_size=256)
        if not np.array_equal(y, 2 * x + 1):
            sys.exit(f"{device} computed the wrong numbers: {y}")
        if device.executes == "gpu":
            verb, (image,) = "ran", library.executed(device)
        else:
            verb, (image,) = "took", library.images(device)
        print(f"  {device} {verb} the {image} image; all {y.size} results are right")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        binary = build(Path(folder))
        images = (str(image) for found in pyoffload.inspect(binary) for image in found.images)
        print(f"{binary.name} holds {', '.join(images)}")
        print("This machine:")
        with pyoffload.Runtime() as runtime:
            run(runtime, binary)
        print("A simulated machine (its GPUs choose by vendor rules, then run the CPU image):")
        with pyoffload.Runtime(simulate=["sm_86", "gfx906"]) as runtime:
            run(runtime, binary)
        print("A simulated GPU that executes its own code, on the CPU:")
        with pyoffload.Runtime(simulate="sm_86", execute="gpu") as runtime:
            run(runtime, binary)


if __name__ == "__main__":
    main()
