"""The errors and the warning that pyoffload and its plugins raise."""

from __future__ import annotations

__all__ = [
    "ArgumentError",
    "BackendError",
    "ClosedError",
    "DeviceSpecError",
    "FormatError",
    "KernelError",
    "MappingError",
    "NoImageError",
    "OffloadError",
    "OffloadWarning",
    "OutOfMemoryError",
    "QueueError",
    "SymbolError",
    "UnavailableError",
]


class OffloadError(Exception):
    """The base of every error here: a cause and, where there is one, its remedy."""

    def __init__(self, cause: str, *, remedy: str = "") -> None:
        super().__init__(cause)
        self.remedy = remedy

    @property
    def cause(self) -> str:
        return str(self.args[0])

    @cause.setter
    def cause(self, cause: str) -> None:
        self.args = (cause,)

    def __str__(self) -> str:
        if not self.remedy:
            return self.cause
        separator = "\n" if "\n" in self.cause else "; "
        return f"{self.cause}{separator}{self.remedy}"


class ArgumentError(OffloadError, ValueError):
    """An argument has the wrong type, size or value."""


class FormatError(OffloadError, ValueError):
    """A file or image is unreadable, truncated or corrupt."""


class DeviceSpecError(OffloadError, ValueError):
    """A device spec such as ``sm_86`` is unknown or malformed."""


class NoImageError(OffloadError):
    """No image of a binary can run on the devices in question."""


class SymbolError(OffloadError, LookupError):
    """A kernel or variable is missing, or its short name is ambiguous."""


class MappingError(OffloadError):
    """A request breaks the rules of the mapping table."""


class ClosedError(OffloadError):
    """An object was used after it was closed, or in a forked child."""


class QueueError(OffloadError):
    """Queued work failed; ``__cause__`` is what it raised."""


class UnavailableError(OffloadError):
    """A driver, compiler, plugin, device or optional feature is not there."""


class BackendError(OffloadError):
    """A backend or its driver failed."""


class OutOfMemoryError(BackendError, MemoryError):
    """A device has no room for an allocation."""


class KernelError(BackendError):
    """A kernel faulted, crashed or passed its time limit."""


class OffloadWarning(UserWarning):
    """Work went on, but perhaps not as the user meant."""
