"""What an LLVM bitcode module says of its target, its kernels and the packs embedded in it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyoffload._images import offload_binary
from pyoffload._images.bitstream import Block, Record
from pyoffload._images.bounds import StringTable, bytes_at, struct_at, text_of
from pyoffload.errors import FormatError

_MODULE, _ATTRIBUTE_GROUPS, _CONSTANTS, _METADATA, _STRING_TABLE = 8, 10, 11, 15, 23
_METADATA_TEXTS = (1, 4, 35)  # One string, a node's name, and all the strings.
_TRIPLE, _SECTION_NAME, _VARIABLE, _FUNCTION = 2, 5, 7, 8
_STRING, _NUL_ENDED_STRING = 8, 9
_KERNEL_CONVENTIONS = (71, 76, 91)
_TARGETS_THAT_MARK_KERNELS = ("nvptx", "spir", "amdgcn", "amdgpu")


class Bitcode:
    """The first module of a bitcode file."""

    def __init__(self, data: memoryview) -> None:
        if bytes(data[:2]) != b"BC":
            offset, size = struct_at(data, 8, "<II", "the bitcode wrapper")
            data = bytes_at(data, offset, size, "the wrapped bitcode")
        self.triple = ""
        self._blocks: list[Block] = []
        self._functions: list[list[int]] = []
        self._has_packs = False
        self._names = data[:0]
        module = None
        for block in Block(data[4:]):
            if isinstance(block, Block) and block.kind == _MODULE:
                module = module or block
            elif isinstance(block, Block) and block.kind == _STRING_TABLE:
                self._names = next((record.blob for record in block.records()), self._names)
                break
        if module is None:
            raise FormatError("the bitcode is truncated or holds no module")
        self._unread = iter(module)
        # The triple and the section names come first, and are all that most host modules need.
        self._read(until=(_VARIABLE, _FUNCTION))

    def attribute(self, name: str) -> str:
        """Return the first value of a function attribute such as ``target-cpu``, or ""."""
        pattern = re.compile(b"\x04" + re.escape(name.encode()) + b"\0([^\0]*)")
        for record in self._records(_ATTRIBUTE_GROUPS):
            if found := pattern.search(_bytes(record)):
                return text_of(found[1])
        return ""

    def kernels(self) -> list[str] | None:
        """Return None if it may have kernels whose names cannot be read."""
        found = self._marked_kernels()
        # On another target, a plugin may launch any function.
        return found if found or self.triple.startswith(_TARGETS_THAT_MARK_KERNELS) else None

    def _marked_kernels(self) -> list[str] | None:
        self._read()
        if not self._names:  # Before LLVM 5 a function's record did not start with its name.
            conventions = (values[1] for values in self._functions)
            has_kernels = any(convention in _KERNEL_CONVENTIONS for convention in conventions)
            return None if has_kernels or self._annotates_kernels() else []
        names = StringTable(self._names)
        found = sorted(
            names.at(offset, size)
            for offset, size, _, convention, is_declaration, *_ in self._functions
            if convention in _KERNEL_CONVENTIONS and not is_declaration
        )
        return None if not found and self._annotates_kernels() else found

    def packs(self) -> Iterator[memoryview]:
        """Yield the OffloadBinary data that ``-flto`` leaves in a host module's constants."""
        for record in self._records(_CONSTANTS) if self._has_packs else ():
            if record.code in (_STRING, _NUL_ENDED_STRING):
                data = _bytes(record)
                if data.startswith(offload_binary.MAGIC):
                    yield memoryview(data + b"\0" * (record.code == _NUL_ENDED_STRING))

    def _annotates_kernels(self) -> bool:
        """Before LLVM 20, NVIDIA's kernels are marked in the metadata."""
        if not self.triple.startswith("nvptx"):
            return False
        texts = [_bytes(r) for r in self._records(_METADATA) if r.code in _METADATA_TEXTS]
        return b"nvvm.annotations" in texts and any(b"kernel" in text for text in texts)

    def _read(self, until: tuple[int, ...] = ()) -> None:
        for item in self._unread:
            if isinstance(item, Block):
                self._blocks.append(item)
                continue
            if item.code == _TRIPLE:
                self.triple = text_of(_bytes(item))
            elif item.code == _SECTION_NAME:
                self._has_packs |= _bytes(item) == b".llvm.offloading"
            elif item.code == _FUNCTION and len(item.values) > 4:
                self._functions.append(item.values)
            if item.code in until:
                return

    def _records(self, kind: int) -> Iterator[Record]:
        self._read()
        return (r for block in self._blocks if block.kind == kind for r in block.records())


def _bytes(record: Record) -> bytes:
    return bytes(value & 0xFF for value in record.values) + record.blob
