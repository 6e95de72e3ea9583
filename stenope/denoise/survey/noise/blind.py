"""Measure the noise of views that come with no model of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.radiometry.tone import ToneCurve
from stenope.denoise.survey.distances import nearest_views, view_distances
from stenope.denoise.survey.limits import Limits, rig_limits
from stenope.denoise.survey.noise.blocks import (
    Blocks,
    NoiseCurve,
    joined,
    lone_blocks,
    measure_curve,
    paired_blocks,
)
from stenope.denoise.survey.noise.fit import choose_tone, fit_noise, with_limits
from stenope.denoise.survey.noise.spectrum import is_correlated
from stenope.imaging.compiled import thread_map
from stenope.model.noise import NoiseModel
from stenope.model.views import View, ViewSet

_PAIRS, _PAIRED_BLOCKS = 6, 10_000
_LONE_BLOCKS, _LEAST_LONE_BLOCKS = 12_000, 800
_POINTS, _POINTS_FOR_ONE_VIEW = 14, 6
_CAMERAS_DIFFER = 0.12  # In log variance. Less costs no quality, and pooling is more accurate.


@dataclass(frozen=True)
class MeasuredNoise:
    """What the pictures say of their noise.

    Attributes:
        models: each view's, in linear counts; None for a view with no noise at all.
        tone: the curve that the files went through.
        correlated_pairs: blocks to take the noise's spectrum from, if it is not white.
    """

    models: list[NoiseModel | None]
    tone: ToneCurve | None = None
    correlated_pairs: Blocks | None = None


def measure_noise(
    views: ViewSet, limits: Sequence[Limits], black_level: float | None
) -> MeasuredNoise:
    """Fit one model to all the views, and one of its own to each camera that really differs."""
    count = max(_LONE_BLOCKS // len(views), _LEAST_LONE_BLOCKS)
    lone = thread_map(lambda view: lone_blocks(view, count), views)
    # A blank frame, from a dead or dazzled camera, would pass for a picture with no noise.
    live = [i for i, blocks in enumerate(lone) if not _is_blank(blocks)] or list(range(len(views)))
    chosen = [(live[a], live[b]) for a, b in neighbouring_pairs([views[i] for i in live])]
    pairs = sample_pairs(views, chosen) or joined([lone[i] for i in live])
    correlated = is_correlated(pairs)
    curve = measure_curve(pairs, _POINTS, white=not correlated)
    shared_limits = rig_limits(limits)
    if len(curve) == 0 or _is_noiseless(pairs, shared_limits):
        return MeasuredNoise([None] * len(views))

    own_curves = thread_map(lambda blocks: measure_curve(blocks, _POINTS_FOR_ONE_VIEW), lone)
    odd = _odd_views(own_curves)
    curves = {}
    if odd:
        # One view's curve holds some texture. The pairs show how much, at each level.
        sampled = {index for pair in chosen for index in pair} or set(live)
        with_texture = measure_curve(joined([lone[index] for index in sorted(sampled)]), _POINTS)

        def corrected(own: NoiseCurve) -> NoiseCurve:
            return replace(own, variance=own.variance * curve.at(own) / with_texture.at(own))

        curves = {index: corrected(own_curves[index]) for index in odd}
        if alike := [blocks for index, blocks in enumerate(lone) if index not in odd]:
            curve = corrected(measure_curve(joined(alike), _POINTS)) or curve

    # A mixture of unlike cameras can look bent when none of them is.
    tone = None
    if len(odd) < len(views):
        tone = choose_tone(curve, shared_limits, black_level, mosaic=pairs.aliased)
    shared = fit_noise(curve, shared_limits, black_level, tone)
    models: list[NoiseModel | None] = [
        fit_noise(curves[index], own_limits, black_level, tone)
        if index in curves
        else with_limits(shared, own_limits, tone)
        for index, own_limits in enumerate(limits)
    ]
    return MeasuredNoise(models, tone, pairs if correlated else None)


def neighbouring_pairs(views: ViewSet) -> list[tuple[int, int]]:
    """Return a few pairs of near views of one size, spread over the rig."""
    distances = view_distances(views)
    pairs: list[tuple[int, int]] = []
    for first in np.unique(np.linspace(0, len(views) - 1, _PAIRS).round().astype(int)).tolist():
        nearest = (
            other
            for other in nearest_views(distances, first)
            if _pairable(views[first], views[other])
        )
        second = next(nearest, None)
        if second is not None and (second, first) not in pairs:
            pairs.append((first, second))
    return pairs


def sample_pairs(views: ViewSet, pairs: Sequence[tuple[int, int]]) -> Blocks | None:
    """Return the paired blocks of those pairs of views."""
    if not pairs:
        return None
    count = _PAIRED_BLOCKS // len(pairs)
    return joined(
        thread_map(lambda pair: paired_blocks(views[pair[0]], views[pair[1]], count), pairs)
    )


def _pairable(view: View, other: View) -> bool:
    """Copies of one file share their noise, which would cancel."""
    return (
        view.image.shape == other.image.shape
        and (view.bayer is None) == (other.bayer is None)
        and not np.array_equal(view.image[::5, ::5], other.image[::5, ::5])
    )


def _is_blank(blocks: Blocks) -> bool:
    return bool(np.count_nonzero(blocks.constant()) > 0.9 * blocks.means().size)


def _is_noiseless(blocks: Blocks, limits: Limits) -> bool:
    """Whether many blocks are exactly flat, or exactly like their pair, with no limit to blame."""
    sides = [blocks.own] if blocks.other is None else [blocks.own, blocks.other]
    # Each side for itself: in very little light one block has a photon and its pair has none.
    means = np.stack([side.mean(axis=(2, 3)) for side in sides])
    free = ((means > limits.lowest) & (means < limits.highest)).all(axis=0)
    flat = blocks.constant()
    if blocks.other is not None:
        flat |= (blocks.own == blocks.other).all(axis=(2, 3))
    return bool(np.count_nonzero(flat & free) > 0.4 * np.count_nonzero(free))


def _odd_views(curves: Sequence[NoiseCurve]) -> set[int]:
    """The views whose noise, in their darker or brighter half, is unlike the median view's."""
    measured = [index for index, curve in enumerate(curves) if len(curve)]
    if not measured:
        return set()
    judges = [curves[index] for index in measured[:: len(measured) // 16 + 1]]
    lowest, highest = np.median([(each.level.min(), each.level.max()) for each in judges], axis=0)
    odd = set()
    for index in measured:
        curve = curves[index]
        ratios = np.log(curve.variance / np.median([each.at(curve) for each in judges], axis=0))
        # A view that is only exposed more or less reaches levels where the others say nothing.
        weights = ((curve.level >= lowest) & (curve.level <= highest)) / (curve.error**2 + 0.03**2)
        brighter = curve.level > np.median(curve.level)
        for half in (brighter, ~brighter):
            total = weights[half].sum()
            if abs(ratios[half] @ weights[half]) > _CAMERAS_DIFFER * total + 3 * total**0.5:
                odd.add(index)
    return odd
