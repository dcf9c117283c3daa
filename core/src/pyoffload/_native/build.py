"""Compiles an outside plugin's C on first use, and caches the result by content."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence

from pyoffload._environment import cache_directory
from pyoffload.errors import UnavailableError

_INSTALL_COMPILER = "install a C compiler (Debian: apt install gcc) or name one in CC"


def build_native(
    name: str, sources: Sequence[str | os.PathLike[str]], flags: Sequence[str] = ()
) -> str:
    """Return the path of the file `name`, compiled from `sources` unless it is in the cache.

    `flags` follow the sources on the command line. List headers and version scripts among the
    sources too: only ``.c`` files are compiled, but a change to any rebuilds the result.
    """
    paths = [os.fspath(source) for source in sources]
    extra = os.environ.get("PYOFFLOAD_CFLAGS", "")
    folder = f"{os.uname().machine}-{_fingerprint(paths, [name, *flags, extra])}"
    refusals = []
    for root in _cache_roots():
        target = os.path.join(root, folder, name)
        if os.path.exists(target):
            return target
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            _compile(target, [path for path in paths if path.endswith(".c")], flags, extra)
        except OSError as error:
            refusals.append(str(error))
        else:
            return target
    raise UnavailableError(
        f"no folder to build {name} in ({'; '.join(refusals)})",
        remedy="set PYOFFLOAD_CACHE_DIR to a writable folder",
    )


def _fingerprint(paths: Sequence[str], words: Sequence[str]) -> str:
    content = "\0".join(words).encode(errors="surrogateescape")
    for path in paths:
        with open(path, "rb") as source:
            content += source.read()
    # Two checksums, because hashlib would load OpenSSL into every program that we start.
    return f"{zlib.crc32(content):08x}{zlib.adler32(content):08x}"


def _cache_roots() -> Iterator[str]:
    yield os.path.join(cache_directory(), "native")
    # For a read-only home. Code is loaded from here, so nobody else may be able to write to it.
    private = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"pyoffload-{os.getuid()}")
    try:
        os.makedirs(private, mode=0o700, exist_ok=True)
        status = os.lstat(private)
    except OSError:
        return
    if status.st_uid == os.getuid() and not status.st_mode & 0o077:
        yield os.path.abspath(private)


def _compile(target: str, sources: Sequence[str], flags: Sequence[str], extra: str) -> None:
    import shlex
    import subprocess
    import tempfile

    name = os.path.basename(target)
    # The compiler must not inherit a preloaded stand-in.
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as scratch:
        output = os.path.join(scratch, name)
        try:
            command = shlex.split(os.environ.get("CC", "")) or ["cc"]
            command += ["-O2", "-g", "-Wall", "-Wextra", *sources, "-o", output, *flags]
            command += shlex.split(extra)
            done = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, capture_output=True
            )
        except ValueError as error:
            raise UnavailableError(
                f"cannot read CC or PYOFFLOAD_CFLAGS: {error}", remedy="quote them as for a shell"
            ) from None
        except OSError as error:
            raise UnavailableError(
                f"building {name} needs a C compiler, and {command[0]} cannot be run "
                f"({error.strerror})",
                remedy=_INSTALL_COMPILER,
            ) from None
        if done.returncode != 0 or not os.path.exists(output):
            report = done.stderr.decode(errors="replace").strip() or "(it printed nothing)"
            raise UnavailableError(
                f"the C compiler {command[0]} could not build {name}:\n{report}",
                remedy=("check PYOFFLOAD_CFLAGS, or " if extra else "") + _INSTALL_COMPILER,
            )
        # Atomic, because the ranks of an MPI job all start at once.
        os.replace(output, target)
