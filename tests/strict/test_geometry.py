import pytest

from tests.openmp.running import run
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
