"""The rig of a row or grid: regular, as far as the pictures allow."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.adjust import adjust
from stenope.denoise.geometry.align import Alignment, narrowed
from stenope.denoise.geometry.axes import REACH, likeliest_steps, match_freely
from stenope.denoise.geometry.findings import GridFinding
from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.rig import FORWARD, ROLL, SIDEWAYS, SLIDE, ZOOM, Fault, Rig
from stenope.model.geometry import LENS_SIZE, Geometry
from stenope.model.views import ViewSet

# Pixels are in half diagonals, and lengths in the distance between neighbouring views.
_FAULTS = (
    Fault(0.1, SIDEWAYS),
    Fault(0.03, SLIDE),
    Fault(math.radians(1), ROLL),
    Fault(0.01, ZOOM),
    Fault(0.001, ({(0, 0): 1.0, (1, 1): -1.0}, {(0, 1): 1.0, (1, 0): 1.0})),  # stretch and shear
    Fault(0.003, ({(2, 0): 1.0}, {(2, 1): 1.0})),  # keystone
    Fault(0.02, FORWARD),
)
# The columns are how far a point of disparity 1 moves in (x, y) per step in column, and in row.
_UPRIGHT_STEPS = -np.eye(2)
_LEAST_PARALLAX_PX = 0.5


class Grid:
    """Views without cameras.

    Attributes:
        rig: upright and regular, with every disparity allowed that leaves neighbours overlapping.
        distances: (view, view) in steps.
    """

    neighbour_count = 24
    views_per_anchor = 5.0

    def __init__(self, views: ViewSet) -> None:
        places = np.array([view.grid_position or (0, i) for i, view in enumerate(views)], float)
        self._positions = (places - places.mean(axis=0))[:, ::-1]
        self._main_axis = 0 if np.ptp(self._positions[:, 0]) else 1
        self._sizes_px = np.array([view.image.shape[1::-1] for view in views])
        self._zooms = np.ones(len(views))
        self.distances = np.linalg.norm(places[:, None] - places, axis=-1)
        self.rig = self._regular_rig(_UPRIGHT_STEPS)

    def start(self, pyramid: Sequence[Level], neighbourhoods: Sequence[np.ndarray]) -> Rig:
        """Return a rig that is right to about a coarse pixel."""
        rough, count = self._discover(pyramid, neighbourhoods)
        widths = self._sizes_px[:, 0]
        if np.ptp(widths):
            # A smaller picture is a crop, or has the same field in fewer pixels.
            self._zooms = widths / np.median(widths)
            resized, resized_count = self._discover(pyramid, neighbourhoods)
            if resized_count > count:
                rough = resized
            else:
                self._zooms = np.ones(len(widths))
        self.rig = rough.rig
        return narrowed(rough)

    def finish(
        self, rig: Rig, trusted: np.ndarray
    ) -> tuple[Geometry, Geometry, GridFinding | None]:
        """Return the refined geometry, the regular grid nearest to it, and that grid's finding."""
        geometry, steps = rig.geometry, self._fitted_steps(rig, trusted)
        reach = np.ptp(self._positions @ steps.T, axis=0).max()
        parallax = bool(np.abs(geometry.disparity_range).max() * reach > _LEAST_PARALLAX_PX)
        unit = self._unit(steps)
        rescale = np.array([1, 1, 1, unit])
        geometry = replace(
            geometry,
            pixel_from_world=geometry.pixel_from_world * rescale[:, None] / rescale,
            disparity_range=np.sort(geometry.disparity_range * unit * parallax),
        )
        steps = steps / unit if parallax else _UPRIGHT_STEPS
        column, row = (
            (float(step[0]), float(step[1])) if extent else None
            for step, extent in zip(steps.T, np.ptp(self._positions, axis=0), strict=True)
        )
        finding = GridFinding(column, row, parallax) if len(trusted) > 1 else None
        return geometry, self._regular_rig(steps).nominal, finding

    def _discover(
        self, pyramid: Sequence[Level], neighbourhoods: Sequence[np.ndarray]
    ) -> tuple[Alignment, int]:
        """Return the rig that free matches give, and how many of them it fits."""
        upright = self._regular_rig(_UPRIGHT_STEPS)
        matches = match_freely(pyramid, upright.geometry, neighbourhoods)
        steps = likeliest_steps(matches, self._positions, pyramid[-1].scale / 4)
        if not steps[:, self._main_axis].any():
            steps = _UPRIGHT_STEPS
        steps = steps / self._unit(steps)
        sightings = [each.triangulated(self._positions @ steps.T) for each in matches]
        rig, sightings = adjust(self._regular_rig(steps), sightings, rounds=6)
        rough = Alignment(rig, pyramid[max(len(pyramid) - 2, 0)], sightings)
        return rough, sum(int(fits.sum()) for fits in rough.fitting)

    def _unit(self, steps: np.ndarray) -> float:
        """The main step's length, signed so that positive disparity moves left, or else up."""
        main = steps[:, self._main_axis]
        return math.copysign(np.linalg.norm(main) or 1.0, -main[np.abs(main).argmax()])

    def _regular_rig(self, steps: np.ndarray) -> Rig:
        count, baselines = len(self._positions), self._positions @ steps.T
        gaps = np.linalg.norm(baselines[:, None] - baselines, axis=-1)
        spacing = np.median(np.where(gaps > 0, gaps, np.inf).min(axis=1)) if gaps.any() else 1.0
        matrices, units = np.tile(np.eye(4), (2, count, 1, 1))
        matrices[:, :2, 3] = baselines
        matrices[:, [0, 1, 3]] *= self._zooms[:, None, None]
        matrices[:, :2, 2] = units[:, :2, 2] = (self._sizes_px - 1) / 2
        half_diagonals = np.hypot(*self._sizes_px.T) / 2
        units[:, [0, 1, 3], [0, 1, 3]] = np.outer(half_diagonals, [1, 1, 1 / spacing])
        ranges = np.full((count, 2), REACH * self._sizes_px.max() / spacing) * [-1, 1]
        nominal = Geometry(matrices, ranges, np.zeros((count, LENS_SIZE)), calibrated=False)

        # The steps stay free, but for the length of the main one, which is disparity's unit.
        main, other = self._main_axis, 1 - self._main_axis
        moves = [(main, steps[::-1, main] * [1, -1]), (other, [1, 0]), (other, [0, 1])]
        rig = Rig.around(nominal, units, _FAULTS)
        trends = np.zeros((*rig.own.shape, len(moves)))
        for index, (axis, direction) in enumerate(moves):
            trends[:, :2, index] = np.outer(self._positions[:, axis], direction) / spacing
        return replace(rig, trends=trends, shared=np.zeros(len(moves)))

    def _fitted_steps(self, rig: Rig, trusted: np.ndarray) -> np.ndarray:
        """The steps of the regular grid nearest to the (view,) mask of trusted views."""
        maps, regular = rig.geometry.pixel_from_world, rig.nominal.pixel_from_world
        nominal = regular[:, :2, 3] / self._zooms[:, None]
        baselines = (maps[:, :2, 3] - maps[:, :2, 2] * maps[:, 2:3, 3]) / self._zooms[:, None]
        design = np.column_stack([self._positions, np.ones(len(trusted))]) * trusted[:, None]
        steps = np.linalg.lstsq(self._positions, nominal, rcond=None)[0]
        return (steps + np.linalg.lstsq(design, baselines - nominal, rcond=None)[0][:2]).T
