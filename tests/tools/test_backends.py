"""One program, and one sequence of events, whatever runs it."""

import json
import platform
import subprocess

import pytest

from tests.level_zero import software_driver
from tests.openmp.running import run
from tests.support import tools
from tests.support.packages import advertise
from tests.support.processes import quiet_output
from tests.tools.watching import PROGRAMS, slices

TOOL = """
from tests.tools.watching import Recorder

class Teller(Recorder):
    def close(self):
        for line, (_, event) in zip(self.story(), self.events):
            print(line, *(getattr(event, key, "") for key in ("size", "groups", "kernel")))
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    tools.require("clang-linker-wrapper-22")
    tools.require_machine("x86_64", "a host image beside SPIR-V")
    output = tmp_path_factory.mktemp("everywhere") / "everywhere"
    triples = f"{platform.machine()}-pc-linux-gnu,spirv64-intel,amdgcn-amd-amdhsa"
    command = [
        *(tools.require("clang-22"), "-O0", "-Xarch_host", "-gline-tables-only"),
        *("-fopenmp", "-fopenmp-extensions", f"-fopenmp-targets={triples}", "-nogpulib"),
        *("-Xopenmp-target=amdgcn-amd-amdhsa", "-march=gfx90a"),
    ]
    subprocess.run([*command, PROGRAMS / "everywhere.c", "-o", output], check=True)
    return output


@pytest.fixture
def watch(program, tmp_path):
    """Return the events that an installed tool hears, the trace's devices, and the report."""
    (tmp_path / "teller.py").write_text(TOOL)
    advertise(tmp_path, "teller", {"teller": "teller:Teller"}, group="pyoffload.tools")

    def watch(*options, **environment):
        environment["PYTHONPATH"] = f"{tmp_path}:{tools.ROOT}"
        files = "--trace", tmp_path / "trace.json", "--report-json", tmp_path / "report.json"
        lines = quiet_output(run(program, options=[*options, *files], env=environment)).splitlines()
        lines.remove("41")
        devices = {each["process"] for each in slices(tmp_path / "trace.json")}
        return lines, devices, json.loads((tmp_path / "report.json").read_text())

    return watch


@pytest.mark.parametrize(
    ("backend", "expected_run"),
    [("simulated", ("amdgpu_stub", True, "amd")), ("level_zero", ("level_zero", False, "spirv"))],
)
def test_the_events_are_those_of_the_host(watch, backend, expected_run):
    expected, devices, on_host = watch(PYOFFLOAD_PLUGINS="host")
    assert len({line.split()[0] for line in expected}) == 8
    assert devices == {"device 0 (host x86_64)"}
    if backend == "simulated":
        events, devices, report = watch("--simulate", "gfx90a")
        assert devices == {"device 0 (simulated gfx90a)"}
    else:
        events, _, report = watch(**software_driver.environment())
    assert events == expected

    region = next(region for region in report["regions"] if region["kind"] == "target")
    ran = region["device"]["rtl"], region["device"]["simulated"], region["image"]["vendor"]
    assert ran == expected_run
    found, host_found = (
        {(row["kind"], row["variable"], row["count"]) for row in each["waste"]}
        for each in (report, on_host)
    )
    assert found == host_found == {("sent_again", "out", 1), ("allocated_again", "out", 1)}
