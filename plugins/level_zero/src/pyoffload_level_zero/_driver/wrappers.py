"""With several drivers installed, as for a GPU and an NPU, the loader wraps every handle."""

from __future__ import annotations

from typing import Any

from pyoffload.errors import BackendError, UnavailableError
from pyoffload_level_zero._driver.api import Api, ffi, text, ze

_MOST_WRAPPER_WORDS = 8
_LINKS_WRAPPED_MODULES_SINCE = (1, 15)


def unwrapped(api: Api, kind: int, handle: Any) -> Any:
    """Return the driver's own handle, which its extension functions need."""
    if not api.exports("zelLoaderTranslateHandle"):
        return handle
    return api.create("zelLoaderTranslateHandle", kind, handle)


def check_can_link(api: Api, context: Any) -> None:
    """Refuse where the loader would crash in zeModuleDynamicLink."""
    if unwrapped(api, ze.ZEL_HANDLE_CONTEXT, context) == context:
        return
    for part in api.array(
        "zelLoaderGetVersions", of="zel_component_version_t", count_type="size_t"
    ):
        version = tuple(part.component_lib_version)
        if text(part.component_name) == "loader" and version < _LINKS_WRAPPED_MODULES_SINCE:
            raise UnavailableError(
                "this Level Zero loader cannot link modules while several drivers are installed",
                remedy="install loader 1.15 or newer, or name one driver in ZE_ENABLE_ALT_DRIVERS",
            )


def log_of_failed_build(api: Api, context: Any, log: Any) -> Any:
    """Return a handle that the loader can take for `log`.

    Loaders 1.8 to 1.33 forget to wrap the log of a failed build, and then crash on it. A wrapper
    ends with the driver's handle and the driver's function table, so the context's is a pattern.
    """
    inner = unwrapped(api, ze.ZEL_HANDLE_CONTEXT, context)
    if inner == context:
        return log
    words = ffi.cast("void **", context)
    place = next((i for i in range(_MOST_WRAPPER_WORDS) if words[i] == inner), None)
    if place is None:
        raise BackendError("the build failed, and this loader's handles hide the log")
    table = words[place + 1]
    if ffi.cast("void **", log)[place + 1] == table:
        return log
    return ffi.new("void *[]", [*words[0:place], log, table])
