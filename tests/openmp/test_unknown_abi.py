"""Code from a compiler that has no row in the table of ABIs is refused on every door."""

import shutil

import pytest

import pyoffload
from pyoffload.errors import UnavailableError
from tests.openmp.running import run
from tests.support.cli import pyoffload as command
from tests.support.processes import python, quiet_output
from tests.support.sources import SHARED, compile_c
from tests.support.tools import SAMPLES

REFUSAL = "libomptarget.so.24.1 is a version of the offload ABI that is not supported"


def as_from_clang_24(path, folder):
    copy = folder / path.name
    shutil.copy(path, copy)
    copy.write_bytes(path.read_bytes().replace(b"libomptarget.so.22.1", b"libomptarget.so.24.1"))
    return copy


@pytest.mark.parametrize("machine", [{}, {"strict": True}, {"simulate": "sm_86,gfx906"}], ids=str)
def test_a_runtime_refuses_the_binary(tmp_path, machine):
    binary = as_from_clang_24(SAMPLES / "omp_multi.so", tmp_path)
    with pyoffload.Runtime(**machine) as runtime:
        for source in (binary, binary.read_bytes()):
            with pytest.raises(UnavailableError, match=f"{REFUSAL}.*build with clang 15 to"):
                runtime.load(source)


def test_an_extracted_image_is_refused_on_a_strict_device(library, tmp_path):
    done = command("extract", as_from_clang_24(library(), tmp_path), "-o", tmp_path / "images")
    assert done.returncode == 0
    (image,) = (tmp_path / "images").iterdir()
    with pyoffload.Runtime(strict=True) as runtime, pytest.raises(UnavailableError, match=REFUSAL):
        runtime.load(image)


@pytest.mark.parametrize("major", [22, 24])
def test_an_image_that_needs_no_libomptarget_goes_by_its_compiler(tmp_path, major):
    source = tmp_path / "region.c"
    source.write_text(
        f'__asm__(".ident \\"clang version {major}.1.0\\"");\n'
        "void __omp_offloading_1_2_main_l3(void) {}\n"
    )
    image = compile_c(tmp_path / "region.so", *SHARED, source, compiler="gcc")
    with pyoffload.Runtime() as runtime:
        if major == 22:
            runtime.load(image).kernel("main").launch()
        else:
            with pytest.raises(UnavailableError, match="target regions from clang 24"):
                runtime.load(image)


def test_run_refuses_before_the_loader_can_complain(process, tmp_path):
    done = run(as_from_clang_24(process, tmp_path), "offload")
    assert done.returncode == 2
    assert REFUSAL in done.stderr


def test_openmp_load_refuses_and_stays_usable(library, tmp_path):
    script = """
        import sys, pyoffload.openmp
        try:
            pyoffload.openmp.load(sys.argv[1])
        except pyoffload.errors.UnavailableError as error:
            print(error)
        print(pyoffload.openmp.load(sys.argv[2]).advance())
    """
    output = quiet_output(python(script, as_from_clang_24(library(), tmp_path), library()))
    assert REFUSAL in output
    assert output.endswith("\n1\n")
