"""Start-up, devices and contexts."""

import ctypes
import functools
import itertools
import os
import threading

from tests.cuda.driver import machine
from tests.cuda.driver.calls import export, put, require, state
from tests.cuda.driver.machine import INVALID_DEVICE, NO_DEVICE, Context, Gpu, setting

_ATTRIBUTES = {1: 1024, 2: 1024, 3: 1024, 4: 64, 5: (1 << 31) - 1, 6: 65535, 7: 65535, 8: 48 << 10}
_ATTRIBUTES |= {10: 32, 16: 4, 39: 2048, 41: 1, 83: 1, 89: 1}
_retaining = threading.Lock()


def gpu_at(number):
    require(number < len(state.gpus), INVALID_DEVICE)
    return state.gpus[number]


@export("cuInit", needs="nothing")
def initialize(flags: int):
    require(flags == 0)
    gpus = setting("GPUS", "sm_80,sm_80,sm_90").split(",")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        numbers = list(map(str, range(len(gpus))))  # The list ends at the first bad entry.
        gpus = [gpus[int(n)] for n in itertools.takewhile(numbers.__contains__, visible.split(","))]
    require(gpus and gpus != ["none"], NO_DEVICE)
    state.process = os.getpid()
    state.gpus = state.gpus or list(map(Gpu, gpus))


@export("cuDriverGetVersion", needs="nothing")
def version(result):
    put(result, "i", state.version)


@functools.cache
def _error_name(status):
    names = [name for name, value in vars(machine).items() if name.isupper() and value == status]
    return ctypes.create_string_buffer(f"CUDA_ERROR_{[*names, 'UNKNOWN'][0]}".encode())


@export("cuGetErrorName", "cuGetErrorString", needs="nothing")
def error_name(status: int, result):
    put(result, "P", ctypes.addressof(_error_name(status)))


@export("cuDeviceGetCount", needs="init")
def count(result):
    put(result, "i", len(state.gpus))


@export("cuDeviceGet", needs="init")
def device(result, ordinal: int):
    put(result, "i", state.gpus.index(gpu_at(ordinal)))


@export("cuDeviceGetName", needs="init")
def name(result, size: int, number: int):
    text = f"Software sm_{gpu_at(number).sm} (not a GPU)".encode()[: size - 1]
    put(result, f"{len(text) + 1}s", text)


@export("cuDeviceGetUuid", "cuDeviceGetUuid_v2", needs="init")
def uuid(result, number: int):
    put(result, "QQ", gpu_at(number).sm, number)


@export("cuDeviceTotalMem_v2", needs="init")
def total_memory(result, number: int):
    gpu_at(number)
    put(result, "Q", os.sysconf("SC_PHYS_PAGES") // 2 * os.sysconf("SC_PAGESIZE"))


@export("cuMemGetInfo_v2")
def memory_info(_context, free, total):
    total_memory(free, 0), total_memory(total, 0)


@export("cuDeviceGetAttribute", needs="init")
def attribute(result, which: int, number: int):
    gpu = gpu_at(number)
    own = {75: gpu.sm // 10, 76: gpu.sm % 10, 97: gpu.shared_memory}
    own[88] = int(setting("CHECKED", "1") == "0")  # Unchecked kernels can use any host address.
    put(result, "i", (_ATTRIBUTES | own).get(which, 0))


@export("cuDeviceCanAccessPeer", needs="init")
def can_access_peer(result):
    put(result, "i", 0)


@export("cuDevicePrimaryCtxRetain", needs="init")
def retain(result, number: int):
    gpu = gpu_at(number)
    with _retaining:
        gpu.context = gpu.context or Context(gpu)
        gpu.references += 1
    put(result, "P", gpu.handle)


@export("cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxRelease_v2", needs="init")
def release(number: int):
    gpu = gpu_at(number)
    with _retaining:
        require(gpu.references, machine.INVALID_CONTEXT)
        gpu.references -= 1
        if not gpu.references:
            gpu.context.close()
            gpu.context = None


@export("cuDevicePrimaryCtxGetState", needs="init")
def context_state(number: int, flags, active):
    put(flags, "I", gpu_at(number).flags)
    put(active, "i", bool(gpu_at(number).context))


@export("cuDevicePrimaryCtxSetFlags", "cuDevicePrimaryCtxSetFlags_v2", needs="init")
def set_flags(number: int, flags: int):
    gpu_at(number).flags = flags


@export("cuCtxGetDevice", "cuCtxGetDevice_v2")
def context_device(context, result):
    put(result, "i", state.gpus.index(context.gpu))


@export("cuCtxGetLimit")
def limit(context, result, which: int):
    put(result, "Q", context.limits.get(which, 1024 if which == 0 else 8 << 20))


@export("cuCtxSetLimit")
def set_limit(context, which: int, size):
    """It is only noted. A thread's stack is at most 512 KiB."""
    require(which != 0 or size <= 512 << 10)
    context.limits[which] = size


@export("cuCtxSynchronize", "cuCtxSynchronize_v2")
def synchronize(context):
    context.drain()
    require(not context.error, context.error)
