"""CUDA fatbins. Listing one unpacks only the first bytes of each entry, to confirm its header."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterator

from pyoffload.errors import FormatError
from pyoffload.rtl import Container, Elf, Image, Reader, bytes_at, struct_at
from pyoffload_cuda_stub import _compression, _cubin, _ptx
from pyoffload_cuda_stub._code import TRIPLE, VENDOR, Code

# Kind, header size, padded size, compressed size, minor, major, SM, flags, unpacked size.
_ENTRY = "<H2xIQI4xHHI8xQ8xQ"
_ENTRY_SIZE = struct.calcsize(_ENTRY)
_KINDS = {1: "ptx", 2: "cubin", 8: "lto-ir", 0x80: "tile-ir"}
_CONCATENATED = 0x100  # Several entries that `nvcc --concat` compressed as one stream.
_START_SIZES = {"ptx": 384, "cubin": 64}  # As far as `.target`; the ELF header.
_TARGET_LINE = re.compile(rb"\n\.target .*\n")
_LZ4, _ZSTD, _SCRAMBLED = 0x2000, 0x8000, 0x10000
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000

_image = functools.partial(Image, VENDOR, triple=TRIPLE)


def _read(data: memoryview, reader: Reader) -> tuple[int, list[Image]]:
    version, start, size = struct_at(data, 4, "<HHQ", "the header")
    if version != 1 or start < 16:
        raise FormatError(f"the header (version {version}, {start} bytes) is corrupt or unknown")
    fatbin = bytes_at(data, 0, start + size, "the fatbin")
    images: list[Image] = []
    position = start
    while position < len(fatbin):
        kind, header, padded, packed, minor, major, sm, flags, unpacked = struct_at(
            fatbin, position, _ENTRY, "an entry's header"
        )
        if header < _ENTRY_SIZE or packed > padded:
            raise FormatError(f"the entry header at +{position:#x} is corrupt")
        payload = bytes_at(fatbin, position + header, padded, "an entry")
        name, code = _KINDS.get(kind, "unknown"), _code(sm, major, minor, flags)
        try:
            if kind == _CONCATENATED and flags & (_LZ4 | _ZSTD):
                name, table = "concatenation", fatbin[position + _ENTRY_SIZE : position + header]
                images += _concatenated(table, payload[:packed], unpacked, code.zstd, reader)
            elif name not in _START_SIZES or flags & _SCRAMBLED:  # Only its header can be read.
                link_input = name == "lto-ir"
                images.append(_image(name, code.arch, payload, details=code, link_input=link_input))
            elif flags & (_LZ4 | _ZSTD):
                images.append(_confirmed(name, code, payload[:packed], unpacked, reader))
            else:
                images.append(_confirmed(name, code, payload, None, reader))
        except FormatError as error:
            raise FormatError(f"the {code.arch} {name} at +{position:#x}: {error}") from None
        position += header + padded
    if any(image.link_input for image in images if image.kind == "cubin"):
        images = [image.replace(link_input=True) for image in images]  # -rdc made its PTX too.
    return len(fatbin), images


FATBIN = Container("fatbin", b"\x50\xed\x55\xba", _read, (".nv_fatbin",), ("__nv_relfatbin",))


@functools.lru_cache(256)
def _code(sm: int, major: int, minor: int, flags: int) -> Code:
    suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
    return Code(sm, suffix, (major, minor), bool(flags & _ZSTD))


def _concatenated(
    table: memoryview, stream: memoryview, size: int, zstd: bool, reader: Reader
) -> Iterator[Image]:
    """Read the entries of one stream. Their headers give an offset in place of a header size."""
    (count,) = struct_at(table, 0, "<I", "the count of its entries")
    plain, position = _compression.unpack(stream, size=size, zstd=zstd), 8
    for _ in range(count):
        record = struct_at(table, position, _ENTRY, "an entry's header")
        kind, offset, length, _, minor, major, sm, flags, _ = record
        position += _record_size(table[position:])
        name, payload = _KINDS.get(kind, "unknown"), bytes_at(plain, offset, length, "an entry")
        code = _code(sm, major, minor, flags | _ZSTD * zstd)
        if name in _START_SIZES:
            image = _confirmed(name, code, payload, None, reader)
        else:
            image = _image(name, code.arch, payload, details=code, link_input=name == "lto-ir")
        unpack = functools.partial(_part, slice(offset, offset + length), size, zstd)
        image = image.replace(data=stream, unpack=unpack, size=length)
        image.stored_size = len(stream) * length // max(size, 1)
        yield image


def _record_size(record: memoryview) -> int:
    """A header may be followed by its options and its identifier, each with a NUL after it."""
    options_at, *identifier = struct_at(record, 20, "<I8xII", "an entry's header")
    options = struct_at(record, options_at, "<II", "an entry's options") if options_at else (0, 0)
    ends = (offset + length + 1 for offset, length in (options, identifier) if offset)
    end: int = max(_ENTRY_SIZE, options_at and options_at + 8, *ends)
    return end + -end % 8


def _part(part: slice, size: int, zstd: bool, stream: memoryview) -> memoryview:
    return _compression.unpack(stream, size=size, zstd=zstd)[part]


def _confirmed(kind: str, label: Code, data: memoryview, size: int | None, reader: Reader) -> Image:
    """Describe an entry by its payload. `size` is the unpacked size of a compressed one."""
    start, unpack, elf = data, None, None
    if size is not None:
        start = _compression.unpack_start(data, size=_START_SIZES[kind], zstd=label.zstd)
        unpack = functools.partial(_compression.unpack, size=size, zstd=label.zstd)
    if kind == "ptx":
        if unpack and not _TARGET_LINE.search(start):
            start = unpack(data)
        code = _ptx.code_of(start) or label
    elif (elf := Elf.of(start, machine=_cubin.MACHINE)) is None:
        raise FormatError("it is corrupt, and no ELF file for NVIDIA GPUs")
    elif _cubin.sm_number(elf) == label.sm:
        # The suffix is not in the ELF header of every toolkit, so the label's stands.
        code = Code(label.sm, label.suffix, zstd=label.zstd, toolkit=_cubin.toolkit_in_header(elf))
    else:
        code = _cubin.code_of(Elf(unpack(data)) if unpack else elf)
    if code.arch != label.arch:
        reader.warn(
            f"a fatbin entry labelled {label.arch} holds {code.arch} {kind}; going by the payload"
        )
    code = code._replace(zstd=True) if label.zstd and not code.zstd else code
    return _image(
        kind,
        code.arch,
        data,
        kernels=_ptx.kernels if kind == "ptx" else functools.partial(_cubin.kernels, code),
        details=code,
        link_input=elf is not None and elf.relocatable,
        unpack=unpack,
        size=size,
    )
