"""Opens a library that offloads, and wraps its functions so that offload errors are raised."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pyoffload._api.ending import at_exit
from pyoffload._api.host_arrays import host_item
from pyoffload._device.resource import InFlight, Resource, call_all
from pyoffload._forks import delaying_forks
from pyoffload._native.abis import SONAMES, abi_of
from pyoffload._native.executables import needed_libraries
from pyoffload._native.ffi import ffi
from pyoffload._native.loader import NativeLibrary
from pyoffload._native.standin import load_libomptarget, load_standin
from pyoffload.errors import (
    ArgumentError,
    FormatError,
    OffloadError,
    OffloadWarning,
    SymbolError,
    UnavailableError,
)
from pyoffload.openmp import _process
from pyoffload.openmp._abi import standin
from pyoffload.openmp._calls import Call
from pyoffload.openmp._registrations import refuse_llvm_runtime

if TYPE_CHECKING:
    from pyoffload._api.device import Device
    from pyoffload._api.runtime import Runtime
    from pyoffload.openmp._session import Session

_INTEGER_CODES = tuple("bhilqBHILQ")

_open_handles: dict[_Handle, None] = {}


def load(path: str | os.PathLike[str], runtime: Runtime | None = None) -> SharedLibrary:
    """Load a shared library built with -fopenmp-targets. A bare name is searched for, as by dlopen.

    One Runtime serves all such libraries of a process: `runtime`, else the one that they already
    use, else a new one. It cannot be closed while any of them is loaded.
    """
    path = os.fspath(path)
    _check_abi(path)
    refuse_llvm_runtime()
    _prepare_process()
    session = _process.session(runtime)
    handle = _Handle(path, session)
    try:
        with delaying_forks(), Call(session):
            handle.open()
            session.synchronize()
        if not _libc("dlsym")(handle.address, b"__tgt_register_lib"):
            message = f"{path} registered no device image; build it with clang's -fopenmp-targets"
            warnings.warn(message, OffloadWarning, stacklevel=2)
    except BaseException:
        handle.close()
        raise
    return SharedLibrary(handle)


class SharedLibrary:
    """Get one from `load`. Its C functions are attributes, or items, as with `ctypes.CDLL`.

    They take `argtypes` and `restype`. Without `argtypes`, an array passes its address, a NumPy
    scalar its own type, and a float a double. A function raises the first offload error of its
    call when it returns; its outputs are then undefined.
    """

    def __init__(self, handle: _Handle) -> None:
        self._handle = handle
        self._functions: dict[str, Any] = {}

    @property
    def runtime(self) -> Runtime:
        return self._handle.session.runtime

    @property
    def devices(self) -> tuple[Device, ...]:
        """The process's devices, by their OpenMP numbers."""
        return tuple(self._handle.session.devices)

    @property
    def device(self) -> Device:
        """The device that this thread's target constructs use when they name none."""
        session, number = self._handle.session, standin().pyoffload_default_device()
        if not session.devices:
            raise session.refusal()
        device: Device = session.context(number).device
        return device

    def close(self) -> None:
        """Unload the library, once the calls that are under way have returned."""
        self._handle.close(wait=False)

    def __getitem__(self, name: str) -> Any:
        self._handle.check()
        if name not in self._functions:
            try:
                function = _Function((name, self._handle.library))
            except AttributeError:
                raise SymbolError(
                    f"{self._handle.path} has no function {name}",
                    remedy='check that it is exported, and extern "C" in C++',
                ) from None
            function.handle = self._handle
            self._functions[name] = function
        return self._functions[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except SymbolError as error:
            raise AttributeError(str(error)) from None

    def __enter__(self) -> SharedLibrary:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<SharedLibrary {self._handle.path}>"


class _Handle(Resource):
    def __init__(self, path: str, session: Session) -> None:
        super().__init__()
        self.path = path
        self.session = session
        self.address = 0
        self.library: Any = None

    def __str__(self) -> str:
        return f"the library {self.path}"

    def open(self) -> None:
        dlopen, dlerror = _libc("dlopen"), _libc("dlerror")
        # Not through ctypes, which holds the GIL while the library's constructors offload.
        self.address = dlopen(os.fsencode(self.path), os.RTLD_NOW)
        if not self.address:
            raise _load_error(self.path, os.fsdecode(ffi.string(dlerror())))
        self.library = ctypes.CDLL(self.path, handle=self.address)
        _open_handles[self] = None

    def _release(self) -> None:
        _open_handles.pop(self, None)
        if self.address:
            with Call(self.session):
                standin().pyoffload_finish_queued()
                with delaying_forks():
                    _libc("dlclose")(self.address)
                self.session.synchronize()


class _Function(ctypes._CFuncPtr):  # type: ignore[name-defined,misc]
    _flags_ = ctypes._FUNCFLAG_CDECL  # type: ignore[attr-defined]
    _restype_ = ctypes.c_int
    handle: _Handle

    def __call__(self, *arguments: Any) -> Any:
        self.handle.check()
        declared = len(self.argtypes or ())
        for index, (kind, value) in enumerate(zip(self.argtypes or (), arguments, strict=False)):
            _check_range(kind, value, index)
        extra = (_c_argument(a, i) for i, a in enumerate(arguments[declared:], declared))
        return InFlight([self.handle]).run(self._call, (*arguments[:declared], *extra))

    def _call(self, arguments: tuple[Any, ...]) -> Any:
        with Call(self.handle.session):
            return super().__call__(*arguments)


def _check_range(kind: Any, value: Any, index: int) -> None:
    """ctypes would keep the low bits of an integer that is too large, and say nothing."""
    code = getattr(kind, "_type_", None)
    if code in _INTEGER_CODES and isinstance(value, Integral) and kind(int(value)).value != value:
        raise ArgumentError(
            f"argument {index + 1} is {value}, which does not fit in a {kind.__name__}",
            remedy="pass a number in that type's range",
        )


def _c_argument(value: Any, index: int) -> Any:
    if isinstance(value, float):
        return ctypes.c_double(value)
    if type(value).__module__ == "numpy" and not hasattr(value, "__len__"):
        from numpy.ctypeslib import as_ctypes_type

        return as_ctypes_type(value.dtype)(value.item())
    if isinstance(value, int) and not -(1 << 31) <= value < 1 << 31:
        _check_range(ctypes.c_int64 if value < 0 else ctypes.c_uint64, value, index)
        return ctypes.c_int64(value)  # ctypes would drop the upper half.
    known_to_ctypes = any(kind.__module__ == "_ctypes" for kind in type(value).__mro__)
    if known_to_ctypes or isinstance(value, bytes):
        return value
    try:
        memoryview(value).release()
    except TypeError:
        return value
    return ctypes.c_void_p(host_item(value, f"argument {index + 1}").begin)


def _check_abi(path: str) -> None:
    """Before the loader brings that version of LLVM's runtime into the process, for good."""
    for soname in ("/" in path and needed_libraries(path)) or ():
        if soname.startswith("libomptarget.so"):
            abi_of(soname)


@functools.cache
def _prepare_process() -> None:
    for soname in SONAMES:
        load_libomptarget(soname)
    # libomp, which may have been loaded long ago, counts devices through the global scope.
    NativeLibrary(load_standin().path, mode=os.RTLD_NOW | os.RTLD_GLOBAL)
    _process.start()
    at_exit(_unload_all)


def _unload_all() -> None:
    """Run the libraries' destructors while there is still a runtime for them to call."""
    call_all(functools.partial(h.close, wait=False) for h in reversed(list(_open_handles)))


_LIBC_SIGNATURES = {
    "dlopen": "intptr_t(*)(char *, int)",
    "dlsym": "intptr_t(*)(intptr_t, char *)",
    "dlerror": "char *(*)(void)",
    "dlclose": "int(*)(intptr_t)",
}


@functools.cache
def _libc(name: str) -> Any:
    return load_standin().function(name, _LIBC_SIGNATURES[name])


def _load_error(path: str, report: str) -> OffloadError:
    absent = re.match(r"(.+): cannot open shared object file", report)
    if not absent or absent[1] == path:
        kind = UnavailableError if "undefined symbol" in report else FormatError
        beside = "/" not in path and os.path.exists(path)
        return kind(f"cannot load {report}", remedy=f"write ./{path}" if beside else "")
    if absent[1].startswith("libomptarget.so"):
        abi_of(absent[1])
    package = " (Debian: apt install libomp5)" if absent[1].startswith("libomp.so") else ""
    return UnavailableError(
        f"{path} needs {absent[1]}, which the loader cannot find",
        remedy=f"install it{package}, or add its folder to LD_LIBRARY_PATH before Python starts",
    )
