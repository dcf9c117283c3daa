"""test_arrays.py runs this in a process of its own, since PyTorch brings an OpenMP runtime."""

import gc
import weakref

import numpy as np
import pytest
import torch

from pyoffload.errors import ArgumentError, MappingError
from pyoffload.testing import Gate


@pytest.fixture
def count(runtime, build):
    return runtime.load(build("scalars.c")).kernel("count")


def test_a_tensor_and_its_rows_map(count):
    tensor = torch.zeros(2, 3, dtype=torch.int64)
    with count.device.map(tofrom=tensor):
        for argument in tensor, tensor, tensor[1]:
            count.launch(argument, groups=2)
    assert tensor[:, 0].tolist() == [4, 2]


def test_a_mapping_keeps_the_storage_that_a_tensor_gives_up(count):
    values = np.int64([7])
    tensor, alive = torch.from_numpy(values), weakref.ref(values)
    with count.device.map(tofrom=tensor):
        tensor.data = torch.zeros(1, dtype=torch.int64)
        del values
        assert alive() is not None


MOVES = {
    "grown": lambda tensor: tensor.resize_(1 << 20),
    "emptied": lambda tensor: tensor.untyped_storage().resize_(0),
    "shared": lambda tensor: tensor.share_memory_(),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_region_does_not_copy_into_memory_that_a_tensor_has_left(count, move):
    device, tensor, other = count.device, torch.zeros(4, dtype=torch.int64), np.int64([0])
    region = device.map(tofrom=[tensor, other])
    count.launch(other)
    MOVES[move](tensor)
    with pytest.raises(MappingError, match=r"tensor\)? was resized or moved"):
        region.close()
    assert (other.tolist(), device.memory_statistics().in_use) == ([1], 0)


@pytest.mark.parametrize("move", MOVES)
def test_a_tensor_that_has_moved_can_only_be_unmapped(count, move):
    device, tensor = count.device, torch.zeros(4, dtype=torch.int64)
    device.map(to=tensor), device.map(to=tensor)
    MOVES[move](tensor)
    for call, clause in (device.update, "to"), (device.map, "to"), (device.unmap, "from_"):
        with pytest.raises(MappingError, match="was resized or moved"):
            call(**{clause: tensor})
    device.unmap(release=tensor)
    assert device.memory_statistics().in_use == 0


def test_a_resize_that_keeps_the_memory_is_harmless(count):
    tensor = torch.zeros(4, dtype=torch.int64)
    with count.device.map(tofrom=tensor):
        count.launch(tensor.resize_(2))
    assert tensor.tolist() == [1, 0]


@pytest.mark.parametrize("size", [0, 4])
def test_a_tensor_without_its_storage_is_refused(count, size):
    tensor = torch.zeros(4)
    tensor.untyped_storage().resize_(size)
    with pytest.raises(ArgumentError, match="its storage is absent, or too small"):
        count.device.map(to=tensor)


def test_queued_work_keeps_a_tensors_memory(count):
    device, values = count.device, np.int64([7])
    array, alive = device.empty(1, np.int64), weakref.ref(values)
    with device.queue() as queue, Gate(queue):
        device.copy(array, torch.from_numpy(values), queue=queue)
        del values
        gc.collect()
        assert alive() is not None
    assert (array.to_numpy().tolist(), alive()) == ([7], None)


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (torch.zeros(2, requires_grad=True), r"does not share its memory.*detach"),
        (torch.zeros(4)[::2], "not contiguous"),
        (torch.zeros(1).expand(4), "not contiguous"),
        (torch.tensor([1j]).conj().imag, "resolve_neg"),
        (torch.zeros(2).to_sparse(), "does not share"),
        (torch.zeros(2, device="meta"), "does not share"),
    ],
)
def test_what_cannot_be_mapped_is_refused(count, tensor, words):
    with pytest.raises(ArgumentError, match=words):
        count.device.map(to=tensor)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int32])
def test_its_type_is_checked(count, dtype):
    right, wrong = torch.zeros(1, dtype=torch.int64), torch.zeros(4, dtype=dtype)
    with count.device.map(to=[right, wrong]):
        count.launch(right)
        with pytest.raises(ArgumentError, match=f"holds {str(dtype).removeprefix('torch.')}"):
            count.launch(wrong)


def test_it_shares_an_arrays_memory(count, strict):
    array = count.device.array(torch.tensor([[1, 2]]), "shared" if strict else "device")
    tensor = torch.from_dlpack(array)
    tensor += 10
    count.launch(tensor)
    assert (tensor.data_ptr(), array.to_numpy().tolist()) == (array.address, [[12, 12]])


def test_what_numpy_cannot_read_can_be_copied_as_bytes(count):
    device, tensor = count.device, torch.ones(1, dtype=torch.bfloat16)
    with pytest.raises(ArgumentError, match=r"BFloat16.*device\.copy"):
        device.array(tensor)
    device.copy(buffer := device.allocate(2), tensor)
    assert buffer.read() == b"\x80\x3f"


def test_a_copy_does_not_transpose(count):
    with pytest.raises(ArgumentError, match="not in C order"):
        count.device.copy(count.device.empty((2, 2), np.float32), torch.zeros(2, 2).T)
