"""Refine a rig on the pictures, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.geometry.adjust import adjust
from stenope.denoise.geometry.extent import padded, ranges_of, seed_ties
from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.sightings import Sightings, measure
from stenope.denoise.geometry.ties import Places, Ties, locate, look_around
from stenope.model.geometry import Geometry

_COARSE_POINTS, _FINE_POINTS = 250, 700
_LEAST_POINTS_PER_ANCHOR = 50
_NEAR_PX, _FAR_PX = 3, 24
_CAPTURE_ROUNDS = 3
_LEAST_SEEN = 10
_FIT_SIGMAS, _FIT_PX = 4.0, 0.5


@dataclass(frozen=True, eq=False)
class Alignment:
    """A rig, and the sightings on one level that it was fitted to."""

    rig: Rig
    level: Level
    sightings: list[Sightings]

    def fitting(self) -> list[np.ndarray]:
        """For each anchor, which (view, point) matches lie where the rig puts them."""
        geometry = replace(self.rig.geometry, lenses=0 * self.rig.nominal.lenses)
        masks = []
        for each in self.sightings:
            centres_px = locate(geometry, each.ties).centres_px
            misfits = each.targets - np.einsum("vpij,vpj->vpi", each.weights, centres_px)
            slack = (_FIT_PX * self.level.scale) ** 2 * (each.weights**2).sum(axis=(2, 3))
            masks.append(each.matched & ((misfits**2).sum(axis=-1) < _FIT_SIGMAS**2 + slack))
        return masks

    def sure_ties(self) -> list[Ties]:
        """The ties that fit in half of the nearest views that see them."""
        return [
            each.ties.select(fits[1:9].sum(axis=0) >= np.maximum(each.seen[1:9].sum(axis=0) / 2, 1))
            for each, fits in zip(self.sightings, self.fitting(), strict=True)
        ]

    def agreements(self) -> np.ndarray:
        """(view,) share of ties that fit, for the anchor that suits the view best; else NaN."""
        shares = np.full(len(self.rig.own), np.nan)
        for each, fits in zip(self.sightings, self.fitting(), strict=True):
            seen = each.seen[1:].sum(axis=1)
            share = np.where(
                seen >= _LEAST_SEEN, fits[1:].sum(axis=1) / np.maximum(seen, 1), np.nan
            )
            shares[each.ties.views[1:]] = np.fmax(shares[each.ties.views[1:]], share)
        return shares

    def information(self) -> float:
        """How tightly the sightings pin the views: the sum of their precisions, per px²."""
        return sum(float((each.weights**2).sum()) for each in self.sightings)


def parallax_rates(geometry: Geometry, distances: np.ndarray) -> np.ndarray:
    """(view,) pixels per unit of disparity between each view and its fourth nearest, or last."""
    rates = np.ones(len(distances))
    for view, row in enumerate(distances):
        other = np.argsort(row, kind="stable")[: np.isfinite(row).sum()][:5][-1]
        rates[view] = np.linalg.norm(geometry.pixel_from_pixel(other, view)[:2, 3])
    return np.where(rates > 1e-9, rates, 1.0)


def narrowed(alignment: Alignment, rates_px: np.ndarray) -> Rig:
    """The rig with ranges that hold the sure ties comfortably."""
    rig, ties = alignment.rig, alignment.sure_ties()
    if sum(len(each.points) for each in ties) < _LEAST_SEEN:
        return rig
    ranges = ranges_of(alignment.level, rig.geometry, ties, trim=0.02)
    return rig.with_range(padded(rig.nominal, ranges, rates_px, 0.3, alignment.level.scale))


def align(
    levels: Sequence[Level], rig: Rig, neighbourhoods: Sequence[np.ndarray], rates_px: np.ndarray
) -> Alignment:
    """Refine the rig on ``levels``, coarsest first, for as long as finer ones have more to say."""
    best = _capture(levels[0], rig, neighbourhoods)
    for level in levels:
        rig = narrowed(best, rates_px)
        ties = _seed(level, rig.geometry, neighbourhoods, _FINE_POINTS)
        finer = _measured(level, rig, ties)
        if level is not levels[0] and finer.information() < 0.5 * best.information():
            break
        best = _adjusted(finer, rounds=2)
    for shrink in (False, True):
        best = _measured(best.level, best.rig, [each.ties for each in best.sightings])
        best = _adjusted(best, rounds=2, shrink=shrink)
    return best


def _seed(
    level: Level, geometry: Geometry, neighbourhoods: Sequence[np.ndarray], count: int
) -> list[Ties]:
    count = max(count // len(neighbourhoods), _LEAST_POINTS_PER_ANCHOR)
    corners = [
        (views, level.textured_points(views[0], count, keep=0.6)) for views in neighbourhoods
    ]
    return [seed_ties(level, geometry, views, found)[0] for views, found in corners if len(found)]


def _measured(level: Level, rig: Rig, ties: Sequence[Ties]) -> Alignment:
    geometry = rig.geometry
    sightings = [measure(level, geometry, each, locate(geometry, each)) for each in ties]
    return Alignment(rig, level, sightings)


def _adjusted(alignment: Alignment, rounds: int, shrink: bool = False) -> Alignment:
    if not alignment.sightings:
        return alignment
    rig, sightings = adjust(alignment.rig, alignment.sightings, rounds, shrink=shrink)
    return Alignment(rig, alignment.level, sightings)


def _capture(level: Level, rig: Rig, neighbourhoods: Sequence[np.ndarray]) -> Alignment:
    """Bring every view to within a pixel, searching widely for those that match poorly."""
    for _ in range(_CAPTURE_ROUNDS):
        geometry = rig.geometry
        ties = _seed(level, geometry, neighbourhoods, _COARSE_POINTS)
        start = _measured(level, rig, ties)
        lost = start.agreements() < 0.6
        if not lost.any():
            return _adjusted(start, rounds=2)
        sightings = [
            measure(level, geometry, each, _found(level, geometry, each, lost)) for each in ties
        ]
        result = _adjusted(Alignment(rig, level, sightings), rounds=6)
        rig = result.rig
        if not (result.agreements() > start.agreements() + 0.15).any():
            break
    return result


def _found(level: Level, geometry: Geometry, ties: Ties, lost: np.ndarray) -> Places:
    """Search near each place, once the lost views' places have been moved as most of them ask."""
    places = locate(geometry, ties)
    slots = 1 + np.flatnonzero(lost[ties.views[1:]])
    far, scores = look_around(level, ties, places, _FAR_PX, slots)
    for slot in slots:
        moves = (far.centres_px[slot] - places.centres_px[slot])[scores[slot] > 0.5]
        alike = np.abs(moves[:, None] - moves).max(axis=-1, initial=0) < _NEAR_PX * level.scale
        if alike.sum(axis=1).max(initial=0) >= 5:
            places.centres_px[slot] += np.median(moves[alike[alike.sum(axis=1).argmax()]], axis=0)
    return look_around(level, ties, places, _NEAR_PX, np.arange(1, len(ties.views)))[0]
