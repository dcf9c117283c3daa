"""What the dynamic loader will make of a file. `pyoffload run` asks before its exec, so this is
apart from the ELF reader, whose imports would slow every start."""

from __future__ import annotations

import mmap
import os
import struct

_MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<4sB13xH20xQ12xH2x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_64_BITS, _DYNAMIC, _NEEDED = 2, 6, 1
_MACHINES = {"x86_64": 62, "aarch64": 183}


def why_unloadable(path: str) -> str:
    """Say why the loader would pass over this ELF file or crash on it, or return "".

    It is not tried: loading a file that was cut short ends the process with SIGBUS.
    """
    try:
        with open(path, "rb") as file:
            header, size = file.read(_HEADER.size), os.fstat(file.fileno()).st_size
            mount = os.fstatvfs(file.fileno()).f_flag
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        return "it is damaged"
    _, _, machine, table, count = _HEADER.unpack(header)
    if machine != _MACHINES.get(os.uname().machine, machine):
        return f"it was built for another processor than {os.uname().machine}"
    if table + count * _SECTION.size > size:
        return "it is cut short"
    return "its file system is mounted noexec" if mount & os.ST_NOEXEC else ""


def needed_libraries(path: str) -> list[str] | None:
    """Return the sonames that a program needs, or None if it is no readable 64-bit ELF file."""
    if (dynamic := _dynamic_section(path)) is None:
        return None
    starts, names = dynamic
    return [os.fsdecode(names[start : names.find(b"\0", start)]) for start in starts]


def has_gcc_constructs(path: str) -> bool:
    """Whether a program imports libgomp's functions for offloading, and not just for threads."""
    _, names = _dynamic_section(path) or ([], b"")
    return b"\0GOACC_" in names or b"\0GOMP_target" in names


def _dynamic_section(path: str) -> tuple[list[int], bytes] | None:
    """Return where the needed sonames start in the dynamic names, and those names."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return _read_dynamic(data)
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return None


def _read_dynamic(data: mmap.mmap) -> tuple[list[int], bytes] | None:
    magic, width, _, table, count = _HEADER.unpack_from(data)
    if (magic, width) != (_MAGIC, _64_BITS) or not count:
        return None
    sections = list(_SECTION.iter_unpack(data[table : table + count * _SECTION.size]))
    for kind, offset, size, link in sections:
        if kind == _DYNAMIC:
            tags = struct.iter_unpack("<qQ", data[offset : offset + size])
            _, start, length, _ = sections[link]
            return [value for tag, value in tags if tag == _NEEDED], data[start : start + length]
    return [], b""
