"""Compiles an outside plugin's C on first use, and caches the result by content.

An entry is ROOT/MACHINE-SOURCES/COMPILER/NAME, with the checksum of NAME in a file beside it.
"""

from __future__ import annotations

import contextlib
import errno
import os
import zlib
from collections.abc import Iterator, Sequence

from pyoffload._environment import cache_directory, private_directory
from pyoffload._native.executables import why_unloadable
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
    c_files = [path for path in paths if path.endswith(".c")]
    folders, compiler = [os.path.join(root, folder) for root in _cache_roots()], _compiler()
    for target in (os.path.join(folder, compiler, name) for folder in folders):
        if _is_whole(target):
            return target
    try:
        return _build([os.path.join(f, compiler, name) for f in folders], c_files, flags, extra)
    except UnavailableError:
        # A compute node may have no compiler, or a job may have set CC for another processor.
        earlier = (os.path.join(f, other, name) for f in folders for other in _listed(f))
        if usable := next(filter(_is_whole, earlier), None):
            return usable
        raise


def _build(targets: Sequence[str], sources: Sequence[str], flags: Sequence[str], extra: str) -> str:
    refusals = []
    for target in targets:
        folder = os.path.dirname(target)
        try:
            os.makedirs(folder, exist_ok=True)
            if _forbids_code(folder):
                raise OSError(f"{folder} is on a file system that is mounted noexec")
            with _locked(folder):  # The ranks of an MPI job all start at once.
                if not _is_whole(target):
                    _compile(target, sources, flags, extra)
        except OSError as error:
            refusals.append(str(error))
        else:
            return target
    raise UnavailableError(
        f"no folder to build {os.path.basename(targets[0])} in ({'; '.join(refusals)})",
        remedy="set PYOFFLOAD_CACHE_DIR to a writable folder with room, from which code can run",
    )


def _fingerprint(paths: Sequence[str], words: Sequence[str]) -> str:
    content = "\0".join(words).encode(errors="surrogateescape")
    for path in paths:
        with open(path, "rb") as source:
            content += source.read()
    # Two checksums, because hashlib would load OpenSSL into every program that we start.
    return f"{zlib.crc32(content):08x}{zlib.adler32(content):08x}"


def _compiler() -> str:
    """Identify the compiler without running it."""
    import shutil

    words = os.environ.get("CC", "").split() or ["cc"]
    programs = [os.stat(path) for path in map(shutil.which, words) if path]
    return _fingerprint([], [*words, *(f"{p.st_size} {p.st_mtime_ns}" for p in programs)])


def _cache_roots() -> list[str]:
    """The second is for a home that is read-only, full or noexec."""
    return [os.path.join(cache_directory(), "native"), *filter(None, [private_directory()])]


def _listed(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _forbids_code(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_NOEXEC)


def _is_whole(target: str) -> bool:
    try:
        with open(f"{target}.sum", "rb") as file:
            return file.read() == _fingerprint([target], []).encode() and not _forbids_code(target)
    except OSError:
        return False


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    import fcntl

    with open(os.path.join(folder, ".lock"), "ab") as file:
        with contextlib.suppress(OSError):  # Without locks each process builds, which is safe.
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # A child that was forked meanwhile shares it.
                fcntl.flock(file, fcntl.LOCK_UN)


def _compile(target: str, sources: Sequence[str], flags: Sequence[str], extra: str) -> None:
    import shlex
    import subprocess
    import tempfile

    name = os.path.basename(target)
    # The compiler must not inherit a preloaded stand-in.
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    environment.update(PYOFFLOAD_LEAVE_RUN="1", LC_ALL="C")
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
            for number in (errno.ENOSPC, errno.EDQUOT):
                if os.strerror(number) in report:
                    raise OSError(number, os.strerror(number), os.path.dirname(target))
            raise UnavailableError(
                f"the C compiler {command[0]} could not build {name}:\n{report}",
                remedy=("check PYOFFLOAD_CFLAGS, or " if extra else "") + _INSTALL_COMPILER,
            )
        chooses_target = any(flag.startswith(("-target", "--target")) for flag in flags)
        if not chooses_target and "another processor" in (problem := why_unloadable(output)):
            raise UnavailableError(
                f"the C compiler {command[0]} made a {name} that cannot run here: {problem}",
                remedy="unset CC, or name this machine's compiler in it",
            )
        with open(f"{output}.sum", "w") as file:
            file.write(_fingerprint([output], []))
        # Renamed, since another process may be running the file that is there.
        os.replace(output, target)
        os.replace(f"{output}.sum", f"{target}.sum")
