"""Lists the device code in files, wheels, archives and folders."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pyoffload._binaries.reading import Source, copy_of, formats_of, warn_of
from pyoffload._binaries.selection import missing_plugin_hint
from pyoffload._images.records import UNKNOWN, Binary, Unit
from pyoffload._images.walk import Walk
from pyoffload.errors import OffloadError
from pyoffload.rtl._plugins import Plugin, Plugins


class Listing(NamedTuple):
    """What was found in one file or folder that the user named."""

    path: str
    binaries: list[Binary]
    """Never empty unless there are errors: without device code, it holds `path` with no units."""
    errors: list[OffloadError]


def inspect(*sources: Source, include: str | Iterable[str] = ()) -> list[Binary]:
    """List the device images in files, folders or bytes, without loading any of them.

    A wheel, archive or folder gives a `Binary` for each member that has device code and matches
    a glob in `include`. Raises FormatError for anything unreadable.
    """
    listings = scan_or_raise(sources, Plugins.discover(), include)
    return [binary for listing in listings for binary in listing.binaries]


def scan(
    sources: Iterable[Source],
    plugins: Iterable[Plugin],
    include: str | Iterable[str] = (),
    progress: Callable[[str], None] = lambda path: None,
) -> list[Listing]:
    working = list(plugins)
    globs = [include] if isinstance(include, str | os.PathLike) else include
    globs = list(map(os.fspath, globs))
    formats = formats_of(working)
    listings = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            path, data = os.fsdecode(source), None
        else:
            path, data = copy_of(source)
        walk = Walk(path, formats, globs, progress)
        found = list(walk.on_disk() if data is None else walk.in_memory(data))
        if not found:
            shown = " or ".join(map(repr, globs))
            warning = f"{path}: no member that matches {shown} has device code"
            found = [Binary(path, (), warnings=(warning,) if walk.left_out else ())]
        binaries = [_with_hint(item, working) for item in found if isinstance(item, Binary)]
        errors = [item for item in found if isinstance(item, OffloadError)]
        listings.append(Listing(path, binaries, errors))
    return listings


def scan_or_raise(
    sources: Iterable[Source], plugins: Iterable[Plugin], include: str | Iterable[str]
) -> list[Listing]:
    listings = scan(sources, plugins, include)
    for listing in listings:
        if listing.errors:
            raise listing.errors[0]
        warn_of(warning for binary in listing.binaries for warning in binary.warnings)
    return listings


def _with_hint(binary: Binary, plugins: Sequence[Plugin]) -> Binary:
    unknown = Unit(image for image in binary.images if image.vendor == UNKNOWN)
    if hint := missing_plugin_hint([unknown], plugins):
        warning = f"{binary.path}: it has device code that no plugin here reads; {hint}"
        return binary._replace(warnings=(*binary.warnings, warning))
    return binary
