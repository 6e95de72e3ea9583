"""Fit a noise model, and a tone curve if one is needed, to variance measured against brightness."""

from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.sensors.blocks import NoiseCurve
from stenope.denoise.sensors.limits import Limits
from stenope.denoise.sensors.tone import ToneCurve, levelling_curve, standard_curves
from stenope.imaging.stabilise import even_samples
from stenope.model.noise import NoiseModel, per_channel

_ROUNDS = 8
_MODEL_ERROR = 0.02  # No sensor follows a line more closely than this share.
_WORTH_A_TERM = 12.0  # Fall in chi-square that a further parameter must bring.
_COLOURS_DIFFER = 0.12  # In log variance; less is not worth a model for each colour.
_BENT, _BENT_FREELY = 0.06, 0.15  # Misfit in log variance that calls for each kind of curve.


@dataclass(frozen=True)
class _Fit:
    noise: NoiseModel
    misfit: np.ndarray  # (point,) log of measured over predicted variance


def choose_tone(curve: NoiseCurve, limits: Limits, black_level: float | None) -> ToneCurve | None:
    """Return the tone curve that explains a bent noise curve, or None for a straight one."""
    cost, misfit = _badness(curve, _fit(curve, limits, black_level, None))
    if misfit < _BENT or cost < 2 * len(curve):
        return None
    best = None
    if limits.lowest >= 0:
        whites = (1, 255, 1023, 4095, 65535, limits.highest)
        white = limits.white_level or next(w for w in whites if w >= curve.level.max())
        cost /= 2
        for tone in standard_curves(white, limits.highest):
            tone_cost, tone_misfit = _badness(curve, _fit(curve, limits, black_level, tone))
            if tone_cost < cost:
                best, cost, misfit = tone, tone_cost, tone_misfit
    if misfit < _BENT_FREELY or cost < 2 * len(curve):
        return best
    return levelling_curve(*_smoothed(curve), (limits.lowest, limits.highest))


def fit_noise(
    curve: NoiseCurve, limits: Limits, black_level: float | None, tone: ToneCurve | None
) -> NoiseModel:
    """Return the model in linear counts, with values for each colour only if they really differ."""
    pooled = _fit(curve, limits, black_level, tone)
    colours = [curve.colour == colour for colour in range(3)]
    if not all(chosen.any() for chosen in colours):
        return pooled.noise
    weights = _trust(curve, pooled.misfit) / _errors(curve) ** 2
    means = [np.average(pooled.misfit[chosen], weights=weights[chosen]) for chosen in colours]
    error = max(weights[chosen].sum() ** -0.5 for chosen in colours)
    if np.ptp(means) < _COLOURS_DIFFER + 3 * error:
        return pooled.noise
    each = [_fit(curve.where(chosen), limits, black_level, tone).noise for chosen in colours]
    return replace(
        pooled.noise,
        tau2=per_channel(np.array([noise.tau2 for noise in each])),
        kappa=per_channel(np.array([noise.kappa for noise in each])),
        black_level=per_channel(np.array([noise.black_level for noise in each])),
    )


def with_limits(noise: NoiseModel, limits: Limits, tone: ToneCurve | None) -> NoiseModel:
    """Return the model with a view's limits, in linear counts."""
    return replace(
        noise,
        floor_level=_linear(limits.floor_level, tone),
        white_level=_linear(limits.white_level, tone),
    )


def _fit(curve: NoiseCurve, limits: Limits, black: float | None, tone: ToneCurve | None) -> _Fit:
    """Fit the line, then again and again with what clipping and encoding did to it undone."""
    decode = tone.decode if tone else np.asarray
    black = _linear(black, tone)
    target = decode(curve.level)
    deviations = np.sqrt(curve.variance)
    levels = target
    variances = np.square((decode(curve.level + deviations) - decode(curve.level - deviations)) / 2)
    distorted = tone is not None or (limits.floor_level, limits.white_level) != (None, None)
    trust = np.ones(len(curve))
    for _ in range(_ROUNDS):
        noise = with_limits(
            _line(levels, variances, _errors(curve) / trust**0.5, black), limits, tone
        )
        line = np.maximum(noise.variance(levels), 1e-3 * variances)
        seen_level, seen_variance, unclipped = curve.level, line, np.ones(len(curve))
        if distorted:
            seen_level, seen_variance, unclipped = _as_stored(noise, levels, limits, tone)
        misfit = np.log(curve.variance / np.maximum(seen_variance, 1e-2 * curve.variance))
        trust = _trust(curve, misfit) * np.clip(2 * unclipped, 0.01, 1) ** 4
        variances = line * np.exp(np.clip(misfit, -1, 1)) if distorted else variances
        levels = levels + (target - decode(seen_level)) / np.maximum(unclipped, 0.5)
    return _Fit(noise, misfit * np.clip(2 * unclipped, 0, 1) ** 2)


def _as_stored(
    noise: NoiseModel, levels: np.ndarray, limits: Limits, tone: ToneCurve | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean and variance in the file at each true level, and the share of samples not cut off."""
    samples = even_samples(noise, levels)
    samples = tone.encode(samples) if tone else samples
    floor = -np.inf if limits.floor_level is None else limits.floor_level
    stored = np.clip(samples, floor, limits.white_level)
    unclipped = np.abs(stored - samples) <= 0.5 * samples.std(axis=1, keepdims=True)
    return stored.mean(axis=1), stored.var(axis=1), unclipped.mean(axis=1)


def _line(
    levels: np.ndarray, variances: np.ndarray, errors: np.ndarray, black_level: float | None
) -> NoiseModel:
    """The simplest line that the points support: level, through black, or with both terms."""
    black = min(levels.min(), 0.0) if black_level is None else black_level
    terms = np.stack([np.ones(len(levels)), np.maximum(levels - black, 0)], axis=1)
    design = terms / (variances * errors)[:, None]
    norms = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    best, least = np.zeros(2), np.inf
    for used in ([0], [1], [0, 1]):
        line = np.zeros(2)
        line[used] = np.linalg.lstsq((design / norms)[:, used], 1 / errors, rcond=None)[0]
        line /= norms
        cost = np.sum((design @ line - 1 / errors) ** 2) + _WORTH_A_TERM * used[-1] * len(used) / 2
        if line[1] >= 0 and (line[0] >= 0 or black_level is None) and cost < least:
            best, least = line, cost
    tau2, kappa = best.tolist()
    if tau2 < 0:
        # Black lies higher than was thought. Where the line crosses zero is just under it.
        return NoiseModel(0.0, kappa, float(black) - tau2 / kappa)
    return NoiseModel(tau2, kappa, float(black) if kappa or black_level is not None else 0.0)


def _errors(curve: NoiseCurve) -> np.ndarray:
    return np.hypot(curve.error, _MODEL_ERROR)


def _trust(curve: NoiseCurve, misfit: np.ndarray) -> np.ndarray:
    """Robust weights. Texture only ever adds, so points above the line are doubted sooner."""
    return 1 / (1 + (misfit / _errors(curve) / np.where(misfit > 0, 3, 6)) ** 2)


def _badness(curve: NoiseCurve, fit: _Fit) -> tuple[float, float]:
    """Robust chi-square of a fit's shape, and its typical misfit in log variance."""
    misfit, weights = fit.misfit.copy(), _errors(curve) ** -2
    for colour in np.unique(curve.colour):
        chosen = curve.colour == colour
        misfit[chosen] -= np.average(misfit[chosen], weights=weights[chosen])
    cost = 16 * np.log1p(misfit**2 * weights / 16).sum()
    return float(cost), float(np.average(misfit**2, weights=weights) ** 0.5)


def _smoothed(curve: NoiseCurve) -> tuple[np.ndarray, np.ndarray]:
    """Rising levels, and the variance at each averaged over its neighbours and the colours."""
    levels = np.linspace(curve.level.min(), curve.level.max(), 32)
    distance = (levels[:, None] - curve.level) / (np.ptp(levels) / 20)
    weights = _errors(curve) ** -2 / (1 + distance**2) ** 3
    return levels, np.exp(weights @ np.log(curve.variance) / weights.sum(axis=1))


def _linear(level: float | None, tone: ToneCurve | None) -> float | None:
    return level if level is None or tone is None else float(tone.decode(np.array([level]))[0])
