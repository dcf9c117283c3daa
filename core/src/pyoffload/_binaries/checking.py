"""Sums the choices for a binary's units up into one verdict for each device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pyoffload._binaries.inspection import Listing, scan_or_raise
from pyoffload._binaries.reading import Source
from pyoffload._binaries.results import CheckReport, CheckResult, Coverage
from pyoffload._binaries.selection import Choice, build_remedy, choose
from pyoffload._binaries.targets import Target, named_targets
from pyoffload._images.records import Binary, Image, Unit
from pyoffload._text import counted, natural_order
from pyoffload.errors import DeviceSpecError, FormatError, UnavailableError
from pyoffload.rtl._descriptions import Verdict
from pyoffload.rtl._plugins import Plugins

_Choices = Sequence[tuple[Unit, Choice]]


def check(
    *sources: Source,
    devices: str | Iterable[str] | None = None,
    include: str | Iterable[str] = (),
    allow_partial: bool = False,
) -> CheckReport:
    """Say which image each device takes from files, folders or bytes, without loading any.

    `devices` holds specs such as ``"sm_86"``; by default they are this machine's GPUs. The report
    passes if every verdict is ``all``, or with `allow_partial`, ``all`` or ``some``.
    """
    plugins = Plugins.discover()
    targets = targets_to_check(devices, plugins)
    results = []
    for listing in scan_or_raise(sources, plugins, include):
        judged = judge(listing, targets)
        if listing.errors:
            raise listing.errors[0]
        results += judged
    return CheckReport(targets, results, allow_partial=allow_partial)


def targets_to_check(specs: str | Iterable[str] | None, plugins: Plugins) -> dict[str, Target]:
    if specs is not None:
        if targets := dict(named_targets(specs, plugins)):
            return targets
        raise DeviceSpecError("the list of devices is empty", remedy="name at least one")
    here = [Target(p, device) for p in plugins for device in p.devices if device.kind == "gpu"]
    if not here:
        problems = [f"\n  {p.name}: {p.problem.cause}" for p in plugins if p.problem]
        remedy = "name the devices to check against, with --device (devices= in Python)"
        if not list(plugins):
            remedy = "install the plugin for your GPU's vendor (plugins/ in the source tree)"
        raise UnavailableError(f"found no GPU in this machine{''.join(problems)}", remedy=remedy)
    return {target.info.arch: target for target in here}


def judge(listing: Listing, targets: Mapping[str, Target]) -> list[CheckResult]:
    """Return the results for one input. Faults that unpacking brings out join its errors."""
    results = []
    for binary in listing.binaries:
        try:
            results += [r for n, t in targets.items() if (r := _judge_binary(binary, n, t))]
        except FormatError as error:
            listing.errors.append(error)
    if not listing.errors:
        answered = {result.device for result in results}
        results += [_nothing_for(listing, n, t) for n, t in targets.items() if n not in answered]
    if all(result.path == listing.path for result in results):
        order = list(targets)
        results.sort(key=lambda result: order.index(result.device))
    return results


def _judge_binary(binary: Binary, name: str, target: Target) -> CheckResult | None:
    """Return None if the binary holds nothing from the device's vendor."""
    every = [(unit, choose(unit, target, link_inputs=binary.is_object)) for unit in binary.units]
    choices = [(unit, choice) for unit, choice in every if choice.concerns]
    if not choices:
        return None
    failed = [choice for _, choice in choices if choice.image is None]
    lacking = _entries_without_kernels(choices)
    by_variant = _coverage_by_variant(choices, complete=not lacking)
    verdict = by_variant[0] if len(set(by_variant)) == 1 else "depends"
    problems = _refusals(failed)
    if failed:  # In a linked file these are leftovers, which can pass for the missing code.
        leftovers = (image for _, choice in every if not choice.concerns for image in choice.own)
        if names := ", ".join(sorted(set(map(str, leftovers)), key=natural_order)):
            problems.append(f"{names}: link inputs do not count in a linked file")
    if verdict == "depends":
        outcomes = zip(target.info.variants, by_variant, strict=True)
        cases = ", ".join(f"{coverage} on {variant.arch}" for variant, coverage in outcomes)
        problems.insert(0, f"{name} leaves a mode open, and the verdict is {cases}")
    problems += (
        f"{image} has no kernel for the OpenMP host entry {entry}; "
        "rebuild the host and device code together"
        for entry, image in lacking.items()
    )
    missing = {*lacking, *_kernels_of(failed)} if verdict == "some" else ()
    taken = [(i, v) for _, choice in choices for i, v in choice.verdicts if i is choice.image]
    others = _explained(pair for _, choice in every for pair in _passed_over(choice))
    return CheckResult(
        binary.path,
        name,
        target.info.arch,
        verdict,
        units=len(choices),
        chosen=tuple(image for image, _ in taken),
        why_chosen=tuple(_explained(taken)),
        problems=tuple(problems),
        reasons=tuple(dict.fromkeys(problems + others)),
        missing_kernels=tuple(sorted(missing)),
        oldest_driver=max({v.oldest_driver for _, v in taken}, key=natural_order, default=""),
    )


def _coverage_by_variant(choices: _Choices, *, complete: bool) -> list[Coverage]:
    columns = zip(*(choice.by_variant for _, choice in choices), strict=True)
    return ["all" if all(c) and complete else "some" if any(c) else "none" for c in columns]


def _entries_without_kernels(choices: _Choices) -> dict[str, Image]:
    lacking = {}
    for unit, choice in choices:
        image = choice.image
        # Bitcode and the like may hide their kernels' names, which proves nothing.
        if unit.entries and image and (image.kernels or image.kind not in ("bitcode", "lto-ir")):
            present = set(image.kernels)
            lacking.update({entry: image for entry in unit.entries if entry not in present})
    return lacking


def _kernels_of(failed: Iterable[Choice]) -> Iterator[str]:
    for choice in failed:
        # The images of a unit hold the same kernels, so unpack as few as will do.
        cheapest_first = sorted(
            (i for i, _ in choice.verdicts if i in choice.own), key=lambda image: image.size
        )
        yield from next((image.kernels for image in cheapest_first if image.kernels), ())


def _passed_over(choice: Choice) -> Iterator[tuple[Image, Verdict]]:
    for image, verdict in choice.verdicts:
        if choice.image is None:
            yield image, verdict
        elif not verdict.accepted:
            yield image, Verdict.refuse(verdict.reason)  # With another taken, nothing needs fixing.
        elif image is not choice.image:
            yield image, Verdict.refuse(f"it would load, but {choice.image} is preferred")


def _refusals(choices: Iterable[Choice]) -> list[str]:
    return _explained((i, v) for choice in choices for i, v in choice.verdicts if i in choice.own)


def _explained(verdicts: Iterable[tuple[Image, Verdict]]) -> list[str]:
    """Give each distinct verdict one line, however many units repeat it."""
    images: dict[tuple[str, str], dict[str, None]] = {}
    for image, verdict in verdicts:
        images.setdefault((verdict.reason, verdict.remedy), {})[str(image)] = None
    return [
        f"{', '.join(names)}: {reason}{f'; {remedy}' if remedy else ''}"
        for (reason, remedy), names in images.items()
    ]


def _nothing_for(listing: Listing, name: str, target: Target) -> CheckResult:
    choices = [choose(unit, target) for binary in listing.binaries for unit in binary.units]
    problems = _refusals(choices)
    images = [image for binary in listing.binaries for image in binary.images]
    if not images:  # A warning says why better than advice to rebuild would.
        warnings = (warning for binary in listing.binaries for warning in binary.warnings)
        problems = [warning.removeprefix(f"{listing.path}: ") for warning in warnings]
    if not problems:
        names = ", ".join(dict.fromkeys(map(str, images)))
        cause = f"none of its {counted(len(images), 'image')} is for this device ({names})"
        if not images:
            cause = "no device code was found in it"
        problems = ["; ".join(filter(None, (cause, build_remedy(target.info))))]
    reasons = tuple(problems)
    return CheckResult(listing.path, name, target.info.arch, "none", 0, (), (), reasons, reasons)
