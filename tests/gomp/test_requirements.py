"""`omp requires`, which GCC compiles from release 13 on."""

import pytest

from tests.gomp.building import build, build_for_nvidia
from tests.openmp.running import fatal_message, run

pytestmark = pytest.mark.compilers


def test_a_requirement_that_a_gpu_image_records_keeps_regions_on_the_host():
    program = build_for_nvidia("unified.c")
    done = run(program)
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert "run on the host, because" in done.stderr and "unified_shared_memory" in done.stderr
    assert "mandatory" in fatal_message(run(program, env={"OMP_TARGET_OFFLOAD": "mandatory"}))


def test_a_requirement_that_only_the_source_shows_is_warned_of():
    done = run(build("unified.c"))
    assert (done.returncode, done.stdout) == (0, "0\n")
    assert done.stderr.count("unified.c requires unified_shared_memory") == 1
