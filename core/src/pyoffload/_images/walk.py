"""Walks folders, packages and archives, down to the binaries in them."""

from __future__ import annotations

import functools
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pyoffload._images import file_names
from pyoffload._images.archives import (
    Entry,
    archive_members,
    compression_of,
    is_archive,
    is_tar,
    is_thin,
    is_zip,
)
from pyoffload._images.files import map_file, unreadable
from pyoffload._images.globs import Selection
from pyoffload._images.limits import Budget, TooDeepError, check_depth
from pyoffload._images.reader import Formats
from pyoffload._images.records import Binary
from pyoffload._images.units import is_host_file, might_be_binary, read_binary, unknown_format
from pyoffload._text import counted
from pyoffload.errors import FormatError, OffloadError


class Place(NamedTuple):
    """Where a file is."""

    path: str
    package: str
    """The file or folder that the user named, or a package that lies directly in that folder."""
    installed_as: str
    """Its path below the innermost zip or tar, which has no package's version or digest in it."""
    is_data: bool = False
    """Whether it lies in an archive that is only some package's data."""


class Found(NamedTuple):
    place: Place
    item: Binary | OffloadError
    """A binary, with or without device code; a warning, as a binary with no units; or an error."""
    is_loose: bool = False
    """Whether it is device code alone, in no host file."""


class Walk:
    """Yields what is under `root`. `progress` hears of each file begun."""

    def __init__(
        self, root: str, formats: Formats, selection: Selection, progress: Callable[[str], None]
    ) -> None:
        self._root = root
        self._formats = formats
        self._selection = selection
        self._progress = progress
        self._top = Place(root, root, os.path.basename(root))

    def on_disk(self) -> Iterator[Found]:
        return self._folder() if os.path.isdir(self._root) else self._file(self._top)

    def in_memory(self, data: memoryview) -> Iterator[Found]:
        return self._contents(self._top, data, Budget(len(data)), 0)

    def _folder(self) -> Iterator[Found]:
        errors: list[OSError] = []
        paths = list(self._paths(errors))
        yield from (Found(self._top, unreadable(error.filename, error)) for error in errors)
        # libfoo.so and libfoo.so.1 are one library: read it once, under its real name.
        seen = set()
        for path in sorted(paths, key=lambda path: (os.path.islink(path), path)):
            name = os.path.relpath(path, self._root).replace(os.sep, "/")
            is_package = "/" not in name and file_names.names_a_package(name)
            place = Place(path, path if is_package else self._root, name)
            if self._selection.excludes(path, self._root):
                continue
            if not os.path.exists(path):
                yield from self._dangling(place) if self._included(path) else ()
            elif os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
                if self._included(path):
                    seen.add(real)
                yield from self._file(place)

    def _paths(self, errors: list[OSError]) -> Iterator[str]:
        """List the files, and then those of linked folders that have not been met."""
        tops, seen = [self._root], set()
        while tops:
            for folder, inner, names in os.walk(tops.pop(0), onerror=errors.append):
                real = os.path.realpath(folder)
                if real in seen or self._selection.excludes(folder, self._root):
                    inner.clear()
                    continue
                seen.add(real)
                tops += filter(os.path.islink, sorted(os.path.join(folder, n) for n in inner))
                yield from (os.path.join(folder, name) for name in names)

    def _dangling(self, place: Place) -> Iterator[Found]:
        target = os.readlink(place.path) if os.path.islink(place.path) else place.path
        cause = f"it is a link to {target}, which is not there"
        if file_names.names_a_binary(place.path):
            yield _error(place, cause, "restore it")
        else:
            yield _warning(place, cause)

    def _file(self, place: Place) -> Iterator[Found]:
        self._progress(place.path)
        try:
            data = map_file(place.path)
        except FormatError as error:
            if self._included(place.path):
                yield Found(place, error)
        else:
            yield from self._contents(place, data, Budget(len(data)), 0)

    def _contents(
        self, place: Place, data: memoryview, budget: Budget, depth: int
    ) -> Iterator[Found]:
        if not self._is_wrapper(data):
            yield from self._binary(place, data, budget) if self._included(place.path) else ()
            return
        if place.path != self._root and not file_names.names_a_package(place.path):
            holds_code = is_archive(data) or file_names.names_a_package_body(place.path)
            place = place._replace(is_data=place.is_data or is_thin(data) or not holds_code)
        try:
            check_depth(depth + 1)
            yield from self._unwrapped(place, data, budget, depth + 1)
        except FormatError as error:
            if place.is_data and not (budget.exhausted or isinstance(error, TooDeepError)):
                yield _warning(place, f"not looking in this archive: {error.cause}")
            else:
                yield Found(place, FormatError(f"{place.path}: {error.cause}", remedy=error.remedy))

    def _binary(self, place: Place, data: memoryview, budget: Budget) -> Iterator[Found]:
        try:
            binary = read_binary(place.path, data, self._formats, budget, search_data=True)
        except OffloadError as error:
            yield Found(place, error)
            return
        if binary:
            yield Found(place, binary, is_loose=not is_host_file(data))
        elif place.path == self._root:
            yield Found(place, unknown_format(place.path, data))
        elif file_names.names_a_binary(place.path) and (lost := file_names.lost_contents(data)):
            yield _error(place, *lost)
        elif file_names.names_a_package(place.path):
            yield _warning(place, "it is named like a package, but is of no known format")
        elif file_names.names_a_library(place.path) and not file_names.is_linker_script(data):
            yield _warning(place, "it is named like a binary, but is of no known format")

    def _unwrapped(
        self, place: Place, data: memoryview, budget: Budget, depth: int
    ) -> Iterator[Found]:
        if is_archive(data):
            entries = (Entry.of(name, contents) for name, contents in archive_members(data))
            return self._members(place, entries, budget, depth, f"{place.installed_as}!")
        if is_zip(data):
            from pyoffload._images.wheels import wheel_members

            return self._members(place, wheel_members(data), budget, depth)
        from pyoffload._images import tars

        head = data if is_tar(data) else tars.head_of_stream(data)
        if is_tar(head):
            return self._members(place, tars.tar_members(data), budget, depth)
        if place.path != self._root and not self._worth_unpacking(place.path, head):
            return iter(())
        plain = tars.unpack_stream(data)
        budget.spend(len(plain))
        return self._contents(place, plain, budget, depth)

    def _members(
        self, outer: Place, entries: Iterable[Entry], budget: Budget, depth: int, prefix: str = ""
    ) -> Iterator[Found]:
        names, links, unread = set(), [], []
        for entry in entries:
            if budget.exhausted:  # That has been reported, and the rest would repeat it.
                return
            budget.spend(entry.size)
            names.add(posixpath.basename(entry.name))
            path = f"{outer.path}!{entry.name}"
            if self._selection.excludes(path, self._root):
                continue
            self._progress(path)
            place = outer._replace(path=path, installed_as=prefix + entry.name)
            if entry.link:
                links.append((place, entry.link))
                continue
            try:
                contents = entry.unpack(functools.partial(self._worth_unpacking, path))
            except FormatError as error:
                if place.is_data and not file_names.names_a_binary(path):
                    unread.append(error)
                elif self._included(path):
                    yield Found(place, FormatError(f"{path}: {error}"))
            else:
                if contents is not None:
                    yield from self._contents(place, contents, budget, depth)
        if unread:
            what = counted(len(unread), "member")
            yield _warning(outer, f"not looking in {what} of this archive: {unread[0].cause}")
        for place, target in links:
            dangles = posixpath.basename(target) not in names
            if dangles and file_names.names_a_library(place.path) and self._included(place.path):
                yield _warning(place, f"it is a link to {target}, which is not in the archive")

    def _is_wrapper(self, head: memoryview) -> bool:
        wraps = is_archive(head) or is_zip(head) or is_tar(head) or compression_of(head)
        # A plugin's container may be a kind of archive, whose members are one unit.
        return bool(wraps) and not self._formats.container_at(head)

    def _worth_unpacking(self, path: str, head: memoryview) -> bool:
        if self._is_wrapper(head):
            return True
        return self._included(path) and (
            file_names.names_a_binary(path) or might_be_binary(head, self._formats)
        )

    def _included(self, path: str) -> bool:
        return self._selection.includes(path, self._root)


def _warning(place: Place, message: str) -> Found:
    return Found(place, Binary(place.path, (), warnings=(f"{place.path}: {message}",)))


def _error(place: Place, cause: str, remedy: str) -> Found:
    remedy += ", or leave it out with --exclude"
    return Found(place, FormatError(f"{place.path}: {cause}", remedy=remedy))
