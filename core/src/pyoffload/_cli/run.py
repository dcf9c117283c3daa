"""`pyoffload run`: becomes the program, with the stand-in preloaded.

The runtime starts inside the program, at its first offload call, so nothing heavy is imported here.
The program's children inherit the arrangement, which is how shells and mpirun work under it.
Only under --strict, and for a program with no device code of its own, does `run` stay as a parent.
"""

from __future__ import annotations

import argparse
import os
import signal
import stat
import sys
import warnings

from pyoffload._native.abis import SONAMES, abi_of
from pyoffload._native.executables import has_gcc_constructs, needed_libraries, why_unloadable
from pyoffload._native.libraries import (
    EMBEDDING,
    FOLDER,
    GOMP,
    GOMP_PLUGINS,
    PRELOAD,
    SHADOW,
    STANDIN,
    packaged_library,
)
from pyoffload.errors import ArgumentError, OffloadWarning, UnavailableError

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from typing import NoReturn

_PREFIX = "PYOFFLOAD_RUN_"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PROGRAM [ARGS ...]"
    parser.add_argument(
        "--simulate",
        action="append",
        metavar="SPECS",
        help="give the machine exactly these devices, such as sm_86,gfx906",
    )
    parser.add_argument(
        "--strict",
        action=argparse.BooleanOptionalAction,
        help="give each device its own address space (default: only simulated GPUs)",
    )
    parser.add_argument(
        "--execute",
        choices=["gpu", "cpu"],
        help="which image a simulated GPU executes (default: the CPU's if there is one)",
    )
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        metavar="SECONDS",
        help="fail when one kernel on a strict device runs for longer",
    )
    parser.add_argument(
        "--bind",
        choices=["local-rank"],
        help="give each MPI rank on a node its own default device",
    )
    parser.add_argument("--trace", metavar="FILE", help="write a timeline for Perfetto or Chrome")
    parser.add_argument(
        "--report", action="store_true", help="say at exit where regions ran and what was wasted"
    )
    parser.add_argument("--report-json", metavar="FILE", help="write that report as JSON")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise ArgumentError("no program to run", remedy="use: pyoffload run -- PROGRAM [ARGS ...]")
    _check_devices(arguments)
    offloads = _examine(command[0])
    environment = _environment(arguments)
    if arguments.strict:
        ledgers = _add_ledger(environment)
        if not offloads:
            from pyoffload._cli._supervisor import supervise

            return supervise(lambda: _become(command, environment), ledgers)
    return _become(command, environment)


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        beside = "/" not in command[0] and os.path.isfile(command[0])
        raise ArgumentError(
            f"cannot run {command[0]}: {error.strerror}",
            remedy=f"write ./{command[0]} for the file in this folder" if beside else "",
        ) from None


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")
    return seconds


def _check_devices(arguments: argparse.Namespace) -> None:
    """Refuse a mistyped option now, and not when the program first offloads."""
    if arguments.time_limit and not (arguments.strict or arguments.simulate):
        raise ArgumentError("--time-limit applies only to strict devices", remedy="add --strict")
    if arguments.execute and not (arguments.simulate or _PREFIX + "SIMULATE" in os.environ):
        raise ArgumentError("--execute applies only to simulated devices", remedy="add --simulate")
    if arguments.simulate:
        from pyoffload._binaries.targets import parse_specs
        from pyoffload.rtl._plugins import Plugins

        if not parse_specs(arguments.simulate, plugins := Plugins.discover()):
            raise ArgumentError(
                "--simulate names no device", remedy="list some, as in sm_86,gfx906"
            )
        if arguments.execute:
            from pyoffload._device.machine import simulated_slots

            simulated_slots(plugins, arguments.simulate, None, None, arguments.execute)


def _examine(name: str) -> bool:
    """Say what would keep a program from this runtime. Return whether it has device code."""
    places = [name] if "/" in name else [os.path.join(d, name) for d in os.get_exec_path()]
    path = next((p for p in places if os.path.isfile(p) and os.access(p, os.X_OK)), "")
    if (needed := needed_libraries(path)) is None:
        return False
    runtimes = [abi_of(soname) for soname in needed if soname.startswith("libomptarget.so")]
    status = os.stat(path)
    privileged = (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()) or (
        status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
    )
    if privileged or not needed:
        kind = "set-user-ID or set-group-ID" if privileged else "statically linked"
        message = f"{name} is {kind}, so it cannot offload through this runtime"
        warnings.warn(message, OffloadWarning, stacklevel=1)
        return False
    return bool(runtimes) or has_gcc_constructs(path)


def _add_ledger(environment: dict[str, str]) -> list[str]:
    """Name the file in which the run's processes say what they checked. Return all such files."""
    folders = [os.path.abspath(environment.get("TMPDIR") or "/tmp"), "/tmp", "/dev/shm"]
    usable = (f for f in folders if ":" not in f and os.path.isdir(f) and os.access(f, os.W_OK))
    own = os.path.join(next(usable, "/tmp"), f"pyoffload-run-{os.urandom(12).hex()}")
    ledgers = [own, *filter(None, environment.get(f"{_PREFIX}LEDGERS", "").split(":"))]
    environment[f"{_PREFIX}LEDGERS"] = ":".join(ledgers)
    environment[f"{_PREFIX}JUDGE"] = str(os.getpid())
    return ledgers


def _environment(arguments: argparse.Namespace) -> dict[str, str]:
    environment = dict(os.environ)  # An outer run's options hold, unless they are given again.
    _undo_locale_coercion(environment)
    environment.pop("PYOFFLOAD_LEAVE_RUN", None)
    inherits_checks = any(_PREFIX + name in environment for name in ("STRICT", "SIMULATE"))
    may_be_strict = arguments.strict or arguments.simulate or inherits_checks
    _add_preloads(environment, bool(may_be_strict) and arguments.strict is not False)
    settings = {
        "PID": os.getpid(),
        "PYTHON": sys.executable,
        "PYTHONHOME": f"{sys.base_prefix}:{sys.base_exec_prefix}",
        "LIBPYTHON": _libpython(),
        "PATH": os.pathsep.join(_module_path()),
        "SIMULATE": arguments.simulate and ",".join(arguments.simulate),
        "STRICT": arguments.strict,
        "TIME_LIMIT": arguments.time_limit,
        "EXECUTE": arguments.execute,
        "BIND": arguments.bind,
        **_tool_settings(arguments),
    }
    environment.update({_PREFIX + k: str(v) for k, v in settings.items() if v is not None})
    if arguments.bind:
        environment.pop("OMP_DEFAULT_DEVICE", None)
    return environment


def _tool_settings(arguments: argparse.Namespace) -> dict[str, str]:
    if arguments.trace is None and arguments.report_json is None and not arguments.report:
        return {}
    from pyoffload.tools._requested import settings

    return settings(arguments.trace, arguments.report, arguments.report_json)


def _add_preloads(environment: dict[str, str], checks: bool) -> None:
    names = [*[SHADOW] * checks, STANDIN, PRELOAD, GOMP, *GOMP_PLUGINS, *SONAMES]
    ours = list(map(packaged_library, names))
    # The loader passes over a preload that it cannot use, and LLVM's runtime serves the program.
    for path in [*ours, *map(packaged_library, (EMBEDDING, "libpyoffload-engine.so"))]:
        if problem := "its path has a colon" if ":" in path else why_unloadable(path):
            raise UnavailableError(
                f"cannot preload {path}: {problem}",
                remedy="install pyoffload again, with this machine's compiler in CC, and in a "
                "folder from which programs can run",
            )
    if " " in FOLDER:  # LD_PRELOAD cannot quote a space, but the search path may hold one.
        ours, searched = names, environment.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = f"{FOLDER}:{searched}" if searched else FOLDER
        environment[f"{_PREFIX}FOLDER"] = FOLDER
    inherited = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    others = [path for path in inherited if os.path.basename(path) not in [SHADOW, *names]]
    # Ours go last, because a sanitizer's runtime insists on being first.
    environment["LD_PRELOAD"] = ":".join([*others, *ours])
    environment[f"{_PREFIX}PRELOAD"] = ":".join(ours)


def _undo_locale_coercion(environment: dict[str, str]) -> None:
    """In the C locale Python sets LC_CTYPE for itself, and the program must not see that."""
    if environment.get("LC_CTYPE") not in ("C.UTF-8", "C.utf8", "UTF-8"):
        return
    if original := _own("environ"):
        del environment["LC_CTYPE"]
        for variable in original.split("\0"):
            if variable.startswith("LC_CTYPE="):
                environment["LC_CTYPE"] = variable.partition("=")[2]


def _module_path() -> list[str]:
    """Return sys.path without the launcher's own folder, unless pyoffload came from there."""
    folders = [os.path.abspath(folder) for folder in sys.path]
    needed = getattr(sys.flags, "safe_path", sys.flags.isolated) or __file__.startswith(
        os.path.join(folders[0], "pyoffload", "")
    )
    return folders if needed else folders[1:]


def _libpython() -> str:
    """Return the shared libpython of this interpreter, or a bare name for the loader to find."""
    name = "libpython{}.{}{}.so".format(*sys.version_info[:2], sys.abiflags)
    for mapping in _own("maps").splitlines():
        if f"/{name}" in mapping:
            return mapping[mapping.index("/") :]

    import sysconfig

    library_folder, multiarch = sysconfig.get_config_vars("LIBDIR", "MULTIARCH")
    folders = [os.path.join(sys.base_prefix, "lib"), library_folder or ""]
    folders.append(os.path.join(folders[-1], multiarch or ""))
    paths = (os.path.join(folder, f"{name}.1.0") for folder in folders)
    return next(filter(os.path.exists, paths), f"{name}.1.0")


def _own(name: str) -> str:
    """Return what the kernel says of this process, or "" where /proc is not mounted."""
    try:
        with open(f"/proc/self/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
