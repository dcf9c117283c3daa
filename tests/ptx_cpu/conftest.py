import pytest

from tests.ptx_cpu.support import Gpu


@pytest.fixture
def gpu():
    with Gpu() as checked:
        yield checked


@pytest.fixture(params=[True, False], ids=["checked", "unchecked"])
def either_gpu(request):
    with Gpu(checked=request.param, workers=3) as either:
        yield either
