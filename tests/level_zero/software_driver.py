"""Builds and controls the software Level Zero driver. See driver/README.md."""

import contextlib
import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import tools

SOURCES = Path(__file__).with_name("driver")
LOADERS = ("debian", "current")
CURRENT_LOADER = tools.TOOLS / "level-zero/lib/libze_loader.so.1"
RUNTIMES = {
    "intel": tools.TOOLS / "intel-opencl/lib/libintelocl.so",
    "pocl": tools.TOOLS / "pocl/lib/libpocl.so.2",
}
HEADERS = {
    "libze-dev": "level_zero/ze_ddi.h",
    "opencl-c-headers": "CL/cl_icd.h",
    "spirv-headers": "spirv/unified1/spirv.h",
}
FLAGS = [
    *("-std=gnu11", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror"),
    *("-shared", "-fPIC", "-pthread", "-ldl"),
    # Loaders close their drivers, and the counters and threads must survive that.
    "-Wl,--version-script=exports.map,-z,nodelete,-z,defs",
]

DEVICE_LOST = 0x70000001
OUT_OF_DEVICE_MEMORY = 0x70000003
MODULE_BUILD_FAILURE = 0x70000004
UNSUPPORTED_FEATURE = 0x78000003
FOR_EVER = 2**32 - 1

ESSENTIAL_CALLS = (
    *("zeInit", "zeDriverGet", "zeDeviceGet", "zeContextCreate", "zeMemAllocDevice"),
    *("zeModuleCreate", "zeKernelCreate", "zeKernelSetGroupSize", "zeKernelSetArgumentValue"),
    *("zeCommandListCreateImmediate", "zeCommandListAppendMemoryCopy"),
    "zeCommandListAppendLaunchKernel",
)


def loader_path(loader):
    """Return the library of one of LOADERS."""
    if loader == "debian":
        return next(Path("/usr/lib").glob("*/libze_loader.so.1"), None) or tools.missing("libze1")
    if not CURRENT_LOADER.exists():
        tools.require_machine("x86_64", "conda-forge's level-zero")
        tools.missing("level-zero")
    return CURRENT_LOADER


def default_loader():
    return "current" if CURRENT_LOADER.exists() else "debian"


def default_runtime():
    """Name the runtime that can do most here."""
    return "intel" if RUNTIMES["intel"].exists() else "pocl"


def runtime_path(runtime):
    """Return the library of one of RUNTIMES."""
    if runtime == "intel":
        tools.require_machine("x86_64", "intel-opencl-rt")
    if not RUNTIMES[runtime].exists():
        tools.missing(f"the OpenCL runtime {RUNTIMES[runtime]}")
    return RUNTIMES[runtime]


@functools.cache
def driver_path():
    """Return the driver's library, which is built once for each version of its sources."""
    compiler = tools.require("gcc")
    for package, header in HEADERS.items():
        if not Path("/usr/include", header).exists():
            tools.missing(package)
    sources = sorted(path for path in SOURCES.iterdir() if path.suffix in (".c", ".h", ".map"))
    digest = hashlib.sha256(repr([FLAGS, *map(Path.read_bytes, sources)]).encode()).hexdigest()
    library = tools.ROOT / "build" / "software-driver" / f"libze_software-{digest[:16]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            built = Path(scratch, library.name)
            units = [path.name for path in sources if path.suffix == ".c"]
            subprocess.run([compiler, *units, *FLAGS, "-o", built], cwd=SOURCES, check=True)
            built.replace(library)
    return library


def _library_folder(loader, runtime):
    """Return a folder of links to the libraries that must be found before the system's."""
    library = loader_path(loader)
    targets = {
        # conda-forge has only the versioned name, so a client would find Debian's plain one first.
        "libze_loader.so": library,
        **{path.name: path for path in sorted(library.parent.glob("libze_*.so.1"))},
    }
    # conda-forge's builds need its C++ library, and NumPy would load the system's older one first.
    for user in (library, runtime_path(runtime)):
        if user.is_relative_to(tools.TOOLS) and user.with_name("libstdc++.so.6").exists():
            targets["libstdc++.so.6"] = user.with_name("libstdc++.so.6")
    folder = driver_path().with_name(hashlib.sha256(repr(targets).encode()).hexdigest()[:16])
    folder.mkdir(exist_ok=True)
    for name, target in targets.items():
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(target)
    return folder


def environment(
    loader=None,
    *,
    runtime=None,
    machine=None,
    hide_newer_calls=False,
    only=None,
    fail_call=None,
    fail_command=None,
    report=None,
):
    """Return the variables to add for a process that is to use the driver, with validation on.

    `fail_call` and `fail_command` are (name, nth, result). `report` is a file that the process
    adds to as it exits, for `Report.parse`.
    """
    loader, runtime = loader or default_loader(), runtime or default_runtime()
    search_path = [str(_library_folder(loader, runtime)), os.environ.get("LD_LIBRARY_PATH")]
    variables = {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path)),
        "ZE_ENABLE_ALT_DRIVERS": driver_path(),
        "ZE_ENABLE_VALIDATION_LAYER": 1,
        "ZE_ENABLE_PARAMETER_VALIDATION": 1,
        "POCL_CACHE_DIR": driver_path().with_name("pocl-cache"),
        "SOFTWARE_ZE_OPENCL": runtime_path(runtime),
        "SOFTWARE_ZE_MACHINE": machine,
        "SOFTWARE_ZE_HIDE_NEWER_CALLS": 1 if hide_newer_calls else None,
        "SOFTWARE_ZE_ONLY": only and f",{','.join(only)},",
        "SOFTWARE_ZE_FAIL_CALL": fail_call and "{}:{}:{:x}".format(*fail_call),
        "SOFTWARE_ZE_FAIL_COMMAND": fail_command and "{}:{}:{:x}".format(*fail_command),
        "SOFTWARE_ZE_REPORT": report,
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


@dataclass(frozen=True)
class Launch:
    kernel: str
    group_count: tuple
    group_size: tuple
    indirect_access: int


@dataclass
class Report:
    """What the driver holds now (`live`, `pending`), and has seen since `clear_records`."""

    live: Counter = field(default_factory=Counter)
    pending: int = 0
    calls: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)
    injected: list = field(default_factory=list)
    compilations: int = 0
    native_loads: int = 0
    build_options: list = field(default_factory=list)
    last_launch: Launch | None = None

    @classmethod
    def parse(cls, text):
        report = cls()
        counters = {"call": report.calls, "live": report.live}
        lists = {
            "violation": report.violations,
            "injected": report.injected,
            "options": report.build_options,
        }
        for line in text.splitlines():
            key, _, value = line.partition(" ")
            if key in counters:
                name, count = value.split()
                counters[key][name] += int(count)
            elif key in lists:
                lists[key].append(value)
            elif key == "launch":
                *words, kernel = value.split(" ", 7)
                numbers = tuple(map(int, words))
                report.last_launch = Launch(kernel, numbers[:3], numbers[3:6], numbers[6])
            else:
                setattr(report, key, int(value))
        return report


class Controls:
    """The controls of the driver in this process."""

    def __init__(self):
        self._library = ctypes.CDLL(str(driver_path()))
        self._library.software_ze_report.restype = ctypes.c_char_p
        self._library.software_ze_configure.restype = ctypes.c_bool
        self._library.software_ze_fail.restype = ctypes.c_bool

    def report(self):
        return Report.parse(self._library.software_ze_report().decode(errors="replace"))

    def configure(self, machine=None):
        """Replace the drivers and devices that discovery finds. None restores the default."""
        if not self._library.software_ze_configure(machine and machine.encode()):
            raise ValueError(f"{machine!r} does not describe a machine; see driver/README.md")

    def fail_call(self, function="*", nth=1, result=DEVICE_LOST, times=1):
        """Fail the nth call from now of one function, or of any, and `times` calls in all."""
        self._fail(False, function, nth, times, result)

    def fail_command(self, kind="*", nth=1, result=DEVICE_LOST, times=1):
        """Accept the nth command from now, and fail it when its turn comes."""
        self._fail(True, kind, nth, times, result)

    def _fail(self, of_commands, name, *numbers):
        arguments = map(ctypes.c_uint, numbers)
        if not self._library.software_ze_fail(of_commands, name.encode(), *arguments):
            raise ValueError("nth counts from 1, and at most 16 faults may be set at once")

    def clear_faults(self):
        self._library.software_ze_clear_faults()

    def clear_records(self):
        self._library.software_ze_clear_records()

    def hide_newer_calls(self, hidden=True):
        self._library.software_ze_hide_newer_calls(hidden)

    def hold(self, after=0):
        """Let `after` more commands start, on all lists together, and then no more."""
        self._library.software_ze_allow_commands(ctypes.c_long(after))

    def await_pending(self):
        """Return once a command has reached the driver, which a queue's thread may delay."""
        while not self.report().pending:
            time.sleep(0.001)

    def release(self):
        self._library.software_ze_allow_commands(ctypes.c_long(-1))

    @contextlib.contextmanager
    def held(self):
        self.hold()
        try:
            yield
        finally:
            self.release()

    def reset(self):
        """Return every control to its default, and clear the records."""
        self.release()
        self.clear_faults()
        self.hide_newer_calls(False)
        self.configure()
        self.clear_records()
