"""What we do not know of a compiler is refused by name."""

import pytest

import pyoffload
from pyoffload.errors import UnavailableError
from tests.compilers import toolchains
from tests.compilers.toolchains import SOURCES, binary
from tests.cuda import programs as on_nvidia
from tests.level_zero import software_driver
from tests.openmp.catalogue import PROGRAMS_DIR
from tests.openmp.running import fatal_message, run
from tests.support.sources import SHARED, compile_c

INTELS = toolchains.environment("icx")


@pytest.fixture(scope="module")
def changing(tmp_path_factory):
    shim = tmp_path_factory.mktemp("forms") / "other_forms.so"
    compile_c(shim, *SHARED, SOURCES / "other_forms.c", "-ldl")
    return lambda change: {"LD_PRELOAD": str(shim), "CHANGE": change}


def edited(path, old, new, folder):
    copy = folder / "program"
    assert old in path.read_bytes()
    copy.write_bytes(path.read_bytes().replace(old, new))
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("type", "has the map type 0x40000, which is a vendor's extension"),
        ("version", "its kernel arguments have version 4"),
        ("ompx_get_team_procs", "ompx_get_team_procs, an extension of AMD's"),
        ("ompx_kernel_batch_begin", "ompx_kernel_batch_begin, an extension of Intel's"),
    ],
)
def test_an_extension(changing, change, words):
    assert words in fatal_message(run(binary("everyday.c", "clang-23"), env=changing(change)))


def test_a_gpu_image_with_an_untried_device_runtime(tmp_path):
    built = on_nvidia.build("structs", 22)
    program = edited(built, b"libomptarget.so.22.1", b"libomptarget.so.21.1", tmp_path)
    message = fatal_message(run(program, options=["--simulate", "sm_80"]))
    assert "is from clang 21, whose device runtime for this GPU is not supported" in message


def test_a_loop_descriptor_in_another_form(changing):
    program = toolchains.build("icx", SOURCES / "everyday.c", target="spir64")
    variables = software_driver.environment()
    variables |= toolchains.environment("icx", variables) | changing("step")
    assert "loop descriptor has a form that is not known" in fatal_message(
        run(program, env=variables)
    )


def test_another_version_of_icx(tmp_path):
    program = edited(binary("everyday.c", "icx"), b"Compiler 2025", b"Compiler 2031", tmp_path)
    assert "target regions from icx 2031" in fatal_message(run(program, env=INTELS))
    with pyoffload.Runtime() as runtime, pytest.raises(UnavailableError, match="icx 2031"):
        runtime.load(program)


def test_a_strided_update_from_icx():
    program = toolchains.build("icx", PROGRAMS_DIR / "strided_blocks.c")
    assert "strided section is not described" in fatal_message(run(program, env=INTELS))
