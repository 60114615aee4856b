"""Where memory is, and the device that runs kernels there."""

import os
import sys
import threading
import warnings
from pathlib import Path
from typing import TypeAlias

from tenon._native import Device, add_package_folder

Location: TypeAlias = tuple[int, int]
"""DLPack's device type, and an ordinal."""

CPU, CUDA, HIP = 1, 2, 10
HOST: Location = (CPU, 0)


def location_name(location: Location) -> str:
    kind, ordinal = location
    return {CPU: "the host", CUDA: f"cuda:{ordinal}", HIP: f"hip:{ordinal}"}[kind]


class _Devices:
    """The process's one device, and so its one kernel cache, for each location."""

    def __init__(self) -> None:
        self._opened: dict[Location, Device] = {}
        self._allows_compiles = True
        self._lock = threading.Lock()
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

    def at(self, location: Location) -> Device:
        if device := self._opened.get(location):
            return device
        device = Device.open("sim" if location == HOST else location_name(location))
        try:
            device.check_cache_folder()
        except ValueError as refusal:
            warnings.warn(f"Tenon's {refusal}", RuntimeWarning, stacklevel=1)
        with self._lock:
            device.allow_compiles(self._allows_compiles)
            return self._opened.setdefault(location, device)

    def opened(self) -> list[Device]:
        return [*self._opened.values()]

    def allow_compiles(self, allow: bool) -> None:
        with self._lock:
            self._allows_compiles = allow
            for device in self.opened():
                device.allow_compiles(allow)


DEVICES = _Devices()
device_at = DEVICES.at

# The vendors' wheels may be anywhere that Python imports from.
for _entry in sys.path:
    if isinstance(_entry, str) and Path(_entry).is_absolute():
        add_package_folder(os.fsencode(_entry))
