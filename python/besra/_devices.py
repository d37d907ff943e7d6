"""The devices that engines can run on."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

from ._library import call, lib, text_of
from ._structs import DeviceInfo


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    architecture: str
    kernels: tuple[str, ...]
    memory_bytes: int


def devices() -> list[Device]:
    """The CPU, then every GPU. One that this build cannot use has no kernels."""
    found = []
    for index in range(lib.device_count()):
        info = DeviceInfo()
        call(lib.device_get_info, index, ctypes.byref(info), ctypes.sizeof(info))
        words = map(text_of, (info.id, info.name, info.architecture, info.kernels))
        device, name, architecture, kernels = words
        found.append(Device(device, name, architecture, tuple(kernels.split()), info.memory_bytes))
    return found
