"""What a file's name promises, so that one that breaks the promise is not passed over."""

from __future__ import annotations

import re

_LIBRARY = re.compile(r"\.(so(\.\d+)*|dll|pyd|cubin|fatbin|hsaco|hipfb)$", re.IGNORECASE)
# Other kinds of file use these extensions too.
_PERHAPS_CODE = re.compile(r"\.(a|o|obj|lib|co|ptx|spv|bc)$", re.IGNORECASE)
_PACKAGE = re.compile(r"\.(whl|conda|deb)$", re.IGNORECASE)
_PACKAGE_BODY = re.compile(
    r"\.(conda|deb)![^!]*$|[/!](blobs/sha256/\w+|layer\.tar)$", re.IGNORECASE
)
_WHITEOUT = re.compile(r"(^|[/!])\.(wh\.|_)[^/!]*$")  # Of an image layer, and macOS's metadata.
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs")
_LINKER_SCRIPT = re.compile(rb"\b(INPUT|GROUP)\s*\(")
_ZEROED = re.compile(rb"\0{1,4096}")


def names_a_package(path: str) -> bool:
    return bool(_PACKAGE.search(path))


def names_a_package_body(path: str) -> bool:
    """Whether it is a tar in a conda or Debian package, or a layer of a container image."""
    return bool(_PACKAGE_BODY.search(path))


def names_a_library(path: str) -> bool:
    return bool(_LIBRARY.search(path)) and not _WHITEOUT.search(path)


def names_a_binary(path: str) -> bool:
    patterns = _LIBRARY, _PERHAPS_CODE, _PACKAGE
    return any(pattern.search(path) for pattern in patterns) and not _WHITEOUT.search(path)


def lost_contents(head: memoryview) -> tuple[str, str] | None:
    """Return the cause and the remedy, if these bytes show that a file's contents went missing."""
    if not head:
        return "the file is empty", "build or copy it again"
    if _LFS_POINTER.match(head):
        return "it is a Git LFS pointer", "fetch the file with `git lfs pull`"
    if _ZEROED.fullmatch(head[:4096]):
        return "it starts with nothing but zeros", "build or copy it again"
    return None


def is_linker_script(head: memoryview) -> bool:
    return bool(_LINKER_SCRIPT.search(head[:4096]))
