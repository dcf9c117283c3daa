"""Makes binaries that no tool would write: edited, nested, huge or oddly named."""

import io
import struct
import tarfile
import zipfile
import zlib

import zstandard

import pyoffload
from tests.support.tools import SAMPLES


def sample(name):
    return (SAMPLES / name).read_bytes()


def names(*sources, **options):
    return [str(i) for binary in pyoffload.inspect(*sources, **options) for i in binary.images]


def patched(data, offset, layout, *values):
    edited = bytearray(data)
    struct.pack_into(layout, edited, offset, *values)
    return bytes(edited)


def offload_pack(payload, **strings):
    text_at = 72 + 16 * len(strings)
    offsets, text = b"", b""
    for string in (string for pair in strings.items() for string in pair):
        offsets += struct.pack("<Q", text_at + len(text))
        text += string.encode() + b"\0"
    image_at = text_at + len(text)
    header = struct.pack("<4sIQQQ", b"\x10\xff\x10\xad", 1, image_at + len(payload), 32, 40)
    entry = struct.pack("<HHIQQQQ", 1, 1, 0, 72, len(strings), image_at, len(payload))
    return header + entry + offsets + text + payload


def bundle(payload, *ids):
    """Return a bundle whose entries all point at the one payload."""
    start = 32 + sum(24 + len(name) for name in ids)
    entries = (struct.pack("<QQQ", start, len(payload), len(name)) + name.encode() for name in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(entries) + payload


def compressed_bundle(plain, *, method="zstd", size=None):
    stream = zstandard.compress(plain) if method == "zstd" else zlib.compress(plain)
    sizes = 32 + len(stream), len(plain) if size is None else size
    return struct.pack("<4sHHQQ8x", b"CCOB", 3, method == "zstd", *sizes) + stream


def wheel(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def tar(members, compression=""):
    """Return a tar. A member that is text, and not bytes, is a symbolic link to that."""
    file = io.BytesIO()
    mode = "" if compression == "zst" else compression
    with tarfile.open(fileobj=file, mode=f"w:{mode}") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return zstandard.compress(file.getvalue()) if compression == "zst" else file.getvalue()


def cuda_library(*fatbins):
    return host_elf({".nv_fatbin": b"".join(fatbins)})


def host_elf(sections):
    """Return an x86-64 library that has only the given sections."""
    table = b"\0" + b"".join(name.encode() + b"\0" for name in sections)
    body, headers = b"", bytes(64)
    for name, data in (*sections.items(), ("", table)):
        name_at = table.index(b"\0" + name.encode() + b"\0") + 1 if name else 0
        headers += struct.pack("<II16xQQ24x", name_at, 1, 64 + len(body), len(data))
        body += data
    count = len(sections) + 2
    fields = 3, 62, 1, 64 + len(body), 64, count, count - 1
    return b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHI16xQ10xHHH", *fields) + body + headers
