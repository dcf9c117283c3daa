"""One binary, on the GPUs of several vendors at once."""

import json
import os
import re
import shutil
from pathlib import Path

import pyoffload
from tests.cuda import software_driver as nvidia_driver
from tests.hip import software_driver as amd_driver
from tests.level_zero import software_driver as level_zero_driver
from tests.openmp.running import run
from tests.support import amd
from tests.support.manual import blocks
from tests.support.processes import python, quiet_output
from tests.support.tools import ROOT

SAXPY = ROOT / "examples" / "saxpy"


def machine(*others, folder):
    """An sm_86, an sm_75 and a gfx1100. Each driver records what it executes."""
    parts = [
        nvidia_driver.environment(gpus="sm_86,sm_75", trace=folder / "nvidia"),
        amd_driver.environment(gpus=1, trace=folder / "amd"),
        *others,
    ]
    variables = {name: value for part in parts for name, value in part.items()}
    return variables | {"LD_LIBRARY_PATH": os.pathsep.join(p["LD_LIBRARY_PATH"] for p in parts)}


def executed(trace):
    lines = map(json.loads, trace.read_text().splitlines())
    return [line["kernel"] for line in lines if "kernel" in line]


def general(text):
    """Leave out what differs between machines: addresses, and the file's identity in names."""
    text = re.sub(r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_", "", text)
    return re.sub(r"of \S*relay", "of relay", re.sub(r" source=.*| \.\.\.$", "", text, flags=re.M))


def test_an_openmp_program_runs_on_two_vendors_as_the_manual_shows(tmp_path):
    (example,) = blocks("docs/hip.md", "console")
    compile_, command, *shown, result = example.splitlines()
    _, _, *flags, source, _, _ = compile_.split()
    built = amd.openmp(Path(__file__).with_name("sources") / source, 22, *flags)
    env = machine(folder=tmp_path) | {"OMP_TARGET_OFFLOAD": "mandatory"}
    env["LIBOMPTARGET_DEBUG"] = re.search(r"LIBOMPTARGET_DEBUG=(\S+)", command)[1]
    done = run(shutil.copy(built, tmp_path / "relay"), env=env)

    total = sum(i * i for i in range(1000))
    assert (done.returncode, done.stdout) == (0, f"{result}\n"), done.stderr
    assert result == f"NVIDIA squared, AMD added: {total} (2 devices)"
    (first,), (second,) = executed(tmp_path / "nvidia"), executed(tmp_path / "amd")
    assert (general(first), general(second)) == ("main_l22", "main_l30")
    assert "device 1 (cuda sm_75) passes over sm_80 cubin: " in done.stderr
    said = [line for line in done.stderr.splitlines() if not line.startswith("ptx_cpu --> compil")]
    assert list(map(general, said)) == list(map(general, shown))


def test_a_packed_binary_runs_on_three_vendors_in_one_runtime(tmp_path):
    hsaco = amd.kernels(SAXPY / "saxpy.cl")
    others = (SAXPY / "prebuilt" / name for name in ("saxpy.sm_80.ptx", "saxpy.spv"))
    (binary := tmp_path / "saxpy.offload").write_bytes(pyoffload.pack(hsaco, *others))
    script = """
        import sys
        import numpy as np
        import pyoffload
        from pyoffload.errors import NoImageError

        x, size = np.arange(256, dtype="f"), 1024
        with pyoffload.Runtime() as runtime:
            library, previous = runtime.load(sys.argv[1]), np.zeros_like(x)
            for device in library.devices:  # Each adds 2x to what the one before it left.
                y = device.allocate(size)
                device.copy(y, previous)
                with device.map(to=x):
                    library.kernel("saxpy", device).launch(
                        np.float32(2), x, y, np.int32(x.size), groups=4, group_size=64
                    )
                print(device.rtl, library.images(device)[0], np.frombuffer(y.read(), "f")[100])
                previous = y
            try:
                library.kernel("saxpy", runtime.devices[1])
            except NoImageError as error:
                print(error)
    """
    env = machine(level_zero_driver.environment(), folder=tmp_path)
    output = quiet_output(python(script, binary, env=env)).splitlines()
    assert output[:3] == [
        "cuda sm_80 ptx 200.0",
        "hip gfx1100 hsaco 400.0",
        "level_zero spirv64 spirv 600.0",
    ]
    assert "device 1 (cuda sm_75) took no image" in output[3]
    assert executed(tmp_path / "nvidia") == executed(tmp_path / "amd") == ["saxpy"]
