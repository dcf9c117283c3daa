"""Builds the test kernels, and wraps them in each form that the plugin takes."""

import hashlib
import struct
import subprocess
import tempfile
from pathlib import Path

from tests.support import tools

KERNELS = Path(__file__).with_name("kernels")
_BUILT = tools.ROOT / "build" / "level-zero-kernels"
_COMMANDS = {
    ".cl": ("clang-22", "--target=spirv64", "-cl-std=CL2.0", "-O2", "-c"),
    ".ll": ("llc-22", "--spirv-ext=+SPV_INTEL_function_pointers", "-O0", "-filetype=obj"),
    ".c": (
        *("clang-22", "-O2", "-Xarch_device", "-O0", "-fopenmp", "-fopenmp-extensions"),
        *("-fopenmp-targets=spirv64-intel", "-nogpulib", "-Xoffload-linker", "--create-library"),
        "-Wl,-rpath,/usr/lib/llvm-22/lib",
    ),
}


def built(name, *flags):
    """Return the path of what a file in kernels/ compiles to. All test processes share it."""
    source = KERNELS / name
    compiler, *options = (*_COMMANDS[source.suffix], *flags)
    digest = hashlib.sha256(repr((options, source.read_bytes())).encode()).hexdigest()
    output = _BUILT / f"{source.stem}-{digest[:12]}"
    if not output.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_BUILT) as scratch:
            draft = Path(scratch, "draft")
            subprocess.run([tools.require(compiler), *options, source, "-o", draft], check=True)
            draft.replace(output)
    return output


def spirv(name, *flags):
    return built(name, *flags).read_bytes()


def offload_binary(payload, **strings):
    """Pack with LLVM's own tool. An underscore in a key stands for a hyphen."""
    with tempfile.TemporaryDirectory() as scratch:
        source, pack = Path(scratch, "image.o"), Path(scratch, "pack")
        source.write_bytes(payload)
        fields = {"file": source, "triple": "spirv64-intel", "kind": "openmp", **strings}
        image = ",".join(f"{key.replace('_', '-')}={value}" for key, value in fields.items())
        packer = tools.require("llvm-offload-binary-22")
        subprocess.run([packer, "-o", pack, f"--image={image}"], check=True)
        return pack.read_bytes()


def elf(sections, *, machine=205, file_type=3):
    """Return an ELF file with the given (name, type, contents) sections."""
    sections = [("", 0, b""), *sections]
    names = b"".join(name.encode() + b"\0" for name, _, _ in sections) + b".shstrtab\0"
    sections.append((".shstrtab", 3, names))
    body, table, name_at = bytearray(64), bytearray(), 0
    for name, kind, contents in sections:
        table += struct.pack(
            "<IIQQQQIIQQ", name_at, kind, 0, 0, len(body), len(contents), 0, 0, 4, 0
        )
        body += contents + bytes(-len(contents) % 8)
        name_at += len(name) + 1
    count = len(sections)
    header = file_type, machine, 1, 0, 0, len(body), 0, 64, 0, 0, 64, count, count - 1
    body[:64] = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *header)
    return bytes(body + table)


def notes(owner, *typed_bodies):
    """Return the contents of a note section."""

    def padded(data):
        return data + bytes(-len(data) % 4)

    name = owner.encode() + b"\0"
    return b"".join(
        struct.pack("<III", len(name), len(body), kind) + padded(name) + padded(body)
        for kind, body in typed_bodies
    )


def note_elf(*images, compile_options="", link_options="", version="1.0", count=None):
    """Wrap images as clang's linker does. A list of payloads is one image in parts."""
    described = [(1, version.encode()), (2, str(count or len(images)).encode())]
    sections = []
    for index, image in enumerate(images):
        name = f"__openmp_offload_spirv_{index}"
        if isinstance(image, list):
            sections += [(f"{name}_{number}", 1, part) for number, part in enumerate(image)]
        else:
            sections.append((name, 1, image))
        form = 1 if image[:4] == b"\x03\x02\x23\x07" else 0
        described.append((3, f"{index}\0{form}\0{compile_options}\0{link_options}".encode()))
    return elf(
        [(".note.inteloneompoffload", 7, notes("INTELONEOMPOFFLOAD", *described)), *sections]
    )


def zebin(*, ip_version=None, family=None, source=None, kernels=("saxpy",)):
    """Return the parts of a native binary that the rules read. It has no code."""
    described = [(1, struct.pack("<I", family))] if family else []
    if ip_version:
        architecture, release, revision = ip_version
        described.append((6, struct.pack("<I", architecture << 22 | release << 14 | revision)))
    listing = "".join(f"  - name:            {name}\n    execution_env:\n" for name in kernels)
    sections = [
        (".ze_info", 0xFF000011, f"---\nversion: '1.20'\nkernels:\n{listing}...\n".encode()),
        (".note.intelgt.compat", 7, notes("IntelGT", *described)),
    ]
    return elf([*sections, *([(".spv", 0xFF000009, source)] if source else [])], file_type=1)


def archive(members):
    """Return an archive as ocloc writes it, with padding before each member."""
    result = b"!<arch>\n"
    for number, (name, contents) in enumerate(members.items()):
        for title, body in ((f"pad_{number}", b" " * 8), (name, contents)):
            header = f"{title + '/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(body):<10}`\n"
            result += header.encode() + body + b"\n" * (len(body) % 2)
    return result
