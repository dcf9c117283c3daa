"""Watches the core's Python during a call, and interrupts it."""

import itertools
import sys


def python_calls(function, *arguments, **options):
    """Call `function`, and return the names of the core's functions that ran on this thread."""
    names = []

    def note(frame, event, _argument):
        if event == "call" and _is_core(frame):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*arguments, **options)
    finally:
        sys.setprofile(None)
    return names


def interrupted(function, point):
    """Call `function` with Ctrl-C at the `point`th place in the core where Python could raise it.

    Those are the start of a function, and the return from a built-in other than a lock's
    `__enter__`. Say whether it got that far.
    """
    places = itertools.count()

    def note(frame, event, called):
        is_place = event == "call" or (event == "c_return" and called.__name__ != "__enter__")
        if is_place and _is_core(frame) and next(places) == point:
            raise KeyboardInterrupt

    sys.setprofile(note)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def _is_core(frame):
    return frame.f_globals.get("__name__", "").startswith("pyoffload.")
