"""CUDA fatbins. Listing one takes only its entry headers, so nothing is unpacked until used."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable

from pyoffload.errors import FormatError
from pyoffload.rtl import Container, Elf, Image, Reader, bytes_at, decompress, struct_at
from pyoffload_cuda_stub import cubin, ptx
from pyoffload_cuda_stub.code import TRIPLE, VENDOR, Code

# Kind, header size, padded size, compressed size, minor, major, SM, flags, unpacked size.
_ENTRY = "<H2xIQI4xHHI8xQ8xQ"
_ENTRY_SIZE = struct.calcsize(_ENTRY)
_KINDS = {1: "ptx", 2: "cubin", 8: "lto-ir"}
_KERNELS: dict[str, Callable[[memoryview], Iterable[str]]] = {
    "ptx": ptx.kernels,
    "cubin": cubin.kernels,
}
_LZ4, _ZSTD = 0x2000, 0x8000
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_LZ4_MAX_RATIO = 255


def _read(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    version, start, size = struct_at(data, 4, "<HHQ", "the header")
    if version != 1 or start < 16:
        raise FormatError(f"the header (version {version}, {start} bytes) is corrupt or unknown")
    fatbin = bytes_at(data, 0, start + size, "the fatbin")
    images, position = [], start
    while position < len(fatbin):
        kind, header, padded, packed, minor, major, sm, flags, unpacked = struct_at(
            fatbin, position, _ENTRY, "an entry's header"
        )
        if header < _ENTRY_SIZE or packed > padded:
            raise FormatError(f"the entry header at +{position:#x} is corrupt")
        payload = bytes_at(fatbin, position + header, padded, "an entry")
        position += header + padded
        name = _KINDS.get(kind, "unknown")
        code = _code(sm, major, minor, flags)
        # The other kinds are scrambled, whatever their flags say.
        if flags & (_LZ4 | _ZSTD) and name in _KERNELS:
            unpack = _unpacker(code.zstd, unpacked)
            images.append(_image(name, code, payload[:packed], unpack, unpacked))
        else:
            images.append(_image(name, _confirmed(name, code, payload, reader), payload))
    return len(fatbin), images


FATBIN = Container("fatbin", b"\x50\xed\x55\xba", _read, (".nv_fatbin",), ("__nv_relfatbin",))


@functools.lru_cache(256)
def _code(sm: int, major: int, minor: int, flags: int) -> Code:
    suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
    return Code(sm, suffix, (major, minor), bool(flags & _ZSTD))


def _image(
    kind: str,
    code: Code,
    data: memoryview,
    unpack: Callable[[memoryview], memoryview] | None = None,
    size: int | None = None,
) -> Image:
    return Image(
        VENDOR,
        kind,
        code.arch,
        data,
        triple=TRIPLE,
        kernels=_KERNELS.get(kind, ()),
        details=code,
        link_input=kind == "lto-ir",
        unpack=unpack,
        size=size,
    )


def _confirmed(kind: str, labelled: Code, payload: memoryview, reader: Reader) -> Code:
    """Check an entry's header against a payload that needs no unpacking."""
    if kind == "cubin":
        magic, abi_version, flags = struct_at(payload, 0, "<4s4xB39xI", "a cubin's header")
        if magic != Elf.MAGIC:
            raise FormatError(f"the {labelled.arch} cubin is corrupt: it is not an ELF file")
        if cubin.sm_number(abi_version, flags) == labelled.sm:
            return labelled
        actual = cubin.code_of(Elf(payload))
    elif kind == "ptx":
        actual = ptx.code_of(payload) or labelled
    else:
        return labelled
    if actual.sm == labelled.sm:
        return labelled
    reader.warn(
        f"a fatbin entry labelled {labelled.arch} holds {actual.arch} {kind}; going by the payload"
    )
    return actual


def _unpacker(zstd: bool, size: int) -> Callable[[memoryview], memoryview]:
    return lambda data: decompress(data, "zstd", size) if zstd else _lz4(data, size)


def _lz4(data: memoryview, size: int) -> memoryview:
    import lz4.block

    plain = b""
    if size <= _LZ4_MAX_RATIO * len(data):
        try:
            plain = lz4.block.decompress(data, uncompressed_size=size)
        except (lz4.block.LZ4BlockError, OverflowError, ValueError):
            raise FormatError("the LZ4 block is corrupt") from None
    if len(plain) != size:
        raise FormatError(f"the LZ4 block does not unpack to the {size} bytes promised")
    return memoryview(plain)
