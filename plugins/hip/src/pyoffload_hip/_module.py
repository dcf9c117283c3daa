"""A code object on one GPU. The core has already chosen it from its bundle, and unpacked it."""

from __future__ import annotations

from typing import Any

from pyoffload.errors import FormatError, SymbolError, UnavailableError
from pyoffload.rtl import Elf, EntryPoint, Image, KernelAttributes, Module, Symbol, setting
from pyoffload_hip._api import Gpu, address_of, ffi
from pyoffload_hip._ops_bindings import ffi as ops_ffi

CONSTRUCTOR, DESTRUCTOR = "amdgcn.device.init", "amdgcn.device.fini"

_OBJECT = 1
_METADATA = 32
# As MessagePack spells them in the metadata.
_KIND = b"\xa5.kind\xa4"
_USES_DYNAMIC_STACK = b".uses_dynamic_stack\xc3"
_STACK_SIZE = "LIBOMPTARGET_STACK_SIZE"
_OPENMP_STACK = 16 << 10
"""What LLVM's runtime gives each item whose stack the compiler cannot bound. HIP gives 1 KiB."""


class HipModule(Module):
    def __init__(self, gpu: Gpu, image: Image, most_group_memory: int) -> None:
        self._gpu, self._most_group_memory = gpu, most_group_memory
        self._data = ffi.new("char[]", bytes(image.data))  # Aligned. HIP reads it until it unloads.
        elf = Elf(memoryview(ffi.buffer(self._data)))
        # HIP logs an error for a name that is absent, and aborts for a descriptor's.
        objects = {s.name for s in elf.symbols(dynamic=True) if s.type == _OBJECT and s.section}
        self._variables = {name for name in objects if not name.endswith(".kd")}
        self._kernels = {name.removesuffix(".kd") for name in objects - self._variables}
        self._records: list[Any] = []
        for metadata in (note.data for note in elf.notes() if note.type == _METADATA):
            self._take_over_constructors(metadata)
            is_openmp = any(name.startswith("__omp_offloading_") for name in self._kernels)
            if is_openmp and _USES_DYNAMIC_STACK in bytes(metadata):
                self._grow_stacks()
        try:
            self._handle = gpu.get("hipModule_t", "hipModuleLoadData", self._data)
        except FormatError:
            if imports := [s.name for s in elf.symbols(dynamic=True) if s.name and not s.section]:
                raise SymbolError(
                    f"the image needs {', '.join(imports)}, which it does not define",
                    remedy="link them in, since HIP does not link one code object to another",
                ) from None
            raise

    def kernel(self, name: str) -> EntryPoint | None:
        if name not in self._kernels:
            return None
        gpu, lib = self._gpu, self._gpu.lib
        function = gpu.get("hipFunction_t", "hipModuleGetFunction", self._handle, name.encode())
        threads, static = (
            gpu.get("int", "hipFuncGetAttribute", attribute, function)
            for attribute in (
                lib.HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                lib.HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            )
        )
        fields = address_of(function), threads, max(self._most_group_memory - static, 0)
        self._records.append(record := ops_ffi.new("struct kernel *", fields))
        attributes = KernelAttributes(largest_group=threads, static_group_memory=static)
        return EntryPoint(name, "grid", native=address_of(record), attributes=attributes)

    def symbol(self, name: str) -> Symbol | None:
        if name not in self._variables:
            return None
        address, size = ffi.new("hipDeviceptr_t *"), ffi.new("size_t *")
        self._gpu.call("hipModuleGetGlobal", address, size, self._handle, name.encode())
        return Symbol(address_of(address[0]), size[0])

    def names(self) -> set[str]:
        return self._variables

    def close(self) -> None:
        self._gpu.release("hipModuleUnload", "hipModule_t", address_of(self._handle))

    def _take_over_constructors(self, metadata: memoryview) -> None:
        """Make ordinary kernels of the two that construct and destroy, for the core to run.

        HIP runs a kernel of the kind "init" while it loads. A constructor would then find no device
        number, since the core can write the device environment only afterwards.
        """
        for kernel, kind in (CONSTRUCTOR, b"init"), (DESTRUCTOR, b"fini"):
            if kernel in self._kernels:
                metadata[:] = bytes(metadata).replace(_KIND + kind, _KIND + b"none")

    def _grow_stacks(self) -> None:
        limit = self._gpu.lib.hipLimitStackSize
        size = setting(_STACK_SIZE, _byte_count, _OPENMP_STACK, expected="a number of bytes")
        if self._gpu.get("size_t", "hipDeviceGetLimit", limit) >= size:
            return
        too_large = (self._gpu.lib.hipErrorInvalidValue,)
        if not self._gpu.call("hipDeviceSetLimit", limit, size, allow=too_large):
            raise UnavailableError(
                f"HIP cannot give each item a stack of {size} bytes",
                remedy=f"set {_STACK_SIZE} to fewer",
            )


def _byte_count(text: str) -> int:
    if not 0 < int(text) < 1 << 63:
        raise ValueError(text)
    return int(text)
