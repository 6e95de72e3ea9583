"""Fit a noise model, and a tone curve if one is needed, to variance measured against brightness."""

from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.radiometry.tone import (
    MEASURED_CURVE,
    ToneCurve,
    levelling_curve,
    standard_curves,
)
from stenope.denoise.survey.limits import Limits
from stenope.denoise.survey.noise.curve import NoiseCurve
from stenope.imaging.stabilise import even_samples
from stenope.model.noise import NoiseModel, per_channel

_ROUNDS = 6
_MODEL_ERROR = 0.02  # No sensor follows a line more closely than this share.
_SHAPE_ERROR = 0.15  # Nor does processed noise depend on brightness alone.
_WORTH_A_TERM = 10.0  # Fall in chi-square that a second parameter must bring.
_LIKELY_READ_E2 = 4.0
_COLOURS_DIFFER = 0.12  # In log variance; less is not worth a model for each colour.
_BENT, _BENT_FREELY = 0.07, 0.17  # Misfit in log variance that calls for each kind of curve.


@dataclass(frozen=True)
class _Fit:
    noise: NoiseModel
    misfit: np.ndarray  # (point,) log of measured over predicted variance
    errors: np.ndarray  # (point,) how much of that is to be expected

    @property
    def weights(self) -> np.ndarray:
        """Robust weights. Texture only ever adds, so points above the line are doubted sooner."""
        return 1 / (self.errors**2 + (self.misfit / np.where(self.misfit > 0, 3, 5)) ** 2)

    @property
    def cost(self) -> float:
        """Robust chi-square."""
        reach = np.where(self.misfit > 0, 9, 25)
        return float((reach * np.log1p((self.misfit / self.errors) ** 2 / reach)).sum())


def choose_tone(
    curve: NoiseCurve, limits: Limits, black_level: float | None, *, white: bool, mosaic: bool
) -> ToneCurve | None:
    """Return the tone curve that explains a bent noise curve, or None for a straight one.

    A mosaic has been through a standard curve at most. Any other bend is its aliased texture.
    Noise that is not ``white`` has been through more than a curve, so its bend is taken as it is.
    """
    cost, misfit = _badness(curve, _fit(curve, limits, black_level, None))
    if misfit < _BENT or cost < 2 * len(curve):
        return None
    span = (limits.lowest, limits.highest)
    if not white:
        return levelling_curve(*_smoothed(curve), span, processed=True)
    best = None
    # A camera adds its black level after encoding, and no encoded sample lies under it.
    start = next(level for level in (black_level, limits.floor_level, 0.0) if level is not None)
    if start <= limits.lowest + 0.01 * (limits.highest - start):
        whites = (1, 255, 1023, 4095, 65535, limits.highest)
        top = limits.white_level or next(w for w in whites if w >= curve.level.max())
        # The curves differ only near black, so a later one must fit clearly better.
        to_beat = cost / 2.5
        for tone in standard_curves(start, top, limits.highest):
            tone_cost, tone_misfit = _badness(curve, _fit(curve, limits, black_level, tone))
            if tone_cost < to_beat:
                best, cost, misfit, to_beat = tone, tone_cost, tone_misfit, 0.8 * tone_cost
    if mosaic or misfit < _BENT_FREELY or cost < 2 * len(curve):
        return best
    return levelling_curve(*_smoothed(curve), span, processed=False)


def fit_noise(
    curve: NoiseCurve, limits: Limits, black_level: float | None, tone: ToneCurve | None
) -> NoiseModel:
    """Return the model in linear counts, with values for each colour only if they really differ."""
    if tone is not None and tone.name == MEASURED_CURVE:
        return with_limits(_levelled_noise(curve, tone), limits, tone)
    pooled = _fit(curve, limits, black_level, tone)
    colours = [curve.colour == colour for colour in range(3)]
    if not all(chosen.any() for chosen in colours):
        return pooled.noise
    means = [np.average(pooled.misfit[each], weights=pooled.weights[each]) for each in colours]
    error = max(np.sum(pooled.errors[each] ** -2) ** -0.5 for each in colours)
    if np.ptp(means) < _COLOURS_DIFFER + 3 * error:
        return pooled.noise
    fits = [_fit(curve.where(each), limits, black_level, tone).noise for each in colours]
    return replace(
        pooled.noise,
        tau2=per_channel(np.array([noise.tau2 for noise in fits])),
        kappa=per_channel(np.array([noise.kappa for noise in fits])),
        black_level=per_channel(np.array([noise.black_level for noise in fits])),
    )


def _levelled_noise(curve: NoiseCurve, tone: ToneCurve) -> NoiseModel:
    """Each colour's one variance, under a curve that was made to level it."""
    deviations = np.sqrt(curve.variance)
    spans = tone.decode(curve.level + deviations) - tone.decode(curve.level - deviations)
    logs, weights = 2 * np.log(spans / 2), 1 / (curve.error**2 + _SHAPE_ERROR**2)
    colours = [curve.colour == colour for colour in range(3)]
    colours = colours if all(each.any() for each in colours) else [curve.colour >= 0]
    return NoiseModel(per_channel(np.exp([np.average(logs[c], None, weights[c]) for c in colours])))


def with_limits(noise: NoiseModel, limits: Limits, tone: ToneCurve | None) -> NoiseModel:
    """Return the model with a view's limits, in linear counts."""
    floor, white = (
        level if level is None or tone is None else float(tone.decode(np.array(level)))
        for level in (limits.floor_level, limits.white_level)
    )
    return replace(noise, floor_level=floor, white_level=white)


def stored_variance(noise: NoiseModel, levels: np.ndarray, tone: ToneCurve | None) -> np.ndarray:
    """Return the variance that a file shows of one channel's noise, at its (point,) mean values."""
    floor, white = noise.floor_level, noise.white_level
    if tone is None and floor is None and white is None:
        return noise.variance(levels)
    linear = tone.decode(levels) if tone else levels
    lowest = linear.min() if floor is None else floor
    highest = linear.max() + np.sqrt(noise.variance(linear.max()))
    samples = even_samples(noise, lowest + (highest - lowest) * np.linspace(0, 1, 24) ** 2, 377)
    samples = np.clip(samples, -np.inf if floor is None else floor, white)
    stored = tone.encode(samples) if tone else samples
    return np.interp(levels, stored.mean(axis=1), stored.var(axis=1))


def _fit(curve: NoiseCurve, limits: Limits, black: float | None, tone: ToneCurve | None) -> _Fit:
    """The simplest line that the points support: level, through black, or with both terms."""
    problem = _Problem(curve, limits, black, tone)
    level, sloping = (problem.solve([term]) for term in (0, 1))
    simplest = sloping if sloping.cost < level.cost - 1 else level  # Far from black they are alike.
    if simplest.cost < _WORTH_A_TERM:
        return simplest
    both = problem.solve([0, 1])
    return both if both.cost < 0.9 * simplest.cost - _WORTH_A_TERM else simplest


class _Problem:
    """A line of variance against linear counts, seen through a file's encoding and limits."""

    def __init__(
        self, curve: NoiseCurve, limits: Limits, black: float | None, tone: ToneCurve | None
    ) -> None:
        self._curve, self._limits, self._tone = curve, limits, tone
        decode = tone.decode if tone else np.asarray
        deviations = np.sqrt(curve.variance)
        self._levels = decode(curve.level)
        self._variances = (
            decode(curve.level + deviations) - decode(curve.level - deviations)
        ) ** 2 / 4
        self._black_known = black is not None
        lowest = float(tone.linear[0]) if tone else min(float(self._levels.min()), 0.0)
        self._black = lowest if black is None else float(decode(np.array(black)))
        # Close to a limit few samples carry the variance, and blocks are chosen unevenly.
        limits_known = [end for end in (limits.floor_level, limits.white_level) if end is not None]
        room = np.abs(curve.level[:, None] - limits_known).min(axis=1, initial=np.inf) / deviations
        self._errors = np.hypot(np.hypot(curve.error, _MODEL_ERROR), 0.3 * np.exp(-2.5 * room))

    def solve(self, terms: list[int]) -> _Fit:
        """Fit the intercept (0), the slope (1) or both, by damped Gauss-Newton steps."""
        design = np.stack(
            [np.ones(len(self._levels)), np.maximum(self._levels - self._black, 0)], 1
        )
        relative = design / self._variances[:, None]
        units = 1 / np.maximum(np.sqrt(np.mean(relative**2, axis=0)), 1e-300)
        line = np.zeros(2)
        line[terms] = _weighted_solution((relative * units)[:, terms], 1, self._errors**-2)
        best = self._trial(line * units)
        for _ in range(_ROUNDS):
            nudges = np.diag(0.05 * np.maximum(np.abs(line), 0.2))[terms]
            slopes = [
                (best.misfit - self._trial((line + nudge) * units).misfit) / nudge.sum()
                for nudge in nudges
            ]
            step = np.zeros(2)
            step[terms] = _weighted_solution(np.stack(slopes, axis=1), best.misfit, best.weights)
            tries = [line + share * step for share in (1, 0.4, 0.15)]
            fits = ((self._trial(each * units), each) for each in tries)
            better, line = next((pair for pair in fits if pair[0].cost < best.cost), (best, line))
            gained, best = best.cost - better.cost, better
            if gained < 0.3:
                break
        return best

    def _trial(self, line: np.ndarray) -> _Fit:
        tau2, kappa = float(line[0]), max(float(line[1]), 0.0)
        black = self._black if kappa or self._black_known else 0.0
        if tau2 < 0 < kappa and not self._black_known:
            # Black lies higher than was thought: above where the line crosses zero, by a read
            # noise that pictures cannot show. A few electrons' worth is safer than none.
            rise = -tau2 / kappa
            read = min(rise, _LIKELY_READ_E2 * kappa, max(self._levels.min() - black - rise, 0) / 2)
            black, tau2 = black + rise + float(read), kappa * float(read)
        noise = with_limits(NoiseModel(max(tau2, 0.0), kappa, black), self._limits, self._tone)
        predicted = stored_variance(noise, self._curve.level, self._tone)
        predicted = np.maximum(predicted, 1e-3 * self._curve.variance)
        return _Fit(noise, np.log(self._curve.variance / predicted), self._errors)


def _weighted_solution(
    design: np.ndarray, values: np.ndarray | float, weights: np.ndarray
) -> np.ndarray:
    roots = np.sqrt(weights)
    return np.linalg.lstsq(design * roots[:, None], values * roots, rcond=None)[0]


def _badness(curve: NoiseCurve, fit: _Fit) -> tuple[float, float]:
    """Robust chi-square of a fit's shape, and its typical misfit in log variance."""
    misfit, weights = fit.misfit.copy(), fit.errors**-2
    for colour in np.unique(curve.colour):
        chosen = curve.colour == colour
        misfit[chosen] -= np.average(misfit[chosen], weights=weights[chosen])
    return replace(fit, misfit=misfit).cost, float(np.average(misfit**2, weights=weights) ** 0.5)


def _smoothed(curve: NoiseCurve) -> tuple[np.ndarray, np.ndarray]:
    """Rising levels, and the variance at each averaged over its neighbours and the colours."""
    levels = np.linspace(curve.level.min(), curve.level.max(), 32)
    distance = (levels[:, None] - curve.level) / (np.ptp(levels) / 30)
    weights = 1 / (curve.error**2 + _MODEL_ERROR**2) / (1 + distance**2) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    logs = np.log(curve.variance)
    for _ in range(3):  # A colour that is noisier throughout must not bend the curve.
        misfit = logs - np.interp(curve.level, levels, weights @ logs)
        offsets = np.bincount(curve.colour, misfit) / np.maximum(np.bincount(curve.colour), 1)
        logs -= offsets[curve.colour]
    return levels, np.exp(weights @ logs)
