"""The plugin's debug categories."""

from pyoffload.rtl import DebugCategory

DEVICE = DebugCategory("host", "Device")
MODULE = DebugCategory("host", "Module")
