"""What denoising takes in memory, time and disk. The rates were measured on one machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from stenope.denoise.options import DenoiseOptions
from stenope.denoise.temporal.runs import cut_runs
from stenope.denoise.tiles import Tile
from stenope.jit.compiled import SCRATCH_BYTES
from stenope.jobs.resources import Needs
from stenope.workflows.denoising.sources import Source

TILE_BYTES = 1.6e9
"""A job is cut until its tiles take this much. Fixed, so that results are the same anywhere."""

_SAMPLE_BYTES = 4
_SURVEY_PLANES = 2
_SWEEP_BYTES = 100  # a pixel's share of the default method's cost volume, at its most labels


@dataclass(frozen=True)
class Rates:
    """The cost of one pixel of one view.

    Attributes:
        held_bytes: throughout a task.
        working_bytes: more, while a thread filters that view.
        sweep_bytes: of a cost volume. The views share one, and a thread that reads it holds two.
        read_instants, owned_instants: the most that a task reads, and gives results for.
    """

    channels: int
    held_bytes: float
    working_bytes: float
    sweep_bytes: float
    cpu_s: float
    has_confidence: bool = False
    read_instants: int = 1
    owned_instants: int = 1

    @classmethod
    def of(cls, options: DenoiseOptions, channels: int, instants: int = 1) -> "Rates":
        """Return a method's rates for results with this many channels, in a take this long."""
        if options.method == "refined":
            cpu_us = (0.2 + 0.1 * channels) * (1 if options.fast else 2.5)
            # Refining holds a second disparity and its confidence.
            held_bytes = 17 + 23 * channels + (0 if options.fast else 2 * _SAMPLE_BYTES)
            working_bytes, cpu_s = 25 + 25 * channels, cpu_us * 1e-6
            runs = list(cut_runs(range(instants), options.reach))
            read, owned = (max(map(len, lengths)) for lengths in zip(*runs, strict=True))
            cpu_s += (0.5 + 0.3 * channels) * 1e-6 * (read > 1)
            rates = held_bytes, working_bytes, _SWEEP_BYTES, cpu_s
            return cls(channels, *rates, not options.fast, read, owned)
        draws = max(options.subspace.depth_samples, 1) if options.subspace else 1
        return cls(channels, 17 + 28 * channels, 0, 0, (1.5 + channels) * draws * 1e-6)

    def tile_bytes(self, tile: Tile, threads: int | None = None) -> float:
        """Return the most that a tile's task holds, with this many threads or with any number."""
        views = len(tile.windows)
        largest = max((window.pixels for window in tile.windows.values()), default=0)
        sweep = largest * self.sweep_bytes * (views > 1)
        each = max(largest * self.working_bytes, 2 * sweep)
        scratch = min(each * min(threads or views, views), max(SCRATCH_BYTES, 2 * each))
        instant = tile.pixels * self.held_bytes + sweep + scratch
        if self.read_instants == 1:
            return instant
        # One camera's frames are merged at a time, and each merged frame gives way to its result.
        camera = largest * (self.channels + 1) * _SAMPLE_BYTES * (5 * self.read_instants + 20)
        return tile.pixels * self._run_bytes + max(instant, camera)

    @property
    def _result_bytes(self) -> int:
        return _SAMPLE_BYTES * (self.channels + 1 + self.has_confidence)

    @property
    def _run_bytes(self) -> int:
        """What a task has read and what it will write."""
        read_bytes = _SAMPLE_BYTES * (self.channels + 1)
        return self.read_instants * read_bytes + self.owned_instants * self._result_bytes

    def fits(self, tile: Tile) -> bool:
        """Return whether a tile needs no more cutting."""
        return self.tile_bytes(tile) <= TILE_BYTES

    def needs(self, tiles: Sequence[Tile], instants: int, threads: int | None) -> Needs:
        """Return what it takes to denoise these tiles at each instant."""
        largest = max(tile.pixels for tile in tiles)
        owned = sum(core.pixels for tile in tiles for core in tile.cores.values())
        # The pieces of one run lie beside its results until they are joined.
        stored_instants = instants + (len(tiles) > 1) * min(self.owned_instants, instants)
        return Needs(
            task_bytes=max(self.tile_bytes(tile, threads) for tile in tiles),
            waiting_bytes=largest * self._run_bytes,
            cpu_s=instants * sum(tile.pixels for tile in tiles) * self.cpu_s,
            disk_bytes=stored_instants * owned * self._result_bytes,
        )


def survey_bytes(source: Source) -> float:
    """Return the memory that surveying a view takes, the view included."""
    rows, columns, channels = source.header.shape
    planes = channels + _SURVEY_PLANES + bool(source.correction)
    return rows * columns * planes * _SAMPLE_BYTES
