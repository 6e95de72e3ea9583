"""Refine a rig on the pictures, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stenope.denoise.geometry.adjust import adjust
from stenope.denoise.geometry.extent import padded, tie_ranges
from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.seeds import seed_ties
from stenope.denoise.geometry.sightings import Sightings, measure
from stenope.denoise.geometry.ties import Places, Ties, carry, locate, look_around
from stenope.model.geometry import Geometry

_COARSE_POINTS, _FINE_POINTS = 250, 700
_LEAST_GAIN = 0.4
_NEAR_PX, _FAR_PX = 3, 24
_CAPTURE_ROUNDS = 3
_LOST_AGREEMENT = 0.6
_LEAST_SEEN = 10
_FIT_SIGMAS, _FIT_PX = 4.0, 0.5
_FINAL = (2, 1, 1)


@dataclass(frozen=True, eq=False)
class Alignment:
    """A rig, and sightings on one level of the pyramid."""

    rig: Rig
    level: Level
    sightings: list[Sightings]

    @classmethod
    def measured(cls, rig: Rig, level: Level, ties: Sequence[Ties]) -> "Alignment":
        """Look at the ties where the rig puts them."""
        geometry = rig.geometry
        return cls(rig, level, [measure(level, geometry, x, locate(geometry, x)) for x in ties])

    @property
    def ties(self) -> list[Ties]:
        return [each.ties for each in self.sightings]

    def adjusted(self, rounds: int, shrink: bool = False) -> "Alignment":
        rig, sightings = adjust(self.rig, self.sightings, rounds, shrink=shrink)
        return Alignment(rig, self.level, sightings)

    @cached_property
    def fitting(self) -> list[np.ndarray]:
        """For each anchor, which (view, point) matches lie where the rig puts them."""
        geometry = replace(self.rig.geometry, lenses=0 * self.rig.nominal.lenses)
        masks = []
        for each in self.sightings:
            centres_px = carry(geometry, each.ties.anchor, each.ties.views, each.ties.points)
            misfits = each.targets - np.einsum("vpij,vpj->vpi", each.weights, centres_px[..., :2])
            slack = (_FIT_PX * self.level.scale) ** 2 * each.precisions
            masks.append(each.matched & ((misfits**2).sum(axis=-1) < _FIT_SIGMAS**2 + slack))
        return masks

    @cached_property
    def sure(self) -> list[np.ndarray]:
        """For each anchor, which ties fit in it and in half of the nearest views that see them."""
        return [
            fits[0] & (fits[1:5].sum(axis=0) >= np.maximum(each.seen[1:5].sum(axis=0) / 2, 1))
            for each, fits in zip(self.sightings, self.fitting, strict=True)
        ]

    @property
    def sure_ties(self) -> list[Ties]:
        return [ties.select(sure) for ties, sure in zip(self.ties, self.sure, strict=True)]

    def agreements(self) -> np.ndarray:
        """(view,) share of ties that fit, for the anchor that suits the view best; else NaN."""
        shares = np.full(len(self.rig.own), np.nan)
        for each, fits, sure in zip(self.sightings, self.fitting, self.sure, strict=True):
            seen = np.append(each.seen[1:].any(axis=0).sum(), each.seen[1:].sum(axis=1))
            share = (fits & sure).sum(axis=1) / np.where(seen >= _LEAST_SEEN, seen, np.nan)
            shares[each.ties.views] = np.fmax(shares[each.ties.views], share)
        return shares

    def precision(self) -> float:
        """How tightly a tie pins its views, on average: per square full-size pixel."""
        count = max(sum(len(ties.points) for ties in self.ties), _COARSE_POINTS)
        return sum(float(each.precisions.sum()) for each in self.sightings) / count


def narrowed(alignment: Alignment) -> Rig:
    """The rig with ranges that hold the sure ties comfortably."""
    rig, level = alignment.rig, alignment.level
    ranges = tie_ranges(level, rig.geometry, alignment.sure_ties)
    return rig if ranges is None else rig.with_range(padded(rig.nominal, ranges, 0.3, level.scale))


def align(pyramid: Sequence[Level], rig: Rig, neighbourhoods: Sequence[np.ndarray]) -> Alignment:
    """Refine the rig on finer and finer levels, for as long as they have more to say."""

    def seeded(level: Level, count: int) -> Alignment:
        rig = narrowed(best)
        return Alignment.measured(rig, level, seed_ties(level, rig.geometry, neighbourhoods, count))

    best = _capture(pyramid[max(len(pyramid) - 2, 0)], rig, neighbourhoods)
    if best.level is not pyramid[-1] and sum(sure.sum() for sure in best.sure) < 4 * _LEAST_SEEN:
        best = _capture(pyramid[-1], rig, neighbourhoods)
    final = None
    for level in pyramid[: best.level.index][::-1]:
        finer = seeded(level, _COARSE_POINTS if level.index else _FINE_POINTS)
        if finer.precision() < _LEAST_GAIN * best.precision():
            break
        if level.index:
            best = finer.adjusted(rounds=2)
        else:
            final = finer
    final = (final or seeded(best.level, _FINE_POINTS)).adjusted(rounds=_FINAL[0])
    for i, rounds in enumerate(_FINAL[1:], 2):
        final = Alignment.measured(final.rig, final.level, final.ties).adjusted(
            rounds, i == len(_FINAL)
        )
    return final


def _capture(level: Level, rig: Rig, neighbourhoods: Sequence[np.ndarray]) -> Alignment:
    """Bring every view to within a pixel, searching widely for those that match poorly."""
    for _ in range(_CAPTURE_ROUNDS):
        geometry = rig.geometry
        ties = seed_ties(level, geometry, neighbourhoods, _COARSE_POINTS)
        start = Alignment.measured(rig, level, ties)
        lost = start.agreements() < _LOST_AGREEMENT
        if not lost.any():
            return start.adjusted(rounds=2)
        sightings = [measure(level, geometry, x, _found(level, geometry, x, lost)) for x in ties]
        result = Alignment(rig, level, sightings).adjusted(rounds=5)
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
