"""The devices that binaries are checked against, and the specs that describe them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from pyoffload._binaries.spec_lists import entries_of
from pyoffload._images.records import Image
from pyoffload._images.signatures import signature_of_spec
from pyoffload._text import suggestion
from pyoffload.errors import DeviceSpecError
from pyoffload.rtl._descriptions import DeviceInfo
from pyoffload.rtl._plugins import Plugin

_MAX_SPEC = 200
_ANY_KIND = "image"

_Answer = TypeVar("_Answer")


class Target(NamedTuple):
    """A device, real or described, and the plugin whose rules apply to it."""

    plugin: Plugin
    info: DeviceInfo


class Promise(NamedTuple):
    """An image that a build list asks for in every unit of its plugin's vendor."""

    plugin: Plugin
    name: str

    def is_kept_by(self, image: Image) -> bool:
        return self.name in (str(image), f"{image.arch} {_ANY_KIND}")


def parse_specs(specs: str | Iterable[str], plugins: Iterable[Plugin]) -> list[Target]:
    """Return a target for each spec of lists such as ``"sm_86, gfx90a:xnack-; RTX 4090"``."""
    return [target for _, target in named_targets(specs, plugins)]


def named_targets(
    specs: str | Iterable[str], plugins: Iterable[Plugin]
) -> list[tuple[str, Target]]:
    """Like `parse_specs`, with each spec as it was typed."""
    working = list(plugins)
    return [found for spec in entries_of(specs) for found in _parse(spec, working, _ask)]


def promises_of(entries: Iterable[str], plugins: Iterable[Plugin]) -> list[Promise]:
    """Return the images that a build list such as ``"8.0;9.0a;12.0+PTX"`` asks for."""
    working = list(plugins)
    return [found for entry in entries_of(entries) for found in _parse(entry, working, _promised)]


def generations(plugins: Iterable[Plugin]) -> list[Target]:
    """Return one GPU for each architecture, from the first plugin that knows it."""
    by_arch: dict[str, Target] = {}
    for plugin in plugins:
        infos = plugin.ask("pyoffload_generations")
        if infos is None:
            specs = plugin.ask("pyoffload_known_specs") or ()
            infos = [target.info for spec in specs for _, target in _ask(spec, [plugin])]
        for info in (info for info in infos if info.kind == "gpu"):
            by_arch.setdefault(info.arch, Target(plugin, info))
    return list(by_arch.values())


def _parse(
    spec: str, plugins: Sequence[Plugin], ask: Callable[[str, Sequence[Plugin]], list[_Answer]]
) -> list[_Answer]:
    # Spaces belong to a name in "RTX 4090", and separate specs in "7.5 8.6+PTX".
    words = spec.split()
    error = None
    try:
        if found := ask(spec, plugins):
            return found
    except DeviceSpecError as raised:
        error = raised
    if len(words) > 1 and ask(words[0], plugins):
        return [found for word in words for found in _parse(word, plugins, ask)]
    raise error or _unknown(spec[:_MAX_SPEC], plugins)


def _promised(entry: str, plugins: Sequence[Plugin]) -> list[Promise]:
    for plugin in plugins if len(entry) <= _MAX_SPEC else ():
        if names := plugin.ask("pyoffload_promised_images", entry=entry):
            return [Promise(plugin, name) for name in names]
    return [Promise(t.plugin, f"{t.info.arch} {_ANY_KIND}") for _, t in _ask(entry, plugins)]


def _ask(spec: str, plugins: Sequence[Plugin]) -> list[tuple[str, Target]]:
    for plugin in plugins if len(spec) <= _MAX_SPEC else ():
        if answer := plugin.ask("pyoffload_parse_spec", spec=spec):
            infos = [answer] if isinstance(answer, DeviceInfo) else answer
            names = [spec] if len(infos) == 1 else [f"{spec} ({info.arch})" for info in infos]
            return [(name, Target(plugin, info)) for name, info in zip(names, infos, strict=True)]
    return []


def _unknown(spec: str, plugins: Sequence[Plugin]) -> DeviceSpecError:
    signature = signature_of_spec(spec)
    if signature and all(plugin.name != signature.rtl for plugin in plugins):
        return DeviceSpecError(f"no plugin here knows the device {spec!r}", remedy=signature.remedy)
    known = [list(plugin.ask("pyoffload_known_specs") or ()) for plugin in plugins]
    examples = ", ".join(specs[0] for specs in known if specs)
    remedy = suggestion(spec, (name for specs in known for name in specs)) or (
        f"name one such as {examples}" if examples else "install the plugin for its vendor"
    )
    return DeviceSpecError(f"unknown device {spec!r}", remedy=remedy)
