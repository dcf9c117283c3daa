"""The ways in which a part falls short of a policy, one record for each unit or kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pyoffload._binaries.coverage import Coverage, has_kernels, kernels_of
from pyoffload._binaries.parts import Part
from pyoffload._binaries.policy import Policy
from pyoffload._binaries.results import names_of
from pyoffload._binaries.selection import Choice
from pyoffload._binaries.targets import Promise
from pyoffload._images.records import Image, Unit

Kind = Literal["no image", "missing kernel", "jit", "not built"]


class Gap(NamedTuple):
    kind: Kind
    built_for: str
    """The images that the unit has."""
    kernels: Sequence[str]
    choice: Choice | None = None


def gaps_on_device(coverage: Coverage, policy: Policy) -> Iterator[Gap]:
    if not (policy.allow_partial and coverage.verdict == "some"):
        for _, choice in coverage.failed:
            yield Gap("no image", names_of(choice.own), kernels_of(choice.own), choice)
        for kernel, image in sorted(coverage.lacking.items()):
            yield Gap("missing kernel", str(image), [kernel])
    if policy.require_native:
        choices = dict(coverage.deciding)
        for unit, image, _ in coverage.compiled:
            yield Gap("jit", names_of(choices[unit].own), image.kernels, choices[unit])


def gaps_in_build(part: Part, promise: Promise) -> tuple[int, list[Gap]]:
    """Return how many units should keep a build list's promise, and those that do not."""
    count, gaps = 0, []
    for unit in part.units:
        own = list(_own_images(part, unit, promise))
        kept = next((image for image in own if promise.is_kept_by(image)), None)
        if own and (unit.entries or has_kernels(own)):
            count += 1
            gaps += [] if kept else [Gap("not built", names_of(own), kernels_of(own))]
    return count, gaps


def _own_images(part: Part, unit: Unit, promise: Promise) -> Iterable[Image]:
    loadable = (image for image in unit.images if part.is_object or not image.link_input)
    return (image for image in loadable if promise.plugin.ask("pyoffload_check_image", image=image))
