"""An image loaded on one device."""

from __future__ import annotations

import contextlib
import re
import struct
from typing import Protocol

from pyoffload.errors import BackendError
from pyoffload.rtl import Convention, Elf, EntryPoint, Image, Module, Parameter, Symbol
from pyoffload_host import _frames
from pyoffload_host._debug import MODULE
from pyoffload_host._frames import Kernel
from pyoffload_host._image_file import ImageFile
from pyoffload_host._symbols import OPENMP_PREFIX, PARAMETERS_SUFFIX, TYPES_SUFFIX

LIBOMPTARGET = "libomptarget.so"
_INTELS_LIBRARIES = ("libm.so.6", "libstdc++.so.6", "libintlc.so.5", "libsvml.so", "libimf.so")
_CLAUSE_CALLS = ("__kmpc_global_thread_num", "__kmpc_push_num_teams", "__kmpc_fork_teams")
_RUN_TEAMS = "pyoffload_run_teams"

_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "signed", "unsigned"}
# A typedef says nothing, and a pointer to char may be meant for anything.
_ELEMENTS = {
    "float": "float32",
    "double": "float64",
    **dict.fromkeys(("short", "short int", "int16_t", "uint16_t"), "int16"),
    **dict.fromkeys(("", "int", "int32_t", "uint32_t"), "int32"),
    **dict.fromkeys(("long", "long int", "long long", "long long int", "size_t"), "int64"),
    **dict.fromkeys(("int64_t", "uint64_t"), "int64"),
}


class LinkError(Exception):
    """What the dynamic linker said when it refused a library."""


class Linker(Protocol):
    """The dynamic linker of the process in which a device's kernels run."""

    def provide_libomptarget(self, soname: str) -> None:
        """Load something of our own under that name, so that LLVM's runtime never is."""

    def provide_globally(self, soname: str) -> int:
        """Like `open`, but for good, and where every image finds its symbols."""

    def provide_teams(self) -> None:
        """Load what `_geometry.redirect` makes an image need."""

    def open(self, path: str, elf: Elf | None = None) -> int:
        """Load a library and return its handle, or raise LinkError. An image comes with `elf`."""

    def find(self, handle: int, name: str) -> int:
        """Return the address of a symbol."""

    def bias(self, handle: int) -> int:
        """Return how far from the addresses in its file an image was loaded."""

    def close(self, handle: int) -> None:
        """Unload a library."""


class HostModule(Module):
    def __init__(self, image: Image, linker: Linker, *, grants_geometry: bool) -> None:
        self._linker = linker
        self.file = ImageFile(image, grants_geometry=grants_geometry)
        self._intels_libomp = 0
        try:
            self._handle = self._open()
        except BaseException as error:
            self.file.close()
            if isinstance(error, LinkError):
                raise _explained(image, str(error).removeprefix(f"{self.file.path}: ")) from None
            raise
        if MODULE.on:
            MODULE.log(f"loaded the {image} image as {self.file.path}")

    def kernel(self, name: str) -> EntryPoint | None:
        exports = self.file.exports
        if name not in exports.functions:
            return None
        types = exports.text(name + TYPES_SUFFIX)
        if types is None:
            kernel = self._plain_kernel(name)
            convention: Convention = "openmp" if name.startswith(OPENMP_PREFIX) else "plain"
            return EntryPoint(kernel, convention, native=kernel.native)
        kernel = Kernel(name, self._address(name), _frames.FOR_GROUPS)
        declarations = _declarations(exports.text(name + PARAMETERS_SUFFIX) or "")
        signature = tuple(map(_parameter, types, declarations))
        return EntryPoint(kernel, "grid", signature, native=kernel.native)

    def array_kernel(self, name: str) -> EntryPoint | None:
        if name not in self.file.exports.functions:
            return None
        kernel = Kernel(name, self._address(name), _frames.WITH_ARRAY)
        return EntryPoint(kernel, "openmp", native=kernel.native)

    def symbol(self, name: str) -> Symbol | None:
        if name == ".dynamic" and (table := self.file.elf.section(name)):
            return Symbol(self._linker.bias(self._handle) + table.address, table.size)
        variable = self.file.exports.variables.get(name)
        if variable is None and name not in self.file.exports.functions:
            return None
        return Symbol(self._address(name), variable.size if variable else 0)

    def close(self) -> None:
        try:
            self._linker.close(self._handle)
        finally:
            self.file.close()

    def _plain_kernel(self, name: str) -> Kernel:
        exports, environment = self.file.exports, f"{name}_kernel_environment"
        # Flang writes a region as for a GPU, where every team runs all of it.
        if _RUN_TEAMS in exports.functions and environment in exports.variables:
            # It drops dist_schedule, which only a program that asks for its team could notice.
            may_spread = "omp_get_team_num" not in exports.imports
            teams = self._address(_RUN_TEAMS), self._address(environment) * may_spread
            return Kernel(name, self._address(name), _frames.IN_TEAMS, teams)
        if self._intels_libomp and name.startswith(OPENMP_PREFIX):
            calls = (self._linker.find(self._intels_libomp, call) for call in _CLAUSE_CALLS)
            return Kernel(name, self._address(name), _frames.AFTER_CLAUSES, calls)
        return Kernel(name, self._address(name), _frames.ONCE)

    def _address(self, name: str) -> int:
        return self._linker.find(self._handle, name)

    def _open(self) -> int:
        needed = self.file.elf.needed
        for soname in needed:
            if soname.startswith(LIBOMPTARGET):
                self._linker.provide_libomptarget(soname)
        if self.file.needs_teams:
            self._linker.provide_teams()
        if _is_intels_openmp(self.file):
            return self._open_intels()
        handle = self._linker.open(self.file.path, self.file.elf)
        for soname in needed:
            if soname.startswith(("libomp.", "libgomp", "libiomp")):
                # Never closed: an OpenMP runtime's threads outlive the image that started them.
                self._linker.open(soname)
        return handle

    def _open_intels(self) -> int:
        """icx links an image to nothing, and counts on the libraries of the program around it."""
        self._linker.provide_libomptarget(LIBOMPTARGET)
        self._intels_libomp = self._linker.provide_globally("libiomp5.so")
        for soname in _INTELS_LIBRARIES:
            try:
                return self._linker.open(self.file.path, self.file.elf)
            except LinkError as error:
                if "undefined symbol" not in str(error):
                    raise
            with contextlib.suppress(LinkError):  # The last attempt names what is missing.
                self._linker.provide_globally(soname)
        return self._linker.open(self.file.path, self.file.elf)


def _is_intels_openmp(file: ImageFile) -> bool:
    comments = (bytes(s.data) for s in file.elf.sections if s.name == ".comment")
    return any(b"Intel(R) oneAPI" in comment for comment in comments) and any(
        name.startswith(OPENMP_PREFIX) for name in file.exports.functions
    )


def _declarations(parameters: str) -> list[str]:
    """Split C parameters. An array, or a pointer to one, becomes a pointer to its elements.

    An at sign is left in place of a function's own parameters.
    """
    text = re.sub(r"\(\s*\*\s*(\w+)\s*\)\s*(?=\[)", r" \1", parameters)
    text = re.sub(r"(\w+)(\s*\[[^\]]*\])+", r"* \1", text)
    text = re.sub(r"\(\s*\*\s*(\w+)\s*\)", r" \1 ", text)
    while (flatter := re.sub(r"\([^()]*\)", "@", text)) != text:
        text = flatter
    return text.split(",")


def _parameter(letter: str, declaration: str) -> Parameter:
    size = struct.calcsize(letter)
    name = "".join(re.findall(r"\w+", declaration)[-1:])
    if letter in "fd":
        return Parameter("float", size, name)
    if letter != "P":
        return Parameter("int", size, name, signed=letter.islower())
    pointee = [word for word in declaration.partition("*")[0].split() if word not in _QUALIFIERS]
    is_plain = declaration.count("*") == 1 and "@" not in declaration
    return Parameter("pointer", size, name, element=_ELEMENTS.get(" ".join(pointee), "") * is_plain)


def _explained(image: Image, reason: str) -> BackendError:
    soname, missing, _ = reason.partition(": cannot open shared object file")
    if missing:
        return BackendError(
            f"the {image} image needs {soname}, which was not found",
            remedy="install it, or add its folder to LD_LIBRARY_PATH",
        )
    undefined = "undefined symbol" in reason
    return BackendError(
        f"cannot load the {image} image: {reason}",
        remedy="link the image against the library that defines it" if undefined else "",
    )
