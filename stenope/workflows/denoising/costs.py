"""What denoising takes in memory, time and disk. The rates were measured on one machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from stenope.denoise.pipeline import DenoiseOptions
from stenope.denoise.tiles import Tile
from stenope.workflows.denoising.sources import Source
from stenope.workflows.resources import Needs

TILE_BYTES = 1.5e9
"""A job is cut until its tiles take this much. Fixed, so that results are the same anywhere."""

_SAMPLE_BYTES = 4
_SURVEY_PLANES = 2


@dataclass(frozen=True)
class Rates:
    """The cost of one pixel of one view."""

    channels: int
    task_bytes: float
    cpu_s: float

    @classmethod
    def of(cls, options: DenoiseOptions, channels: int) -> "Rates":
        """Return a method's rates for results with this many channels."""
        if options.method == "refined":
            cpu_us = (0.4 + 0.13 * channels) * (1 if options.fast else 3.2)
            return cls(channels, 17 + 28 * channels, cpu_us * 1e-6)
        runs = max(options.subspace.depth_samples, 1) if options.subspace else 1
        return cls(channels, 17 + 28 * channels, (1.5 + channels) * runs * 1e-6)

    @property
    def tile_pixels(self) -> int:
        """How many a tile may read."""
        return int(TILE_BYTES / self.task_bytes)

    def needs(self, tiles: Sequence[Tile], instants: int) -> Needs:
        """Return what it takes to denoise these tiles at each instant."""
        largest = max(tile.pixels for tile in tiles)
        result_bytes = _SAMPLE_BYTES * (self.channels + 1)
        owned = sum(core.pixels for tile in tiles for core in tile.cores.values())
        # The pieces of one instant lie beside its results until they are joined.
        stored_instants = instants + (len(tiles) > 1)
        return Needs(
            task_bytes=largest * self.task_bytes,
            waiting_bytes=largest * (result_bytes + _SAMPLE_BYTES * (self.channels + 1)),
            cpu_s=instants * sum(tile.pixels for tile in tiles) * self.cpu_s,
            disk_bytes=stored_instants * owned * result_bytes,
        )


def survey_bytes(source: Source) -> float:
    """Return the memory that surveying a view takes, the view included."""
    rows, columns, channels = source.header.shape
    planes = channels + _SURVEY_PLANES + bool(source.correction)
    return rows * columns * planes * _SAMPLE_BYTES
