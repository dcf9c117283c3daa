import threading

import pytest

from pyoffload import acc
from pyoffload.errors import ArgumentError, QueueError
from pyoffload.testing import Gate


def test_queues_are_made_on_first_use_and_belong_to_a_device(bare, native):
    assert acc.queue(bare, 3) is acc.queue(bare, 3)
    assert acc.queue(bare, 3) is not acc.queue(native, 3)
    assert acc.queue(bare, acc.SYNC) is None
    assert acc.queue(bare) is acc.queue(bare, acc.NOVAL) is not acc.queue(bare, 0)


def test_a_closed_number_gets_a_new_queue(bare):
    acc.queue(bare, 1).close()
    assert acc.test_all(bare)
    called = []
    acc.queue(bare, 1).call(called.append, True)
    acc.wait(bare, 1)
    assert called


def test_the_default_queue_is_per_thread(bare):
    seen = []

    def other():
        acc.set_default_async(7)
        seen.extend([acc.get_default_async(), acc.queue(bare)])

    thread = threading.Thread(target=other)
    thread.start()
    thread.join()
    assert seen == [7, acc.queue(bare, 7)]
    assert acc.get_default_async() == acc.NOVAL


@pytest.fixture
def default_restored():
    saved = acc.get_default_async()
    yield
    acc.set_default_async(saved)


@pytest.mark.parametrize("number", [7, acc.SYNC])
def test_noval_keeps_the_default_and_default_resets_it(bare, default_restored, number):
    first = acc.queue(bare)
    acc.set_default_async(number)
    acc.set_default_async(acc.NOVAL)
    assert acc.get_default_async() == number
    assert acc.queue(bare, acc.DEFAULT) is first is not acc.queue(bare)
    acc.set_default_async(acc.DEFAULT)
    assert acc.queue(bare) is first


def test_the_first_default_can_be_saved_and_restored(bare, default_restored):
    first, saved = acc.queue(bare), acc.get_default_async()
    acc.set_default_async(7)
    acc.set_default_async(saved)
    assert acc.queue(bare) is first
    assert saved == acc.get_default_async() == acc.NOVAL


def test_an_unused_queue_has_finished_and_is_not_created(driver, native):
    assert acc.test(native, 5)
    acc.wait(native, 5)
    acc.wait_async(native, 5, 6)
    assert driver.calls["create_queue"] == 0


def test_test_and_wait_see_only_their_queues(device):
    with Gate(acc.queue(device, 1)):
        acc.queue(device, 2).record()
        acc.wait(device, 2)
        assert acc.test(device, 2)
        assert not acc.test(device, 1)
        assert not acc.test_all(device)
    acc.wait(device)
    assert acc.test_all(device)


def test_wait_all_visits_every_queue_before_it_raises(device):
    acc.queue(device, 1).call(lambda: 1 / 0)
    threading.Timer(0.05, Gate(acc.queue(device, 2)).open).start()
    with pytest.raises(QueueError, match="ZeroDivisionError"):
        acc.wait_all(device)
    assert acc.test_all(device)


@pytest.mark.parametrize("everything", [False, True])
def test_async_waits_order_queues_without_blocking(device, everything):
    order = []
    with Gate(acc.queue(device, 1)):
        acc.queue(device, 1).call(order.append, 1)
        acc.wait_async(device, 1, 1)
        acc.wait_all_async(device, 2) if everything else acc.wait_async(device, 1, 2)
        acc.queue(device, 2).call(order.append, 2)
        with pytest.raises(TimeoutError):
            acc.queue(device, 2).synchronize(timeout=0.02)
    acc.wait_async(device, 2, acc.SYNC)
    assert order == [1, 2]


@pytest.mark.parametrize("number", [-4, 1.0, None])
def test_bad_numbers(bare, number):
    with pytest.raises(ArgumentError, match="no queue number"):
        acc.queue(bare, number)


def test_a_number_in_place_of_the_device_is_explained():
    with pytest.raises(ArgumentError, match="pass the device, then the numbers"):
        acc.wait(1)
