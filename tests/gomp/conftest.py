import pytest

from tests.gomp.building import libgomp_14


@pytest.fixture(
    params=[(None, ()), (None, ("--strict",)), (libgomp_14, ()), (libgomp_14, ("--strict",))],
    ids=["ordinary", "strict", "ordinary-14", "strict-14"],
)
def anywhere(request):
    """The arguments of `run` for each kind of device, under the system's libgomp and under 14."""
    find, options = request.param
    return {"options": options, "env": {"LD_LIBRARY_PATH": str(find())} if find else {}}
