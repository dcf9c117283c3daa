import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyoffload.errors import SymbolError, UnavailableError
from pyoffload.rtl import NativeLibrary, build_native, cache_directory
from tests.support.processes import execute, quiet_output
from tests.support.tools import ROOT

SHARED = ["-shared", "-fPIC"]


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", str(tmp_path / "a caché"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "answer.h").write_text("#define ANSWER 42\n")
    (tmp_path / "answer.c").write_text('#include "answer.h"\nint answer(void) { return ANSWER; }\n')
    return [tmp_path / "answer.c", tmp_path / "answer.h"]


def answer(sources):
    library = NativeLibrary(build_native("libanswer.so", sources, SHARED))
    with pytest.raises(SymbolError):
        library.function("absent", "int(*)(void)")
    return library.function("answer", "int(*)(void)")()


def test_the_result_is_cached_until_a_source_changes(sources, monkeypatch):
    assert answer(sources) == 42
    with monkeypatch.context() as patch:
        patch.setenv("CC", "/absent/cc")
        assert answer(sources) == 42
    sources[1].write_text("#define ANSWER 43\n")
    assert answer(sources) == 43


@pytest.mark.parametrize("compiler", ["/absent/cc", "false", "true"])
def test_no_working_compiler_is_named(sources, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(UnavailableError, match=rf"(?s){compiler}.*install a C compiler"):
        answer(sources)


def test_an_unwritable_cache_falls_back_only_to_a_private_folder(sources, monkeypatch, tmp_path):
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", "/dev/null/cache")
    assert answer(sources) == 42
    (tmp_path / f"pyoffload-{os.getuid()}").chmod(0o777)
    with pytest.raises(UnavailableError, match="set PYOFFLOAD_CACHE_DIR"):
        answer(sources)


def test_the_host_plugin_installs_on_a_cpu_that_it_cannot_run_kernels_on(tmp_path, monkeypatch):
    build = pytest.importorskip("hatchling.build")
    monkeypatch.setattr("platform.machine", lambda: "ppc64le")
    monkeypatch.chdir(ROOT / "plugins/host")
    assert build.build_wheel(str(tmp_path)).endswith("-none-any.whl")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:5000], lambda data: data[:100] + bytes(len(data) - 100), lambda data: b""],
    ids=["cut", "zeroed", "empty"],
)
def test_a_damaged_entry_is_built_again(sources, damage):
    entry = Path(build_native("libanswer.so", sources, SHARED))
    entry.write_bytes(damage(entry.read_bytes()))
    assert answer(sources) == 42


def test_a_changed_compiler_builds_anew(sources, monkeypatch, tmp_path):
    sources[1].write_text("")
    for number in (1, 22):
        monkeypatch.setenv("CC", script(tmp_path / "wrapper", f'exec cc -DANSWER={number} "$@"'))
        assert answer(sources) == number


def test_a_cross_compiler_is_refused_and_poisons_nothing(sources, monkeypatch, tmp_path):
    # What the compiler for RISC-V would write in the header.
    relabel = r"""cc "$@" && while [ "$1" != -o ]; do shift; done
        printf '\363' | dd of="$2" bs=1 seek=18 conv=notrunc"""
    cross = script(tmp_path / "cross", relabel)
    with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="another processor"):
        patch.setenv("CC", cross)
        answer(sources)
    assert answer(sources) == 42
    monkeypatch.setenv("CC", cross)
    assert answer(sources) == 42


def test_a_cache_that_has_moved_needs_no_compiler(sources, monkeypatch, tmp_path):
    build_native("libanswer.so", sources, SHARED)
    monkeypatch.setenv("PYOFFLOAD_CACHE_DIR", str(shutil.move(cache_directory(), tmp_path / "new")))
    monkeypatch.setenv("CC", "/absent/cc")
    assert answer(sources) == 42


def test_a_full_cache_falls_back(sources, monkeypatch, tmp_path):
    full = 'case "$*" in *caché*) echo "ld: No space left on device" >&2; exit 1;; esac; cc "$@"'
    monkeypatch.setenv("CC", script(tmp_path / "wrapper", full))
    assert answer(sources) == 42


BUILD = """
import sys
from pyoffload.rtl import NativeLibrary, build_native
path = build_native("libanswer.so", sys.argv[1:], ["-shared", "-fPIC"])
print(NativeLibrary(path).function("answer", "int(*)(void)")())
"""


@pytest.mark.parametrize("options", ["noexec", "size=4k"])
def test_a_home_that_is_mounted_so_that_it_cannot_serve(sources, tmp_path, options):
    (home := tmp_path / "home").mkdir()
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f'mount -t tmpfs -o {options} none "$0"'
    if not shutil.which("unshare") or execute(*inside, mount, home).returncode:
        pytest.skip("needs mount namespaces")
    command = [*inside, f'{mount} && exec "$@"', home, sys.executable, "-c", BUILD, *sources]
    assert quiet_output(execute(*command, env={"PYOFFLOAD_CACHE_DIR": str(home)})) == "42\n"


def test_without_a_home_nothing_is_left_in_the_working_folder(sources, monkeypatch, tmp_path):
    def unknown_user(uid):
        raise KeyError(uid)

    for name in ("PYOFFLOAD_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown_user)
    (working := tmp_path / "working").mkdir()
    monkeypatch.chdir(working)
    assert answer(sources) == 42
    assert not os.listdir()


def test_cold_starts_at_once_compile_once(sources, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", script(tmp_path / "wrapper", 'echo >> "$0.log"; exec cc "$@"'))
    forked = f"import os\nfor _ in range(5): os.fork(){BUILD}"
    done = subprocess.run([sys.executable, "-c", forked, *sources], capture_output=True, text=True)
    assert (done.stdout.count("42"), done.stderr) == (32, "")
    assert (tmp_path / "wrapper.log").read_text() == "\n"
