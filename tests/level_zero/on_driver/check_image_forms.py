"""Kernels, variables, functions, constructors and destructors work from each form of image."""

import numpy as np
import pytest

from pyoffload.errors import SymbolError
from tests.level_zero import images


def native(runtime, module):
    with runtime.load(module) as library:
        return library.native_binary()


FORMS = {
    "raw": lambda rt, module: module,
    "padded": lambda rt, module: module + bytes(12),
    "pack": lambda rt, module: images.offload_binary(module),
    "nested pack": lambda rt, module: images.offload_binary(images.offload_binary(module)),
    "note elf": lambda rt, module: images.note_elf(module),
    "note elf in pack": lambda rt, module: images.offload_binary(images.note_elf(module)),
    "native": native,
    "native in pack": lambda rt, module: images.offload_binary(native(rt, module)),
    "native in note elf": lambda rt, module: images.note_elf(native(rt, module)),
    "native in parts": lambda rt, module: images.note_elf(
        [native(rt, images.spirv("doubles.cl")), native(rt, module)]
    ),
    "native for another gpu": lambda rt, module: images.zebin(family=1270, source=module),
    "archive": lambda rt, module: images.archive(
        {"64.12.55.8": images.zebin(), "64.12.60.7": native(rt, module)}
    ),
}


@pytest.fixture(params=FORMS)
def load(request, runtime):
    return lambda name: runtime.load(FORMS[request.param](runtime, images.spirv(name)))


def test_saxpy_a_reduction_and_a_global(load, device):
    library = load("basics.cl")

    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, dtype=np.float32)
    with device.map(to=[x], tofrom=[y]):
        saxpy = library.kernel("saxpy")
        saxpy.launch(np.float32(2), x, y, np.int32(x.size), groups=16, group_size=64)
    assert (y == 2 * x + 1).all()

    values, total = np.arange(1024, dtype=np.int32), np.zeros(1, dtype=np.int32)
    with device.map(to=[values], tofrom=[total]):
        library.kernel("sum").launch(values, total, groups=16, group_size=64)
    assert total == values.sum()

    counter = library.symbol("counter")
    assert (counter.size, counter.read()) == (4, np.int32(5).tobytes())
    counter.write(np.int32(40))
    library.kernel("count").launch(np.int32(2))
    assert counter.read() == np.int32(42).tobytes()
    with pytest.raises(SymbolError, match="no symbol 'absent'"):
        library.symbol("absent")


def test_constructors_destructors_and_a_function(load, device):
    library = load("constructors.ll")
    assert library.symbol("constructed").read() == np.int32(123).tobytes()

    function = library.symbol("init_two")
    stored = library.symbol("__init_array_object_init_two_5eed_1000").read()
    assert (function.size, function.address) == (0, int.from_bytes(stored, "little"))

    with device.allocate(4) as destructed:
        destructed.write(np.int32(0))
        library.symbol("destructed").write(np.uint64(destructed.address))
        library.close()
        assert destructed.read() == np.int32(321).tobytes()
