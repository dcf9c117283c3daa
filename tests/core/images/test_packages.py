"""Tars, conda and Debian packages, and the members that must not be passed over in silence."""

import gzip
import lzma
import subprocess
import zipfile

import pytest
import zstandard

import pyoffload
from pyoffload.errors import FormatError, OffloadWarning
from tests.core.images import builders as make
from tests.core.images.builders import names, sample
from tests.support.tools import require

LIBRARY = sample("cuda_two_units.so") + bytes(100_000)
CUBIN = sample("cuda_sm80.cubin")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 123\n"
each_compression = pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz", "zst"])


def members(source, **options):
    return [binary.path.partition("!")[2] for binary in pyoffload.inspect(source, **options)]


@each_compression
def test_a_tar_is_read(compression):
    contents = {"./a.txt": b"a" * 200_000, "./lib/k.so.1": LIBRARY, "./lib/k.so": "k.so.1"}
    data = make.tar({**contents, "lib/.wh.gone.so": b""}, compression)
    assert members(data) == ["lib/k.so.1"]
    assert names(data) == names(LIBRARY)


@each_compression
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_truncated_tar_is_an_error(compression, share):
    data = make.tar(
        {f"{n}.so": sample("hip_two_units.so") + bytes([n]) for n in range(9)}, compression
    )
    with pytest.raises(FormatError, match=r"truncated|cannot unpack"):
        names(data[: int(len(data) * share)])


@pytest.mark.parametrize("damage", [b"", b"?" * 512], ids=["missing", "corrupt"])
def test_a_tar_that_breaks_off_between_members_is_an_error(damage):
    with pytest.raises(FormatError, match="the tar is truncated or corrupt"):
        names(make.tar({"a": b"a" * 512, "b.cubin": CUBIN})[:1024] + damage)


def test_a_compressed_tar_is_held_to_the_limits():
    header = make.tar({"zeros": b"z"})[:512]
    huge = bytearray(header[:124] + b"%011o\0" % (1 << 32) + header[136:])
    huge[148:156] = b" " * 8
    huge[148:155] = b"%06o\0" % sum(huge)
    with pytest.raises(FormatError, match="over the limit"):
        names(zstandard.compress(huge + bytes(1 << 20)))


def test_a_conda_package_is_read():
    body, info = make.tar({"lib/k.so": LIBRARY}, "zst"), make.tar({"info/files": b""}, "zst")
    parts = {"metadata.json": b"{}", "pkg-k-1.tar.zst": body, "info-k-1.tar.zst": info}
    assert members(make.wheel(parts, zipfile.ZIP_STORED)) == ["pkg-k-1.tar.zst!lib/k.so"]


@pytest.mark.parametrize("compression", ["xz", "zstd", "gzip"])
def test_a_debian_package_is_read_and_a_damaged_one_is_an_error(tmp_path, compression):
    (tmp_path / "k" / "DEBIAN").mkdir(parents=True)
    control = "Package: k\nVersion: 1\nArchitecture: all\nMaintainer: k\nDescription: k\n"
    (tmp_path / "k" / "DEBIAN" / "control").write_text(control)
    (tmp_path / "k" / "k.so").write_bytes(LIBRARY)
    command = [require("dpkg-deb"), f"-Z{compression}", "--build", "k", "k.deb"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    package = tmp_path / "k.deb"
    assert names(package) == names(LIBRARY)
    package.write_bytes(package.read_bytes()[:-200] + bytes(200))
    with pytest.raises(FormatError, match=r"k\.deb!data\.tar"):
        names(package)


def test_the_layers_of_a_container_image_are_read():
    image = make.tar({"index.json": b"{}", "blobs/sha256/ab": make.tar({"k.so": LIBRARY}, "gz")})
    assert members(image) == ["blobs/sha256/ab!k.so"]
    with pytest.raises(FormatError, match="sha256/ab"):
        names(make.tar({"blobs/sha256/ab": make.tar({"k.txt": LIBRARY}, "gz")[:-99]}))


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstandard.compress])
def test_a_compressed_image_is_read(compress):
    wheel = make.wheel({"k.cubin.z": compress(CUBIN), "table.csv.z": compress(b"1,2\n")})
    assert names(wheel) == names(compress(CUBIN)) == ["sm_80 cubin"]


@pytest.mark.parametrize(
    "data",
    [
        make.wheel({"table.csv": b"1,2\n"})[:-9],
        make.wheel({"table.csv": b"1,2\n"}, zipfile.ZIP_BZIP2),
        make.tar({"table.csv": bytes(range(256)) * 999}, "gz")[:-99],
        b"!<thin>\n",
    ],
    ids=["truncated zip", "zip of bzip2", "truncated tar", "thin archive"],
)
def test_a_data_archive_that_cannot_be_opened_is_only_a_warning(data):
    with pytest.warns(OffloadWarning, match="!data: not looking in"):
        assert pyoffload.check(make.wheel({"k.so": LIBRARY, "data": data}), devices="sm_86")


def test_a_package_that_cannot_be_opened_is_an_error(tmp_path):
    (tmp_path / "k.so").write_bytes(LIBRARY)
    (tmp_path / "k.whl").write_bytes(make.wheel({"k.so": LIBRARY})[:-9])
    with pytest.raises(FormatError, match=r"k\.whl: .*no zip directory"):
        names(tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(b"", "is empty"), (bytes(5000), "nothing but zeros"), (LFS_POINTER, "git lfs pull")],
    ids=["empty", "zeroed", "pointer"],
)
@pytest.mark.parametrize("name", ["libk.so.1", "K.DLL", "k.cubin"])
def test_a_binary_whose_contents_went_missing_is_an_error(tmp_path, name, contents, cause):
    files = {name: contents, "ok.so": LIBRARY, "__init__.py": contents}
    for file, data in files.items():
        (tmp_path / file).write_bytes(data)
    for source in (tmp_path, make.wheel(files), make.tar(files, "gz")):
        with pytest.raises(FormatError, match=f"{name}: .*{cause}.*--exclude"):
            names(source)
        assert names(source, exclude=name) == names(LIBRARY)


def test_a_dangling_link_is_reported(tmp_path):
    (tmp_path / "lib").symlink_to("nowhere")
    with pytest.warns(OffloadWarning, match="lib: it is a link to nowhere"):
        names(tmp_path)
    (tmp_path / "k.so").symlink_to("k.so.1")
    with pytest.raises(FormatError, match=r"k\.so: it is a link to k\.so\.1, which is not there"):
        names(tmp_path)
    with pytest.warns(OffloadWarning, match="which is not in the archive"):
        names(make.tar({"k.so": "k.so.1"}))


def test_a_library_of_no_known_format_is_mentioned_and_a_linker_script_is_not():
    assert names(make.wheel({"libc.so": b"/* GNU ld script */\nGROUP ( libc.so.6 )\n"})) == []
    with pytest.warns(OffloadWarning, match=r"k\.so: it is named like a binary"):
        names(make.wheel({"k.so": b"<html>Not found</html>"}))


def test_a_linked_folder_is_read_once(tmp_path):
    for folder in ("pkg/own", "outside"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "k.cubin").write_bytes(CUBIN)
    for link, target in {"again": "own", "lib": "../outside", "lib2": "../outside"}.items():
        (tmp_path / "pkg" / link).symlink_to(target)
    found = [binary.path for binary in pyoffload.inspect(tmp_path / "pkg")]
    assert found == [f"{tmp_path}/pkg/lib/k.cubin", f"{tmp_path}/pkg/own/k.cubin"]


@pytest.mark.parametrize("glob", ["pkg/old", "./pkg/old/", "pkg\\old\\*", "k.so"])
def test_exclude_leaves_members_unread(glob):
    wheel = make.wheel({"pkg/old/k.so": LIBRARY[:999], "pkg/new.so": LIBRARY})
    assert members(wheel, exclude=glob) == ["pkg/new.so"]


def test_a_glob_that_does_nothing_is_mentioned():
    wheel = make.wheel({"k.so": LIBRARY})
    with pytest.warns(OffloadWarning, match="--exclude 'typo' matches no member"):
        assert pyoffload.check(wheel, devices="sm_86", exclude="typo")
    with pytest.warns(OffloadWarning, match="no member that matches 'typo'"):
        assert not pyoffload.check(wheel, devices="sm_86", include=["k.so", "typo"])
