"""Tells whether a call runs any of the core's Python."""

import sys


def python_calls(function, *arguments, **options):
    """Call `function`, and return the names of the core's functions that ran on this thread."""
    names = []

    def note(frame, event, _argument):
        if event == "call" and frame.f_globals["__name__"].startswith("pyoffload."):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*arguments, **options)
    finally:
        sys.setprofile(None)
    return names
