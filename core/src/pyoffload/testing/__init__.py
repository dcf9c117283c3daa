"""Helpers for tests. Every pytest run imports this package, so it loads the rest on use."""

from pyoffload.testing._coverage import assert_covers

__all__ = ["assert_covers"]
