"""Builds the emulated kernel driver, and gives the variables under which ROCm runs on it."""

import fcntl
import functools
import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import amd, tools

_HERE = Path(__file__).parent
_BUILT = tools.ROOT / "build" / "software-amdgpu"
_FLAGS = "-std=c++20 -O2 -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Wextra -Werror"
_FIRST_GPU_ID = 1000  # As in driver/requests.cpp.

_CPU = {"cpu_cores_count": 2, "simd_count": 0, "max_engine_clk_ccompute": 3000}
# A Radeon RX 7900 XTX, cut down to two compute units.
_GPU = {
    "vendor_id": 0x1002,
    "device_id": 0x744C,
    "gfx_target_version": 110000,
    "fw_version": 2140,
    "sdma_fw_version": 20,
    "capability": 0x2807A280,  # With bit 27, pinned host memory keeps its address.
    "num_xcc": 1,
    "array_count": 1,
    "simd_arrays_per_engine": 1,
    "cu_per_simd_array": 2,
    "simd_per_cu": 2,
    "simd_count": 4,
    "wave_front_size": 32,
    "max_waves_per_simd": 16,
    "max_slots_scratch_cu": 32,
    "lds_size_in_kb": 64,
    "num_cp_queues": 8,
    "num_sdma_engines": 2,
    "num_sdma_queues_per_engine": 6,
    "max_engine_clk_fcompute": 2400,
}


@functools.cache
def library():
    """Return the library to preload."""
    rocm, compiler = amd.rocm(), tools.require("g++")
    tools.require_library("libLLVM.so.22.1")
    files = sorted([*_HERE.glob("driver/*"), *_HERE.glob("interpreter/*")])
    sources = [file for file in files if file.suffix in (".cpp", ".h")]
    recipe = repr([rocm, *(file.read_bytes() for file in (*sources, Path(__file__)))])
    folder = _BUILT / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)

    def compile_(*arguments):
        includes = "-Wno-missing-field-initializers", "-I.", "-idirafter", rocm / "include"
        command = [compiler, *_FLAGS.split(), *includes, *arguments]
        subprocess.run(command, cwd=folder, check=True)

    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (result := folder / "software_amdgpu.so").exists():
            if not (folder / "drm").exists():  # Where linux/kfd_ioctl.h looks for it.
                (folder / "drm").symlink_to(rocm / "include" / "libdrm")
            units = [source for source in sources if source.suffix == ".cpp"]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(functools.partial(compile_, "-c"), units))
            linked = "-shared", f"-L{rocm}/lib", f"-Wl,-rpath,{rocm}/lib,--no-as-needed"
            objects = (f"{unit.stem}.o" for unit in units)
            compile_(*objects, *linked, f"-Wl,-soname,{result.name}", "-o", "partial")
            # For LLVM's plugin, which opens this name and looks only there. Conda's whole folder on
            # the search path would replace other programs' libraries too.
            compile_(*linked, "partial", "-lhsa-runtime64", "-o", "libhsa-runtime64.so")
            (folder / "partial").rename(result)
    return result


def _nodes(count):
    """Yield each node of the topology: its id, its properties, and its lists of parts."""
    gpus = range(1, count + 1)

    def link(origin, target):
        return {"type": 2, "node_from": origin, "node_to": target, "weight": 20, "flags": 1}

    memory = {"heap_type": 0, "size_in_bytes": 16 << 30, "width": 64, "mem_clk_max": 3200}
    yield 0, _CPU, {"mem_banks": [memory], "io_links": [link(0, gpu) for gpu in gpus]}
    for gpu in gpus:
        first = 0x80000000 + 0x1000 * gpu
        place = {"simd_id_base": first, "location_id": gpu << 8, "drm_render_minor": 127 + gpu}
        cache = {"processor_id_low": first, "cache_line_size": 64, "type": 9}
        parts = {
            "mem_banks": [memory | {"heap_type": 2, "size_in_bytes": (7 + gpu) << 30}],
            "io_links": [link(gpu, 0)],
            "caches": [cache | {"level": 1, "size": 32}, cache | {"level": 2, "size": 1024}],
        }
        yield _FIRST_GPU_ID + gpu - 1, _GPU | place, parts


@functools.cache
def _topology(count):
    """Write what the kernel shows in /sys/class/kfd/kfd/topology."""
    root = library().with_name(f"topology-{count}")

    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (
            map("{} {}".format, content, content.values()) if type(content) is dict else [content]
        )
        path.write_text("".join(f"{line}\n" for line in lines))

    with open(root.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "generation_id").exists():
            for number, (gpu_id, properties, parts) in enumerate(_nodes(count)):
                node = root / "nodes" / str(number)
                counts = {f"{kind}_count": len(listed) for kind, listed in parts.items()}
                write(node / "gpu_id", gpu_id)
                write(node / "properties", properties | counts)
                for kind, listed in parts.items():
                    for index, part in enumerate(listed):
                        write(node / kind / str(index) / "properties", part)
            write(root / "system_properties", {"platform_oem": 0, "platform_id": 0})
            write(root / "generation_id", 1)
    return root


def environment(base=os.environ, *, gpus=2, **settings):
    """Return what to add to `base`. `settings` are those of driver/README.md."""

    def before(variable, path):
        return os.pathsep.join(filter(None, [str(path), base.get(variable)]))

    settings |= {"gpus": gpus, "topology": _topology(gpus)}
    return {
        # ROCm needs conda's libstdc++, which is newer than the one that a program would load first.
        "LD_PRELOAD": before("LD_PRELOAD", f"{library()}:{amd.rocm()}/lib/libstdc++.so.6"),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", library().parent),
        "ROCM_PATH": str(amd.rocm()),
        "PYOFFLOAD_KFD_TOPOLOGY": str(settings["topology"]),
        **{f"SOFTWARE_AMDGPU_{key.upper()}": str(value) for key, value in settings.items()},
    }
