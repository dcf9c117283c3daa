"""The values with which a plugin describes itself, its devices and its verdicts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pyoffload.rtl._backend import Backend

API_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class RtlInfo:
    """A plugin's answer to `pyoffload_rtl`. Its name is that of its entry point."""

    api_version: int
    """The plugin API that it was written for. Write the number, not `API_VERSION`."""
    priority: int = 0
    """Of two packages with one RTL name, the higher is tried first."""
    launches: bool = True
    """False if its real devices can only be checked against, so that a runtime need not look."""
    extends: str = ""
    """The RTL whose formats, specs and verdicts serve this plugin's devices too."""


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """What the user asked of a device that is being opened."""

    strict: bool = False
    """Give the device its own address space. Asked only where `DeviceInfo.strict` is true."""
    time_limit: float | None = None
    """The seconds that one kernel of a strict device may run."""
    simulates: bool = False
    """Whether it executes for a simulated GPU, whose teams and threads it should then grant."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DeviceInfo:
    """A device that is here, or that a spec describes. Subclass it to carry what rules need."""

    arch: str
    """Spelt as a spec that describes this device, such as ``sm_86``."""
    name: str = ""
    kind: Literal["gpu", "cpu"] = "gpu"
    properties: Mapping[str, str | int | bool] = field(default_factory=dict)
    """Shown by `pyoffload devices`."""
    open: Callable[[BackendOptions], Backend] | None = None
    """Opens the device on first use. None if it only gives verdicts."""
    strict: bool = False
    """Whether `open` honours `BackendOptions.strict`."""
    compile_with: str = ""
    """The compiler flag that builds code for it, for the remedy when a binary has none."""
    variants: tuple[DeviceInfo, ...] = ()
    """The devices that a spec could mean, the usual one first, if it leaves a mode open.

    Rules are asked about each of these instead. Where they disagree, the verdict is ``depends``.
    """
    openmp_flags: Sequence[str] = ()
    """What clang needs, beside -fopenmp, to build an OpenMP program for it."""
    compiler_flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The same for "flang" and "icx", if they can build for it."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether an image can run, and why. Build one with `accept` or `refuse`."""

    accepted: bool
    reason: str
    rank: tuple[int, ...] = ()
    """Of a unit's accepted images a device takes the highest rank, and the first among equals."""
    remedy: str = ""
    oldest_driver: str = ""
    """Such as ``CUDA 12.2``. For a whole file, `check` shows the one with the highest numbers."""
    jit: bool = False
    """Whether the driver must compile the image as it loads it."""
    imports: frozenset[str] = frozenset()
    """What another image must export. `check` looks for it in the same file, wheel or folder."""
    exports: frozenset[str] = frozenset()

    @classmethod
    def accept(
        cls, reason: str, *, rank: tuple[int, ...] = (), oldest_driver: str = "", jit: bool = False
    ) -> Verdict:
        return cls(accepted=True, reason=reason, rank=rank, oldest_driver=oldest_driver, jit=jit)

    @classmethod
    def refuse(cls, reason: str, *, remedy: str = "") -> Verdict:
        return cls(accepted=False, reason=reason, remedy=remedy)
