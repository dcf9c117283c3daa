"""The PTX engine's results against the GPU's, bit for bit, on edge cases and random words."""

import itertools
import os
import random
import shlex
import shutil
import struct
from array import array

import pyoffload
from checks.common import KIT, first_gpus, no_gpu, result

COUNT, GROUP = 1 << 14, 128


def results():
    with pyoffload.Runtime() as real, pyoffload.Runtime(simulate="sm_80") as simulated:
        if not (gpu := first_gpus(real).get("cuda")):
            yield no_gpu("NVIDIA")
            return
        ours, theirs = (r.load(KIT / "kernels" / "arithmetic.ptx") for r in (simulated, real))
        compiler, operands = shlex.split(os.environ.get("CC") or "cc")[0], _operands()
        for name in ours.images()[0].kernels:
            if not shutil.which(compiler):
                yield result(
                    name, "skipped", f"the engine needs a C compiler, and there is no {compiler}"
                )
                continue
            pairs = zip(
                _run(ours.kernel(name), operands),
                _run(theirs.kernel(name, gpu), operands),
                strict=True,
            )
            wrong = [
                f"({operands[2 * i]:#x}, {operands[2 * i + 1]:#x}): {a:#x}, on the GPU {b:#x}"
                for i, (a, b) in enumerate(pairs)
                if a != b
            ]
            detail = "; ".join([f"{len(wrong)} of {COUNT} differ", *wrong[:5]])
            yield result(name, "failed" if wrong else "passed", detail)


def _operands():
    numbers = [0, 1, 0.5, 1.5, 2.5, 1e-40, 65504, 65520, 2**31, 2**63, 3e38, "inf", "nan"]
    signed = [sign * float(number) for number in numbers for sign in (1, -1)]
    edges = [int.from_bytes(struct.pack(code, x), "little") for code in "fd" for x in signed]
    edges += [1, 31, 32, 63, 64, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1]
    words = array("Q", itertools.chain(*itertools.product(edges, repeat=2)))
    words.frombytes(random.Random(0).randbytes(8 * (2 * COUNT - len(words))))
    return words


def _run(kernel, operands):
    out = array("Q", bytes(8 * COUNT))
    with kernel.device.map(to=operands, from_=out):
        kernel.launch(operands, out, groups=COUNT // GROUP, group_size=GROUP)
    return out
