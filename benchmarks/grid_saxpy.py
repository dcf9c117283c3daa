"""A grid kernel beside the same loop under `cc -O3 -fopenmp`, both on the same device memory."""

import ctypes
import os
import subprocess
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

import pyoffload
import pyoffload_host

SOURCE = Path(__file__).with_suffix(".c")
SIZE = 16 << 20
GROUP_SIZE = 256


def build(output: str, flag: str) -> str:
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", flag, SOURCE, "-o", output], check=True)
    return output


def settled(measure: harness.Measurement) -> harness.Measurement:
    """Let the other side's threads stop spinning first."""

    def after_a_pause() -> float:
        time.sleep(0.03)
        return measure()

    return after_a_pause


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, pyoffload.Runtime(simulate="host") as runtime:
        grid = build(os.path.join(folder, "grid.so"), f"-I{pyoffload_host.include_dir()}")
        kernel = runtime.load(grid).kernel("saxpy")
        loop = ctypes.CDLL(build(os.path.join(folder, "loop.so"), "-fopenmp")).saxpy
        loop.argtypes = [ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
        x, y = (kernel.device.allocate(4 * SIZE) for _ in range(2))
        for buffer in (x, y):
            kernel.device.fill(buffer, np.float32(1))

        def launch() -> None:
            kernel.launch(2.0, x, y, SIZE, groups=SIZE // GROUP_SIZE, group_size=GROUP_SIZE)

        launch()
        assert (np.frombuffer(y.read(), np.float32) == 3).all()
        harness.compare(
            "grid saxpy, 16M elements",
            settled(harness.timed(launch, repeat=10)),
            settled(harness.timed(lambda: loop(2.0, x.address, y.address, SIZE), repeat=10)),
            peer="cc -O3 -fopenmp",
            goal=1.1,
        )


if __name__ == "__main__":
    main()
