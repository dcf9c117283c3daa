"""Gives a device's engine constructs with any map types, as a compiler's ABI does."""

from pyoffload._api.device import state_of_device
from pyoffload._api.library import program_of
from pyoffload._engine.engine import constant, ffi

_KEY = 1


class RawDevice:
    def __init__(self, library, kernel, device):
        state = state_of_device(device)
        self.context = state.context()
        self.context.bind(_KEY, program_of(library).kernel(kernel, state), "NONE")

    def set_unified(self, unified):
        self.context.engine.set_option("UNIFIED", unified)

    def perform(self, kind, items):
        """Items are (base, begin, size, type)."""
        engine, array = self.context.engine, ffi.new("struct engine_item[]", items)
        call = engine.new_call()
        call.construct, call.lenient = constant(kind.upper()), True
        call.items, call.count = array, len(items)
        engine.lib.engine_find_kernel(engine.pointer, _KEY, ffi.addressof(call, "kernel"))
        engine.lib.engine_perform(call)
        engine.check(call)

    def entries(self):
        """Return each entry's begin, end and counts, then its offset and attached pointers."""
        return [
            (e.begin, e.native.end, list(e.native.counts), e.offset, set(e.attached_pointers()))
            for e in self.context.table.entries()
        ]
