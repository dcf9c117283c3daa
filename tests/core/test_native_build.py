import os

import pytest

from pyoffload.errors import SymbolError, UnavailableError
from pyoffload.rtl import NativeLibrary, build_native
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
