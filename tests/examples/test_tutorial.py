"""Follows docs/writing-a-plugin.md in an empty folder, as a reader would."""

import re
import subprocess

from tests.examples.environments import overlay
from tests.support import tools
from tests.support.manual import every_block, text_of

PAGE = "docs/writing-a-plugin.md"
BLOCKS = every_block(PAGE)


def write(folder, introduction, text):
    action, name = re.search(r"([Cc]reate|Add to) `([^`]+)`:$", introduction).groups()
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{path.read_text()}\n\n{text}" if action == "Add to" else text)


def type_in(folder, environment, session):
    """Run each command, and find each line that the page shows in its output."""
    for entry in session.split("$ ", 1)[1].split("\n$ "):
        command, *shown = entry.strip().splitlines()
        if exported := re.fullmatch(r"export (\w+)=(\S+)", command):
            environment[exported[1]] = exported[2]
            continue
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        printed = [" ".join(line.split()) for line in done.stdout.splitlines()]
        for line in shown:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert any(re.fullmatch(pattern, each) for each in printed), f"{line}\n{done.stdout}"


def test_every_block_of_the_page_is_followed():
    assert 2 * len(BLOCKS) == text_of(PAGE).count("```")
    assert "pyoffload run" in BLOCKS[-1].text


def test_the_tutorial_ends_with_an_openmp_program_on_the_new_backend(tmp_path):
    tools.require("clang-22")
    environment, folder = overlay(tmp_path / "environment"), tmp_path / "toy"
    environment.pop("PYTHONPATH", None)
    folder.mkdir()
    for introduction, language, text in BLOCKS:
        if language == "console":
            type_in(folder, environment, text)
        else:
            write(folder, introduction, text)
