"""Unwraps containers, to any depth within the limits, until only images are left."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from pyoffload._images import bundles, offload_binary
from pyoffload._images.bounds import offset_within
from pyoffload._images.compression import Compression, decompress, decompress_stream
from pyoffload._images.host_files import HostFile
from pyoffload._images.limits import Budget, check_depth, check_expansion
from pyoffload._images.payloads import first_guess
from pyoffload._images.records import (
    NO_LABELS,
    UNKNOWN,
    Image,
    Unit,
    is_compressed,
    keep_in_stream,
    locate_with,
    stored_bytes,
)
from pyoffload.errors import FormatError, OffloadError

_NOT_PADDING = re.compile(b"[^\0]")


class Container(NamedTuple):
    """A format that holds the images of one unit and starts with a magic number."""

    name: str
    magic: bytes
    read: Callable[[memoryview, Reader], tuple[int, Sequence[Image]]]
    """Takes bytes that start with a container, and returns its length and its images."""
    sections: tuple[str, ...] = ()
    """The sections of a host file in which such containers lie end to end."""
    link_input_sections: tuple[str, ...] = ()
    """Likewise, for sections whose images are link inputs."""


def _read_compressed_bundle(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    return bundles.read_compressed(data, reader, file_reader_of(reader))


OFFLOAD_BINARY = Container(
    "OffloadBinary", offload_binary.MAGIC, offload_binary.read, (".llvm.offloading",)
)
_COMMON = (
    OFFLOAD_BINARY,
    Container("bundle", bundles.MAGIC, bundles.read, (".hip_fatbin",)),
    Container("compressed bundle", bundles.COMPRESSED_MAGIC, _read_compressed_bundle),
)


class Formats:
    """The common formats and the ones that this layer is given."""

    def __init__(
        self,
        containers: Sequence[Container],
        identify: Callable[[Image, Reader], Sequence[Image] | None],
        read_host: Callable[[HostFile, Reader], Sequence[Unit]],
        rtls: Collection[str],
    ) -> None:
        self.rtls = rtls
        """The names of the plugins that gave them."""
        self.containers = (*_COMMON, *containers)
        self._magics = tuple(container.magic for container in self.containers)
        self.identify = identify
        self.read_host = read_host
        self._latest: tuple[memoryview, memoryview] | None = None

    def container_at(self, data: memoryview) -> Container | None:
        head = data[:64].tobytes()
        if not head.startswith(self._magics):
            return None
        return next(c for c in self.containers if head.startswith(c.magic))

    def decompress(self, stream: memoryview, method: Compression, size: int) -> memoryview:
        """Keep the latest result, because the images of a stream are used one after another."""
        latest = self._latest
        if latest is None or latest[0] is not stream:
            self._latest = None
            self._latest = latest = stream, decompress(stream, method, size)
        return latest[1]


class LocatedError(FormatError):
    """A FormatError whose text already says where the fault is."""


class Reader:
    """Reads one file. A plugin hands it the payloads that it finds, and never makes one."""

    def __init__(self, file: FileReader) -> None:
        self._file = file

    def images(
        self,
        data: memoryview,
        labels: Mapping[str, str] = NO_LABELS,
        *,
        compression: Compression | None = None,
        size: int = 0,
    ) -> list[Image]:
        """Return the images in a payload of any format; an unknown one is listed as unknown.

        With `compression`, `data` starts with a stream that unpacks to `size` bytes.
        """
        return self._file.images(data, labels, compression=compression, size=size)

    def warn(self, message: str) -> None:
        """Tell the user of something odd about this file."""
        self._file.warn(message)


def file_reader_of(reader: Reader) -> FileReader:
    return reader._file  # noqa: SLF001


class FileReader:
    """The core's side of a `Reader`. It keeps none, since a cycle would keep the file mapped."""

    def __init__(self, path: str, data: memoryview, formats: Formats, budget: Budget) -> None:
        self.path = path
        self.data = data
        self.formats = formats
        self.budget = budget
        self._depth = 0
        self.warnings: dict[str, None] = {}

    def images(
        self,
        data: memoryview,
        labels: Mapping[str, str] = NO_LABELS,
        *,
        compression: Compression | None = None,
        size: int = 0,
    ) -> list[Image]:
        if compression:
            read = functools.partial(self.images, labels=labels)
            return self.decompressed(data, compression, size, read)[1]
        self.budget.spend(len(data))
        self._depth += 1
        try:
            check_depth(self._depth)
            if self.formats.container_at(data):
                images = [image for _, found in self.containers(data) for image in found]
                for image in images if labels else ():
                    image.labels = {**labels, **image.labels}
            else:
                images = self._identify(data, labels)
        finally:
            self._depth -= 1
        self._compare(labels, images)
        return images

    def warn(self, message: str) -> None:
        self.warnings[f"{self.path}: {message}"] = None

    def _identify(self, data: memoryview, labels: Mapping[str, str]) -> list[Image]:
        try:
            guess = first_guess(data, labels)
            found = self.formats.identify(guess, Reader(self))
        except FormatError as error:
            raise self.blame(error, data, "image") from None
        return [guess] if found is None else list(found)

    def containers(self, data: memoryview) -> Iterator[tuple[Container, Sequence[Image]]]:
        """Read containers that lie end to end, with nothing but zeros between them."""
        position = 0
        while start := _NOT_PADDING.search(data, position):
            rest = data[start.start() :]
            container = self.formats.container_at(rest)
            if container is None:
                cause = f"corrupt: no known container starts with the bytes {rest[:8].hex(' ')}"
                raise self.blame(FormatError(cause), rest, "data")
            length, images = self.container(container, rest)
            position = start.start() + length
            yield container, images

    def container(self, container: Container, data: memoryview) -> tuple[int, Sequence[Image]]:
        try:
            length, images = container.read(data, Reader(self))
            if not 0 < length <= len(data):
                raise FormatError(
                    f"truncated or corrupt: {length} bytes of {len(data)} are claimed"
                )
            self.budget.spend(0)
        except FormatError as error:
            raise self.blame(error, data, container.name) from None
        except Exception as error:
            raise OffloadError(
                f"{self._locate(data)}: the {container.name} reader raised {error!r}",
                remedy="update the package that provides it",
            ) from error
        return length, images

    def decompressed(
        self,
        data: memoryview,
        method: Compression,
        size: int,
        read: Callable[[memoryview], list[Image]],
    ) -> tuple[int, list[Image]]:
        """Return a stream's length and its images, which do not keep it unpacked."""
        check_expansion(len(data), size)
        self.budget.spend(size)
        plain, length = decompress_stream(data, method, size)
        stream = data[:length]
        try:
            images = read(plain)
        except FormatError as error:
            # An offset into the unpacked bytes means nothing in the file: let the caller give one.
            cause = error.cause.removeprefix(f"{self.path}: ")
            raise FormatError(cause, remedy=error.remedy) from None
        again = functools.partial(self.formats.decompress, method=method, size=size)
        total = sum(image.stored_size for image in images) or 1
        for image in images:
            image.stored_size = image.stored_size * length // total
            if (start := offset_within(plain, stored_bytes(image))) is not None:
                keep_in_stream(image, stream, again, start)
        return length, images

    def adopt(self, images: Sequence[Image], *, link_input: bool) -> None:
        """Hold finished images to the limits, and let their later errors name this file."""
        locate = self._locate
        for image in images:
            locate_with(image, locate)
            image.link_input |= link_input
            try:
                if is_compressed(image):
                    check_expansion(len(stored_bytes(image)), image.size)
                self.budget.spend(image.size)
            except FormatError as error:
                raise self.blame(error, stored_bytes(image), str(image)) from None

    def _compare(self, labels: Mapping[str, str], images: Sequence[Image]) -> None:
        triple, arch = labels.get("triple", ""), labels.get("arch", "")
        differing = None
        for image in images:
            if image.triple and image.kind != UNKNOWN:
                if _agrees(triple, arch, image):
                    return
                differing = differing or image
        if differing:
            label = " ".join(filter(None, (triple, arch)))
            self.warn(f"an image labelled {label} holds {differing}; going by the payload")

    def _locate(self, data: memoryview) -> str:
        offset = offset_within(self.data, data)
        return self.path if offset is None else f"{self.path}: offset {offset:#x}"

    def blame(self, error: FormatError, data: memoryview, what: str) -> FormatError:
        if isinstance(error, LocatedError):
            return error
        return LocatedError(f"{self._locate(data)}: {what}: {error.cause}", remedy=error.remedy)


def _agrees(triple: str, arch: str, image: Image) -> bool:
    # Four letters tell instruction sets apart, and let spir64 stand for spirv64.
    if triple[:4] not in ("", image.triple[:4]):
        return False
    if arch in ("", "generic") or image.triple.startswith(image.arch):
        return True  # One of the two names no particular processor.
    return arch == image.arch or set(arch.split(":")) == set(image.arch.split(":"))
