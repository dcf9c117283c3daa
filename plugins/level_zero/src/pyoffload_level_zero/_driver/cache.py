"""Keeps native binaries on disk, because compiling SPIR-V takes seconds."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile

from pyoffload.rtl import cache_directory
from pyoffload_level_zero._debug import MODULE

_DIGEST_SIZE = hashlib.sha256().digest_size


class CacheEntry:
    """The place of one binary. The file holds a digest, then the binary."""

    def __init__(self, spirv: memoryview, options: str, compiler: str, cache_size: int) -> None:
        key = hashlib.sha256(ascii((options, compiler)).encode())
        key.update(spirv)
        self._key = key.digest()
        self._cache_size = cache_size
        self._folder = os.path.join(cache_directory(), "level_zero")
        self.path = os.path.join(self._folder, key.hexdigest())

    def read(self) -> bytes | None:
        """Return the binary, or None if it is absent or damaged."""
        try:
            with open(self.path, "rb") as file:
                digest, binary = file.read(_DIGEST_SIZE), file.read()
        except OSError:
            return None
        if digest != self._digest(binary):
            if MODULE.on:
                MODULE.log(f"{self.path} is damaged")
            return None
        with contextlib.suppress(OSError):
            os.utime(self.path)
        return binary

    def write(self, binary: bytes) -> None:
        """Store the binary, if the folder allows it."""
        try:
            os.makedirs(self._folder, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self._folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(self._digest(binary) + binary)
                # Atomic, because the ranks of an MPI job all build at once.
                os.replace(draft, self.path)
            except BaseException:
                os.unlink(draft)
                raise
            self._drop_least_recently_used()
        except OSError as error:
            if MODULE.on:
                MODULE.log(f"cannot update the cache: {error}")

    def _digest(self, binary: bytes) -> bytes:
        return hashlib.sha256(self._key + binary).digest()

    def _drop_least_recently_used(self) -> None:
        with os.scandir(self._folder) as files:
            entries = [(file.stat().st_mtime, file.stat().st_size, file.path) for file in files]
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._cache_size:
                os.unlink(path)
