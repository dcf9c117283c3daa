"""Reads the examples out of the manual, so that tests can run them."""

import re
from typing import NamedTuple

from tests.support.tools import ROOT


class Block(NamedTuple):
    introduction: str
    """The last line of text before it."""
    language: str
    text: str


def text_of(page):
    """Return `page`, a path from the repository's root."""
    return (ROOT / page).read_text()


def every_block(page):
    pattern = r"([^\n]*)\n\n```(\w+)\n(.*?)^```"
    return [Block(*found) for found in re.findall(pattern, text_of(page), re.M | re.S)]


def blocks(page, language):
    """Return the text of each fenced block in `language`."""
    return [block.text for block in every_block(page) if block.language == language]


def prose(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.M | re.S)
