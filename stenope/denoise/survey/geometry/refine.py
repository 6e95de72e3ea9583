"""Refine a rig on the pictures, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stenope.denoise.survey.geometry.adjust import adjust
from stenope.denoise.survey.geometry.alignment import LEAST_AGREEMENT, Alignment
from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.denoise.survey.geometry.seeds import seed_ties
from stenope.denoise.survey.geometry.sightings import Sightings, measure
from stenope.denoise.survey.geometry.ties import Ties, locate, look_around
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry

_COARSE_POINTS, _FINE_POINTS = 250, 700
_LEAST_SURE_POINTS = 40
# A finer level is worth having at this share of the precision: its patches straddle fewer edges.
_LEAST_GAIN = 0.4
_NEAR_PX, _FAR_PX = 3, 24
_CAPTURE_ROUNDS = 3
_LOST_SHARE = 0.6
_MOST_PASSES, _SETTLED_PX = 4, 0.5
_LEAST_SCORE, _LEAST_VOTES, _WINNING_SHARE = 0.5, 5, 0.25


def refine(
    pyramid: Sequence[Level], rig: AdjustableGeometry, neighbourhoods: Sequence[np.ndarray]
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
    final = final or seeded(coarse.level, _FINE_POINTS)
    for _ in range(_MOST_PASSES):
        before, after = final, final.adjusted(rounds=2)
        final = Alignment.measured(after.rig, after.level, after.ties)
        if after.moved_px(before) < _SETTLED_PX * after.level.scale:
            break
    # Whatever a foreign view matches, it matches by chance.
    sound = ~(final.agreements() < LEAST_AGREEMENT)
    sightings = [x.only(sound[x.ties.views, None] & sound[x.ties.anchor]) for x in final.sightings]
    rig, fitted = adjust(final.rig, sightings, rounds=2, shrink=True)
    pairs = zip(final.sightings, fitted, strict=True)
    return coarse, Alignment(rig, final.level, [replace(old, ties=new.ties) for old, new in pairs])


def _capture(
    level: Level, rig: AdjustableGeometry, neighbourhoods: Sequence[np.ndarray]
) -> Alignment:
    """Bring every view to within a pixel, searching widely in those that match poorly."""
    for _ in range(_CAPTURE_ROUNDS):
        ties = seed_ties(level, rig.geometry, neighbourhoods, _COARSE_POINTS)
        start = Alignment.measured(rig, level, ties)
        missed = _missed(start)
        if not any(mask.any() for mask in missed):
            return start.adjusted(rounds=2)
        sightings = thread_map(partial(_found, level, rig.geometry), zip(ties, missed, strict=True))
        result = Alignment(rig, level, sightings).adjusted(rounds=5)
        rig = result.rig
        if result.moved_px(start) < level.scale:
            break
    return result


def _missed(alignment: Alignment) -> list[np.ndarray]:
    """For each anchor, the (view, point) places that do not fit, in the views that seem lost.

    Far from an anchor it is normal for few to fit. A view that fits one of its nearest anchors
    and not the next is lost all the same: a wrong depth can hide its error from one of them.
    """
    nowhere, masks = alignment.agreements() < _LOST_SHARE, []
    for each, fits in zip(alignment.sightings, alignment.fitting, strict=True):
        lost = nowhere[each.ties.views]
        lost[1:3] |= fits[1:3].sum(axis=1) < _LOST_SHARE * each.seen[1:3].sum(axis=1)
        lost[0] = False
        masks.append(~fits & lost[:, None])
    return masks


def _found(level: Level, geometry: Geometry, lost: tuple[Ties, np.ndarray]) -> Sightings:
    """Move each view's missed places as most of them ask, search again near by, and measure."""
    ties, missed = lost
    places = locate(geometry, ties)
    slots = np.flatnonzero(missed.any(axis=1))
    far, scores = look_around(level, ties, places, _FAR_PX, slots)
    for slot in slots:
        voters = missed[slot] & (scores[slot] > _LEAST_SCORE)
        moves = (far.centres_px[slot] - places.centres_px[slot])[voters]
        alike = np.abs(moves[:, None] - moves).max(axis=-1, initial=0) < _NEAR_PX * level.scale
        votes = alike.sum(axis=1) * (np.abs(moves).max(axis=1, initial=0) > _NEAR_PX * level.scale)
        if votes.max(initial=0) >= max(_LEAST_VOTES, _WINNING_SHARE * len(moves)):
            places.centres_px[slot, missed[slot]] += np.median(moves[alike[votes.argmax()]], axis=0)
    near, _ = look_around(level, ties, places, _NEAR_PX, slots)
    places.centres_px[missed] = near.centres_px[missed]
    return measure(level, geometry, ties, places)
