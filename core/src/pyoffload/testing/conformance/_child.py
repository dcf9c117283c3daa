"""The process in which checks run, so that a backend that hangs or crashes only fails them.

It reads a request from each line of a socket, and writes a line of JSON for each.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import re
import signal
import socket
import sys
import threading
import traceback
import warnings
from typing import Any

from pyoffload.errors import QueueError
from pyoffload.testing.conformance._checks import BY_NAME, DESCRIBE
from pyoffload.testing.conformance._outcomes import Failed, Outcome
from pyoffload.testing.conformance._rig import Rig, Settings


def main(descriptor: str, settings_json: str) -> None:
    settings = Settings(*json.loads(settings_json))
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Otherwise a hook that raises only makes the core go on without the plugin.
    warnings.filterwarnings("error", f"skipping the {re.escape(settings.rtl)} plugin")
    rig = Rig(settings)
    strays: list[BaseException | None] = []
    threading.excepthook = lambda report: strays.append(report.exc_value)
    sys.unraisablehook = lambda report: strays.append(report.exc_value)
    with socket.socket(fileno=int(descriptor)) as parent, parent.makefile("rw") as channel:
        parent.set_inheritable(False)
        while request := channel.readline().strip():
            faulthandler.dump_traceback_later(settings.timeout, exit=True)
            reply = _answer(rig, request, strays)
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(reply), file=channel, flush=True)
    threading.excepthook, sys.unraisablehook = threading.__excepthook__, sys.__unraisablehook__
    faulthandler.dump_traceback_later(settings.timeout, exit=True)


def _answer(rig: Rig, request: str, strays: list[BaseException | None]) -> dict[str, Any]:
    try:
        if request == DESCRIBE:
            places = list(rig.distinct_devices())
            return {"status": "passed", "places": places, "device": _title(rig)}
        BY_NAME[request](rig)
        rig.cleanup.close()
        if strays:
            raise Failed(f"a thread or finalizer raised {strays[0]!r}") from strays[0]
    except Exception as error:
        if not isinstance(error, Outcome):
            return _failure(f"{type(error).__name__}: {error}", error)
        if error.status == "failed":
            return _failure(str(error), error.__cause__)
        with contextlib.suppress(QueueError):  # It may have left a failure that it meant to see.
            rig.cleanup.close()
        return {"status": error.status, "reason": str(error)}
    return {"status": "passed"}


def _failure(reason: str, error: BaseException | None) -> dict[str, Any]:
    if error:
        traceback.print_exception(error)
    return {"status": "failed", "reason": reason}


def _title(rig: Rig) -> str:
    device = rig.device
    name = f" {device.name}" if device.name != device.arch else ""
    executes = ", executing the GPU's code" if device.executes == "gpu" else ""
    return f"{device}{name}{', strict' if device.strict else ''}{executes}"
