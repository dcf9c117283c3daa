import platform
import subprocess

import pytest

from tests.openmp.running import run
from tests.strict.conftest import PROGRAMS
from tests.support import compilers
from tests.support.processes import quiet_output

RESULTS = {
    "one_item_each": 70 * 48,
    "barriers_and_tasks": 5 * 48,
    "loops": 0,
    "from_host_threads": 180,
}


@pytest.fixture
def program(build):
    return build("geometry.c", instrumented=False)


@pytest.mark.parametrize("scene", RESULTS)
def test_a_strict_device_grants_what_is_asked(program, scene):
    done = run(program.executable, scene, options=["--strict"])
    assert quiet_output(done) == f"{RESULTS[scene]}\nended\n"


def test_an_ordinary_device_says_that_it_does_not(program):
    done = run(program.executable, "one_item_each")
    asks = f"geometry.c:{program.line('asks')}: a region asks for num_teams(70) thread_limit(48)"
    assert done.stderr.count(asks) == 1
    assert done.returncode == 0


def test_a_simulated_gpu_grants_it_in_the_applications_process_too(tmp_path):
    compilers.require(22)
    triples = f"-fopenmp-targets={platform.machine()}-unknown-linux-gnu,amdgcn-amd-amdhsa"
    gpu = "-Xopenmp-target=amdgcn-amd-amdhsa", "-march=gfx90a", "-nogpulib"
    lenient = "-Xoffload-linker-amdgcn-amd-amdhsa", "--unresolved-symbols=ignore-all"
    source, output = PROGRAMS / "one_item_each.c", tmp_path / "program"
    subprocess.run(
        ["clang-22", "-fopenmp", triples, *gpu, *lenient, source, "-o", output], check=True
    )
    assert quiet_output(run(output, options=["--simulate", "gfx90a", "--no-strict"])) == "144\n"
