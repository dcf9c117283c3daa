"""Whether a region ran on a device always has an answer, and an error says where and why."""

import os
import re
import textwrap

import pytest

from tests.openmp.running import CPU, SCENES, fatal_message, run
from tests.support import compilers, tools
from tests.support.packages import advertise
from tests.support.processes import quiet_output
from tests.support.sources import EMPTY_LIBRARY, compile_c, line_of

NO_IMAGE = {"options": ["--simulate", "sm_86"]}
NO_BACKEND = {"env": {"PYOFFLOAD_PLUGINS": "cuda_stub"}}
NO_DRIVER = {"env": {"PYOFFLOAD_PLUGINS": "level_zero", "PYOFFLOAD_LEVEL_ZERO_LIBRARY": "/none.so"}}
REASONS = [
    pytest.param(NO_IMAGE, ["no device takes any image", "elf", "sm_86"], id="no-image"),
    pytest.param(NO_BACKEND, ["no backend", "install the pyoffload-host"], id="no-backend"),
    pytest.param(NO_DRIVER, ["has a driver", "level_zero: cannot load /none.so"], id="no-driver"),
]


@pytest.fixture
def mistakes(build):
    return build("mistakes.c")


def marked_line(scene):
    return line_of(SCENES / "mistakes.c", f"// <- {scene}")


def with_policy(machine, policy):
    return {**machine, "env": {**machine.get("env", {}), "OMP_TARGET_OFFLOAD": policy}}


@pytest.mark.parametrize(("machine", "words"), REASONS)
def test_falling_back_warns_once_with_the_reason(process, machine, words):
    done = run(process, "offload", **machine)
    assert (done.returncode, done.stdout) == (0, "host host of 0\n")
    assert done.stderr.count("pyoffload: warning: target regions run on the host") == 1
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize(("machine", "words"), REASONS)
def test_mandatory_offload_never_falls_back(process, machine, words):
    done = run(process, "offload", **with_policy(machine, "MANDATORY"))
    message = fatal_message(done)
    assert re.search(r"scenes\.h:\d+: .*OMP_TARGET_OFFLOAD is mandatory", message)
    assert all(word in message for word in words), message
    assert done.stdout == ""


def test_pythonwarnings_makes_the_fallback_fatal(process):
    done = run(process, "offload", env={"PYTHONWARNINGS": "error"}, **NO_IMAGE)
    assert "pyoffload: error: target regions run on the host" in fatal_message(done)


def test_disabled_offload_runs_on_the_host_in_silence(process):
    done = run(process, "offload", env={"OMP_TARGET_OFFLOAD": "disabled"})
    assert quiet_output(done) == "host host of 0\n"


def test_the_host_may_be_chosen_even_when_offload_is_mandatory(process):
    done = run(process, "on_the_host_by_number", env={"OMP_TARGET_OFFLOAD": "mandatory"})
    assert quiet_output(done) == "host\n"


def test_only_devices_that_took_an_image_are_numbered(process):
    done = run(process, "offload", options=["--simulate", f"sm_86,{CPU};gfx906"])
    assert quiet_output(done) == "device device of 1\n"


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("absent_in_a_region", ["pressure[0:4]", "must be present"]),
        ("absent_in_an_update", ["pressure", "must be present"]),
        ("absent_on_exit", ["pressure", "must be present"]),
        ("overlapping_sections", ["pressure[2:6]", "overlaps pressure[0:4]"]),
        ("too_large", ["pressure[0:length]", "no room"]),
        ("negative_length", ["pressure[0:length]", "-16 bytes"]),
        ("no_such_device", ["no device 77", "the program has 4"]),
    ],
)
def test_a_fatal_error_names_the_line_the_variable_the_images_and_the_devices(
    mistakes, scene, words
):
    message = fatal_message(run(mistakes, scene))
    assert f"mistakes.c:{marked_line(scene)}: " in message
    assert all(word in message for word in words), message
    assert re.search(rf"images of {mistakes}: \w+ elf", message)
    assert "3 is device 3 (host" in message


def test_output_before_a_fatal_error_is_kept_and_nothing_follows(mistakes):
    assert run(mistakes, "absent_in_a_region").stdout == "before\n"


def test_without_debug_information_the_function_and_line_are_still_given(build):
    message = fatal_message(run(build("mistakes.c", "-g0"), "absent_in_a_region"))
    assert f"line {marked_line('absent_in_a_region')} of absent_in_a_region" in message
    assert "build with -g" in message


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("allocation_on_no_such_device", "in omp_target_alloc: there is no device 77"),
        ("free_twice", "is not an allocation of device 0"),
        ("interop", "__tgt_interop_init, an entry point of libomptarget that is not supported"),
        ("newer_kernel_arguments", "kernel arguments have version 4"),
        ("newer_entries", "offload entries of version 2"),
        ("unregistered_region", "no registered binary has the region"),
    ],
)
def test_misuse_and_unsupported_calls_are_named(mistakes, scene, words):
    assert words in fatal_message(run(mistakes, scene))


def test_routines_that_can_report_failure_do_so(mistakes):
    assert quiet_output(run(mistakes, "failures_with_a_result")) == "1 1 1 1 1 1\n"


def test_a_kernel_past_its_time_limit_is_fatal(mistakes):
    done = run(mistakes, "endless_kernel", options=["--strict", "--time-limit", "0.3"])
    message = fatal_message(done)
    assert f"mistakes.c:{marked_line('endless_kernel')}: " in message
    assert "time limit" in message


def test_a_library_with_no_image_for_the_device_does_not_fall_back(plain_host, library):
    tools.require_machine("x86_64", "the CPU image of omp_multi.so")
    script = ["open", 0, tools.SAMPLES / "omp_multi.so", "open", 1, library(), "call", 1, "advance"]
    message = fatal_message(run(plain_host, *script, **NO_IMAGE))
    assert re.search(r"library\.c:\d+: .*no device takes any image", message)
    assert "0 is device 0 (simulated sm_86)" in message


def test_a_simulated_gpu_without_a_cpu_image_does_not_pretend(plain_host):
    compilers.require(22)
    tools.require_machine("x86_64", "the host code of omp_jit.so")
    script = ["open", 0, tools.SAMPLES / "omp_jit.so", "call", 0, "answer"]
    done = run(plain_host, *script, **with_policy(NO_IMAGE, "mandatory"))
    assert "sm_86" in fatal_message(done)
    assert done.stdout == ""


def test_another_version_of_llvms_library_is_refused_by_name(process, tmp_path):
    other = tmp_path / "libomptarget.so.24.1"
    compile_c(other, *EMPTY_LIBRARY)
    message = fatal_message(run(process, "offload", env={"LD_PRELOAD": str(other)}))
    assert "libomptarget.so.24.1 is a version of the offload ABI that is not supported" in message


def install(folder, group, source):
    """Make `folder` hold a package whose entry point in `group` is `entry` of `source`."""
    (folder / "visitor.py").write_text(textwrap.dedent(source))
    advertise(folder, "visitor", {"visitor": "visitor:entry"}, group=group)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


TOOL = """
    from pyoffload._observers.events import Tool

    class entry(Tool):
        def target(self, event):
            if event.endpoint == "end":
                place = event.location
                print(event.kind, place.function, place.line > 0, place.address > 0,
                      event.fallback or type(event.error).__name__)

        def close(self):
            print("closed")
"""


def test_tools_hear_of_fallbacks_and_of_the_close_at_exit(process, tmp_path):
    done = run(process, "on_the_host_by_number", env=install(tmp_path, "pyoffload.tools", TOOL))
    heard = set(quiet_output(done).splitlines())
    assert heard == {"host", "target where True True the program chose the host", "closed"}


def test_tools_are_closed_before_a_fatal_abort(mistakes, tmp_path):
    done = run(mistakes, "absent_on_exit", env=install(tmp_path, "pyoffload.tools", TOOL))
    fatal_message(done)
    assert done.stdout == "exit_data absent_on_exit True True MappingError\nclosed\n"


@pytest.mark.parametrize("exception", ["ZeroDivisionError", "KeyboardInterrupt", "SystemExit"])
def test_a_python_exception_in_a_backend_is_fatal(process, tmp_path, exception):
    plugin = f"""
        from pyoffload import rtl

        def fail(options):
            raise {exception}(0)

        class Hooks:
            @rtl.hookimpl
            def pyoffload_rtl(self):
                return rtl.RtlInfo(api_version=1)

            @rtl.hookimpl
            def pyoffload_devices(self):
                return [rtl.DeviceInfo(arch="any", open=fail)]

            @rtl.hookimpl
            def pyoffload_check_image(self):
                return rtl.Verdict.accept("it takes anything")

        entry = Hooks()
    """
    done = run(process, "offload", env=install(tmp_path, "pyoffload.rtl", plugin))
    assert f"raised {exception}:\nTraceback" in fatal_message(done)
    assert all(f", in {function}\n" in done.stderr for function in ("_serve", "fail"))
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("bit", "expected"),
    [
        (
            1,
            [
                r"Entering OpenMP data region at .*process.c:\d+ with 1 argument:",
                r"tofrom\(samples\)\[16\]",
                "Entering OpenMP kernel",
                "tofrom",
                "Exiting OpenMP data region",
                "tofrom",
            ],
        ),
        (2, ["Mapping exists with .* Size=16, Name=samples"] * 2),
        (
            4,
            ["OpenMP Host-Device pointer mappings", "Host Ptr", r"0x\w+ +0x\w+ +16 +1 +0 +samples"]
            * 2
            + [".*: none"],
        ),
        (8, ["Creating new map entry .*Name=samples", "Removing map entry .*Name=samples"]),
        (16, [r"Launching kernel __omp_offloading_\w+_move_an_array_l\d+ from the \w+ elf image"]),
        (
            32,
            [
                "Copying data from host to device, .* Size=16, Name=samples",
                "Copying data from device to host",
            ],
        ),
    ],
)
def test_each_bit_of_libomptarget_info_selects_its_own_lines(process, bit, expected):
    lines = run(process, "move_an_array", env={"LIBOMPTARGET_INFO": str(bit)}).stderr.splitlines()
    assert len(lines) == len(expected), lines
    for line, pattern in zip(lines, expected, strict=True):
        assert re.match(f"omptarget device 0 info: {pattern}", line), line


def test_libomptarget_info_reports_items_with_no_device_copy(process):
    done = run(process, "update_an_unmapped_array", env={"LIBOMPTARGET_INFO": "64"})
    assert re.fullmatch(r"omptarget device 0 info: No mapping for .*Name=samples\n", done.stderr)


def test_a_program_can_ask_for_information_itself(process):
    report = run(process, "ask_for_information").stderr
    assert re.search(r" 16 +1 +0 +samples\n", report)
    assert report.count("Copying data") == 1
    assert "Size=12, Name=samples[0:3]" in report
    assert "device 0 (host " in report
