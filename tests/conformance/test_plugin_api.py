"""Plugins use only the public plugin API, and its reference covers all of it."""

import ast
import enum
import inspect
import re

import pytest

from pyoffload import errors, rtl
from pyoffload.rtl import _hooks
from pyoffload.testing.conformance import CHECKS
from tests.support.manual import text_of
from tests.support.tools import ROOT

PUBLIC = {"pyoffload.rtl": rtl.__all__, "pyoffload.errors": errors.__all__}
PACKAGES = sorted([*ROOT.glob("plugins/*/src/pyoffload_*"), *ROOT.glob("examples/*/src/*")])
REFERENCE = text_of("docs/plugin-api.md")


def nodes_of(folder):
    return [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]


def private_definitions(nodes):
    names = set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            # Assigning to another object's attribute does not make the name one's own.
            owner = getattr(node, "value", None)
            if owner is None or getattr(owner, "id", "") == "self":
                names.add(getattr(node, "attr", None) or getattr(node, "id", ""))
    return {name for name in names if re.match(r"_[^_]", name)}


CORE_PRIVATE = private_definitions(nodes_of(ROOT / "core" / "src"))


def trespasses(nodes, package):
    """Yield each use of the core, or of another plugin, that is outside the public API."""
    forbidden = CORE_PRIVATE - private_definitions(nodes)
    modules = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported = {a.asname or a.name: a.name for a in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported = {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
        else:
            continue
        for alias, name in imported.items():
            module, _, member = name.rpartition(".")
            is_ours = name.startswith("pyoffload") and name.partition(".")[0] != package
            if name in PUBLIC:
                modules[alias] = name
            elif is_ours and member not in PUBLIC.get(module, ()):
                yield name
    for node in nodes:
        if isinstance(node, ast.Attribute):
            module = modules.get(ast.unparse(node.value))
            if node.attr in forbidden or (module and node.attr not in PUBLIC[module]):
                yield ast.unparse(node)
        # Strings count too, for getattr, import_module and code that another process runs.
        text = str(node.value) if isinstance(node, ast.Constant) else ""
        if text in forbidden or re.search(r"\bpyoffload(\.\w+)*\._", text):
            yield text


def test_all_five_plugins_are_checked():
    assert {path.name.removeprefix("pyoffload_") for path in PACKAGES} >= {
        "host",
        "level_zero",
        "cuda_stub",
        "amdgpu_stub",
        "opencl",
    }


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_a_plugin_uses_only_the_public_api(package):
    assert list(trespasses(nodes_of(package), package.name)) == []


@pytest.mark.parametrize(
    "code",
    [
        "import pyoffload",
        "from pyoffload import Runtime",
        "from pyoffload.rtl._backend import Backend",
        "from pyoffload.rtl import _hooks",
        "from pyoffload import rtl as api; api._hooks",
        "def f():\n    import pyoffload._debug",
        "from pyoffload_host import include_dir",
        "loader._attempts",
        "image._stored = b''",
        "getattr(image, '_stored')",
        "import_module('pyoffload._device.context')",
    ],
)
def test_the_check_notices(code):
    assert list(trespasses(list(ast.walk(ast.parse(code))), "pyoffload_mine"))


@pytest.mark.parametrize("record", [rtl.Launch, rtl.EntryPoint, rtl.Symbol, rtl.BackendOptions])
def test_a_backends_records_cannot_be_unpacked_and_so_can_gain_fields(record):
    assert not hasattr(record, "__iter__") and not hasattr(record, "__getitem__")


def section(name):
    """Return the text under the heading that names `name`."""
    found = re.search(rf"^#+ [^\n]*`{name}`.*?(?=^#|\Z)", REFERENCE, re.MULTILINE | re.DOTALL)
    assert found, f"docs/plugin-api.md has no heading for {name}"
    return found[0]


def test_the_reference_has_each_hook_with_its_arguments():
    hooks = {name: hook for name, hook in vars(_hooks).items() if name.startswith("pyoffload_")}
    assert dict(re.findall(r"^### `(pyoffload_\w+)\((.*?)\)", REFERENCE, re.MULTILINE)) == {
        name: ", ".join(inspect.signature(hook).parameters) for name, hook in hooks.items()
    }


@pytest.mark.parametrize("name", rtl.__all__)
def test_the_reference_has_each_name_with_its_members(name):
    thing = getattr(rtl, name)
    if not inspect.isclass(thing):
        assert re.search(rf"`@?{name}\b", REFERENCE)
        return
    own = thing.__members__ if issubclass(thing, enum.Enum) else vars(thing)
    members = {*own, *inspect.get_annotations(thing)}
    missing = [m for m in members if m[0] != "_" and not re.search(rf"\b{m}\b", section(name))]
    assert missing == []


def test_the_reference_has_each_area_of_the_suite():
    for area in {check.partition(".")[0] for check in CHECKS}:
        assert f"`{area}`" in REFERENCE.partition("The areas are")[2].partition("\n\n")[0]
