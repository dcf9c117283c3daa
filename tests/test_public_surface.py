"""Pins the public names, hooks, commands and JSON keys, which must keep working.

After adding one, run `python -m tests.test_public_surface` to record it. No line may go or change.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import tempfile
from pathlib import Path

import pyoffload
from pyoffload import tools
from pyoffload.rtl import _hooks
from tests.support import cli
from tests.support.tools import SAMPLES

RECORD = Path(__file__).with_name("public_surface.txt")
# Users get these from the runtime, so their constructors are no part of the promise.
MADE_BY_THE_RUNTIME = {
    *(
        "Array",
        "Buffer",
        "DataRegion",
        "Device",
        "Event",
        "Kernel",
        "Library",
        "Queue",
        "SharedLibrary",
    ),
    *("CheckReport", "CheckResult", "HostFile", "LibraryLoader", "MemoryStatistics", "Reader"),
}


def public_modules(name):
    module = importlib.import_module(name)
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not child.name.startswith("_"):
            yield from public_modules(f"{name}.{child.name}")


def parameters(function):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("pyoffload")]
    names = {name for base in own for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for base in own:
        if inspect.isfunction(init := vars(base).get("__init__")) and not dataclasses.is_dataclass(
            base
        ):
            names |= set(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(init)))
    return sorted(name for name in names if not name.startswith("_"))


def described(path, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield path + parameters(value)
    elif inspect.isclass(value) and value.__module__.startswith("pyoffload"):
        constructor = vars(value).get("__init__") or (issubclass(value, tuple) and value.__new__)
        constructed = constructor and value.__name__ not in MADE_BY_THE_RUNTIME
        yield path + (parameters(constructor) if constructed else "")
        for name in members(value):
            member = getattr(value, name, None)
            yield from described(f"{path}.{name}", member if inspect.isroutine(member) else None)
    else:
        yield path


def python_names():
    for module in [*public_modules("pyoffload"), importlib.import_module("pyoffload_host")]:
        for name in module.__all__:
            value = getattr(module, name)
            yield from described(f"{module.__name__}.{name}", getattr(value, "__wrapped__", value))
    for name, hook in vars(_hooks).items():
        if name.startswith("pyoffload_"):
            yield f"hook {name}{parameters(hook)}"


def commands():
    for command in re.findall(r"^    (\w+) ", cli.pyoffload("--help").stdout, re.M):
        yield f"command {command}"
        for flag in re.findall(r"(?<![\w-])--[a-z][\w-]+", cli.pyoffload(command, "-h").stdout):
            yield f"command {command} {flag}"


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    elif isinstance(value, dict) and not path.endswith(("properties", "labels")):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", item)


def json_keys():
    sample = SAMPLES / "cuda_two_units.so"
    for command, *arguments in (
        ["plugins"],
        ["devices"],
        ["inspect", sample],
        ["check", sample, "--device", "sm_86,sm_90"],
        ["supports", sample],
        ["diff", SAMPLES / "cuda_plain.fatbin", SAMPLES / "cuda_sm90a.cubin"],
        ["conform", "host", "--only", "launch.saxpy"],
    ):
        output = cli.pyoffload(command, *arguments, "--json").stdout
        yield from keys(f"json {command}", json.loads(output))
    with tempfile.TemporaryDirectory() as folder:
        report, trace = Path(folder, "report"), Path(folder, "trace")
        with pyoffload.Runtime(simulate="host") as runtime:
            runtime.attach(tools.Report(report, quiet=True))
            runtime.attach(tools.Trace(trace))
            (device,), data = runtime.devices, bytearray(4096)
            for _ in range(5):
                device.map(to=data).close()
            device.map(to=data)
        yield from keys("json report", json.loads(report.read_text()))
        yield from keys("json trace", json.loads(trace.read_text()))


def surface():
    return sorted({*python_names(), *commands(), *json_keys()})


def test_the_public_surface_is_as_recorded():
    assert surface() == RECORD.read_text().splitlines()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface()))
