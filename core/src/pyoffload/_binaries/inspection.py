"""Lists the device code in files, packages, archives and folders."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pyoffload._binaries.reading import Source, copy_of, formats_of, warn_of
from pyoffload._images.globs import Globs, Selection, matches
from pyoffload._images.records import UNKNOWN, Binary, Unit
from pyoffload._images.walk import Found, Walk
from pyoffload.errors import OffloadError
from pyoffload.rtl._plugins import Plugin, Plugins


class Member(NamedTuple):
    """A binary, with or without device code."""

    binary: Binary
    installed_as: str
    """Its path below the innermost zip or tar."""
    is_loose: bool
    """Whether it is device code alone, in no host file."""


class Listing(NamedTuple):
    """What was found in a file or folder that the user named, or in a package in that folder."""

    path: str
    root: str
    """What the user named."""
    members: list[Member]
    binaries: list[Binary]
    """The members with device code or warnings. Failing those and errors, `path` with no units."""
    errors: list[OffloadError]
    selection_warnings: list[str]
    holds_packages: bool = False
    """Whether it is what is left of a folder once its packages have listings of their own."""

    @property
    def is_bare(self) -> bool:
        """Whether it is one binary, and no collection of them."""
        return [member.binary.path for member in self.members] == [self.path]

    @property
    def warnings(self) -> Iterator[str]:
        yield from (warning for binary in self.binaries for warning in binary.warnings)
        yield from self.selection_warnings

    def name_of(self, path: str) -> str:
        """Return a member's path without this listing's in front."""
        return path if path == self.path else path.removeprefix(self.path).lstrip("!/\\")

    def matching(self, glob: str) -> list[Member]:
        return [member for member in self.members if matches(glob, member.binary.path, self.root)]


def inspect(*sources: Source, include: Globs = (), exclude: Globs = ()) -> list[Binary]:
    """List the device images in files, folders or bytes, without loading any of them.

    A package, archive or folder gives a `Binary` for each member that has device code, matches a
    glob in `include` and none in `exclude`. Raises FormatError for anything unreadable.
    """
    listings = scan_or_raise(sources, Plugins.discover(), include, exclude)
    return [binary for listing in listings for binary in listing.binaries]


def scan(
    sources: Iterable[Source],
    plugins: Iterable[Plugin],
    include: Globs = (),
    exclude: Globs = (),
    progress: Callable[[str], None] = lambda path: None,
) -> list[Listing]:
    working = list(plugins)
    selection = Selection(include, exclude)
    formats = formats_of(working)
    listings = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            root, data = os.fsdecode(source), None
        else:
            root, data = copy_of(source)
        walk = Walk(root, formats, selection, progress)
        packages: dict[str, list[Found]] = {root: []}
        for found in walk.on_disk() if data is None else walk.in_memory(data):
            packages.setdefault(found.place.package, []).append(found)
        for path, contents in packages.items():
            if contents or len(packages) == 1:
                listing = _listing(path, root, contents, working)
                listings.append(listing._replace(holds_packages=path == root and len(packages) > 1))
    if listings:
        warnings = listings[-1].selection_warnings
        warnings += map(idle_include_message, idle_includes(listings, selection.include))
        warnings += (f"--exclude {glob!r} matches no member" for glob in selection.unused_excludes)
    return listings


def scan_or_raise(
    sources: Iterable[Source], plugins: Iterable[Plugin], include: Globs, exclude: Globs
) -> list[Listing]:
    listings = scan(sources, plugins, include, exclude)
    for listing in listings:
        if listing.errors:
            raise listing.errors[0]
        warn_of(listing.warnings)
    return listings


def idle_includes(listings: Sequence[Listing], include: Iterable[str]) -> list[str]:
    """Return the globs that select no device code."""
    return [
        glob
        for glob in include
        if not any(m.binary.units for listing in listings for m in listing.matching(glob))
    ]


def idle_include_message(glob: str) -> str:
    return f"no member that matches {glob!r} has device code"


def _listing(path: str, root: str, contents: Sequence[Found], plugins: Sequence[Plugin]) -> Listing:
    members = [
        Member(_with_hint(item, plugins), place.installed_as, is_loose)
        for place, item, is_loose in contents
        if isinstance(item, Binary)
    ]
    binaries = [m.binary for m in members if m.binary.units or m.binary.warnings]
    errors = [found.item for found in contents if isinstance(found.item, OffloadError)]
    if not binaries and not errors:
        binaries = [Binary(path, ())]
    return Listing(path, root, members, binaries, errors, [])


def _with_hint(binary: Binary, plugins: Sequence[Plugin]) -> Binary:
    unknown = Unit(image for image in binary.images if image.vendor == UNKNOWN)
    if not unknown.images:
        return binary
    from pyoffload._binaries.selection import missing_plugin_hint

    if hint := missing_plugin_hint([unknown], plugins):
        warning = f"{binary.path}: it has device code that no plugin here reads; {hint}"
        return binary._replace(warnings=(*binary.warnings, warning))
    return binary
