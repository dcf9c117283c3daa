"""Tools watch a runtime: subclass `Tool`, or use `Trace` and `Report`, with `Runtime.attach`."""

from pyoffload._device.caller import Location
from pyoffload._observers.events import (
    DataOpEvent,
    DeviceEvent,
    LoadEvent,
    MapEvent,
    MappedRange,
    SubmitEvent,
    TargetEvent,
    Tool,
)
from pyoffload.tools._report import Report
from pyoffload.tools._trace import Trace

__all__ = [
    "DataOpEvent",
    "DeviceEvent",
    "LoadEvent",
    "Location",
    "MapEvent",
    "MappedRange",
    "Report",
    "SubmitEvent",
    "TargetEvent",
    "Tool",
    "Trace",
]
