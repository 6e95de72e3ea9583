"""Where every view shows what each other view does: all that fusing them needs of the geometry."""

from dataclasses import dataclass

import numpy as np

from stenope.denoise.matching.depth import estimate_disparity
from stenope.denoise.matching.neighbours import Neighbours, ViewMaps, find_neighbours
from stenope.denoise.planes import Planes
from stenope.model.geometry import Geometry
from stenope.model.noise import NoiseSpectrum


@dataclass(frozen=True, eq=False)
class Matches:
    """The correspondence between views. Kernels work it out for a patch or a band as they need it.

    Attributes:
        neighbours: which views may help each other.
        maps: how a pixel with a disparity passes from one view into another.
        disparity: (view, cell row, cell column) in cells of 2×2 pixels; the middle of the range
            where there was no parallax to measure.
        measured: the views that had parallax.
    """

    neighbours: Neighbours
    maps: ViewMaps
    disparity: np.ndarray
    measured: frozenset[int]

    def measured_cells(self, view: int) -> np.ndarray | None:
        """A view's own (cell row, cell column) disparity, if it was measured."""
        columns, rows = (self.maps.sizes[view] + 1) // 2
        return self.disparity[view, :rows, :columns] if view in self.measured else None


def match_by_depth(
    planes: Planes, spectrum: NoiseSpectrum, geometry: Geometry, step_px: float
) -> Matches:
    """Match views by plane sweeps whose labels are ``step_px`` of parallax apart.

    ``spectrum`` is of what matched views may differ by.
    """
    sizes = planes.sizes
    neighbours = find_neighbours(geometry, sizes)
    measured = estimate_disparity(planes, geometry, neighbours, spectrum, step_px)
    disparity = np.empty((len(sizes), *(sizes.max(axis=0)[::-1] + 1) // 2), np.float32)
    disparity[:] = geometry.disparity_range.mean(axis=1)[:, None, None]
    for view, cells in measured.items():
        disparity[view, : cells.shape[0], : cells.shape[1]] = cells
    maps = ViewMaps.of(geometry, neighbours, sizes)
    return Matches(neighbours, maps, disparity, frozenset(measured))
