"""The rig of a row or grid: regular, as far as the pictures allow."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.survey.geometry.alignment import Alignment
from stenope.denoise.survey.geometry.axes import REACH, FreeMatches, likeliest_steps, match_freely
from stenope.denoise.survey.geometry.findings import GridFinding
from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.rig import (
    FORWARD,
    ROLL,
    SIDEWAYS,
    SLIDE,
    ZOOM,
    AdjustableGeometry,
    Fault,
)
from stenope.model.geometry import LENS_SIZE, Geometry, distances_between
from stenope.model.views import ViewSet

# Pixels are in half diagonals, and lengths in the distance between neighbouring views.
_FAULTS = (
    Fault(0.1, SIDEWAYS),
    Fault(0.03, SLIDE),
    Fault(math.radians(1), ROLL),
    Fault(0.01, ZOOM),
    Fault(0.001, ({(0, 0): 1.0, (1, 1): -1.0}, {(0, 1): 1.0, (1, 0): 1.0})),  # stretch and shear
    Fault(0.01, ({(2, 0): 1.0}, {(2, 1): 1.0})),  # keystone
    Fault(0.02, FORWARD),
)
_BASELINE = 0
# The columns are how far a point of disparity 1 moves in (x, y) per step in column, and in row.
_UPRIGHT_STEPS = -np.eye(2)
# From end to end of the rig, at the middle of the range; noise alone widens a range.
_LEAST_PARALLAX_PX = 0.3
# Views are taken off the grid if they fit this much better when their baselines are let go.
_LOOSENING, _IRREGULAR_COST = 20, 0.8
_LARGEST_STRAY = 0.3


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
        self._named = True
        self.distances = distances_between(places)
        self.rig = self._regular_rig(_UPRIGHT_STEPS)

    def start(
        self, pyramid: Sequence[Level], neighbourhoods: Sequence[np.ndarray]
    ) -> AdjustableGeometry:
        """Return a rig that is right to about a coarse pixel; this may change ``distances``."""
        rough, matches = self._discover(pyramid, neighbourhoods)
        widths = self._sizes_px[:, 0]
        if np.ptp(widths):
            # A smaller picture is a crop, or has the same field in fewer pixels.
            self._zooms = widths / np.median(widths)
            resized, resized_matches = self._discover(pyramid, neighbourhoods)
            if resized.fit_counts().sum() > rough.fit_counts().sum():
                rough, matches = resized, resized_matches
            else:
                self._zooms = np.ones(len(widths))
        loose = replace(rough, rig=rough.rig.loosened(_BASELINE, _LOOSENING)).adjusted(rounds=2)
        if self._nearest_grid(loose.rig, loose.trusted())[1] > _LARGEST_STRAY / 2:
            loose = loose.adjusted(rounds=8)
        if loose.cost() < _IRREGULAR_COST * rough.cost():
            rough = self._fitted(matches, self._place_freely(loose), rough.level)
        self.rig = rough.rig
        return rough.narrowed()

    def finish(
        self, rig: AdjustableGeometry, trusted: np.ndarray
    ) -> tuple[Geometry, Geometry, GridFinding | None]:
        """Return the refined geometry, the regular grid nearest to it, and that grid's finding."""
        geometry, steps = rig.geometry, self._nearest_grid(rig, trusted)[0]
        reach = np.ptp(self._positions @ steps.T, axis=0).max()
        moves_px = geometry.disparity_range * reach
        parallax = bool(max(abs(moves_px.mean()), np.ptp(moves_px) / 6) > _LEAST_PARALLAX_PX)
        unit = self._unit(steps)
        rescale = np.array([1, 1, 1, unit])
        geometry = replace(
            geometry,
            pixel_from_world=geometry.pixel_from_world * rescale[:, None] / rescale,
            disparity_range=np.sort(geometry.disparity_range * unit * parallax),
        )
        steps = steps / unit if parallax else _UPRIGHT_STEPS
        column, row = (
            (float(step[0]), float(step[1])) if extent and self._named else None
            for step, extent in zip(steps.T, np.ptp(self._positions, axis=0), strict=True)
        )
        finding = GridFinding(column, row, parallax) if len(trusted) > 1 else None
        return geometry, self._regular_rig(steps).nominal, finding

    def _discover(
        self, pyramid: Sequence[Level], neighbourhoods: Sequence[np.ndarray]
    ) -> tuple[Alignment, list[FreeMatches]]:
        """Match patches in every direction, and fit a grid to the matches."""
        matches = match_freely(pyramid, self._regular_rig(_UPRIGHT_STEPS).geometry, neighbourhoods)
        steps = likeliest_steps(matches, self._positions, pyramid[-1].scale / 4)
        steps = steps / self._unit(steps) if steps[:, self._main_axis].any() else _UPRIGHT_STEPS
        return self._fitted(matches, steps, pyramid[max(len(pyramid) - 2, 0)]), matches

    def _fitted(self, matches: Sequence[FreeMatches], steps: np.ndarray, level: Level) -> Alignment:
        sightings = [each.triangulated(self._positions @ steps.T) for each in matches]
        return Alignment(self._regular_rig(steps), level, sightings).adjusted(rounds=6)

    def _place_freely(self, loose: Alignment) -> np.ndarray:
        """Return the steps for baselines that were let go.

        If they form no grid, as in a hand-held burst or with files out of order, they become the
        views' positions.
        """
        steps, stray = self._nearest_grid(loose.rig, loose.trusted())
        if stray < _LARGEST_STRAY:
            return steps / self._unit(steps)
        baselines = self._baselines(loose.rig.geometry)
        baselines = (baselines - baselines.mean(axis=0)) / _spacing(baselines)
        sign = math.copysign(1, np.median(np.concatenate([x.points[:, 2] for x in loose.ties])))
        self._positions, self._named = -sign * baselines, False
        self._main_axis = int(np.ptp(baselines, axis=0).argmax())
        self.distances = distances_between(baselines)
        return _UPRIGHT_STEPS

    def _baselines(self, geometry: Geometry) -> np.ndarray:
        """(view, 2) move of the picture's centre per unit of disparity."""
        maps = geometry.pixel_from_world
        return (maps[:, :2, 3] - maps[:, :2, 2] * maps[:, 2:3, 3]) / self._zooms[:, None]

    def _unit(self, steps: np.ndarray) -> float:
        """The main step's length, signed so that positive disparity moves left, or else up."""
        main = steps[:, self._main_axis]
        return math.copysign(np.linalg.norm(main) or 1.0, -main[np.abs(main).argmax()])

    def _regular_rig(self, steps: np.ndarray) -> AdjustableGeometry:
        """The grid with these steps, in which the pictures' centres meet at disparity 0."""
        count, baselines = len(self._positions), self._positions @ steps.T
        spacing = _spacing(baselines)
        matrices, units = np.tile(np.eye(4), (2, count, 1, 1))
        matrices[:, :2, 3] = baselines
        matrices[:, [0, 1, 3]] *= self._zooms[:, None, None]
        matrices[:, :2, 2] = units[:, :2, 2] = (self._sizes_px - 1) / 2
        half_diagonals = np.hypot(*self._sizes_px.T) / 2
        units[:, [0, 1, 3], [0, 1, 3]] = np.outer(half_diagonals, [1, 1, 1 / spacing])
        ranges = np.full((count, 2), REACH * self._sizes_px.max() / spacing) * [-1, 1]
        nominal = Geometry(matrices, ranges, np.zeros((count, LENS_SIZE)), calibrated=False)
        return self._with_free_steps(
            AdjustableGeometry.around(nominal, units, _FAULTS), steps, spacing
        )

    def _with_free_steps(
        self, rig: AdjustableGeometry, steps: np.ndarray, spacing: float
    ) -> AdjustableGeometry:
        """Let the steps change, but for the length of the main one, which is disparity's unit."""
        main, other = self._main_axis, 1 - self._main_axis
        moves = [(main, steps[::-1, main] * [1, -1]), (other, [1, 0]), (other, [0, 1])]
        trends = np.zeros((*rig.own.shape, len(moves)))
        for index, (axis, direction) in enumerate(moves):
            trends[:, :2, index] = np.outer(self._positions[:, axis], direction) / spacing
        fixed = np.zeros((*rig.own.shape, 1))
        fixed[:, :2, 0] = np.outer(self._positions[:, main], steps[:, main])
        fixed /= np.linalg.norm(fixed) or 1
        return replace(rig, trends=trends, fixed=fixed, shared=np.zeros(len(moves)))

    def _nearest_grid(
        self, rig: AdjustableGeometry, trusted: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Fit steps to a (view,) mask of views; also return how far they stray, in spacings."""
        nominal, baselines = self._baselines(rig.nominal), self._baselines(rig.geometry)
        design = np.column_stack([self._positions, np.ones(len(trusted))]) * trusted[:, None]
        change = np.linalg.lstsq(design, baselines - nominal, rcond=None)[0]
        strays = (baselines - nominal) * trusted[:, None] - design @ change
        steps = np.linalg.lstsq(self._positions, nominal, rcond=None)[0] + change[:2]
        return steps.T, float(strays.std()) / _spacing(self._positions @ steps)


def _spacing(baselines: np.ndarray) -> float:
    """The usual distance from one of the (view, 2) baselines to the nearest other."""
    gaps = distances_between(baselines)
    return float(np.median(np.where(gaps > 0, gaps, np.inf).min(axis=1))) if gaps.any() else 1.0
