"""How much memory this process may use."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

PAGE = os.sysconf("SC_PAGE_SIZE")


@functools.cache
def memory_size(root: str = "/") -> int:
    """Return the machine's memory, or the lowest limit of a container or a batch job on it."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * PAGE]
    for path in _limit_files(root):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:  # It may be "max".
            sizes.append(int(file.read()))
    return min(sizes)


def _limit_files(root: str) -> Iterator[str]:
    """Yield those of this process's control group and the groups above it, in cgroup v1 or v2."""
    with contextlib.suppress(OSError), open(f"{root}/proc/self/cgroup", "rb") as groups:
        for line in groups:
            _, controllers, group = os.fsdecode(line).strip().split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            parts = group.rstrip("/").split("/")
            for depth in range(len(parts)):
                yield f"{root}/sys/fs/cgroup/{controllers}/{'/'.join(parts[: depth + 1])}/{name}"
