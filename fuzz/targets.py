"""What must hold for any input. Both the fuzzer and the quick property tests call these."""

import contextlib
import functools
import io
import tarfile
from pathlib import Path

from pyoffload._binaries.checking import demands_of
from pyoffload._binaries.document import as_markdown, as_text
from pyoffload._binaries.gate import Gate
from pyoffload._binaries.inspection import scan
from pyoffload._binaries.policy import Policy
from pyoffload._binaries.report import blocks_of
from pyoffload._binaries.targets import parse_specs, promises_of
from pyoffload.errors import DeviceSpecError, FormatError
from pyoffload.rtl._plugins import Plugins

SAMPLES = Path(__file__).resolve().parents[1] / "tests" / "samples"
SEEDS = sorted(p for p in SAMPLES.iterdir() if p.is_file() and p.suffix not in (".json", ".md"))
SPEC_SEEDS = [
    "sm_86:cuda=12.2",
    "sm_90a:driver=535.104",
    "7.5 8.6+PTX;Ampere",
    "NVIDIA GeForce RTX 4090",
    "gfx90a:sramecc+:xnack-,MI300X",
    "Arc A770,pvc",
    "x86_64",
    "GPU 0: NVIDIA A100-SXM4-40GB MIG 1g.5gb (UUID: GPU-0), 40960 MiB",
    "-gencode arch=compute_80,code=[sm_80,compute_80] (8, 6)",
    "gfx110X-all;gfx11-generic;MI300X:rocm=6.2",
]
_EMBEDDED = "cuda_sm80.cubin", "cuda_sm80.ptx", "hip_cov5.hsaco"
POLICY = Policy(
    devices=("sm_86:cuda=12.2,sm_120,gfx906,gfx1100:rocm=6.2,dg2,x86_64",),
    built_for=("8.0+PTX;gfx906",),
    require_native=True,
)

plugins = functools.cache(Plugins.discover)


def wrapped_seeds():
    """Return inputs for the readers that no sample reaches: tars, and code in a host's data."""
    code = b"\0".join((SAMPLES / name).read_bytes() for name in _EMBEDDED)
    host = bytearray((SAMPLES / "omp_nosections.so").read_bytes())
    at = host.index(b"\x10\xff\x10\xad")
    host = host.replace(b"\x10\xff\x10\xad", bytes(4))
    host[at : at + len(code)] = code
    seeds = [bytes(host)]
    for compression in ("", "gz", "xz"):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
            for name in _EMBEDDED:
                archive.add(SAMPLES / name, name)
        seeds.append(file.getvalue())
    return seeds


@functools.cache
def demands():
    return demands_of(POLICY, plugins())


def read_anything(data):
    (listing,) = scan([data], plugins())
    for image in (image for binary in listing.binaries for image in binary.images):
        with contextlib.suppress(FormatError):
            assert len(image.data) == image.size
            assert all(isinstance(name, str) for name in image.kernels)
    report = Gate(demands(), POLICY).judge([listing])
    for render in (as_text, as_markdown):
        assert render(blocks_of(report, verbose=True)).replace("\n", "").isprintable()
    assert report.results or listing.errors
    for error in listing.errors:
        if not isinstance(error, FormatError):
            raise error
    _assert_no_plugin_failed()


def parse_anything(text):
    with contextlib.suppress(DeviceSpecError):
        for target in parse_specs(text, plugins()):
            # A device's `arch` is itself a spec for that device.
            (again,) = parse_specs(target.info.arch, plugins())
            assert again.info.arch == target.info.arch
    with contextlib.suppress(DeviceSpecError):
        promises_of([text], plugins())
    _assert_no_plugin_failed()


def _assert_no_plugin_failed():
    assert not [str(plugin.problem) for plugin in plugins().found if plugin.broken]
