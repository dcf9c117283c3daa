"""Kernel names as people read them, and in forms that survive a rebuild."""

from __future__ import annotations

import functools
import re
import sys

_WIDTH = 90
# What compilers add to keep the kernels of two source files apart, which each build changes.
_UNIQUE_PREFIX = re.compile(r"^__nv_static_\w*?(?=_Z)")
_UNIQUE_PART = re.compile(
    r"_(INTERNAL|GLOBAL__N)_\w+|\.(intern|static)\.\w+|__(intern|static)__\w+"
    r"|(?<=^__omp_offloading)_[0-9a-f]+_[0-9a-f]+|(?<=\w)_l\d+$"
)
_HAS_UNIQUE_PART = re.compile("_GLOBAL__N_|_INTERNAL_|__nv_static_|__omp_offloading_|intern|static")
_LONGEST = 1 << 14  # A demangler's time and stack grow with the nesting in a name.


def demangled(name: str) -> str:
    bare = _UNIQUE_PREFIX.sub("", name)
    if not bare.startswith(("_Z", "?")) or len(bare) > _LONGEST or not bare.isprintable():
        return name
    # Both are LLVM's demangler. Neither has wheels for every Python.
    if sys.version_info >= (3, 11):
        from pycxxfilt import demangle
    else:
        from pydemumble import demangle
    try:
        return demangle(bare) or name
    except ValueError:
        return name


def could_be_kernel(mangled: str) -> bool:
    """Rule out variables, type information and operators, which hosts also name in strings."""
    text = demangled(mangled)
    return text.endswith(")") and not re.match(r"[\w:]*\boperator\b|typeinfo|vtable", text)


def shortened(name: str) -> str:
    """Return the name as one line of a report can hold it."""
    text = demangled(name).removeprefix("void ").replace("(anonymous namespace)::", "")
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."


@functools.lru_cache(1 << 16)
def stable(name: str) -> str:
    """Return a form that two builds of the same source share."""
    return _UNIQUE_PART.sub("", demangled(name)) if _HAS_UNIQUE_PART.search(name) else name


def plain(name: str) -> str:
    """Return the stable name without its return type, template arguments and parameters."""
    text = demangled(stable(name)).replace("(anonymous namespace)::", "").removeprefix("void ")
    return re.split("[<(]", text, maxsplit=1)[0] or text
