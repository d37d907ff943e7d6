"""The devices that engines can run on."""

from __future__ import annotations

from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Device:
    """The CPU or a GPU. Its id, such as "cuda:0", is what a `device` option takes."""

    id: str
    name: str
    architecture: str
    kernels: tuple[str, ...]
    memory_bytes: int


def devices() -> list[Device]:
    """The CPU, then every GPU. One that this build cannot use has no kernels."""
    found = _native.devices()
    for info in found:
        info["kernels"] = tuple(info["kernels"].split())
    return [Device(**info) for info in found]
