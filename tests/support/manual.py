"""Reads the examples out of the manual, so that tests can run them."""

import re

from tests.support.tools import ROOT


def blocks(page, language):
    """Return the fenced blocks in `language` of `page`, a path from the repository's root."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
