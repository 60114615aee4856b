"""What the caches of kernels have done, and whether they may grow."""

from collections import Counter
from dataclasses import dataclass

from tenon._devices import DEVICES


@dataclass(frozen=True)
class CacheStats:
    """Totals over the devices that this process has used.

    Later releases may add fields.
    """

    __module__ = "tenon"

    memory_hits: int = 0
    """Calls whose kernels were loaded already."""
    disk_hits: int = 0
    """Calls whose kernels were read from disk."""
    misses: int = 0
    """Calls that needed the compiler."""
    kernels_compiled: int = 0
    """A miss compiles only the kernels that neither cache has."""
    evictions: int = 0
    """Classes of calls that were dropped from memory."""
    memory_bytes: int = 0
    """What the caches in memory hold now."""
    disk_faults: int = 0
    """Reads and writes of the disk cache that failed."""
    first_disk_fault: str | None = None
    """Why the first of them did."""


def cache_stats() -> CacheStats:
    """Counts the hits, misses and compiled kernels so far."""
    devices = DEVICES.opened()
    totals: Counter[str] = Counter()
    for device in devices:
        totals.update(device.cache_counters)
    faults = filter(None, (device.first_disk_fault for device in devices))
    return CacheStats(**totals, first_disk_fault=next(faults, None))


def allow_compiles(allow: bool) -> None:
    """Allows or forbids compiling kernels, on all devices and in all threads.

    While it is forbidden, a call whose kernels are in neither cache raises
    `tenon.NotCachedError` rather than take tens of milliseconds, and no kernel is
    dropped from memory.
    """
    DEVICES.allow_compiles(bool(allow))
