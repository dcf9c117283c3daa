"""The records that readers produce."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from pyoffload.errors import FormatError

if TYPE_CHECKING:
    from pyoffload._images.host_strings import HostStrings

UNKNOWN = "unknown"
PORTABLE_KINDS = ("ptx", "spirv", "bitcode", "lto-ir", "tile-ir")
"""Code that is compiled for a device when it is loaded or linked."""
NO_LABELS: Mapping[str, str] = MappingProxyType({})


class Image:
    """Code for one kind of device. Treat it as read-only, and derive others with `replace`.

    `kernels` is their names, or a function that finds them in the unpacked bytes when asked. The
    names may be the keys of a mapping to sizes in bytes. Leave it out if they cannot be told.
    For a compressed image, `data` is the stored bytes, and `unpack` turns them into `size` bytes.
    """

    __slots__ = (
        "_kernel_sizes",
        "_kernels",
        "_locate",
        "_stored",
        "_unpack",
        "arch",
        "details",
        "kind",
        "labels",
        "link_input",
        "size",
        "stored_size",
        "triple",
        "vendor",
    )

    def __init__(
        self,
        vendor: str,
        kind: str,
        arch: str,
        data: memoryview,
        *,
        triple: str = "",
        kernels: Iterable[str] | Callable[[memoryview], Iterable[str]] | None = None,
        labels: Mapping[str, str] = NO_LABELS,
        details: Any = None,
        link_input: bool = False,
        unpack: Callable[[memoryview], memoryview] | None = None,
        size: int | None = None,
    ) -> None:
        self.vendor = vendor
        self.kind = kind
        self.arch = arch
        self.triple = triple
        """The LLVM target triple that the payload itself implies."""
        self.labels = labels
        """What its containers say of it, such as ``triple``, ``arch`` and ``producer``."""
        self.details = details
        """Whatever the plugin that identified it needs for its rules."""
        self.link_input = link_input
        """Whether it must be linked before a device can load it."""
        self.size = len(data) if size is None else size
        self.stored_size = len(data)
        self._stored = data
        self._unpack = unpack
        self._kernels: tuple[str, ...] | Callable[[memoryview], Iterable[str]] | None = None
        self._kernel_sizes: Sequence[int] = ()
        if callable(kernels):
            self._kernels = kernels
        elif kernels is not None:
            self._keep(kernels, tuple(kernels))
        self._locate: Callable[[memoryview], str] | None = None

    @property
    def data(self) -> memoryview:
        """The unpacked bytes. A compressed image is unpacked anew each time."""
        if self._unpack is None:
            return self._stored
        try:
            return self._unpack(self._stored)
        except FormatError as error:
            raise self._blame(error) from None

    @property
    def kernels(self) -> tuple[str, ...]:
        find = self._kernels
        if not callable(find):
            return find or ()
        data = self.data
        try:
            found = find(data)
            # Every architecture of a library repeats the same long names.
            names = tuple(sorted(map(sys.intern, set(found))))
        except FormatError as error:
            raise self._blame(error) from None
        self._keep(found, names)
        return names

    @property
    def kernel_sizes(self) -> dict[str, int]:
        """The bytes of each kernel's code, where its format tells them."""
        return dict(zip(self.kernels, self._kernel_sizes, strict=False))

    @property
    def hides_kernels(self) -> bool:
        """Whether `kernels` is empty only because their names cannot be read."""
        return self._kernels is None

    def replace(self, **changes: Any) -> Image:
        """Return a copy with some of the constructor's arguments changed."""
        kept: dict[str, Any] = {
            "vendor": self.vendor,
            "kind": self.kind,
            "arch": self.arch,
            "triple": self.triple,
            "kernels": self._kernels,
            "labels": self.labels,
            "details": self.details,
            "link_input": self.link_input,
        }
        if "data" in changes:
            image = Image(**kept | changes)
        else:
            kept.update(data=self._stored, unpack=self._unpack, size=self.size)
            image = Image(**kept | changes)
            image.stored_size = self.stored_size
        image._locate = self._locate
        if "kernels" not in changes:
            image._kernel_sizes = self._kernel_sizes
        return image

    def __str__(self) -> str:
        if self.kind == UNKNOWN:
            return "unknown image" if self.arch == UNKNOWN else f"unknown image for {self.arch}"
        return f"{self.arch} {self.kind}"

    def __repr__(self) -> str:
        return f"<Image {self.vendor} {self.kind} {self.arch}, {self.size} bytes>"

    def _keep(self, found: Iterable[str], names: tuple[str, ...]) -> None:
        self._kernels = names
        if isinstance(found, Mapping):
            self._kernel_sizes = [found[name] for name in names]

    def _blame(self, error: FormatError) -> FormatError:
        place = f"{self._locate(self._stored)}: " if self._locate else ""
        return FormatError(f"{place}{self}: {error.cause}", remedy=error.remedy)


def stored_bytes(image: Image) -> memoryview:
    return image._stored  # noqa: SLF001


def is_compressed(image: Image) -> bool:
    return image._unpack is not None  # noqa: SLF001


def keep_in_stream(
    image: Image, stream: memoryview, unpack: Callable[[memoryview], memoryview], start: int
) -> None:
    """Let go of an image's bytes, which lie at `start` in what `stream` unpacks to."""
    part, unpack_part = slice(start, start + len(image._stored)), image._unpack  # noqa: SLF001

    def unpack_image(stored: memoryview) -> memoryview:
        data = unpack(stored)[part]
        return unpack_part(data) if unpack_part else data

    image._stored, image._unpack = stream, unpack_image  # noqa: SLF001


def locate_with(image: Image, locate: Callable[[memoryview], str]) -> None:
    """Let an image's later errors say where its stored bytes are."""
    image._locate = locate  # noqa: SLF001


class Unit:
    """A set of alternatives, of which a device needs one."""

    __slots__ = ("entries", "images")

    def __init__(self, images: Iterable[Image], entries: Iterable[str] = ()) -> None:
        self.images = tuple(images)
        self.entries = tuple(entries)
        """The kernels that the host code will look for, where the file lists them."""

    def __repr__(self) -> str:
        return f"<Unit of {', '.join(map(str, self.images))}>"


class RegisteredUnit(Unit):
    """A unit whose kernels the host code registers by name, with no table that lists them."""

    __slots__ = ("host",)

    def __init__(self, images: Iterable[Image], host: HostStrings) -> None:
        super().__init__(images)
        self.host = host


class EmbeddedUnit(Unit):
    """Device code that its file keeps as plain data, and loads by rules of its own."""

    __slots__ = ()


class Binary(NamedTuple):
    """One file, or one member of a wheel or archive, and the device code in it."""

    path: str
    units: tuple[Unit, ...]
    is_object: bool = False
    """Whether it is still to be linked, so that its link inputs count."""
    warnings: tuple[str, ...] = ()

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(image for unit in self.units for image in unit.images)
