"""A rig together with sightings, and how well the two fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stenope.denoise.survey.geometry.adjust import adjust
from stenope.denoise.survey.geometry.extent import padded, tie_ranges
from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.denoise.survey.geometry.sightings import Sightings, measure
from stenope.denoise.survey.geometry.ties import Ties, carry, locate
from stenope.jit.compiled import thread_map

LEAST_AGREEMENT = 0.25
"""A picture of another scene matches fewer of the ties than this share."""

_LEAST_SEEN = 10
_FIT_SIGMAS, _FIT_PX = 4.0, 0.5
_NEAR_VIEWS = 9
_SHARP_SHARE = 0.75
_SEARCH_MARGIN = 0.3


@dataclass(frozen=True, eq=False)
class Alignment:
    """A rig, and sightings on one level of the pyramid."""

    rig: AdjustableGeometry
    level: Level
    sightings: list[Sightings]

    @classmethod
    def measured(cls, rig: AdjustableGeometry, level: Level, ties: Sequence[Ties]) -> "Alignment":
        """Look at the ties where the rig puts them."""
        geometry = rig.geometry
        sightings = thread_map(lambda x: measure(level, geometry, x, locate(geometry, x)), ties)
        return cls(rig, level, sightings)

    @property
    def ties(self) -> list[Ties]:
        return [each.ties for each in self.sightings]

    def adjusted(self, rounds: int) -> "Alignment":
        rig, sightings = adjust(self.rig, self.sightings, rounds)
        return Alignment(rig, self.level, sightings)

    @cached_property
    def misfits(self) -> list[np.ndarray]:
        """For each anchor, the (view, point) squared misfits, in their own deviations."""
        squares = []
        for each in self.sightings:
            misfits = each.targets - each.weighted(self._ideal_px(each.ties))
            squares.append(np.einsum("vpi,vpi->vp", misfits, misfits))
        return squares

    @cached_property
    def fitting(self) -> list[np.ndarray]:
        """For each anchor, which (view, point) matches lie where the rig puts them."""
        slack = (_FIT_PX * self.level.scale) ** 2
        return [
            each.matched & (squares < _FIT_SIGMAS**2 + slack * each.precisions)
            for each, squares in zip(self.sightings, self.misfits, strict=True)
        ]

    def fit_counts(self) -> np.ndarray:
        """(view,) how many matches fit."""
        counts = np.zeros(len(self.rig.own), int)
        for ties, fits in zip(self.ties, self.fitting, strict=True):
            counts[ties.views] += fits.sum(axis=1)
        return counts

    def cost(self) -> float:
        """A robust sum of the misfits, to compare rigs on the same sightings."""
        return sum(float(np.log1p(squares / 4).sum()) for squares in self.misfits)

    @cached_property
    def sure(self) -> list[np.ndarray]:
        """For each anchor, which ties are no accident.

        They fit in the anchor and in half of the nearest views that see them, and lie on one
        surface with a tie near by.
        """
        masks = []
        for each, fits in zip(self.sightings, self.fitting, strict=True):
            enough = np.maximum(each.seen[1:5].sum(axis=0) / 2, 1)
            masks.append(fits[0] & (fits[1:5].sum(axis=0) >= enough) & self._accompanied(each.ties))
        return masks

    def ranges(self) -> np.ndarray | None:
        """(view, 2) ranges of the sure ties; None if there are too few.

        An edge along the baseline fits any disparity. So the vaguest ties are left out, and the
        rest drawn in by their own uncertainty.
        """
        drawn_in = []
        for each, fits, sure in zip(self.sightings, self.fitting, self.sure, strict=True):
            if sure.any():
                points, doubts = each.ties.points[sure], self._deviations(each, fits)[sure]
                offsets = points[:, 2] - np.median(points[:, 2])
                points[:, 2] -= np.clip(offsets, -2 * doubts, 2 * doubts)
                kept = doubts <= np.quantile(doubts, _SHARP_SHARE)
                drawn_in.append(replace(each.ties, points=points[kept]))
        return tie_ranges(self.level, self.rig.geometry, drawn_in)

    def agreements(self) -> np.ndarray:
        """(view,) share of ties that fit, for the anchor that suits the view best; else NaN."""
        shares = np.full(len(self.rig.own), np.nan)
        for each, fits, sure in zip(self.sightings, self.fitting, self.sure, strict=True):
            seen = np.append(each.seen[1:].any(axis=0).sum(), each.seen[1:].sum(axis=1))
            share = (fits & sure).sum(axis=1) / np.where(seen >= _LEAST_SEEN, seen, np.nan)
            shares[each.ties.views] = np.fmax(shares[each.ties.views], share)
        return shares

    def moved_px(self, earlier: "Alignment") -> float:
        """How far the rig has typically moved the ties, in the near view where it did so most."""
        moves_px = [0.0]
        for ties in self.ties:
            gaps_px = np.linalg.norm(self._ideal_px(ties) - earlier._ideal_px(ties), axis=-1)
            moves_px.append(np.median(gaps_px[:_NEAR_VIEWS], axis=1).max())
        return max(moves_px)

    def trusted(self) -> np.ndarray:
        """(view,) which views are known to agree."""
        return self.agreements() >= LEAST_AGREEMENT

    def precision(self, least_count: int) -> float:
        """Mean precision of the ties, per square pixel; those short of a count have none."""
        total = sum(float(each.precisions.sum()) for each in self.sightings)
        return total / max(sum(len(ties.points) for ties in self.ties), least_count)

    def narrowed(self) -> AdjustableGeometry:
        """The rig with ranges that hold the sure ties comfortably."""
        if (ranges := self.ranges()) is None:
            return self.rig
        return self.rig.with_range(
            padded(self.rig.nominal, ranges, _SEARCH_MARGIN, self.level.scale)
        )

    def _deviations(self, sightings: Sightings, fits: np.ndarray) -> np.ndarray:
        """(point,) standard deviation of each tie's disparity."""
        rates = self._rates(sightings.ties)
        rates -= (rates * fits[..., None]).sum(axis=0) / np.maximum(fits.sum(axis=0), 1)[:, None]
        precisions = ((sightings.weighted(rates) ** 2).sum(axis=-1) * fits).sum(axis=0)
        return 1 / np.sqrt(precisions + 1e-30)

    def _accompanied(self, ties: Ties) -> np.ndarray:
        """(point,) whether one of the nearest ties has about the same disparity."""
        nearest, allowed_px = ties.companions(self.level.scale)
        disparities = ties.points[:, 2]
        rates = np.hypot(*self._rates(ties)[1].T)
        gaps_px = np.abs(disparities[nearest] - disparities[:, None]) * rates[:, None]
        return (gaps_px < allowed_px).any(axis=1)

    def _rates(self, ties: Ties) -> np.ndarray:
        """(view, point, 2) pixels that each tie moves per unit of its disparity."""
        step = 1e-6 * np.ptp(self.rig.nominal.disparity_range[ties.anchor])
        nearer = replace(ties, points=ties.points + np.array([0, 0, step]))
        return (self._ideal_px(nearer) - self._ideal_px(ties)) / step

    def _ideal_px(self, ties: Ties) -> np.ndarray:
        geometry = replace(self.rig.geometry, lenses=0 * self.rig.nominal.lenses)
        return carry(geometry, ties.anchor, ties.views, ties.points)[..., :2]
