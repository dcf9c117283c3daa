"""The checks forget a queue or a device that has gone."""

from tests.support.processes import python


def test_closed_queues_leave_nothing():
    script = """
        import gc, sys, pyoffload
        device = pyoffload.Runtime(simulate="host", strict=True).devices[0]
        buffer = device.allocate(4)

        def blocks_after(queues):
            for _ in range(queues):
                with device.queue() as queue:
                    buffer.write(b"four", queue=queue)
            gc.collect()
            return sys.getallocatedblocks()

        before = blocks_after(300)
        print(blocks_after(1000) - before)
    """
    assert int(python(script).stdout) < 500


def test_closed_devices_leave_no_shadow():
    script = r"""
        import pathlib, re, pyoffload

        def kibibytes_after(devices):
            for _ in range(devices):
                with pyoffload.Runtime(simulate="host", strict=True) as runtime:
                    runtime.devices[0].map(alloc=[bytearray(8) for _ in range(100)]).close()
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"RssShmem:\s+(\d+)", status)[1])

        before = kibibytes_after(3)
        print(kibibytes_after(10) - before)
    """
    assert int(python(script).stdout) < 256
