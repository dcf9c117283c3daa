"""The pytest plugin, as a project that installs pyoffload meets it."""

import pytest

from pyoffload.errors import ClosedError
from pyoffload.testing import assert_covers
from tests.support.processes import python, quiet_output
from tests.support.tools import SAMPLES


def test_a_failed_assertion_shows_the_table():
    assert_covers(SAMPLES / "cuda_two_units.so", ["sm_86", "sm_90"], allow_partial=True)
    with pytest.raises(AssertionError, match=r"(?s)sm_86 +sm_90\n.*all +some.*missing:\s+negate"):
        assert_covers(SAMPLES / "cuda_two_units.so", ["sm_86", "sm_90"])


@pytest.fixture
def closed_afterwards():
    devices = []
    yield devices
    with pytest.raises(ClosedError):
        devices[0].allocate(8)


def test_a_simulated_machine_loads_what_check_predicts(closed_afterwards, simulated_machine):
    machine = simulated_machine("sm_75", "sm_86", "gfx906")
    library = machine.load(SAMPLES / "omp_multi.so")
    assert [str(library.images(device)[0]) for device in machine.devices[1:]] == [
        "sm_80 cubin",
        "gfx906 hsaco",
    ]
    assert machine.devices[0] not in library.devices
    closed_afterwards += machine.devices


def test_a_gate_left_shut_opens_before_its_machine_closes(queue_gate, simulated_machine):
    queue = simulated_machine("sm_86").devices[0].queue()
    queue_gate(queue, timeout=1000)
    assert not queue.query()


def test_the_plugin_costs_other_projects_no_imports():
    script = "import sys, pyoffload.testing._pytest_plugin; print(*sys.modules)"
    loaded = quiet_output(python(script)).split()
    assert not {"pyoffload.rtl", "pyoffload._images", "_cffi_backend"} & set(loaded)
