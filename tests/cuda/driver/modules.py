"""Modules, libraries and launches. Which code fits a GPU is decided here, without cuda_stub."""

import ctypes
import functools
import math
import re
import types

import pyoffload
from pyoffload.errors import FormatError, NoImageError, OffloadError
from pyoffload.rtl import Elf
from tests.cuda.driver import machine
from tests.cuda.driver.calls import export, get, put, require, state, text_at, trace
from tests.cuda.driver.machine import NOT_FOUND, Failure, handles, say
from tests.cuda.driver.memory import Range
from tests.cuda.driver.streams import stream_at

_FATBIN = b"\x50\xed\x55\xba"
_LOG, _LOG_SIZE = 5, 6
_NEWEST_PTX = {11: (7, 8), 12: (8, 8)}
_TEGRA = {32, 53, 62, 72, 87, 88, 101, 110}


def _image_at(address):
    """A load takes no length, so each format must tell its own."""
    require(address)
    start = ctypes.string_at(address, 4)
    if start == _FATBIN:
        return ctypes.string_at(address, sum(get(address + 6, "=HQ")))
    if start != b"\x7fELF":
        return ctypes.string_at(address)
    segments, sections, segment_size, segment_count, size, count = get(address + 32, "=QQ6x4H")
    ends = segments + segment_size * segment_count, sections + size * count
    return ctypes.string_at(address, max(ends))


def _toolkit_of(cubin):
    """Return the major version of the CUDA that built it, which the driver's must reach."""
    if cubin.abi_version < 8:
        return cubin.version // 10
    note = cubin.section(".note.nv.tkinfo")
    found = note and re.search(rb"release (\d+)\.", note.data)
    return int(found[1]) if found else 12  # The first to write this layout.


def _is_for_one_gpu(cubin):
    if cubin.abi_version < 8:
        return cubin.flags & 0x800
    note = cubin.section(".note.nv.tkinfo")
    return cubin.flags & 8 or (note and re.search(rb"-arch sm_\d+a", note.data))


def _rank(data, sm):
    """Return how well code suits a GPU, or raise."""
    if cubin := Elf.of(data):
        built = cubin.flags >> 8 & 0xFF if cubin.abi_version >= 8 else cubin.flags & 0xFF
        require(built // 10 == sm // 10 and built <= sm, machine.NO_BINARY)
        require(built == sm or not _is_for_one_gpu(cubin), machine.NO_BINARY)
        is_mixed = built != sm and {built, sm} & _TEGRA
        require(not is_mixed or (sm // 10 == 8 and state.version >= 13020), machine.NO_BINARY)
        require(_toolkit_of(cubin) <= state.version // 1000, machine.INVALID_IMAGE)
        return 1, built
    found = re.search(rb"\.version (\d+)\.(\d+)\s+(?://.*\s+)*\.target sm_(\d+)([af]?)", data)
    require(found, machine.INVALID_IMAGE)
    newest = _NEWEST_PTX.get(state.version // 1000, (9, state.version % 1000 // 10))
    require((int(found[1]), int(found[2])) <= newest, machine.PTX_TOO_NEW)
    built, family = int(found[3]), int(found[3]) // 10 == sm // 10
    require(
        built <= sm and {b"a": built == sm, b"f": family, b"": True}[found[4]], machine.NO_BINARY
    )
    return 0, built


def _choose(data, sm):
    if not data.startswith(_FATBIN):
        _rank(data, sm)
        return data
    fitting, refusal = [], Failure(machine.NO_BINARY)
    for image in pyoffload.inspect(data)[0].images:
        try:
            if image.kind in ("cubin", "ptx"):
                fitting.append((_rank(bytes(image.data), sm), bytes(image.data)))
        except Failure as failure:
            refusal = failure
    if not fitting:
        raise refusal
    return max(fitting)[1]


@export("cuModuleLoadDataEx")
def load(context, result, image, count: int, options, values):
    module = types.SimpleNamespace(context=context, code=None, functions={}, symbols={})
    try:
        module.code = context.device.load(_choose(_image_at(image), context.gpu.sm))
        module.symbols = {n: s for n, s in module.code.symbols().items() if s.size}
    except NoImageError:
        pass  # A real driver loads machine code. This one says so when a kernel is asked for.
    except OffloadError as error:
        given = (
            dict(zip(get(options, f"{count}i"), get(values, f"{count}Q"), strict=True))
            if count
            else {}
        )
        if _LOG in given:
            text = error.cause.encode()[: (given[_LOG_SIZE] & 0xFFFFFFFF) - 1]
            put(given[_LOG], f"{len(text) + 1}s", text)
        raise Failure(machine.INVALID_PTX) from None
    for name, symbol in module.symbols.items():
        found = Range(symbol.address, symbol.size, context.device, name)
        handles.add("variable", context, found, symbol.address)
    put(result, "P", handles.add("module", context, module))


@export("cuModuleLoadData", "cuLibraryLoadData")
def load_plainly(context, result, image):
    load(context, result, image, 0, 0, 0)


@export("cuModuleUnload", "cuLibraryUnload")
def unload(context, handle):
    context.drain()
    module = handles.remove("module", handle)
    for number in (*module.functions.values(), *(s.address for s in module.symbols.values())):
        del handles.live[number]
    if module.code:
        module.code.close()


@export("cuModuleGetFunction", "cuLibraryGetKernel")
def find_function(_context, result, handle, name):
    module, name = handles.find("module", handle), text_at(name)
    if name not in module.functions:
        if module.code is None:
            say("this cubin holds only machine code, which cannot be executed here")
            raise Failure(machine.NOT_SUPPORTED)
        try:
            kernel = module.code.kernel(name)
        except OffloadError as error:
            say(error)
            bad = isinstance(error, FormatError)
            raise Failure(machine.INVALID_PTX if bad else machine.NOT_SUPPORTED) from None
        require(kernel, NOT_FOUND)
        dynamic = (48 << 10) - kernel.shared_memory
        function = types.SimpleNamespace(context=module.context, kernel=kernel, dynamic=dynamic)
        module.functions[name] = handles.add("function", module.context, function)
    put(result, "P", module.functions[name])


@export("cuModuleGetGlobal", "cuModuleGetGlobal_v2")
def find_variable(_context, address, size, handle, name):
    symbol = handles.find("module", handle).symbols.get(text_at(name))
    require(symbol, NOT_FOUND)
    for result, value in (address, symbol.address), (size, symbol.size):
        if result:
            put(result, "Q", value)


@export("cuFuncGetAttribute")
def attribute(_context, result, which: int, handle):
    function = handles.find("function", handle)
    known = {0: function.kernel.most_threads, 1: function.kernel.shared_memory, 8: function.dynamic}
    put(result, "i", known.get(which, 0))


@export("cuFuncSetAttribute")
def set_attribute(context, handle, which: int, value: int):
    function = handles.find("function", handle)
    require(which == 8 and value + function.kernel.shared_memory <= context.gpu.shared_memory)
    function.dynamic = value


@export("cuFuncGetParamInfo", "cuKernelGetParamInfo")
def parameter(_context, handle, index, offset, size):
    kernel = handles.find("function", handle).kernel
    require(index < len(kernel.parameters))
    put(offset, "Q", kernel.offsets[index])
    put(size, "Q", kernel.parameters[index].size)


def _arguments(kernel, pointers, extra):
    if not kernel.parameters:
        return b""
    require(bool(pointers) != bool(extra))
    if extra:
        buffer_tag, buffer, size_tag, size = get(extra, "4Q")
        require((buffer_tag, size_tag) == (1, 2) and get(size, "Q")[0] >= kernel.parameter_size)
        return ctypes.string_at(buffer, kernel.parameter_size)
    places = get(pointers, f"{len(kernel.parameters)}Q")
    pairs = zip(places, kernel.parameters, strict=True)
    return kernel.pack([get(place, f"{each.size}s")[0] for place, each in pairs])


@export("cuLaunchKernel")
def launch(
    context,
    handle,
    gx: int,
    gy: int,
    gz: int,
    bx: int,
    by: int,
    bz: int,
    shared: int,
    stream,
    pointers,
    extra,
):
    function, grid, block = handles.find("function", handle), (gx, gy, gz), (bx, by, bz)
    kernel = function.kernel
    require(function.context is context, machine.INVALID_HANDLE)
    require(all(grid + block) and gx < 1 << 31 and max(gy, gz) < 1 << 16 and bz <= 64)
    require(math.prod(block) <= kernel.most_threads and shared <= function.dynamic)
    data = _arguments(kernel, pointers, extra)
    trace(
        kernel=kernel.name,
        grid=grid,
        block=block,
        shared=shared,
        no_environment=data[:8] == b"\xff" * 8,
    )
    run = functools.partial(kernel.launch, data, grid, block, shared_memory=shared)
    stream_at(context, stream).submit(run)


@export("cuLaunchKernelEx")
def launch_configured(context, configuration, handle, pointers, extra):
    launch(context, handle, *get(configuration, "7IP"), pointers, extra)
