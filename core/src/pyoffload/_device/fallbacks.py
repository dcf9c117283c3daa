"""Fills and peer copies: by the backend where it can, and otherwise as plain copies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyoffload._native.ffi import address_of, ffi
from pyoffload.rtl import Feature

if TYPE_CHECKING:
    from pyoffload._device.operation import Work
    from pyoffload.rtl import Backend, NativeQueue

_FILL_SEED_SIZE = 4096
_STAGING_SIZE = 16 << 20


def filling(backend: Backend, target: int, pattern: bytes, size: int) -> Work:
    # Made here, so that it lives as long as the queued work does.
    seed = (pattern * max(_FILL_SEED_SIZE // len(pattern), 1))[:size]

    def work(native: NativeQueue | None) -> None:
        if Feature.FILL in backend.features and backend.fill(target, pattern, size, native):
            return
        done = len(seed)
        backend.copy(target, address_of(ffi.from_buffer(seed)), done, "to_device", native)
        while done < size:
            backend.copy(target + done, target, min(done, size - done), "on_device", native)
            done *= 2

    return work


def copying_from_peer(backend: Backend, target: int, peer: Backend, source: int, size: int) -> Work:
    def work(native: NativeQueue | None) -> None:
        if Feature.PEER_COPY in backend.features and backend.copy_peer(
            target, peer, source, size, native
        ):
            return
        if native:
            native.synchronize()
        staging = ffi.new("char[]", min(size, _STAGING_SIZE))
        for done in range(0, size, _STAGING_SIZE):
            part = min(size - done, _STAGING_SIZE)
            peer.copy(address_of(staging), source + done, part, "to_host", None)
            backend.copy(target + done, address_of(staging), part, "to_device", None)

    return work
