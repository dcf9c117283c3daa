import re
import runpy
import shutil
import types

import pytest

import pyoffload
from tests.support.manual import blocks, every_block, prose, text_of
from tests.support.processes import pytest_session
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("page", "tests"),
    [("README.md", 0), ("docs/python-api.md", 0), ("docs/queues.md", 1), ("docs/ptx.md", 0)],
)
def test_the_python_examples_run(tmp_path, page, tests):
    runpy.run_path(str(ROOT / "examples" / "saxpy" / "demo.py"))["build"](tmp_path)
    shutil.copy(ROOT / "examples/saxpy/prebuilt/saxpy.sm_80.ptx", tmp_path)
    source = "\n".join(blocks(page, "python"))
    assert "assert" in source
    (tmp_path / "test_page.py").write_text(f"{source}\ndef test_it_was_run(): pass\n")
    done = pytest_session("-Werror", cwd=tmp_path)
    assert f" {tests + 1} passed" in done.stdout, done.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`.*?`", "", prose(page), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_seen_by_the_tests(page):
    assert 2 * len(every_block(page)) == text_of(page).count("```")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_prose_keeps_to_one_width(page):
    lines = (line for line in prose(page).splitlines() if not line.startswith(("|", "#", "![")))
    assert [line for line in lines if len(line) > 100] == []


def test_every_environment_variable_is_listed():
    sources = [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]
    pattern = r'"((?:PYOFFLOAD|LIBOMPTARGET|LIBOFFLOAD|OMP|HSA|HIP|CUDA)_[A-Z_]+)"'
    used = {name for source in sources for name in re.findall(pattern, source.read_text())}
    page = text_of("docs/environment.md")
    assert "PYOFFLOAD_PLUGINS" in used
    assert {n for n in used if f"`{n}`" not in page and not n.startswith("PYOFFLOAD_RUN_")} == set()


def test_a_strict_device_recovers_as_shown(tmp_path, capsys):
    binary = runpy.run_path(str(ROOT / "examples" / "saxpy" / "demo.py"))["build"](tmp_path)
    with pyoffload.Runtime(strict=True) as runtime:
        saxpy = runtime.load(binary).kernel("saxpy")
        buffer = saxpy.device.allocate(4)
        overrun = types.SimpleNamespace(
            device=saxpy.device, launch=lambda y, **grid: saxpy.launch(1, y, y, 16384, **grid)
        )
        (example,) = blocks("docs/strict-devices.md", "python")
        exec(example, {"pyoffload": pyoffload, "kernel": overrun, "values": buffer})
        assert "kernel saxpy failed" in capsys.readouterr().out
        saxpy.launch(1, None, None, 0)
