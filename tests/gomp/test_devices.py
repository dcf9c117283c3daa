"""Which devices a program gets, what they say of themselves, and when there are none."""

import shutil
import sys

import pytest

from tests.gomp.building import (
    PROGRAMS,
    build,
    build_for_nvidia,
    build_library,
    libgomp_without_plugins,
)
from tests.openmp.running import CPU, fatal_message, run
from tests.support.processes import quiet_output
from tests.support.tools import TOOLS, missing, require_machine

ON_HOST = "offload regions run on the host, because"
MANDATORY = {"OMP_TARGET_OFFLOAD": "mandatory"}


def lines(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[1:-1]


def test_a_cpu_does_not_pass_for_a_gpu(anywhere):
    anywhere["env"]["PYOFFLOAD_HOST_DEVICES"] = "2"
    assert lines(run(build("openacc.c"), "identity", "where", **anywhere)) == [
        "type 7",
        f"4.0 {CPU} CPU",
        f"4.1 {CPU} CPU",
        "host=0 not_host=1 own=1 nvidia=0 outside=1",
    ]


def test_simulated_gpus_have_their_vendors_types():
    require_machine("x86_64", "a libgomp that loads two plugins")
    options = ["--simulate", "sm_80,gfx906,sm_86"]
    done = run(build("openacc.c"), "identity", "where", "on_radeon", options=options)
    kind, *devices, where = lines(done)
    assert (kind, where) == ("type 5", "host=0 not_host=1 own=1 nvidia=1 outside=1")
    assert [line.split()[0] for line in devices] == ["4.0", "4.1", "5.0", "5.1", "8.0"]
    assert all(line.split()[1] == "simulated" for line in devices)
    assert "has no GPU image" in done.stderr and "warning" not in done.stderr


def test_a_third_type_of_device_is_left_out_with_a_warning():
    require_machine("x86_64", "a libgomp that loads two plugins")
    done = run(build("openacc.c"), "identity", options=["--simulate", "sm_80,gfx906,host"])
    assert len(lines(done)) == 4
    assert "two types, so it lacks device 2" in done.stderr


def test_a_bound_rank_starts_with_its_own_device():
    options = ["--bind", "local-rank", "--report"]
    done = run(build("openacc.c"), "where", options=options, env={"SLURM_LOCALID": "6"})
    assert " 2 (host " in done.stderr and " 0 (host " not in done.stderr


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_a_folded_acc_on_device_is_warned_of(debug):
    done = run(build("openacc.c", "-DFOLDED", debug=debug), "where", cwd=PROGRAMS)
    assert lines(done)[0].startswith("host=1 not_host=0")
    assert "-fno-builtin-acc_on_device" in done.stderr


def test_a_simulated_gpu_judges_gccs_image_and_runs_the_host_version():
    program = build_for_nvidia("classes.cpp")
    done = run(program, options=["--simulate", "sm_70,sm_86"])
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "on the host 0")
    assert "device 1 (simulated sm_86) accepts the sm_80 ptx image" in done.stderr
    assert "runs the host version" in done.stderr
    assert "device 0 (simulated sm_70) refuses the sm_80 ptx image" in done.stderr


@pytest.mark.parametrize("device", ["sm_70", "gfx906"])
def test_regions_run_on_the_host_if_no_device_takes_the_image(device):
    program, options = build_for_nvidia("classes.cpp"), ["--simulate", device]
    done = run(program, options=[*options, "--report"])
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "on the host 1.5")
    assert ON_HOST in done.stderr and "-foffload" in done.stderr
    assert "mandatory" in fatal_message(run(program, options=options, env=MANDATORY))


def test_gccs_gpu_image_cannot_be_executed():
    done = run(build("classes.cpp"), options=["--simulate", "sm_80", "--execute", "gpu"])
    assert ON_HOST in done.stderr and "GPU images are not executed" in done.stderr


def test_disabled_offloading_is_silent():
    done = run(build("classes.cpp"), env={"OMP_TARGET_OFFLOAD": "disabled"})
    assert quiet_output(done).startswith("on the host 1.5")


def test_host_only_openmp_is_untouched():
    done = run("sh", "-c", f"{build('host_only.c')}; true")
    assert quiet_output(done) == "3 threads, 0 devices, no Python\n"


def test_a_strict_run_of_host_only_openmp_fails_however_it_exits(tmp_path):
    (source := tmp_path / "threads.c").write_text(
        "#include <unistd.h>\nint main(void) {\n#pragma omp parallel\nsleep(0);\n_exit(0);\n}"
    )
    done = run(build(source, "-fopenmp"), options=["--strict"])
    assert done.returncode == 1 and "--strict checked nothing" in done.stderr


def torch_libgomp():
    return next(TOOLS.glob("torch/torch/lib/libgomp*"), None) or missing("PyTorch")


@pytest.mark.parametrize("find", [libgomp_without_plugins, torch_libgomp])
def test_another_libgomp_runs_regions_on_the_host_and_is_named(find, tmp_path):
    library = shutil.copy(find(), tmp_path / "libgomp.so.1")
    (tmp_path / "one.c").write_text(
        "int main(void) {\n#pragma acc serial\n;\n#pragma acc serial\n;\n}"
    )
    program = build(tmp_path / "one.c")
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    done = run(program, env=env)
    assert done.returncode == 0
    assert done.stderr.count("\n") == 1 and ON_HOST in done.stderr and str(library) in done.stderr
    assert run(program, env=env, options=["--strict"]).returncode == 1
    assert str(library) in fatal_message(run(program, env=env | MANDATORY))


ASKS_EARLY = """
import ctypes, sys
print(ctypes.CDLL("libgomp.so.1").omp_get_num_devices(), ctypes.CDLL(sys.argv[1]).advance(1))
"""


def test_a_library_that_comes_after_the_count_is_warned():
    done = run(sys.executable, "-c", ASKS_EARLY, build_library(100))
    assert (done.returncode, done.stdout) == (0, "0 101\n")
    assert "counted its devices before any code that offloads was loaded" in done.stderr


BESIDE_ANOTHER = """
import ctypes, sys
other = ctypes.CDLL(sys.argv[2])
print(other.omp_get_num_devices(), other.omp_get_max_threads() > 0)
library = ctypes.CDLL(sys.argv[1])
print(library.advance(1), library.total_on_host())
"""


def test_a_wheels_own_libgomp_is_untouched_beside_the_systems(tmp_path):
    renamed = tmp_path / "libgomp-a1.so"
    renamed.write_bytes(torch_libgomp().read_bytes().replace(b"libgomp.so.1\0", b"libgomp-a.so\0"))
    done = run(sys.executable, "-c", BESIDE_ANOTHER, build_library(100), renamed)
    assert quiet_output(done) == "0 True\n101 100\n"
