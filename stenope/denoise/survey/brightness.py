"""Each camera's gain, vignetting and black level against the others', from the patches they share.

Only differences between cameras can be seen, and only they matter: a fall-off that all lenses share
looks like part of the scene. A term is kept only where it explains a good part of what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stenope.denoise.radiometry.sensor import SHADING_POWERS, SensorModel, shading_terms
from stenope.denoise.survey.shared_points import SharedPoints
from stenope.model.noise import per_channel

_LEAST_POINTS = 12
_POINTS_FOR_SHADING = 150
_SHADING_SPREAD = 0.3  # Of a coefficient, before the pictures are seen.
_UNEVEN = 0.08  # Spread of log gains from which an error in the black level shows.
_GAIN, _OFFSET, _SHADING = slice(0, 1), slice(1, 2), slice(2, None)

# The share of a view's misfit that a term must remove. Occlusions and highlights bend any term a
# little, and the more freedom it has, the more.
_WORTH_A_GAIN, _WORTH_AN_OFFSET, _WORTH_SHADING = 0.015, 0.25, 0.08
_WORTH_IN_DOUBT = 0.6  # For a term that the patches cannot measure well.
_DARK_SHARE = 0.15  # Of the scene's bright light.


@dataclass(frozen=True, eq=False)
class _Samples:
    """One colour's (view, point) float32 light, in units of its typical error."""

    light: np.ndarray
    variance: np.ndarray
    seen: np.ndarray
    terms: np.ndarray  # (view, point, term) of the shading

    @cached_property
    def precision(self) -> np.ndarray:
        """0 where a point is not seen."""
        return self.seen / self.variance

    @cached_property
    def probes(self) -> np.ndarray:
        """The flat indices of enough seen samples to judge the typical misfit by."""
        return np.flatnonzero(self.seen)[::7]


def fit_brightness(
    patches: SharedPoints, ties: SharedPoints | None, sensors: Sequence[SensorModel]
) -> list[SensorModel]:
    """Return the sensors with the gains, offsets and shading that are really there.

    A patch may show something else in each view: on a repeating pattern, beside an occlusion, or
    anywhere if the views have no ``ties``. So a correction must even the ties out too.
    """
    fitted = _fitted(patches, sensors, matched=ties is not None, with_shading=True)
    if ties is None or np.count_nonzero(ties.seen.sum(axis=0) > 1) < _LEAST_POINTS:
        return fitted
    if any(sensor.shading is not None for sensor in fitted):
        unshaded = _fitted(patches, sensors, matched=True, with_shading=False)
        if _misfit(ties, fitted) > (1 - _WORTH_SHADING) * _misfit(ties, unshaded):
            fitted = unshaded
    return fitted if _misfit(ties, fitted) < _misfit(ties, sensors) else [*sensors]


def _misfit(points: SharedPoints, sensors: Sequence[SensorModel]) -> float:
    """A robust sum of how far the views differ from their mean at the points."""
    light, variance = points.evened(sensors)
    seen = points.seen[..., None]
    mean = (light * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return float((np.abs(light - mean) * seen / np.sqrt(variance + 1e-300)).sum())


def _fitted(
    patches: SharedPoints, sensors: Sequence[SensorModel], *, matched: bool, with_shading: bool
) -> list[SensorModel]:
    seen = patches.seen & (patches.seen.sum(axis=0) > 1)
    if seen.sum(axis=1).max() < _LEAST_POINTS:
        return list(sensors)
    unit = np.sqrt(np.median(patches.variance[seen])) or 1.0
    light = (patches.light / unit).astype(np.float32)
    variance = np.clip(patches.variance / unit**2, 1e-2, 1e12).astype(np.float32)
    colours = light.shape[2]
    terms = np.stack(
        [
            shading_terms(pixels, each.size_px)
            for pixels, each in zip(patches.pixels, sensors, strict=True)
        ],
        dtype=np.float32,
    )
    each = [_Samples(light[..., c], variance[..., c], seen, terms) for c in range(colours)]
    # Unequal colour balances would pass for shading or offsets, so they are taken out first.
    tints = np.stack([_rough_log_gains(samples) for samples in each], axis=1)
    tints = np.exp(tints - tints.mean(axis=1, keepdims=True), dtype=np.float32)[:, None]
    # An object before a dark background leaves most of the frame unmeasured, and a shading that
    # follows its changing reflections would run wild there.
    mostly_dark = np.median(patches.light[seen].max(axis=1)) < _DARK_SHARE * patches.bright_light
    worth_a_gain = _WORTH_A_GAIN if matched else _WORTH_IN_DOUBT
    worth_shading = _WORTH_SHADING if matched and not mostly_dark else _WORTH_IN_DOUBT
    shared = _fit_grey(
        _Samples((light / tints).mean(axis=2), variance.mean(axis=2) / colours**0.5, seen, terms),
        worth_a_gain,
        worth_shading if with_shading else 1.0,
    )
    log_gains = _fit_colours(each, shared, np.log(tints[:, 0]), worth_a_gain)
    log_gains -= np.median(log_gains, axis=0)
    # The mean of a frame's row noise looks like a gain, and must not be kept as one.
    row_means = np.median([sensor.row_noise / sensor.size_px[1] ** 0.5 for sensor in sensors])
    spread = np.abs(log_gains).max() * np.abs(patches.light[seen]).mean()
    if spread < 4 * row_means and not shared[:, _SHADING].any():
        return list(sensors)
    return [
        replace(
            sensor,
            gain=per_channel(np.exp(log_gain)),
            offset=float(own[_OFFSET][0] * unit),
            shading=own[_SHADING] if own[_SHADING].any() else None,
        )
        for sensor, log_gain, own in zip(sensors, log_gains, shared, strict=True)
    ]


def _fit_grey(samples: _Samples, worth_a_gain: float, worth_shading: float) -> np.ndarray:
    """(view, parameter): log gain, offset and the shading's coefficients."""
    counts = samples.seen.sum(axis=1)
    even = np.zeros((len(counts), 2 + len(SHADING_POWERS)))
    free = np.zeros(even.shape, bool)
    free[:, 0] = counts >= _LEAST_POINTS
    fitted = _solve(samples, even + free * _rough_log_gains(samples)[:, None], free, 3)
    needed = _helps(samples, even, fitted, worth_a_gain)
    for part, worth in ((_SHADING, worth_shading), (_OFFSET, _WORTH_AN_OFFSET)):
        trial = free.copy()
        trial[:, part] = (counts >= _POINTS_FOR_SHADING)[:, None]
        better = _solve(samples, fitted, trial, 2)
        if _helps(samples, fitted, better, worth):
            needed, free, fitted = True, trial, _solve(samples, better, trial, 5)
        if part == _SHADING and (np.ptp(fitted[:, _GAIN]) > _UNEVEN or free[:, part].any()):
            fitted = _with_common_offset(samples, fitted, free)
    return fitted if needed else even


def _with_common_offset(samples: _Samples, fitted: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Find the black level that all views share, which unequal gains act about.

    It trades against the scene too closely for ``_solve``, so it is searched for, between the
    level assumed and the darkest light.
    """

    def about(offset: float) -> np.ndarray:
        start = fitted.copy()
        start[:, _OFFSET] = offset
        return _solve(samples, start, free, 3)

    darkest = np.quantile(samples.light[samples.seen], 0.01)
    if darkest <= 0:
        return fitted
    weights, offsets = _residuals(samples, fitted)[1], darkest * np.array([0, 0.5, 1])
    costs = [np.sum(weights * _residuals(samples, about(each))[0] ** 2) for each in offsets]
    fine = np.linspace(0, 1, 41)
    best = about(darkest * fine[np.polyval(np.polyfit([0, 0.5, 1], costs, 2), fine).argmin()])
    return best if _helps(samples, fitted, best, _WORTH_A_GAIN) else fitted


def _fit_colours(
    each: Sequence[_Samples], shared: np.ndarray, log_tints: np.ndarray, worth: float
) -> np.ndarray:
    """(view, colour) log gains: the grey ones, unless the cameras' colour balances differ."""
    if len(each) > 1:
        free = np.zeros(shared.shape, bool)
        free[:, 0] = each[0].seen.sum(axis=1) >= _LEAST_POINTS
        starts = [shared + free * log_tint[:, None] for log_tint in log_tints.T]
        fits = [
            _solve(samples, start, free, 2) for samples, start in zip(each, starts, strict=True)
        ]
        if any(_helps(each[c], shared, fits[c], worth) for c in range(3)):
            return np.hstack([_solve(each[c], fits[c], free, 2)[:, _GAIN] for c in range(3)])
    return np.repeat(shared[:, _GAIN], len(each), axis=1)


def _rough_log_gains(samples: _Samples) -> np.ndarray:
    """From the views' sums over shared points, which occlusions hardly change."""
    gains = np.ones(len(samples.light))
    for _ in range(3):
        scene = (samples.light * samples.seen / gains[:, None]).sum(axis=0)
        scene /= np.maximum(samples.seen.sum(axis=0), 1)
        along, norms = (samples.light * samples.seen) @ scene, samples.seen @ scene**2
        # Light that is lost in the noise gives no gain.
        gains = np.clip((along + 100) / (norms + 100), 1e-4, 1e4)
    return np.log(gains / np.median(gains))


def _residuals(samples: _Samples, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each sample's misfit, its robust weight, and the light expected of it."""
    parameters = parameters.astype(np.float32)
    logarithm = parameters[:, _GAIN]
    if parameters[:, _SHADING].any():
        logarithm = logarithm + (samples.terms @ parameters[:, _SHADING, None])[..., 0]
    gains, light = np.exp(logarithm), samples.light - parameters[:, _OFFSET]
    weights = plain = samples.precision
    most_say, evened = np.minimum(gains**2, 1.5), light / gains
    for _ in range(2):
        # Each view has an equal say in the scene, or the brightest would explain itself.
        say = weights * most_say
        expected = gains * (say * evened).sum(axis=0) / (say.sum(axis=0) + 1e-12)
        squares = (light - expected) ** 2 * plain
        typical = max(float(np.median(squares.take(samples.probes))), 0.05)
        weights = plain / (1 + squares / (12 * typical))
    return light - expected, weights, expected


def _solve(samples: _Samples, start: np.ndarray, free: np.ndarray, rounds: int) -> np.ndarray:
    """Alternate between the scene and a Gauss-Newton step in each view's free parameters."""
    parameters, used = start.copy(), np.count_nonzero(free, axis=0) > 0
    if not used[0]:
        return parameters
    stiffness = np.r_[1.0, 1e-3, np.full(len(SHADING_POWERS), _SHADING_SPREAD**-2)][used]
    for _ in range(rounds):
        misfit, weights, expected = _residuals(samples, parameters)
        slopes = [expected[..., None], np.ones((*expected.shape, 1), np.float32)]
        slopes = [slope for slope, wanted in zip(slopes, used[:2], strict=True) if wanted]
        if used[_SHADING].any():
            slopes.append(samples.terms * expected[..., None])
        jacobian = np.concatenate(slopes, axis=2)
        weighted = (jacobian * weights[..., None]).transpose(0, 2, 1)
        pull = weighted @ misfit[..., None] - (stiffness * parameters[:, used])[..., None]
        steps = np.linalg.solve(weighted @ jacobian + np.diag(stiffness), pull)[..., 0]
        limits = np.r_[0.7, np.inf, np.full(len(SHADING_POWERS), 0.7)][used]
        parameters[:, used] += np.clip(steps, -limits, limits) * free[:, used]
    return parameters


def _helps(samples: _Samples, before: np.ndarray, after: np.ndarray, worth: float) -> bool:
    """Whether the rig's misfit falls by the share ``worth``, or one view's by much more."""
    old = _residuals(samples, before)[0]
    new, weights, _ = _residuals(samples, after)
    old_costs, new_costs = ((weights * misfit**2).sum(axis=1) for misfit in (old, new))
    # What chance alone would gain from the further parameters.
    new_costs *= 1 + 8 / np.maximum(samples.seen.sum(axis=1), 1)
    return bool(
        new_costs.sum() < (1 - worth) * old_costs.sum()
        or np.any(new_costs < (1 - worth) ** 2 * 0.7 * old_costs)
    )
