"""The plugin recognises its own images, and only those."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import pyoffload
from pyoffload._binaries.reading import read_units
from pyoffload._binaries.selection import choose
from pyoffload._binaries.targets import Target
from pyoffload.errors import FormatError
from pyoffload.rtl import DeviceInfo, Image, Unit, Verdict
from pyoffload.testing.conformance._kernels import REQUIRED, noise
from pyoffload.testing.conformance._outcomes import Unsupported, expect, expect_equal
from pyoffload.testing.conformance._rig import Rig


def kernels_are_supplied(rig: Rig) -> None:
    expect(
        rig.supplied_kernels,
        "there are no kernels to run; answer pyoffload_conformance_kernels, or pass --kernels",
    )


def its_own_image_is_accepted_with_a_reason(rig: Rig) -> None:
    verdicts = [rig.ask("pyoffload_check_image", image=image) for image in _images(rig)]
    for verdict in verdicts:
        expect(isinstance(verdict, Verdict | None), f"{verdict!r} is not a Verdict")
        expect(verdict is None or verdict.reason, "a verdict has no reason")
    expect(
        any(verdict and verdict.accepted for verdict in verdicts),
        f"pyoffload_check_image accepts no image of {rig.kernels_file}: {verdicts}",
    )


def the_image_lists_its_kernels(rig: Rig) -> None:
    if not (listed := {name for image in _images(rig) for name in image.kernels}):
        raise Unsupported("the plugin does not list the kernels of an image")
    expect_equal("the kernels that are not listed", set(REQUIRED) - listed, set())


def a_foreign_image_gets_no_verdict(rig: Rig) -> None:
    image = Image("another-vendor", "another-kind", "another-arch", memoryview(noise(256)))
    verdict = rig.ask("pyoffload_check_image", image=image)
    expect(verdict is None, f"pyoffload_check_image gave {verdict!r} instead of None")


def code_for_one_architecture_is_refused_by_another(rig: Rig) -> None:
    """Rules may go by the image's `arch` or by its bytes, so offer a mismatch of each kind."""
    devices = [*rig.plugin.devices, *(d for s in rig.known_specs for d in _described(rig, s))]
    names = {device.arch.partition(":")[0] for device in devices}
    specific = [image for image in _images(rig) if image.arch.partition(":")[0] in names]
    if not specific:
        raise Unsupported("the kernels are not built for one device's architecture")
    for image in specific:
        offers = [image, image.replace(arch="no-such-architecture")]
        expect(
            not all(_accepts(rig, offer, device) for offer in offers for device in devices),
            f"every device accepts {image}, even as code for no-such-architecture",
        )


def random_bytes_are_not_claimed(rig: Rig) -> None:
    for size in (1, 3, 64, 4099):
        with contextlib.suppress(FormatError):
            units = read_units(noise(size), rig.plugin.lineage)
            expect(not units, f"it reads {size} random bytes as {units}")


def a_damaged_image_does_not_break_the_plugin(rig: Rig) -> None:
    whole = Path(rig.kernels_file).read_bytes()
    for size in (*range(1, 64, 3), *range(64, len(whole), len(whole) // 40 + 1)):
        with contextlib.suppress(FormatError):
            for unit in read_units(whole[:size], rig.plugin.lineage):
                for image in unit.images:
                    rig.ask("pyoffload_check_image", image=image)
                    expect(all(image.kernels), f"{image} lists a kernel without a name")


def check_predicts_what_a_described_device_takes(rig: Rig) -> None:
    if not rig.known_specs:
        raise Unsupported("the plugin does not answer pyoffload_known_specs")
    binary: str | bytes = rig.kernels_file
    if not pyoffload.inspect(binary)[0].images:  # A bare CPU library counts only once packed.
        binary = pyoffload.pack(binary)
    result = pyoffload.check(binary, devices=rig.fitting_spec).results[0]
    runtime = rig.keep(pyoffload.Runtime(simulate=rig.fitting_spec))
    taken = runtime.load(binary).images()
    expect_equal("the images taken", list(map(repr, taken)), list(map(repr, result.chosen)))


def the_device_takes_the_image(rig: Rig) -> None:
    expect(rig.library.images(rig.device), f"{rig.device} took no image")


def _images(rig: Rig) -> list[Image]:
    return [image for unit in read_units(rig.kernels_file, rig.plugins) for image in unit.images]


def _described(rig: Rig, spec: str) -> Sequence[DeviceInfo]:
    answer = rig.ask("pyoffload_parse_spec", spec=spec) or ()
    return [answer] if isinstance(answer, DeviceInfo) else answer


def _accepts(rig: Rig, image: Image, device: DeviceInfo) -> bool:
    return choose(Unit((image,)), Target(rig.plugin, device)).image is not None
