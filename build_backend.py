"""Builds the root project, which holds no code and only requires the packages in this tree.

Its wheel requires them by name, so that it installs from a folder of wheels on any machine. But no
index has them, so an installer that starts from this tree must also hear where they are. It reads
that in the metadata that it asks for before the build.
"""

import tempfile
import zipfile
from pathlib import Path

from hatchling.build import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
)
from hatchling.metadata.plugin.interface import MetadataHookInterface

__all__ = ["build_editable", "build_sdist", "build_wheel", "get_requires_for_build_editable"]

ROOT = Path(__file__).resolve().parent
FOLDERS = {"pyoffload": ROOT / "core"} | {
    f"pyoffload-{project.parent.name.replace('_', '-')}": project.parent
    for project in ROOT.glob("plugins/*/pyproject.toml")
}


class Requirements(MetadataHookInterface):
    def update(self, metadata):
        metadata["dependencies"] = [f"{name}=={metadata['version']}" for name in FOLDERS]


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(Path(scratch, build_wheel(scratch))) as wheel,
    ):
        (entry,) = (name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        file = Path(wheel.extract(entry, metadata_directory))
    text, version = file.read_text("utf-8"), file.parent.stem.rpartition("-")[2]
    for name, folder in FOLDERS.items():
        text = text.replace(f": {name}=={version}\n", f": {name} @ {folder.as_uri()}\n")
    file.write_text(text, "utf-8")
    return file.parent.name


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
