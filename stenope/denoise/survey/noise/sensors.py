"""Give every view a sensor with its noise, its limits and its mosaic: as told, or as measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.radiometry.sensor import Sensor
from stenope.denoise.radiometry.tone import ToneCurve
from stenope.denoise.survey.limits import Limits, find_limits
from stenope.denoise.survey.mosaics import recognise_mosaics
from stenope.denoise.survey.noise.blind import measure_noise, neighbouring_pairs, sample_pairs
from stenope.denoise.survey.noise.blocks import Blocks, NoiseCurve, lone_blocks, measure_curve
from stenope.denoise.survey.noise.fit import stored_variance
from stenope.denoise.survey.noise.spectrum import is_correlated, measure_spectrum
from stenope.imaging.stabilise import Stabiliser
from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.model.views import View, ViewSet

_NEGLIGIBLE_SHARE = 1e-7  # Noise under this share of a view's span is float32's rounding.
_TOKEN_SHARE = 2e-3  # What a noiseless view is said to have, so that depth can still be found.
_FAR_OFF = 1.7  # A told variance that is out by this factor gets a second look.


@dataclass(frozen=True, eq=False)
class NoiseSurvey:
    """The sensors, before the views are compared with each other.

    Attributes:
        sensors: one for each view.
        measured: for each view, whether its noise came from the pictures.
        bits: the depth of the data inside integer files, where samples reach its top.
        spectrum: as in ``StabilisedView``; None for white noise.
        found_over_told: the pictures' variance over the told one, where the two are far apart.
    """

    sensors: tuple[Sensor, ...]
    measured: tuple[bool, ...]
    bits: int | None
    spectrum: np.ndarray | None
    found_over_told: float | None

    @property
    def coarse_deviation(self) -> float:
        """How much stronger than white noise the noise is, in brightness, over a few pixels."""
        return 1.0 if self.spectrum is None else float(self.spectrum[0, :4, :4].mean()) ** 0.5


def survey_noise(
    views: ViewSet, black_level: float | None, white_level: float | None
) -> NoiseSurvey:
    """Survey checked views. The levels serve views whose noise model does not give them."""
    _check_levels(black_level, white_level)
    guesses = recognise_mosaics(views)
    views = [
        replace(view, bayer=view.bayer or guess) for view, guess in zip(views, guesses, strict=True)
    ]
    limits = find_limits(views)
    if white_level is not None:
        limits = [
            replace(
                each, white_level=_lowest_white([white_level, each.white_level], black_level or 0)
            )
            for each in limits
        ]
    sensors = [
        _sensor(view, view.noise, None, each) for view, each in zip(views, limits, strict=True)
    ]
    found_over_told = None
    if blind := [index for index, view in enumerate(views) if view.noise is None]:
        found = measure_noise([views[i] for i in blind], [limits[i] for i in blind], black_level)
        for index, model in zip(blind, found.models, strict=True):
            sensors[index] = _sensor(views[index], model, found.tone, limits[index])
        pairs, typical = found.correlated_pairs, sensors[blind[len(blind) // 2]]
    else:
        pairs, found_over_told = _check_told(views, sensors)
        typical = sensors[len(views) // 2]
    return NoiseSurvey(
        tuple(
            replace(sensor, colours_known=guess is None)
            for sensor, guess in zip(sensors, guesses, strict=True)
        ),
        tuple(view.noise is None for view in views),
        max((each.bits for each in limits if each.bits), default=None),
        None if pairs is None or typical.bayer else _spectrum(pairs, typical),
        found_over_told,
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


def _sensor(view: View, noise: NoiseModel | None, tone: ToneCurve | None, limits: Limits) -> Sensor:
    size_px = (view.image.shape[1], view.image.shape[0])
    span = limits.highest - limits.lowest
    greatest = 0.0 if noise is None else np.max(noise.variance(np.array(limits.highest)))
    least = 0.0 if view.noise else (_NEGLIGIBLE_SHARE * span) ** 2
    if noise is None or np.min(np.add(noise.tau2, noise.kappa)) <= 0 or greatest <= least:
        token = NoiseModel((_TOKEN_SHARE * span or 1.0) ** 2)
        return Sensor(token, size_px, noiseless=True, bayer=view.bayer)
    if view.noise is not None:
        white = _lowest_white([noise.white_level, limits.white_level], np.max(noise.black_level))
        floor = limits.floor_level if noise.floor_level is None else noise.floor_level
        noise = replace(noise, floor_level=floor, white_level=white)
    return Sensor(noise, size_px, tone, noiseless=span == 0, bayer=view.bayer)


def _check_told(views: ViewSet, sensors: Sequence[Sensor]) -> tuple[Blocks | None, float | None]:
    """Return paired blocks if the told noise proves correlated, or else how far off it is."""
    middle = len(views) // 2

    def over_told(curve: NoiseCurve) -> float:
        if len(curve) == 0 or sensors[middle].noiseless:
            return 1.0
        told = np.empty(len(curve))
        for colour in np.unique(curve.colour).tolist():
            chosen, noise = curve.colour == colour, sensors[middle].noise.channel(colour)
            told[chosen] = stored_variance(noise, curve.level[chosen], None)
        ratios = curve.variance / np.maximum(told, 1e-300)
        # Where texture drowns the noise, a point only says that the noise is no greater.
        sure = curve.error < 0.15
        ratio = float(np.median(np.where(sure, ratios, np.minimum(ratios, 1))))
        # A mosaic's texture is aliased and looks like noise, so one point that agrees is enough.
        agrees = sensors[middle].bayer and np.any(sure & (ratios < _FAR_OFF))
        return min(ratio, 1.0) if agrees else ratio

    blocks = lone_blocks(views[middle], 400)
    alike_colours = blocks.own.shape[1] == 3 and np.array_equal(blocks.own[:, 0], blocks.own[:, 1])
    if 0.8 < over_told(measure_curve(blocks, 4)) < _FAR_OFF and not alike_colours:
        return None, None
    pairs = sample_pairs(views, neighbouring_pairs(views))
    if pairs is not None and is_correlated(pairs):
        return pairs, None
    ratio = over_told(measure_curve(pairs or blocks, 8))
    return None, None if 1 / _FAR_OFF < ratio < _FAR_OFF else ratio


def _spectrum(pairs: Blocks, sensor: Sensor) -> np.ndarray:
    def stabilised(blocks: np.ndarray) -> np.ndarray:
        colours = np.moveaxis(blocks, 1, -1)
        linear = sensor.linear(colours.reshape(-1, *colours.shape[2:])).reshape(colours.shape)
        stabilisers = (Stabiliser(sensor.noise.channel(c)) for c in range(blocks.shape[1]))
        return np.stack(
            [each.forward(linear[..., c]) for c, each in enumerate(stabilisers)], axis=1
        )

    assert pairs.other is not None
    return measure_spectrum(Blocks(stabilised(pairs.own), stabilised(pairs.other)))
