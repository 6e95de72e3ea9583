"""Cut a set of views into tiles that can be denoised apart.

A tile owns a core in each view, and the cores of all tiles cover each view exactly once. Its window
in a view holds whatever any of its cores may show there, at any disparity, and the context
of those cores at a middling one.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from stenope.imaging.transfer import OUTSIDE_PX, transfer
from stenope.model.geometry import Geometry

_CONTEXT_PX = 24
_PATCH_PX = 8
_MOTION_PX = 16
# Windows lie on this lattice, so that patches, pyramids and mosaics fall as in the whole view.
_LATTICE_PX = 16
_LEAST_CORE_PX = 64
_MOST_OVERLAP = 3.0
_OUTLINE = np.array(list(product(np.linspace(0, 1, 5), repeat=2)))

Size = tuple[int, int]
"""(width, height) in pixels."""


@dataclass(frozen=True)
class Box:
    """Columns from ``left`` up to ``right``, and rows from ``top`` up to ``bottom``."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def pixels(self) -> int:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, to index an image with."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: "Box") -> "Box":
        """This box in the pixels of a crop to ``outer``."""
        x, y = outer.left, outer.top
        return Box(self.left - x, self.top - y, self.right - x, self.bottom - y)


@dataclass(frozen=True)
class Tile:
    """Boxes by the view's index. A view that only helps has a window and no core."""

    cores: dict[int, Box]
    windows: dict[int, Box]

    @property
    def pixels(self) -> int:
        """How many it reads."""
        return sum(window.pixels for window in self.windows.values())


@dataclass(frozen=True, eq=False)
class Tiler:
    """Makes tiles for views of known geometry.

    Attributes:
        sizes_px: each view's.
        alone: the views that neither give nor get help.
        moving: whether other instants help, in which a core's scene may have moved away.
    """

    geometry: Geometry
    sizes_px: Sequence[Size]
    alone: Collection[int] = ()
    moving: bool = False

    def cut_until(self, fits: Callable[[Tile], bool]) -> list[Tile]:
        """Return few tiles that are each small enough.

        Where parallax is so wide that smaller cores would only multiply the work, they stay larger.
        """
        rows = columns = 1
        tiles = self.grid(rows, columns)
        whole_pixels = tiles[0].pixels
        width, height = self.sizes_px[self._reference]
        while not all(map(fits, tiles)):
            finer = [(rows + 1, columns)] if height // (rows + 1) >= _LEAST_CORE_PX else []
            finer += [(rows, columns + 1)] if width // (columns + 1) >= _LEAST_CORE_PX else []
            plans = {counts: self.grid(*counts) for counts in finer}
            work = {counts: _pixels(plan) for counts, plan in plans.items()}
            # Cut the way that adds the least work for each tile that it adds.
            price = {
                counts: (pixels - _pixels(tiles)) / (math.prod(counts) - rows * columns)
                for counts, pixels in work.items()
                if pixels <= _MOST_OVERLAP * whole_pixels
            }
            if not price:
                break
            rows, columns = min(price, key=price.__getitem__)
            tiles = plans[rows, columns]
        return tiles

    def of_side(self, side_px: int) -> list[Tile]:
        """Return tiles whose cores are about this wide and high, or less."""
        width, height = self.sizes_px[self._reference]
        return self.grid(-(-height // side_px), -(-width // side_px))

    def grid(self, rows: int, columns: int) -> list[Tile]:
        """Return rows × columns tiles, row by row."""
        if rows == columns == 1:
            whole = {view: Box(0, 0, *size) for view, size in enumerate(self.sizes_px)}
            return [Tile(whole, whole)]
        cores = [self._cores(view, rows, columns) for view in range(len(self.sizes_px))]
        return self._with_windows(np.array(cores))

    def around(self, view: int, core: Box) -> Tile:
        """Return the tile that one part of one view needs."""
        cores = np.zeros((len(self.sizes_px), 1, 4), int)
        cores[view, 0] = core.left, core.top, core.right, core.bottom
        return self._with_windows(cores)[0]

    @property
    def _together(self) -> list[int]:
        return [view for view in range(len(self.sizes_px)) if view not in self.alone]

    @property
    def _reference(self) -> int:
        return (self._together or [0])[len(self._together) // 2]

    def _cores(self, view: int, rows: int, columns: int) -> list[tuple[int, int, int, int]]:
        """Cut a view where the reference view's cuts fall in it, at middling disparity."""
        across, down = self._cuts(view, 0, columns), self._cuts(view, 1, rows)
        if across is None or down is None or across[0] == down[0]:
            width, height = self.sizes_px[view]
            across, down = (0, _even_cuts(width, columns)), (1, _even_cuts(height, rows))
        cores = []
        for down_span, across_span in product(pairwise(down[1]), pairwise(across[1])):
            x, y = (down_span, across_span) if across[0] else (across_span, down_span)
            cores.append((min(x), min(y), max(x), max(y)))
        return cores

    def _cuts(self, view: int, axis: int, count: int) -> tuple[int, np.ndarray] | None:
        """Return the view's axis that the reference's runs along, and the cuts on it, if any."""
        if view in self.alone:
            return None
        size = self.sizes_px[self._reference]
        middle = self.geometry.disparity_range[self._reference].mean()
        points = np.tile([size[0] / 2, size[1] / 2, middle], (count + 1, 1))
        points[:, axis] = _even_cuts(size[axis], count)
        moved = transfer(self.geometry, view, self._reference, points)[:, :2]
        along = int(np.abs(moved[-1] - moved[0]).argmax())
        steps = np.diff(moved[:, along])
        if (moved == OUTSIDE_PX).any() or not ((steps > 0).all() or (steps < 0).all()):
            return None
        length = self.sizes_px[view][along]
        cuts = moved[:, along].round().clip(0, length).astype(int)
        cuts[[0, -1]] = (0, length) if steps[0] > 0 else (length, 0)
        return along, cuts

    def _with_windows(self, cores: np.ndarray) -> list[Tile]:
        """Return the tiles of (view, tile, 4) cores."""
        low, high = cores[..., :2], cores[..., 2:]
        owned = (high - low).min(axis=-1) > 0
        least = np.where(owned[..., None], low - _CONTEXT_PX, np.inf)
        most = np.where(owned[..., None], high + _CONTEXT_PX, -np.inf)
        for source in self._together:
            if owned[source].any():
                self._widen(source, low[source], high[source], owned[source], least, most)
        sizes = np.array(self.sizes_px)[:, None]
        needed = np.minimum(most, sizes - least).min(axis=-1) > 0
        margin_px = _PATCH_PX + _MOTION_PX * self.moving
        least = np.floor((least - margin_px) / _LATTICE_PX) * _LATTICE_PX
        most = np.ceil((most + margin_px) / _LATTICE_PX) * _LATTICE_PX
        windows = np.concatenate([least.clip(0, sizes), most.clip(0, sizes)], axis=-1).astype(int)
        return [
            Tile(_boxes(cores[:, tile], owned[:, tile]), _boxes(windows[:, tile], needed[:, tile]))
            for tile in range(cores.shape[1])
        ]

    def _widen(
        self,
        source: int,
        low: np.ndarray,
        high: np.ndarray,
        owned: np.ndarray,
        least: np.ndarray,
        most: np.ndarray,
    ) -> None:
        """Widen the (view, tile, 2) bounds to hold where a view's (tile, 2) cores may appear."""
        far, near = self.geometry.disparity_range[source]
        points = np.empty((len(low), 3, len(_OUTLINE), 3))
        rims = np.array([0, _CONTEXT_PX, 0])[:, None, None] * (2 * _OUTLINE - 1)
        points[..., :2] = (low[:, None] + _OUTLINE * (high - low)[:, None])[:, None] + rims
        points[..., 2] = np.linspace(far, near, 3)[:, None]
        for target in self._together:
            moved = transfer(self.geometry, target, source, points)[..., :2].reshape(
                len(low), -1, 2
            )
            seen = (moved != OUTSIDE_PX) & owned[:, None, None]
            least[target] = np.minimum(least[target], moved.min(1, where=seen, initial=np.inf))
            most[target] = np.maximum(most[target], moved.max(1, where=seen, initial=-np.inf))


def _pixels(tiles: Sequence[Tile]) -> int:
    return sum(tile.pixels for tile in tiles)


def _even_cuts(length: int, count: int) -> np.ndarray:
    return np.arange(count + 1) * length // count


def _boxes(corners: np.ndarray, kept: np.ndarray) -> dict[int, Box]:
    return {int(view): Box(*corners[view].tolist()) for view in np.flatnonzero(kept)}
