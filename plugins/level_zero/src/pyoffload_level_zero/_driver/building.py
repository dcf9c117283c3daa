"""Turns an image into the driver's modules: options, the cache, build logs and linking."""

from __future__ import annotations

import contextlib
import re
import threading
from typing import Any

from pyoffload.errors import BackendError, OutOfMemoryError, SymbolError
from pyoffload.rtl import Elf, Image
from pyoffload_level_zero._debug import MODULE
from pyoffload_level_zero._driver.api import check, ffi, structure, text, undone_on_failure, ze
from pyoffload_level_zero._driver.cache import CacheEntry
from pyoffload_level_zero._driver.hardware import Hardware
from pyoffload_level_zero._driver.settings import Settings
from pyoffload_level_zero._driver.wrappers import check_can_link, log_of_failed_build
from pyoffload_level_zero._formats.native import Native, embedded_spirv
from pyoffload_level_zero._formats.spirv import Spirv
from pyoffload_level_zero._gpus import Gpu
from pyoffload_level_zero._rules import can_rebuild, must_rebuild

_LIBRARY = "-library-compilation"
# Without it, the compiler of Intel's driver 22.43 crashes the process, before Xe-HPG, on a library
# function that asks for a work-item's ID or calls printf.
_STATE_BUFFER = "EnableGlobalStateBuffer=1"
# Flags of Intel's host compilers that travel in images, and what the driver calls them.
_SPELLINGS = {
    "-ftarget-compile-fast": "-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'",
    "-foffload-fp32-prec-div": "-ze-fp32-correctly-rounded-divide-sqrt",
    "-foffload-fp32-prec-sqrt": "-ze-fp32-correctly-rounded-divide-sqrt",
}
# It lists a driver's option for each kind of GPU, as in pvc:-ze-opt-large-register-file.
_REGISTER_MODE = "-ftarget-register-alloc-mode="


class Program:
    """The driver's modules for one image. It lives on while a program linked to it does."""

    def __init__(self, source: Spirv | None) -> None:
        self.source = source
        self.modules: list[Any] = []
        self.native_binaries: list[bytes] = []
        self.linked_to: list[Program] = []
        self.users = 1


class Builder:
    """Builds and links the programs of one device."""

    def __init__(self, hardware: Hardware, gpu: Gpu, context: Any, settings: Settings) -> None:
        self._hardware = hardware
        self._api = hardware.driver.api
        self._gpu = gpu
        self._context = context
        self._settings = settings
        self._lock = threading.RLock()
        self._loaded: list[Program] = []

    def build(self, image: Image) -> Program:
        native = image.details if isinstance(image.details, Native) else None
        data = image.data
        program = Program(embedded_spirv(Elf(data)) if native else Spirv(data))
        options = self._options(image, program.source)
        with undone_on_failure(lambda: self._release(program)):
            if native:
                self._load_precompiled(program, native, data, options)
            elif program.source:
                self._compile(program, program.source, options)
            with self._lock:
                self._link(program)
                self._loaded.append(program)
        return program

    def unload(self, program: Program) -> None:
        with self._lock:
            self._loaded.remove(program)
            self._release(program)

    def _release(self, program: Program) -> None:
        with self._lock, contextlib.ExitStack() as steps:
            program.users -= 1
            if not program.users:
                for other in program.linked_to:
                    steps.callback(self._release, other)
                for module in program.modules:
                    steps.callback(self._api.call_if_offered, "zeModuleDestroy", module)

    def _options(self, image: Image, source: Spirv | None) -> str:
        words = ["-cl-std=CL2.0", self._settings.build_options, "-cl-take-global-address"]
        for key in ("compile-opts", "link-opts"):
            words += map(self._spelt, image.labels.get(key, "").split())
        options = " ".join(filter(None, words))
        # Without it, Intel's compiler keeps no symbol for a function.
        is_library = source and (source.functions or (source.exports and not source.kernels))
        if is_library and _LIBRARY not in options.split():
            options += f" {_LIBRARY}"
        if _LIBRARY in options.split() and self._hardware.is_intel and self._gpu.predates_xe_hpg:
            options = _with_compiler_key(options, _STATE_BUFFER)
        return options

    def _spelt(self, option: str) -> str:
        if not option.startswith(_REGISTER_MODE):
            return _SPELLINGS.get(option, option)
        choices = (pair.partition(":") for pair in option.removeprefix(_REGISTER_MODE).split(","))
        return " ".join(mode for arch, _, mode in choices if arch == self._gpu.arch)

    def _load_precompiled(
        self, program: Program, native: Native, data: memoryview, options: str
    ) -> None:
        if program.source and can_rebuild(native, self._gpu):
            if must_rebuild(native, self._gpu) or not self._try_native(
                program, bytes(data), options
            ):
                self._compile(program, program.source, options)
            return
        sections = {section.name: section.data for section in Elf(data).sections}
        for part in [sections[name] for name in native.parts] or [data]:
            self._load_native(program, bytes(part), options)

    def _compile(self, program: Program, source: Spirv, options: str) -> None:
        entry = self._cache_entry(source, options)
        if entry and (binary := entry.read()) and self._try_native(program, binary, options):
            return
        self._create(program, ze.ZE_MODULE_FORMAT_IL_SPIRV, source.data, options)
        if binary := self._native_binary(program.modules[0]):
            program.native_binaries.append(binary)
            if entry:
                entry.write(binary)

    def _native_binary(self, module: Any) -> bytes:
        function, size = "zeModuleGetNativeBinary", ffi.new("size_t *")
        if not self._api.call_if_offered(function, module, size, ffi.NULL) or not size[0]:
            return b""
        binary = ffi.new("uint8_t[]", size[0])
        self._api.call(function, module, size, binary)
        return bytes(ffi.buffer(binary))

    def _try_native(self, program: Program, binary: bytes, options: str) -> bool:
        """Load native code that can be rebuilt. Return False if the driver refuses it."""
        try:
            self._load_native(program, binary, options)
        except BackendError as error:
            if isinstance(error, OutOfMemoryError) or program.modules:  # Not the binary's fault.
                raise
            if MODULE.on:
                MODULE.log(f"rebuilding from SPIR-V, because {error}")
            return False
        return True

    def _cache_entry(self, source: Spirv, options: str) -> CacheEntry | None:
        device, driver = self._hardware, self._hardware.driver
        if not self._settings.cache_size or not driver.has_version:  # It might get another's code.
            return None
        compiler = (device.vendor_id, device.device_id, device.ip_version, device.native_uuid)
        # Not the driver's UUID: Intel's holds the time at which the process started.
        identity = repr((*compiler, driver.version))
        return CacheEntry(source.data, options, identity, self._settings.cache_size)

    def _load_native(self, program: Program, binary: bytes, options: str) -> None:
        self._create(program, ze.ZE_MODULE_FORMAT_NATIVE, memoryview(binary), options)
        program.native_binaries.append(binary)

    def _create(self, program: Program, form: int, code: memoryview, options: str) -> None:
        if MODULE.on:
            action = "loading native code" if form else "compiling SPIR-V"
            MODULE.log(f"{action} of {len(code)} bytes", options=options)
        # Copied, because SPIR-V in a container need not be aligned.
        c_code = ffi.new("uint8_t[]", bytes(code))
        c_options = ffi.new("char[]", options.encode(errors="surrogateescape"))
        description = structure(
            "ze_module_desc_t",
            format=form,
            inputSize=len(code),
            pInputModule=c_code,
            pBuildFlags=c_options,
        )
        device, module, log = self._hardware.handle, ffi.new("void **"), ffi.new("void **")
        result = self._api.result("zeModuleCreate", self._context, device, description, module, log)
        if not result:
            program.modules.append(module[0])
        check("zeModuleCreate", result, self._take_log(log[0], failed=bool(result)))

    def _link(self, program: Program) -> None:
        if not any(map(self._has_imports, program.modules)):
            return
        check_can_link(self._api, self._context)
        others = [other for other in self._loaded if _may_supply(other, program)]
        modules = [module for each in (program, *others) for module in each.modules]
        handle = ffi.new("void **")
        result = self._api.result("zeModuleDynamicLink", len(modules), modules, handle)
        log = self._take_log(handle[0], failed=bool(result))
        if result == ze.ZE_RESULT_ERROR_MODULE_LINK_FAILURE:
            raise SymbolError(
                f"no image loaded on the device exports all that this one imports:\n{log}",
                remedy="load a library that defines them"
                + ", or link with icx's -fopenmp-device-lib=fallback" * ("__devicelib_" in log),
            )
        check("zeModuleDynamicLink", result, log)
        for other in others:
            other.users += 1
        program.linked_to = others

    def _has_imports(self, module: Any) -> bool:
        found = self._api.properties("zeModuleGetProperties", module, "ze_module_properties_t")
        return bool(found.flags & ze.ZE_MODULE_PROPERTY_FLAG_IMPORTS)

    def _take_log(self, log: Any, *, failed: bool) -> str:
        """Return the text of a build or link log if anybody will read it, and destroy the log."""
        if not log:
            return ""
        if failed:
            log = log_of_failed_build(self._api, self._context, log)
        try:
            report = self._read_log(log) if failed or MODULE.on else ""
        finally:
            self._api.call_if_offered("zeModuleBuildLogDestroy", log)
        if MODULE.on:
            for line in report.splitlines():
                MODULE.log(f"build log: {line}", level=2)
        return report

    def _read_log(self, log: Any) -> str:
        try:
            found = self._api.array(
                "zeModuleBuildLogGetString", log, of="char", count_type="size_t"
            )
        except BackendError as error:
            return f"(no log: {error})"
        return text(found).strip()


def _with_compiler_key(options: str, key: str) -> str:
    """Add `key` to the first -igc_opts, because that compiler reads no second one."""
    merged, found = re.subn(r"-igc_opts\s+'", rf"\g<0>{key},", options, count=1)
    return merged if found else f"{options} -igc_opts '{key}'"


def _may_supply(exporter: Program, importer: Program) -> bool:
    if exporter.source and importer.source:
        return bool(exporter.source.exports & importer.source.imports)
    return True
