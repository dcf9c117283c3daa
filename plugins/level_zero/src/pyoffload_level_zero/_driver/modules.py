"""A loaded image: its kernels, its symbols, and its constructors and destructors."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Mapping
from typing import Any

from pyoffload.errors import BackendError, OffloadWarning, SymbolError
from pyoffload.rtl import Backend, Elf, EntryPoint, Image, Module, Symbol, cached_property
from pyoffload_level_zero._driver.api import (
    NotOfferedError,
    address_of,
    check,
    ffi,
    text,
    undone_on_failure,
    ze,
)
from pyoffload_level_zero._driver.building import Builder
from pyoffload_level_zero._driver.constructors import run_table
from pyoffload_level_zero._driver.hardware import Hardware
from pyoffload_level_zero._driver.intel_openmp import ENTRY_TABLE, IntelModule
from pyoffload_level_zero._driver.kernels import OPENMP_PREFIX, Kernel
from pyoffload_level_zero._formats.native import local_parameters

_HIDDEN = 2
# How drivers say that a module has no such symbol.
_MISSES = (
    ze.ZE_RESULT_ERROR_INVALID_ARGUMENT,
    ze.ZE_RESULT_ERROR_INVALID_GLOBAL_NAME,
    ze.ZE_RESULT_ERROR_INVALID_FUNCTION_NAME,
)


class LevelZeroModule(Module):
    def __init__(
        self, backend: Backend, hardware: Hardware, builder: Builder, image: Image
    ) -> None:
        self._backend = backend
        self._hardware = hardware
        self._api = hardware.driver.api
        self._builder = builder
        self._lock = threading.Lock()
        self._kernels: dict[str, Kernel] = {}
        self._intel: IntelModule | None = None
        self._program = builder.build(image)
        self.native_binary = next(iter(self._program.native_binaries), None)
        with undone_on_failure(self._destroy):
            self._module_of = self._find_kernels(image)
            has_regions = any(name.startswith(OPENMP_PREFIX) for name in self._module_of)
            if has_regions and ENTRY_TABLE in self._defined:
                self._intel = IntelModule(backend, hardware, self._exported)
            run_table("init", backend, self, lambda: self._defined)

    def kernel(self, name: str) -> EntryPoint | None:
        if name not in self._module_of:
            return None
        with self._lock:
            if name not in self._kernels:
                self._kernels[name] = self._create_kernel(name)
            return self._kernels[name].entry_point

    def symbol(self, name: str) -> Symbol | None:
        return self._exported(name) or (self._intel.symbol(name) if self._intel else None)

    def describe_program(self, number: int, count: int, functions: Mapping[int, str]) -> None:
        if self._intel:
            self._intel.set_device_number(number, count)
            self._intel.map_functions(functions)

    def close(self) -> None:
        with undone_on_failure(self._destroy):
            run_table("fini", self._backend, self, lambda: self._defined)
        self._destroy()

    def _exported(self, name: str) -> Symbol | None:
        if "\0" in name:
            return None
        size, c_name = ffi.new("size_t *"), name.encode(errors="surrogateescape")
        lacking = None
        for module in self._program.modules:
            try:
                if address := self._look_up("zeModuleGetGlobalPointer", module, c_name, size):
                    return Symbol(address, size[0] or self._defined.get(name, 0))
            except NotOfferedError as error:
                lacking = error
            try:
                if address := self._look_up("zeModuleGetFunctionPointer", module, c_name):
                    return Symbol(address, 0)
            except NotOfferedError as error:
                lacking = lacking or error
        if lacking and name in self._defined:
            raise BackendError(f"this driver cannot give the address of {name}: {lacking}")
        if (source := self._program.source) and name in source.functions:
            raise SymbolError(
                f"the image's SPIR-V exports the function {name}, and its native code lacks it",
                remedy="load the SPIR-V, or run ocloc with -options -library-compilation",
            )
        return None

    def _create_kernel(self, name: str) -> Kernel:
        source, module = self._program.source, self._module_of[name]
        is_region = name.startswith(OPENMP_PREFIX)
        info = self._intel.kernel_info(name) if self._intel and is_region else None
        if source is None:
            local = {n for elf in self._native_files for n in local_parameters(elf, name)}
            return Kernel(self._hardware, module, name, None, local, info)
        declared = source.parameters(name)
        captures = (declared or [])[1:]
        if is_region and not info and captures and source.is_empty(name):
            warnings.warn(
                f"the SPIR-V of {name} does nothing. Clang 22 drops the body of a region when it "
                "optimises for spirv64-intel; build with -Xarch_device -O0",
                OffloadWarning,
                stacklevel=1,
            )
        return Kernel(self._hardware, module, name, declared, (), info)

    def _find_kernels(self, image: Image) -> dict[str, Any]:
        """Return the module of each kernel."""
        modules = self._program.modules
        try:
            return {
                text(name): module
                for module in modules
                for name in self._api.array("zeModuleGetKernelNames", module, of="char *")
            }
        except NotOfferedError:
            if len(modules) > 1:
                raise
            return dict.fromkeys(image.kernels, modules[0])

    @cached_property
    def _native_files(self) -> list[Elf]:
        """The native binaries that are ELF files, which a driver's need not be."""
        return [elf for b in self._program.native_binaries if (elf := Elf.of(memoryview(b)))]

    @cached_property
    def _defined(self) -> dict[str, int]:
        """The size of each symbol, from the native ELF. SPIR-V names those that it leaves out."""
        symbols = (symbol for elf in self._native_files for symbol in elf.symbols())
        sizes = {s.name: s.size for s in symbols if s.section and s.other & 3 != _HIDDEN}
        source = self._program.source
        return dict.fromkeys(sorted(source.exports) if source else (), 0) | sizes

    def _look_up(self, function: str, *arguments: Any) -> int:
        found = ffi.new("void **")
        result = self._api.result(function, *arguments, found)
        if result in _MISSES:
            return 0
        check(function, result)
        return address_of(found[0])

    def _destroy(self) -> None:
        with contextlib.ExitStack() as steps:
            steps.callback(self._builder.unload, self._program)
            if self._intel:
                steps.callback(self._intel.close)
            while self._kernels:
                steps.callback(self._kernels.popitem()[1].close)
