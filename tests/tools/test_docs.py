"""The examples of docs/tools.md do what the page says."""

import re

from tests.openmp.running import run
from tests.support.manual import blocks, text_of
from tests.support.processes import python, quiet_output

PAGE = "docs/tools.md"


def block(language):
    return blocks(PAGE, language)[0]


def timeless(report):
    """Times vary, and with them the order of the findings. So does the processor."""
    report = re.sub(r"<?[\d.]+ m?s\b|x86_64|aarch64|\S*/(?=heat\.c)", "", report)
    return sorted(" ".join(line.split()) for line in report.splitlines())


def test_the_report_is_what_the_program_gets_until_it_has_a_data_region(build, tmp_path):
    (tmp_path / "heat.c").write_text(block("c"))
    done = run(build(tmp_path / "heat.c"), options=["--report"])
    assert timeless(done.stderr) == timeless(block("console").partition("\n")[2])

    region = re.search(r"`(#pragma omp target data .*?)`", text_of(PAGE))[1]
    (tmp_path / "cured.c").write_text(block("c").replace("  for", f"{region}\n  for", 1))
    done = run(build(tmp_path / "cured.c"), options=["--report"])
    assert done.stderr.endswith("Waste, by time lost: none\n")


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = quiet_output(python(block("python")))
    assert output.count(": sent table, 4096 bytes") == 3
    assert "put `with device.map(to=[table])` around" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.json", "trace.json"]
