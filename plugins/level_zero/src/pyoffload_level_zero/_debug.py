"""The plugin's debug categories."""

from pyoffload.rtl import DebugCategory

_COMPONENT = "level_zero"

INIT = DebugCategory(_COMPONENT, "Init")
MODULE = DebugCategory(_COMPONENT, "Module")
KERNEL = DebugCategory(_COMPONENT, "Kernel")
ALLOC = DebugCategory(_COMPONENT, "Alloc")
SYNC = DebugCategory(_COMPONENT, "Sync")
