"""The answer for one part on one device, with the reasons in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pyoffload._binaries.coverage import Coverage, Extent, kernels_of
from pyoffload._binaries.inspection import Listing
from pyoffload._binaries.selection import Choice, build_remedy, choose
from pyoffload._binaries.targets import Target
from pyoffload._images.records import Image
from pyoffload._text import counted, natural_order
from pyoffload.rtl._descriptions import Verdict


class CheckResult(NamedTuple):
    """How one binary fares on one device."""

    path: str
    device: str
    """The spec as it was given."""
    arch: str
    verdict: Extent
    units: int
    """How many units hold kernels for the device's vendor."""
    chosen: tuple[Image, ...]
    """The image taken, for each unit that has one."""
    why_chosen: tuple[str, ...]
    problems: tuple[str, ...]
    """Why the verdict is not ``all``, with remedies."""
    reasons: tuple[str, ...]
    """The problems, and then why each other image is left."""
    missing_kernels: tuple[str, ...] = ()
    """What a verdict of ``some`` leaves out."""
    oldest_driver: str = ""
    jit_units: int = 0
    """How many of the chosen images the driver must compile."""


def result_of(coverage: Coverage, device: str) -> CheckResult:
    failed = [choice for _, choice in coverage.failed]
    problems = [*open_modes(coverage, device), *refusals(failed)]
    if failed:  # In a linked file these are leftovers, which can pass for the missing code.
        leftovers = (i for _, choice in coverage.every if not choice.concerns for i in choice.own)
        if names := names_of(leftovers):
            problems.append(f"{names}: link inputs do not count in a linked file")
    problems += lacking_kernels(coverage, coverage.lacking)
    missing = {*coverage.lacking, *(name for c in failed for name in kernels_of(c.own))}
    taken = [(image, verdict) for _, image, verdict in coverage.taken]
    others = explained(pair for _, choice in coverage.every for pair in _passed_over(choice))
    return CheckResult(
        coverage.part.path,
        device,
        coverage.target.info.arch,
        coverage.verdict,
        units=len(coverage.deciding),
        chosen=tuple(image for image, _ in taken),
        why_chosen=tuple(explained(taken)),
        problems=tuple(problems),
        reasons=tuple(dict.fromkeys(problems + others)),
        missing_kernels=tuple(sorted(missing)) if coverage.verdict == "some" else (),
        oldest_driver=coverage.oldest_driver,
        jit_units=len(coverage.compiled),
    )


def nothing_for(listing: Listing, device: str, target: Target) -> CheckResult:
    """Return the result for an input with no kernel from the device's vendor."""
    choices = [choose(unit, target) for binary in listing.binaries for unit in binary.units]
    images = [image for binary in listing.binaries for image in binary.images]
    problems = refusals(choice for choice in choices if choice.image is None)
    if any(choice.concerns for choice in choices):
        cause = "its code for this device's vendor holds no kernel, only functions or data"
        problems.append("; ".join(filter(None, (cause, build_remedy(target.info)))))
    if not images:  # A warning says why better than advice to rebuild would.
        problems = [warning.removeprefix(f"{listing.path}: ") for warning in listing.warnings]
    if not problems:
        cause = f"none of its {counted(len(images), 'image')} is for this device"
        cause = f"{cause} ({names_of(images)})" if images else "no device code was found in it"
        problems = ["; ".join(filter(None, (cause, build_remedy(target.info))))]
    reasons = tuple(problems)
    return CheckResult(listing.path, device, target.info.arch, "none", 0, (), (), reasons, reasons)


def open_modes(coverage: Coverage, device: str) -> Iterator[str]:
    if coverage.verdict == "depends":
        outcomes = zip(coverage.target.info.variants, coverage.by_variant, strict=True)
        cases = ", ".join(f"{extent} on {variant.arch}" for variant, extent in outcomes)
        yield f"{device} leaves a mode open, and the verdict is {cases}"


def lacking_kernels(coverage: Coverage, kernels: Iterable[str]) -> Iterator[str]:
    entries = {entry for unit, _ in coverage.deciding for entry in unit.entries}
    registered = []
    for kernel in kernels:
        image = coverage.lacking[kernel]
        if kernel in entries:
            yield (
                f"{image} has no kernel for the OpenMP host entry {kernel}; "
                "rebuild the host and device code together"
            )
        else:
            registered.append(image)
    if registered:
        yield (
            f"{names_of(registered)}: it lacks {counted(len(registered), 'kernel')} that the host "
            "registers; define and instantiate each for every architecture, and keep any test "
            "of the architecture inside its body"
        )


def refusals(choices: Iterable[Choice]) -> list[str]:
    return explained((i, v) for choice in choices for i, v in choice.verdicts if i in choice.own)


def explained(verdicts: Iterable[tuple[Image, Verdict]]) -> list[str]:
    """Give each distinct verdict one line, however many units repeat it."""
    images: dict[tuple[str, str], dict[str, None]] = {}
    for image, verdict in verdicts:
        images.setdefault((verdict.reason, verdict.remedy), {})[str(image)] = None
    return [
        f"{', '.join(names)}: {reason}{f'; {remedy}' if remedy else ''}"
        for (reason, remedy), names in images.items()
    ]


def names_of(images: Iterable[Image]) -> str:
    return ", ".join(sorted(set(map(str, images)), key=natural_order))


def _passed_over(choice: Choice) -> Iterator[tuple[Image, Verdict]]:
    for image, verdict in choice.verdicts:
        if choice.image is None:
            yield image, verdict
        elif not verdict.accepted:
            yield image, Verdict.refuse(verdict.reason)  # With another taken, nothing needs fixing.
        elif image is not choice.image:
            yield image, Verdict.refuse(f"it would load, but {choice.image} is preferred")
