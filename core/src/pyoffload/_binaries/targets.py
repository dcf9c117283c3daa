"""The devices that binaries are checked against, and the specs that describe them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyoffload._images.signatures import signature_of_spec
from pyoffload._text import suggestion
from pyoffload.errors import DeviceSpecError
from pyoffload.rtl._descriptions import DeviceInfo
from pyoffload.rtl._plugins import Plugin

_MAX_SPEC = 200


class Target(NamedTuple):
    """A device, real or described, and the plugin whose rules apply to it."""

    plugin: Plugin
    info: DeviceInfo


def parse_specs(specs: str | Iterable[str], plugins: Iterable[Plugin]) -> list[Target]:
    """Return a target for each spec of lists such as ``"sm_86, gfx90a:xnack-; RTX 4090"``."""
    return [target for _, target in named_targets(specs, plugins)]


def named_targets(
    specs: str | Iterable[str], plugins: Iterable[Plugin]
) -> list[tuple[str, Target]]:
    """Like `parse_specs`, with each spec as it was typed."""
    working = list(plugins)
    return [found for spec in _split(specs) for found in _parse(spec, working)]


def _split(specs: str | Iterable[str]) -> Iterator[str]:
    for item in specs if isinstance(specs, Iterable) and not isinstance(specs, str) else [specs]:
        if not isinstance(item, str):
            raise DeviceSpecError(f"a device spec is text such as 'sm_86', not {item!r}")
        yield from filter(None, map(str.strip, re.split("[,;]", item)))


def _parse(spec: str, plugins: Sequence[Plugin]) -> list[tuple[str, Target]]:
    # Spaces belong to a name in "RTX 4090", and separate specs in "7.5 8.6+PTX".
    words = spec.split()
    error = None
    try:
        if found := _ask(spec, plugins):
            return found
    except DeviceSpecError as raised:
        error = raised
    if len(words) > 1 and _ask(words[0], plugins):
        return [found for word in words for found in _parse(word, plugins)]
    raise error or _unknown(spec[:_MAX_SPEC], plugins)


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
