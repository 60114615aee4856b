"""The times of Tenon's peers on an H100: cuBLAS's products, and Inductor's kernels.

`python -m benchmarks.fit.peers` fits the constants to the recorded timings. Times
are in microseconds.
"""

from typing import NamedTuple


class Library(NamedTuple):
    """Its kernels for one class of types."""

    latency: float
    teraflops: float
    overlap: float
    """The power by which the times of moving and of multiplying add up."""
    tile: int
    """The side of its smallest tile, which is given and not fitted."""


class Peers(NamedTuple):
    terabytes_per_second: float
    tensor: Library
    """For 16-bit types. TF32 has half its rate, and i8 twice."""
    odd: Library
    """For those, if rows are not multiples of 16 bytes."""
    single: Library
    double: Library
    launch: float
    """Of one of Inductor's kernels."""
    split: float
    """What its second kernel adds to a reduction of few long rows."""
    lone: float
    """The nanoseconds an element, for a row that it cannot split."""
    reread: float
    """The share of its traffic that it repeats, if it loops over a row twice."""

    def moving(self, traffic: float) -> float:
        return traffic / self.terabytes_per_second / 1e6

    def product(self, library: Library, traffic: float, flops: float) -> float:
        parts = self.moving(traffic), flops / library.teraflops / 1e6
        busy = sum(part**library.overlap for part in parts) ** (1 / library.overlap)
        return library.latency + float(busy)

    def kernel(self, work: "Pass") -> float:
        traffic = work.traffic * (1 + self.reread * work.rereads)
        alone = 0 if work.is_split else work.length * self.lone / 1e3
        busy = max(self.moving(traffic), alone)
        return self.launch * work.kernels + self.split * work.is_split + busy


class Pass(NamedTuple):
    """Elementwise ops and reductions that Inductor fuses."""

    traffic: int
    """The bytes that it reads and writes."""
    rows: int = 1
    length: int = 1
    stages: int = 1
    """How many of its reductions follow one another. A variance counts as two."""
    has_position: bool = False
    """Whether one is such as `argmax`."""
    kernels: int = 1

    @property
    def is_split(self) -> bool:
        is_long = self.length > 8192 and self.length >= 4 * self.rows
        return is_long and not self.has_position

    @property
    def rereads(self) -> bool:
        return self.stages > 1 and self.length > 1024

    @property
    def launches(self) -> int:
        return self.kernels + self.is_split

    @property
    def is_short(self) -> bool:
        """Whether launching it takes longer than its traffic."""
        return H100.moving(self.traffic) < H100.launch


H100 = Peers(
    terabytes_per_second=3.0,
    tensor=Library(latency=3.29, teraflops=797.0, overlap=2.28, tile=64),
    odd=Library(latency=4.12, teraflops=188.0, overlap=1.01, tile=64),
    single=Library(latency=6.37, teraflops=48.8, overlap=1.01, tile=16),
    double=Library(latency=2.97, teraflops=40.0, overlap=1.15, tile=16),
    launch=0.984,
    split=1.77,
    lone=0.132,
    reread=0.565,
)
