"""Give every view a sensor with its noise, its limits and its mosaic: as told, or as measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.checks import checked_views
from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.radiometry.tone import ToneCurve
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.denoise.survey.limits import Limits, find_limits, rig_limits
from stenope.denoise.survey.mosaics import recognise_mosaics
from stenope.denoise.survey.noise.blind import SampleNoise, measure_noise, measure_sample
from stenope.denoise.survey.noise.curve import NoiseCurve
from stenope.denoise.survey.noise.fit import fit_noise, stored_variance
from stenope.denoise.survey.noise.sampling import BlockSampler
from stenope.imaging.blocks import Blocks
from stenope.imaging.noise_spectrum import is_white
from stenope.jit.compiled import thread_map
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel, NoiseSpectrum
from stenope.model.views import View, ViewSet

_NEGLIGIBLE_SHARE = 1e-7  # Noise under this share of a view's span is float32's rounding.
_CHANCE_EXCESS = 1.25  # What texture may add to a measured variance.
_CREDIBLE_RATIOS = (0.8, 2.5)  # Of the variance between frames, over that in one picture.
_TOKEN_SHARE = 2e-3  # What a noiseless view is said to have, so that depth can still be found.

LaterFrames = Callable[[int], Sequence[View]]
"""Given a view's index, a few of the frames that its camera took next, in order."""


@dataclass(frozen=True, eq=False)
class NoiseSurvey:
    """The sensors, before their gains and faults are known.

    Attributes:
        sensors: one for each view.
        measured: for each view, whether its noise came from the pictures.
        bits: the depth of the data inside integer files, where samples reach its top.
        spectrum: None for white noise.
        found_over_told: the pictures' variance over the told one; 1 if none was told.
        strength: as in ``SampleNoise``.
        disagreement: likewise, and raised where the told variance is too low.
    """

    sensors: tuple[SensorModel, ...]
    measured: tuple[bool, ...]
    bits: int | None
    spectrum: NoiseSpectrum | None
    found_over_told: float
    strength: float
    disagreement: float

    @property
    def coarse_deviation(self) -> float:
        """How much stronger than white noise the noise is, in brightness, over a few pixels."""
        return 1.0 if self.spectrum is None else float(self.spectrum.fine[0, :4, :4].mean()) ** 0.5


@dataclass(frozen=True, eq=False)
class NoiseEvidence:
    """Checked views with their mosaics and limits, from which noise can be measured.

    Attributes:
        recognised: for each view, whether it is a mosaic that was passed as grey.
        live: the views that are not blank.
        black_level: as stated, for views with no noise model.
        pattern: a fixed pattern that all the views hold, and that is no part of their noise.
    """

    views: ViewSet
    limits: Sequence[Limits]
    recognised: Sequence[bool]
    live: Sequence[int]
    black_level: float | None
    pattern: np.ndarray | None = None

    @classmethod
    def of(
        cls, views: ViewSet, black_level: float | None, white_level: float | None
    ) -> "NoiseEvidence":
        """The levels serve views whose noise model does not give them."""
        _check_levels(black_level, white_level)
        guesses = recognise_mosaics(views)
        views = [replace(v, bayer=v.bayer or new) for v, new in zip(views, guesses, strict=True)]
        limits = find_limits(views)
        if white_level is not None:
            whites = (_lowest_white([white_level, x.white_level], black_level or 0) for x in limits)
            limits = [replace(x, white_level=w) for x, w in zip(limits, whites, strict=True)]
        blank = thread_map(BlockSampler(views, limits).is_blank, range(len(views)))
        live = [index for index in range(len(views)) if not blank[index]]
        recognised = [guess is not None for guess in guesses]
        return cls(views, limits, recognised, live or range(len(views)), black_level)

    @property
    def _sampler(self) -> BlockSampler:
        return BlockSampler(self.views, self.limits, self.pattern)

    def rough(self) -> NoiseSurvey:
        """Return one line for all views, from each picture alone. Geometry is found with it."""
        scales = self._sampler.lone_scales(self.live, thinning=3)
        sample, line = measure_sample(scales), None
        if len(sample.curve) and any(view.noise is None for view in self.views):
            line = fit_noise(sample.curve, rig_limits(self.limits), self.black_level, None)
        sensors = [
            _sensor(view, view.noise or line, None, limits)
            for view, limits in zip(self.views, self.limits, strict=True)
        ]
        return self._survey(sensors, sample)

    def measured(self, found: GeometrySurvey, later: LaterFrames | None = None) -> NoiseSurvey:
        """Return the noise that the views' disagreement shows, or else what one camera does."""
        views, sampler = self.views, self._sampler
        blind = [index for index, view in enumerate(views) if view.noise is None]
        sampled = [index for index in blind if index in self.live] or blind or self.live
        scales = sampler.paired_scales(sampled, found) or self._alone(sampled, later)
        sensors = [_sensor(v, v.noise, None, x) for v, x in zip(views, self.limits, strict=True)]
        sample = measure_sample(scales)
        if not blind:
            typical = sensors[sampled[len(sampled) // 2]]
            spectrum, colours = typical.noise.spectrum, views[0].image.shape[2]
            if spectrum is not None and len(spectrum.fine) == colours and not typical.bayer:
                sample = replace(sample, spectrum=None if is_white(spectrum) else spectrum)
            return self._survey(sensors, sample, _over_told(sample.curve, typical))
        noise = measure_noise(sampler, blind, scales[0], sample, self.black_level)
        for index, model in zip(blind, noise.models, strict=True):
            sensors[index] = _sensor(views[index], model, noise.tone, self.limits[index])
        return self._survey(sensors, sample)

    def _alone(self, sampled: Sequence[int], later: LaterFrames | None) -> list[Blocks]:
        """Blocks of single pictures or, if their noise was processed, pairs of a camera's frames.

        One picture measures white noise well, but cannot tell coarse noise from detail. Pairs can,
        unless the frames share their noise, or change by much more than it.
        """
        lone, index = self._sampler.lone_scales(sampled), sampled[len(sampled) // 2]
        seen = later and measure_sample(lone)
        if not (later and seen and seen.spectrum and (others := later(index))):
            return lone
        view = self.views[index]
        frames = [view, *(replace(one, bayer=view.bayer) for one in checked_views(others))]
        limits = [self.limits[index]] * len(frames)
        if not (paired := BlockSampler(frames, limits, self.pattern).followed_scales()):
            return lone
        curve = measure_sample(paired).curve
        ratio = np.median(curve.variance / seen.curve.at(curve)) if curve else 0
        return paired if _CREDIBLE_RATIOS[0] < ratio < _CREDIBLE_RATIOS[1] else lone

    def _survey(
        self, sensors: Sequence[SensorModel], sample: SampleNoise, over_told: float = 1.0
    ) -> NoiseSurvey:
        pairs, pattern = zip(sensors, self.recognised, strict=True), self.pattern
        return NoiseSurvey(
            tuple(replace(one, colours_known=not new, pattern=pattern) for one, new in pairs),
            tuple(view.noise is None for view in self.views),
            max((each.bits for each in self.limits if each.bits), default=None),
            sample.spectrum,
            over_told,
            sample.strength,
            sample.disagreement * (over_told if over_told > _CHANCE_EXCESS else 1),
        )


def _check_levels(black_level: float | None, white_level: float | None) -> None:
    told = [level for level in (black_level, white_level) if level is not None]
    if not np.isfinite(told).all() or (
        white_level is not None and white_level <= (black_level or 0)
    ):
        raise InputError(
            f"The black level is {black_level or 0:g} and the white level {white_level}. Give "
            "finite levels in the file's own counts, with white above black."
        )


def _lowest_white(levels: Sequence[float | None], black_level: float) -> float | None:
    """Samples that pile up at the top show where white is better than a data sheet does."""
    return min((each for each in levels if each is not None and each > black_level), default=None)


def _sensor(
    view: View, noise: NoiseModel | None, tone: ToneCurve | None, limits: Limits
) -> SensorModel:
    size_px = (view.image.shape[1], view.image.shape[0])
    span = limits.highest - limits.lowest
    greatest = 0.0 if noise is None else np.max(noise.variance(np.array(limits.highest)))
    least = 0.0 if view.noise else (_NEGLIGIBLE_SHARE * span) ** 2
    if noise is None or np.min(np.add(noise.tau2, noise.kappa)) <= 0 or greatest <= least:
        token = NoiseModel((_TOKEN_SHARE * span or 1.0) ** 2)
        return SensorModel(token, size_px, noiseless=True, bayer=view.bayer)
    if view.noise is not None:
        white = _lowest_white([noise.white_level, limits.white_level], np.max(noise.black_level))
        floor = limits.floor_level if noise.floor_level is None else noise.floor_level
        noise = replace(noise, floor_level=floor, white_level=white)
    return SensorModel(noise, size_px, tone, noiseless=span == 0, bayer=view.bayer)


def _over_told(curve: NoiseCurve, sensor: SensorModel) -> float:
    """The pictures' variance over that which a sensor was told to have."""
    if len(curve) == 0 or sensor.noiseless:
        return 1.0
    told = np.empty(len(curve))
    for colour in np.unique(curve.colour).tolist():
        chosen, noise = curve.colour == colour, sensor.noise.channel(colour)
        told[chosen] = stored_variance(noise, curve.level[chosen], None)
    ratios = curve.variance / np.maximum(told, 1e-300)
    # Where texture drowns the noise, a point only says that the noise is no greater.
    sure = curve.error < 0.15
    # And the told variance is contradicted only as far as most points agree on it. A mosaic's
    # texture is aliased and looks like noise, so there one point that agrees is enough.
    shares = [0 if sensor.bayer else 0.25, 0.75]
    least, most = np.quantile(ratios[sure] if sure.any() else np.minimum(ratios, 1), shares)
    return float(np.clip(1, least, most))
