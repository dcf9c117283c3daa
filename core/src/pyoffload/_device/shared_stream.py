"""A native queue whose handle is known outside pyoffload."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyoffload._device.resource import Resource

if TYPE_CHECKING:
    from pyoffload._device.context import Context
    from pyoffload.rtl import NativeQueue


class SharedStream(Resource):
    """It lasts until its queue or its device is closed, since nobody can tell who else uses it."""

    def __init__(self, context: Context, native: NativeQueue) -> None:
        self.native = native
        super().__init__(context)

    def _release(self) -> None:
        try:
            self.native.synchronize()  # Others may have put work on it.
        finally:
            self.native.close()
