"""The names that LIBOMPTARGET_DEBUG can select."""

from pyoffload.rtl import DebugCategory

MODULE = DebugCategory("ptx_cpu", "Module")
