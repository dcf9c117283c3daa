"""What `check` says of each sample, against what the driver itself does with the same bytes."""

import ctypes

import pyoffload
from checks.common import KIT, no_nvidia_gpu, result


def results():
    with pyoffload.Runtime() as runtime:
        models = {d.arch: d.properties for d in runtime.devices if d.rtl == "cuda"}
    if not models:
        yield no_nvidia_gpu()
    for arch, properties in models.items():
        cu, spec = _driver_on(properties["ordinal"]), f"{arch}:cuda={properties['cuda']}"
        for sample in sorted((KIT / "kernels").glob("cuda*")):
            (checked,) = pyoffload.check(sample, devices=spec).results
            name, chosen = f"{sample.name} on {spec}", [image.kind for image in checked.chosen]
            if "lto-ir" in chosen:
                yield result(name, "skipped", "LTO IR needs a linker, and not only the driver")
                continue
            module = ctypes.c_void_p()
            status = cu.cuModuleLoadData(ctypes.byref(module), sample.read_bytes())
            if not status:
                cu.cuModuleUnload(module)
            agree = (checked.verdict == "all") == (status == 0)
            detail = f"the verdict is {checked.verdict}, and the driver returns {status}"
            yield result(name, "passed" if agree else "failed", detail)


def _driver_on(ordinal):
    cu, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    if status := (
        cu.cuDeviceGet(ctypes.byref(device), ordinal)
        or cu.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        or cu.cuCtxSetCurrent(context)
    ):
        raise OSError(f"cannot open GPU {ordinal}: CUDA error {status}")
    return cu
