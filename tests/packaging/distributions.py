"""The distributions."""

import email
import subprocess
import zipfile

RTLS = ("host", "level_zero", "cuda_stub", "amdgpu_stub", "ptx_cpu")
EXTENSIONS = ("cuda", "hip")
"""The RTLs that need another's package."""
PROJECTS = {"core": "core", **{rtl: f"plugins/{rtl}" for rtl in (*EXTENSIONS, *RTLS)}}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=170, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"


def metadata_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return email.message_from_bytes(archive.read(name))
