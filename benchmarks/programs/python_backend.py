"""The host plugin less its native operations, so that each copy and launch goes through Python."""

import dataclasses

from pyoffload import rtl
from pyoffload_host import plugin

pyoffload_rtl = plugin.pyoffload_rtl
pyoffload_identify_image = plugin.pyoffload_identify_image
pyoffload_check_image = plugin.pyoffload_check_image
pyoffload_check_device = plugin.pyoffload_check_device


@rtl.hookimpl
def pyoffload_devices() -> list[rtl.DeviceInfo]:
    device = plugin.pyoffload_devices()[0]

    def open_device(options: rtl.BackendOptions) -> rtl.Backend:
        backend = device.open(options)
        backend.native_ops = lambda: None
        return backend

    return [dataclasses.replace(device, open=open_device)]
