"""The device code of a library or program that DPC++, icx or ifx linked."""

from __future__ import annotations

from pyoffload.errors import FormatError
from pyoffload.rtl import HostFile, Image, Reader, Unit, bytes_at

_TABLE = ".tgtimg"
_SECTION_PREFIX = "__CLANG_OFFLOAD_BUNDLE__sycl-"
_OPENMP_PREFIX = "__CLANG_OFFLOAD_BUNDLE__openmp-"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def read_units(host: HostFile, reader: Reader) -> list[Unit] | None:
    """Return the images that the table lists.

    OpenMP's are all alternatives, and so are SYCL's that have the same kernels.
    """
    if host.is_object or not (tables := host.claim(_TABLE)):
        return None
    host.claim(_SECTION_PREFIX)
    openmp = [range(s.address, s.address + len(s.data)) for s in host.claim(_OPENMP_PREFIX)]
    units: dict[object, list[Image]] = {}
    for table in tables:
        if len(table.data) % 16:
            raise FormatError(f"section {_TABLE} ends in the middle of an entry")
        words = host.words(table)
        for address, size in zip(words[::2], words[1::2], strict=True):
            producer = "openmp" if any(address in section for section in openmp) else "sycl"
            if size and (images := _entry(host.at(address), size, producer, reader)):
                key = producer if producer == "openmp" else images[0].kernels or object()
                units.setdefault(key, []).extend(images)
    return list(map(Unit, units.values()))


def _entry(data: memoryview, size: int, producer: str, reader: Reader) -> list[Image]:
    labels = {"producer": producer}
    if data[:4] == _ZSTD_MAGIC:  # The table then has the unpacked size.
        return reader.images(data, labels, compression="zstd", size=size)
    what = "a SYCL image" if producer == "sycl" else "an OpenMP image"
    return reader.images(bytes_at(data, 0, size, what), labels)
