"""A cubin or PTX on one GPU. The core has already chosen it from its fatbin, and unpacked it."""

from __future__ import annotations

import re
from typing import Any

from pyoffload.errors import OffloadError
from pyoffload.rtl import Elf, EntryPoint, Image, KernelAttributes, Module, Symbol
from pyoffload_cuda._driver import Context, address_of, ffi

_LOG_SIZE = 16 << 10
_PTX_VARIABLE = rb"\.global\s+(?:\.\w+\s+(?:\d+\s+)?)+([\w$]+)"


class CudaModule(Module):
    def __init__(self, context: Context, image: Image, most_group_memory: int) -> None:
        self._context, self._image, self._most_group_memory = context, image, most_group_memory
        cu, log = context.cu, ffi.new("char[]", _LOG_SIZE)
        options = [cu.CU_JIT_ERROR_LOG_BUFFER, cu.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        values = ffi.new("void *[]", [log, ffi.cast("void *", _LOG_SIZE)])
        data = ffi.new("char[]", bytes(image.data))  # Aligned, and with the NUL that ends PTX.
        try:
            self._handle = context.get("CUmodule", "cuModuleLoadDataEx", data, 2, options, values)
        except OffloadError as error:
            if text := ffi.string(log).decode(errors="replace").strip():
                error.cause += f":\n{text}"
            raise

    def kernel(self, name: str) -> EntryPoint | None:
        context, found = self._context, ffi.new("CUfunction *")
        if not self._find("cuModuleGetFunction", name, found):
            return None
        threads, static, registers = (
            context.get("int", "cuFuncGetAttribute", attribute, found[0])
            for attribute in (
                context.cu.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                context.cu.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                context.cu.CU_FUNC_ATTRIBUTE_NUM_REGS,
            )
        )
        if self._most_group_memory > 48 << 10:  # A kernel gets more than that only on request.
            limit = context.cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call("cuFuncSetAttribute", found[0], limit, self._most_group_memory - static)
        attributes = KernelAttributes(
            largest_group=threads, static_group_memory=static, registers=registers
        )
        return EntryPoint(name, "grid", native=address_of(found[0]), attributes=attributes)

    def symbol(self, name: str) -> Symbol | None:
        address, size = ffi.new("CUdeviceptr *"), ffi.new("size_t *")
        found = self._find("cuModuleGetGlobal_v2", name, address, size)
        return Symbol(address[0], size[0]) if found else None

    def names(self) -> list[str]:
        if cubin := Elf.of(self._image.data):
            return [symbol.name for symbol in cubin.symbols() if symbol.section]
        return [name.decode() for name in re.findall(_PTX_VARIABLE, self._image.data)]

    def close(self) -> None:
        self._context.release("cuModuleUnload", self._handle)

    def _find(self, function: str, name: str, *results: Any) -> bool:
        context, text = self._context, name.encode(errors="replace")
        absent = context.cu.CUDA_ERROR_NOT_FOUND
        if not text or b"\0" in text:
            return False
        return context.call(function, *results, self._handle, text, allow=absent)
