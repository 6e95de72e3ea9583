"""Refine a rig on the pictures, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.adjust import adjust
from stenope.denoise.geometry.alignment import LEAST_AGREEMENT, Alignment
from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.seeds import seed_ties
from stenope.denoise.geometry.sightings import measure
from stenope.denoise.geometry.ties import Places, Ties, locate, look_around
from stenope.model.geometry import Geometry

_COARSE_POINTS, _FINE_POINTS = 250, 700
_LEAST_SURE_POINTS = 40
# A finer level is worth having at this share of the precision: its patches straddle fewer edges.
_LEAST_GAIN = 0.4
_NEAR_PX, _FAR_PX = 3, 24
_CAPTURE_ROUNDS = 3
_LOST_AGREEMENT, _PROGRESS = 0.6, 0.15
_LEAST_SCORE, _LEAST_VOTES = 0.5, 5


def refine(
    pyramid: Sequence[Level], rig: Rig, neighbourhoods: Sequence[np.ndarray]
) -> tuple[Alignment, Alignment]:
    """Refine the rig on finer and finer levels, for as long as they have more to say.

    Returns:
        The last coarse alignment, which sees faint things best, and the final one.
    """

    def seeded(level: Level, count: int) -> Alignment:
        rig = coarse.narrowed()
        return Alignment.measured(rig, level, seed_ties(level, rig.geometry, neighbourhoods, count))

    coarse = _capture(pyramid[max(len(pyramid) - 2, 0)], rig, neighbourhoods)
    if coarse.level is not pyramid[-1] and sum(map(np.sum, coarse.sure)) < _LEAST_SURE_POINTS:
        coarse = _capture(pyramid[-1], rig, neighbourhoods)
    final = None
    for level in pyramid[: coarse.level.index][::-1]:
        finer = seeded(level, _COARSE_POINTS if level.index else _FINE_POINTS)
        if finer.precision(_COARSE_POINTS) < _LEAST_GAIN * coarse.precision(_COARSE_POINTS):
            break
        if level.index:
            coarse = finer.adjusted(rounds=2)
        else:
            final = finer
    final = (final or seeded(coarse.level, _FINE_POINTS)).adjusted(rounds=2)
    final = Alignment.measured(final.rig, final.level, final.ties)
    # Whatever a foreign view matches, it matches by chance.
    sound = ~(final.agreements() < LEAST_AGREEMENT)
    sightings = [x.only(sound[x.ties.views, None] & sound[x.ties.anchor]) for x in final.sightings]
    rig, fitted = adjust(final.rig, sightings, rounds=1, shrink=True)
    pairs = zip(final.sightings, fitted, strict=True)
    return coarse, Alignment(rig, final.level, [replace(old, ties=new.ties) for old, new in pairs])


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
        if not (result.agreements() > start.agreements() + _PROGRESS).any():
            break
    return result


def _found(level: Level, geometry: Geometry, ties: Ties, lost: np.ndarray) -> Places:
    """Search near each place, once the lost views' places have been moved as most of them ask."""
    places = locate(geometry, ties)
    slots = 1 + np.flatnonzero(lost[ties.views[1:]])
    far, scores = look_around(level, ties, places, _FAR_PX, slots)
    for slot in slots:
        moves = (far.centres_px[slot] - places.centres_px[slot])[scores[slot] > _LEAST_SCORE]
        alike = np.abs(moves[:, None] - moves).max(axis=-1, initial=0) < _NEAR_PX * level.scale
        if alike.sum(axis=1).max(initial=0) >= _LEAST_VOTES:
            places.centres_px[slot] += np.median(moves[alike[alike.sum(axis=1).argmax()]], axis=0)
    return look_around(level, ties, places, _NEAR_PX, np.arange(1, len(ties.views)))[0]
