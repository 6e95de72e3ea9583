"""Measure the noise of views that come with no model of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.radiometry.tone import ToneCurve
from stenope.denoise.survey.limits import Limits, rig_limits
from stenope.denoise.survey.noise.curve import NoiseCurve, measure_curve
from stenope.denoise.survey.noise.fit import choose_tone, fit_noise, with_limits
from stenope.denoise.survey.noise.sampling import BlockSampler
from stenope.imaging.blocks import Blocks, joined
from stenope.imaging.noise_spectrum import block_powers, is_white, measure_spectrum
from stenope.jit.compiled import thread_map
from stenope.model.noise import NoiseModel, NoiseSpectrum

_LONE_BLOCKS, _LEAST_LONE_BLOCKS, _MOST_POOLED_VIEWS = 12_000, 800, 25
_LEAST_PIXELS_PER_BLOCK = 32  # Blocks that overlap by more tell little that is new.
_POINTS, _POINTS_FOR_ONE_VIEW = 14, 6
_LIGHT_HAND = 0.62  # Processing smoothed the detail too, which filters then take for noise.
_PROCESSED_RISE = 1.5  # Of the power, over that of the finest octave.
_EMPTY_AXIS = 0.05  # Of the strongest power.
_MOST_DISAGREEMENT = 5.0
_MOST_POWER = 8.0  # More is a mismatch, not noise.
_CAMERAS_DIFFER = 0.12  # In log variance. Less costs no quality, and pooling is more accurate.


@dataclass(frozen=True)
class SampleNoise:
    """The noise of some blocks.

    Attributes:
        spectrum: None for white noise.
        strength: the multiple of this noise's variance that views are best filtered for.
        disagreement: the multiple of that by which matched views differ in places.
    """

    curve: NoiseCurve
    spectrum: NoiseSpectrum | None = None
    strength: float = 1.0
    disagreement: float = 1.0


@dataclass(frozen=True)
class MeasuredNoise:
    """What the pictures say of their noise.

    Attributes:
        models: each view's, in linear counts; None for a view with no noise at all.
        tone: the curve that the files went through.
    """

    models: list[NoiseModel | None]
    tone: ToneCurve | None = None


def measure_sample(scales: Sequence[Blocks]) -> SampleNoise:
    """Measure blocks that were cut at each scale."""
    lone = scales[0].other is None
    curve = measure_curve(scales[0], _POINTS, sift=lone)
    if len(curve) == 0 or scales[0].mosaic:
        return SampleNoise(curve)
    spectrum = measure_spectrum(scales, curve.variance_at)
    if spectrum is None:
        return SampleNoise(curve)
    if is_white(spectrum):
        # One view's finest frequencies still hold some texture, which the spectrum leaves out.
        share = spectrum.variance if lone and spectrum.variance < 0.8 else 1
        return SampleNoise(replace(curve, variance=curve.variance * share))
    band = curve
    if spectrum.octaves[0, 1] > _PROCESSED_RISE * spectrum.octaves[0, 0]:
        band = measure_curve(scales[0], _POINTS, white=False, sift=lone) or curve
        spectrum = measure_spectrum(scales, band.variance_at) or spectrum
    band = replace(band, variance=band.variance * spectrum.variance)
    spectrum = spectrum.scaled(1 / spectrum.variance)
    # Grey that was saved as RGB, or tinted, is correlated between colours and in no other way.
    shown = spectrum.octaves.max(axis=1) > _EMPTY_AXIS * spectrum.octaves.max()
    if lone or np.all(spectrum.octaves[shown, 2] < _PROCESSED_RISE * spectrum.octaves[shown, 0]):
        return SampleNoise(band, spectrum)
    # Processed noise depends on hue and on nearby edges too, so it is stronger in places.
    powers = block_powers(scales[0], band.variance_at, spectrum)[:, shown]
    powers = np.vstack([powers[powers.max(axis=1) < _MOST_POWER], np.ones(powers.shape[1])])
    mean = float(powers.mean())
    return SampleNoise(
        replace(band, variance=band.variance * mean),
        spectrum,
        _LIGHT_HAND * float(np.average(powers, weights=powers)) / mean,
        _disagreement(powers),
    )


def _disagreement(powers: np.ndarray) -> float:
    """How far the noise exceeds its model in places, from the (block, axis) powers of pairs.

    Noise that depends on hue does so most in colour. Where brightness does, it is the scene that
    differs between views, and to allow for that in full would blur it.
    """
    tails = np.quantile(powers, 0.99, axis=0)
    in_colour = tails[1:].max() / tails[0] if len(tails) > 1 else 1.1
    trust = np.interp(in_colour, (1.0, 1.3), (0.3, 1))
    return float(np.clip(np.quantile(powers.max(axis=1), 0.99), 1, _MOST_DISAGREEMENT) ** trust)


def measure_noise(
    sampler: BlockSampler,
    views: Sequence[int],
    blocks: Blocks,
    sample: SampleNoise,
    black_level: float | None,
) -> MeasuredNoise:
    """Fit one model to blocks of these views, and its own to each camera that really differs."""
    curve, white = sample.curve, sample.spectrum is None
    limits = [sampler.limits[view] for view in views]
    shared_limits = rig_limits(limits)
    if len(curve) == 0 or _is_noiseless(blocks, shared_limits):
        return MeasuredNoise([None] * len(views))
    if not white:
        # Processing mixed clipped samples with their neighbours, so the floor cannot be undone.
        limits = [replace(each, floor_level=None) for each in limits]
        shared_limits = replace(shared_limits, floor_level=None)
    curve, own_curves = _curves_by_camera(sampler, views, curve, white)
    # A mixture of unlike cameras can look bent when none of them is.
    tone = None
    if len(own_curves) < len(views):
        tone = choose_tone(curve, shared_limits, black_level, white=white, mosaic=blocks.mosaic)
    shared = fit_noise(curve, shared_limits, black_level, tone)
    models: list[NoiseModel | None] = [
        fit_noise(own_curves[index], own_limits, black_level, tone)
        if index in own_curves
        else with_limits(shared, own_limits, tone)
        for index, own_limits in enumerate(limits)
    ]
    return MeasuredNoise(models, tone)


def _curves_by_camera(
    sampler: BlockSampler, views: Sequence[int], pooled: NoiseCurve, white: bool
) -> tuple[NoiseCurve, dict[int, NoiseCurve]]:
    """The curve of the cameras that are alike, and that of each of the others by its index."""
    if len(views) == 1:
        return pooled, {}
    count = max(_LONE_BLOCKS // len(views), _LEAST_LONE_BLOCKS)

    def lone(view: int) -> Blocks:
        rows, columns = sampler.views[view].image.shape[:2]
        return sampler.lone(view, min(count, rows * columns // _LEAST_PIXELS_PER_BLOCK))

    def together(some: Sequence[int]) -> NoiseCurve:
        blocks = thread_map(lone, some[:: -(-len(some) // _MOST_POOLED_VIEWS)])
        return measure_curve(joined(blocks), _POINTS, white=white)

    curves = thread_map(lambda v: measure_curve(lone(v), _POINTS_FOR_ONE_VIEW, white=white), views)
    if not (odd := _odd_views(curves)):
        return pooled, {}
    # One view's curve holds some texture. The pooled one shows how much, at each level.
    with_texture = together(views) or pooled

    def corrected(own: NoiseCurve) -> NoiseCurve:
        return replace(own, variance=own.variance * pooled.at(own) / with_texture.at(own))

    alike = [view for index, view in enumerate(views) if index not in odd]
    shared = corrected(together(alike)) if alike else None
    return shared or pooled, {index: corrected(curves[index]) for index in odd}


def _is_noiseless(blocks: Blocks, limits: Limits) -> bool:
    """Whether many blocks are exactly flat, or exactly like their pair, with no limit to blame."""
    # Each side for itself: in very little light one block has a photon and its pair has none.
    means = np.stack([side.mean(axis=(2, 3)) for side in blocks.sides])
    free = ((means > limits.lowest) & (means < limits.highest)).all(axis=0)
    free &= ~blocks.constant.all(axis=0)  # An empty channel says nothing of the others.
    flat = blocks.constant.copy()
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
    columns = zip(*(vars(each).values() for each in curves), strict=True)
    points = NoiseCurve(*map(np.hstack, columns))
    excess = np.log(points.variance / np.median([each.at(points) for each in judges], axis=0))
    by_view, odd = np.split(excess, np.cumsum([len(each) for each in curves])), set()
    for index in measured:
        curve, ratios = curves[index], by_view[index]
        # A view that is only exposed more or less reaches levels where the others say nothing.
        weights = ((curve.level >= lowest) & (curve.level <= highest)) / (curve.error**2 + 0.03**2)
        brighter = curve.level > np.median(curve.level)
        for half in (brighter, ~brighter):
            total = weights[half].sum()
            if abs(ratios[half] @ weights[half]) > _CAMERAS_DIFFER * total + 3 * total**0.5:
                odd.add(index)
    return odd
