"""Which units and files decide a verdict, and which are alternatives."""

import subprocess
from pathlib import Path

import pytest

import pyoffload
from tests.core.images import builders as make
from tests.core.images.builders import cuda_library, sample
from tests.support.gpu_builds import cubin, fatbin, gencodes, hip, nvcc
from tests.support.tools import TOOLS, missing, require

CPU_ONLY = sample("no_device_code.so")
GUARDED = """
template <int N> __global__ void fast(float *x) { x[0] *= N; }
__device__ float scale;
static __global__ void plain(float *x) { x[0] += scale; }
const char *not_a_kernel() { return "_Znwm"; }
void run(float *x) {
  plain<<<1, 1>>>(x);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  fast<1><<<1, 1>>>(x);
#endif
}
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
extern "C" __global__ void newest(float *x) { x[0] = 0; }
void run_newest(float *x) { newest<<<1, 1>>>(x); }
#endif
"""
HIP_GUARDED = """
struct dim3 { unsigned x, y, z; dim3(unsigned x) : x(x), y(1), z(1) {} };
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
template <int N> __attribute((global)) void fast(float *x) { x[0] *= N; }
__attribute((global)) void plain(float *x) { x[0] += 1; }
__attribute((visibility("default"))) const char *run(float *x) {
#if !defined(__HIP_DEVICE_COMPILE__) || defined(__gfx942__)
  fast<1><<<1, 1>>>(x);
#endif
  return "_Znwm";
}
"""


def verdicts(*sources, devices, **options):
    return [r.verdict for r in pyoffload.check(*sources, devices=devices, **options).results]


def test_libdevice_does_not_make_a_cpu_only_wheel_pass():
    libdevice = TOOLS / "cuda" / "nvvm" / "libdevice" / "libdevice.10.bc"
    if not libdevice.exists():
        missing("libdevice.10.bc")
    wheel = make.wheel({"lib.so": CPU_ONLY, "libdevice.10.bc": libdevice.read_bytes()})
    (result,) = pyoffload.check(wheel, devices="A100").results
    assert result.verdict == "none"
    assert "holds no kernel" in result.problems[0]


def test_kernels_that_only_metadata_marks_still_count(tmp_path):
    command = [require("clang-19"), "-xcuda", "-", "--cuda-device-only", "--offload-arch=sm_80"]
    command += ["-nogpuinc", "-nogpulib", "-c", "-emit-llvm", "-o", tmp_path / "k.bc"]
    subprocess.run(command, input=b"__attribute__((global)) void k() {}", check=True)
    assert verdicts(tmp_path / "k.bc", devices="A100,T4") == ["all", "none"]


def test_a_unit_with_no_kernel_decides_neither_the_verdict_nor_the_driver():
    library = cuda_library(fatbin("k", "80 90"), fatbin("", "75"), fatbin("", "p75", "9.4"))
    old, new = pyoffload.check(library, devices="T4,H100", built_for="8.0;9.0").results
    assert (old.verdict, new.verdict, new.units) == ("none", "all", 1)
    assert new.oldest_driver.startswith("CUDA 13.0")
    assert pyoffload.check(library, devices="H100", built_for="8.0;9.0", require_native=True)


@pytest.mark.parametrize("rdc", ["false", "true"])
def test_a_registered_kernel_that_one_cubin_lacks_is_missing(tmp_path, rdc):
    flags = "-O2", "-Xcompiler=-fPIC", *gencodes("75 80 90")
    objects = [nvcc(tmp_path / "k.o", GUARDED, "-c", f"-rdc={rdc}", *flags)]
    if rdc == "true":
        objects.append(tmp_path / "linked.o")
        link = [require("nvcc"), "-dlink", "-cudadevrt=none", *flags, objects[0], "-o", objects[1]]
        subprocess.run(link, check=True)
    subprocess.run([require("g++"), "-shared", "-s", *objects, "-o", tmp_path / "k.so"], check=True)
    report = pyoffload.check(tmp_path / "k.so", devices="T4,A100,H100")
    assert [(result.verdict, result.missing_kernels) for result in report.results] == [
        ("some", ("_Z4fastILi1EEvPf", "newest")),
        ("some", ("newest",)),
        ("all", ()),
    ]
    assert "would be missing:\n    fast<1>(float*)\n" in str(report)


@pytest.mark.parametrize("flags", [[], ["-fvisibility=hidden", "-s"]], ids=["symbols", "stripped"])
def test_a_registered_kernel_that_no_image_has_is_missing(tmp_path, flags):
    """nvcc registers what its last image has, but clang whatever the host's code launches."""
    (tmp_path / "k.hip").write_text(HIP_GUARDED)
    command = [require("clang-22"), "-O2", "-nogpuinc", "-nogpulib", "-no-hip-rt", "-shared"]
    command += ["-fPIC", "--offload-arch=gfx906", *flags, "k.hip", "-o", "k.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (result,) = pyoffload.check(tmp_path / "k.so", devices="MI50").results
    assert (result.verdict, result.missing_kernels) == ("some", ("_Z4fastILi1EEvPf",))


def test_a_kernel_that_the_host_does_not_name_is_not_missing(tmp_path):
    source = "template <int N> __global__ void k() {}\nvoid run() { k<0><<<1, 1>>>();\n"
    source += "#if __CUDA_ARCH__ == 750\nk<1><<<1, 1>>>();\n#endif\n}"
    library = nvcc(tmp_path / "k.o", source, "-c", *gencodes("75 80"))
    assert [len(image.kernels) for image in pyoffload.inspect(library)[0].images] == [2, 1]
    assert verdicts(library, devices="A100") == ["all"]


def test_files_that_differ_only_by_architecture_are_alternatives(tmp_path):
    for name in ("Kernels-gfx90a-xnack-", "Kernels-gfx90a-xnack+", "Kernels-gfx942", "F8_gfx942"):
        arch = name[name.index("gfx") :].replace("-xnack", ":xnack")
        hip(tmp_path / f"{name}.hsaco", f"--offload-arch={arch}", "--no-gpu-bundle-output")
    results = pyoffload.check(tmp_path, devices="gfx90a,gfx942,gfx1031").results
    assert [(Path(result.path).name, result.verdict) for result in results] == [
        ("F8_gfx942.hsaco", "none"),
        ("F8_gfx942.hsaco", "all"),
        ("F8_gfx942.hsaco", "none"),
        ("Kernels-*.hsaco", "all"),
        ("Kernels-*.hsaco", "all"),
        ("Kernels-*.hsaco", "none"),
    ]


@pytest.mark.parametrize(
    ("files", "passes"),
    [
        ({"sm_80/k.cubin": "a 80", "sm_90/k.cubin": "b 90a"}, True),
        ({"k_SM80.cubin": "a 80", "k_SM90.cubin": "b 90"}, True),
        ({"3fa.cubin": "a 80", "9c1.cubin": "a 90"}, True),
        ({"3fa.cubin": "a 80", "9c1.cubin": "b 90"}, False),
        ({"3fa.cubin": "a 80", "9c1.cubin": "a 90", "77e.cubin": "a 80"}, False),
        ({"x/3fa.cubin": "a 80", "y/9c1.cubin": "a 90"}, False),
        ({"a_sm80.cubin": "k 80", "a_sm90.cubin": "k 90", "b_sm80.cubin": "k 80"}, False),
    ],
)
def test_alternatives_are_told_by_their_names_or_else_their_kernels(files, passes):
    wheel = make.wheel({name: cubin(*build.split()) for name, build in files.items()})
    assert pyoffload.check(wheel, devices="A100,H100").passed == passes


@pytest.fixture
def dist(tmp_path):
    (tmp_path / "p-cuda.whl").write_bytes(make.wheel({"k.so": sample("cuda_two_units.so")}))
    (tmp_path / "p-rocm.whl").write_bytes(make.wheel({"k.so": sample("hip_two_units.so")}))
    (tmp_path / "p-pure.tar.gz").write_bytes(make.tar({"setup.py": b"pass"}, "gz"))
    return tmp_path


def test_one_wheel_for_each_vendor_passes(dist):
    assert pyoffload.check(*dist.glob("*.whl"), devices="A10,MI50", require="k.so")
    assert pyoffload.check(dist, devices="A10,MI50")
    assert not pyoffload.check(dist, devices="A10,MI50,pvc")
    assert not pyoffload.check(dist / "p-cuda.whl", devices="A10,MI50")


@pytest.mark.parametrize("library", ["no_device_code.so", "hip_and_cuda.so"])
def test_a_wheel_that_lacks_what_its_siblings_have_fails(dist, library):
    (dist / "p-other.whl").write_bytes(make.wheel({"k.so": sample(library)}))
    assert not pyoffload.check(dist, devices="A10,MI50")


def test_a_member_with_fewer_vendors_than_another_is_noted_and_can_be_required():
    wheel = make.wheel({"a.so": sample("hip_and_cuda.so"), "b.so": sample("cuda_two_units.so")})
    assert "note: b.so: code for fewer vendors" in str(pyoffload.check(wheel, devices="A10,MI50"))
    (failure,) = pyoffload.check(wheel, devices="A10,MI50", require="*.so").failures
    assert (failure.path, failure.summary[:25]) == ("<bytes>!b.so", "it has no kernel for MI50")
