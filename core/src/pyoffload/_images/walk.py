"""Walks folders, wheels and archives, down to the binaries in them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from pyoffload._images.archives import archive_members, is_archive, is_zip
from pyoffload._images.files import map_file, unreadable
from pyoffload._images.limits import Budget, check_depth
from pyoffload._images.reader import Formats
from pyoffload._images.records import Binary
from pyoffload._images.units import might_be_binary, read_binary, unknown_format
from pyoffload.errors import FormatError, OffloadError

Found = Iterator[Binary | OffloadError]


class Walk:
    """Yields each binary under `root` that has device code, and an error for each unreadable one.

    `include` holds globs that select among members, and `progress` hears of each file begun.
    """

    def __init__(
        self, root: str, formats: Formats, include: Sequence[str], progress: Callable[[str], None]
    ) -> None:
        self._root = root
        self._formats = formats
        self._include = include
        self._progress = progress
        self.left_out = False
        """Whether `include` has passed over a member."""

    def on_disk(self) -> Found:
        return self._folder() if os.path.isdir(self._root) else self._file(self._root)

    def in_memory(self, data: memoryview) -> Found:
        return self._contents(self._root, data, Budget(len(data)), 0)

    def _folder(self) -> Found:
        errors: list[OSError] = []
        paths = [
            os.path.join(folder, name)
            for folder, _, names in os.walk(self._root, onerror=errors.append)
            for name in names
        ]
        yield from (unreadable(error.filename, error) for error in errors)
        # libfoo.so and libfoo.so.1 are one library: read it once, under its real name.
        seen = set()
        for path in sorted(paths, key=lambda path: (os.path.islink(path), path)):
            if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
                if self._included(path):
                    seen.add(real)
                yield from self._file(path)

    def _file(self, path: str) -> Found:
        self._progress(path)
        try:
            data = map_file(path)
        except FormatError as error:
            if self._included(path):
                yield error
        else:
            yield from self._contents(path, data, Budget(len(data)), 0)

    def _contents(self, path: str, data: memoryview, budget: Budget, depth: int) -> Found:
        if self._has_members(data):
            try:
                check_depth(depth + 1)
                members = self._zip if is_zip(data) else self._archive
                yield from members(path, data, budget, depth + 1)
            except FormatError as error:
                yield FormatError(f"{path}: {error.cause}", remedy=error.remedy)
        elif self._included(path):
            try:
                binary = read_binary(path, data, self._formats, budget)
            except OffloadError as error:
                yield error
                return
            if binary is None and path == self._root:
                yield unknown_format(path, data)
            elif binary and (binary.units or binary.warnings):
                yield binary

    def _archive(self, path: str, data: memoryview, budget: Budget, depth: int) -> Found:
        for name, contents in archive_members(data):
            if budget.exhausted:  # That has been reported, and the rest would repeat it.
                return
            budget.spend(len(contents))
            self._progress(member := f"{path}!{name}")
            yield from self._contents(member, contents, budget, depth)

    def _zip(self, path: str, data: memoryview, budget: Budget, depth: int) -> Found:
        from pyoffload._images.wheels import wheel_members

        for name, size, unpack in wheel_members(data):
            if budget.exhausted:
                return
            budget.spend(size)
            self._progress(member := f"{path}!{name}")
            try:
                contents = unpack(functools.partial(self._worth_unpacking, member))
            except FormatError as error:
                if self._included(member):
                    yield FormatError(f"{member}: {error}")
            else:
                yield from self._contents(member, contents, budget, depth) if contents else ()

    def _has_members(self, head: memoryview) -> bool:
        # A plugin's container may be a kind of archive, whose members are one unit.
        return (is_archive(head) or is_zip(head)) and not self._formats.container_at(head)

    def _worth_unpacking(self, path: str, head: memoryview) -> bool:
        if self._has_members(head):
            return True
        return self._included(path) and might_be_binary(head, self._formats)

    def _included(self, path: str) -> bool:
        """Match globs against the whole path, and against any run of its parts below the root."""
        if not self._include or path == self._root:
            return True
        parts = f"/{path.removeprefix(self._root).replace('!', '/')}/"
        included = any(
            fnmatchcase(path, glob) or fnmatchcase(parts, f"*/{glob.strip('/')}/*")
            for glob in self._include
        )
        self.left_out |= not included
        return included
