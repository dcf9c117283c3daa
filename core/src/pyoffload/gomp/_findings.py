"""Reports a missing wait."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from pyoffload.errors import OffloadWarning

if TYPE_CHECKING:
    from pyoffload.gomp._sites import Site


def report(kind: str, site: Site | None, variable: str, cause: str, remedy: str) -> None:
    warnings.warn(f"{site}: {cause}; {remedy}", OffloadWarning, stacklevel=1)
