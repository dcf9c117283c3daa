"""What `check` says of each sample, against what the driver itself does with the same bytes."""

import ctypes

import pyoffload
from checks.common import KIT, no_gpu, result


def results():
    with pyoffload.Runtime() as runtime:
        models = {d.arch: (d.rtl, d.properties) for d in runtime.devices if d.rtl in LOADERS}
    if not models:
        yield no_gpu("NVIDIA and AMD")
    for arch, (rtl, properties) in models.items():
        release = "cuda" if rtl == "cuda" else "rocm"
        loads, spec = LOADERS[rtl](properties), f"{arch}:{release}={properties[release]}"
        for sample in sorted((KIT / "kernels").glob(f"{rtl}*")):
            (checked,) = pyoffload.check(sample, devices=spec).results
            name, chosen = f"{sample.name} on {spec}", [image.kind for image in checked.chosen]
            if "lto-ir" in chosen:
                yield result(name, "skipped", "LTO IR needs a linker, and not only the driver")
                continue
            status = loads(sample.read_bytes())
            agree = (checked.verdict == "all") == (status == 0)
            detail = f"the verdict is {checked.verdict}, and the driver returns {status}"
            yield result(name, "passed" if agree else "failed", detail)


def _loader(load, unload):
    def status_of(image):
        module = ctypes.c_void_p()
        if not (status := load(ctypes.byref(module), image)):
            unload(module)
        return status

    return status_of


def _hip_loader(properties):
    hip = ctypes.CDLL(f"libamdhip64.so.{properties['rocm'][0]}")  # The runtime has loaded it.
    if status := hip.hipSetDevice(properties["ordinal"]):
        raise OSError(f"cannot open GPU {properties['ordinal']}: HIP error {status}")
    return _loader(hip.hipModuleLoadData, hip.hipModuleUnload)


def _cuda_loader(properties):
    ordinal = properties["ordinal"]
    cu, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    if status := (
        cu.cuDeviceGet(ctypes.byref(device), ordinal)
        or cu.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        or cu.cuCtxSetCurrent(context)
    ):
        raise OSError(f"cannot open GPU {ordinal}: CUDA error {status}")
    return _loader(cu.cuModuleLoadData, cu.cuModuleUnload)


LOADERS = {"cuda": _cuda_loader, "hip": _hip_loader}
