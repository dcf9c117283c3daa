"""Globs that select among the members of a package or folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pyoffload.errors import ArgumentError

Globs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def glob_list(globs: Globs) -> tuple[str, ...]:
    each = [globs] if isinstance(globs, str | os.PathLike) else globs
    return tuple(os.fspath(glob) for glob in each)


def refuse_empty(option: str, globs: Iterable[str]) -> None:
    """An unset variable in a script gives an empty glob, which would match every member."""
    if not all(globs):
        raise ArgumentError(f"the glob of {option} is empty", remedy="'*' matches every member")


def matches(glob: str, path: str, root: str) -> bool:
    """Match a glob against the whole path, and against any run of its parts below `root`."""
    glob = glob.replace("\\", "/").removeprefix("./")
    below = path.removeprefix(root) or os.path.basename(path)
    parts = "/" + below.replace("!", "/").replace("\\", "/") + "/"
    whole = path.replace("\\", "/").removeprefix("./")
    return fnmatchcase(whole, glob) or fnmatchcase(parts, f"*/{glob.strip('/')}/*")


class Selection:
    """Which members to read. The file that the user named is always read."""

    def __init__(self, include: Globs = (), exclude: Globs = ()) -> None:
        self.include = glob_list(include)
        self.exclude = glob_list(exclude)
        refuse_empty("--exclude", self.exclude)
        self.unused_excludes = dict.fromkeys(self.exclude)
        """Those that have matched nothing yet."""

    def excludes(self, path: str, root: str) -> bool:
        found = [glob for glob in self.exclude if path != root and matches(glob, path, root)]
        for glob in found:
            self.unused_excludes.pop(glob, None)
        return bool(found)

    def includes(self, path: str, root: str) -> bool:
        if not self.include or path == root:
            return True
        return any(matches(glob, path, root) for glob in self.include)
