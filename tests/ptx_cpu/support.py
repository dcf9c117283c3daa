"""Runs kernels on the PTX engine itself, with NumPy arrays for arguments."""

import struct
from pathlib import Path

import numpy as np

from pyoffload_ptx_cpu.engine import Device
from tests.support.calls import python_calls

KERNELS = Path(__file__).with_name("kernels")
HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"


def module_text(body, parameters=".param .u64 data", before=""):
    """A kernel `k`, with registers of each size, and its first parameter in %rd0."""
    first = "ld.param.u64 %rd0, [data];" if " data" in parameters else ""
    return (
        f"{HEADER}{before}\n.visible .entry k({parameters}) {{\n"
        ".reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<9>; .reg .b64 %rd<9>;"
        f"{first} mov.u32 %r0, %tid.x;\n{body}\nret;\n}}\n"
    )


class Echo:
    """A kernel that gives back the bytes of one argument, and those of its two neighbours."""

    def __init__(self, runtime, device, size, parameter=None):
        places = ["before", *(f"x+{index}" for index in range(size)), "after"]
        copies = (f"ld.param.u8 %h1, [{at}]; st.u8 [%rd0+{i}], %h1;" for i, at in enumerate(places))
        declared = ".u8 before", parameter or f".align 8 .b8 x[{size}]", ".u8 after", ".u64 data"
        text = module_text("".join(copies), ", ".join(f".param {each}" for each in declared))
        self.kernel = runtime.load(text.encode()).kernel("k", device)
        self.out = self.kernel.device.allocate(size + 2)

    def launch(self, argument, **options):
        """Return whether that took Python."""
        return bool(python_calls(self.kernel.launch, 1, argument, 2, self.out, **options))

    def seen(self):
        before, *seen, after = self.out.read()
        assert (before, after) == (1, 2)
        return bytes(seen)


class Gpu:
    def __init__(self, **options):
        self.device = Device(**options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.device.close()

    def load(self, image):
        if isinstance(image, Path):
            image = image.read_bytes()
        return self.device.load(image.encode() if isinstance(image, str) else image)

    def upload(self, array):
        address = self.device.allocate(array.nbytes)
        self.device.view(address, array.nbytes)[:] = array.tobytes()
        return address

    def run(self, kernel, *arguments, grid=1, block=1, **options):
        """Arrays are copied there and back. A Python int is an address."""
        copies = {id(a): self.upload(a) for a in arguments if isinstance(a, np.ndarray)}
        values = [copies.get(id(argument), argument) for argument in arguments]
        packed = [struct.pack("Q", v) if type(v) is int else v.tobytes() for v in values]
        shapes = [shape if isinstance(shape, tuple) else (shape,) for shape in (grid, block)]
        try:
            kernel.launch(kernel.pack(packed), *shapes, **options)
            for array in (a for a in arguments if isinstance(a, np.ndarray)):
                data = self.device.view(copies[id(array)], array.nbytes)
                array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)
        finally:
            for address in copies.values():
                self.device.free(address)

    def run_text(self, body, *arguments, before="", **options):
        kernel = self.load(module_text(body, before=before)).kernel("k")
        self.run(kernel, *(arguments or [0]), **options)
