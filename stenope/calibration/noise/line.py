"""The straight line through a photon transfer curve, and the curves that have none."""

from dataclasses import dataclass, replace

import numpy as np

from stenope.calibration.noise.curve import Curve, level_bins
from stenope.calibration.noise.gamma import LEAST_POINTS, gamma_evidence
from stenope.calibration.noise.series import Levels
from stenope.model.errors import InputError
from stenope.model.profile import ChannelNoise

NOTABLE_BEND = 0.05

_CONFIDENCE_95 = 1.96
_MODEL_ERROR = 0.005
_OUTLIER_SHARE = 0.05
_LEAST_FREEDOM = 200
_LEAST_RISE = 1.15
_MOST_KAPPA_DOUBT = 0.2
_GROSS_BOW = 0.15
_GROSS_BEND = 0.35
_GAMMA_FOOT = 0.2
_BENT_FOOT = 0.08
_NEAR_BLACK_DEVIATIONS = 10.0
_FLAWLESS_WITHIN = 0.03
_MOST_RISE_DOUBT = 0.06
# In χ²: evidence from which gamma is certain, and from which it is not ruled out.
_GAMMA_CERTAIN, _GAMMA_POSSIBLE = 16.0, -9.0
_MOST_LIKELY_READ_NOISE_E = 40.0
# Shares of the unsaturated range to try, and the bow that still counts as straight. EMVA 1288
# fits up to 70% of saturation, so it takes a clearer bow to stop short of that.
_RANGES = ((1.0, 0.025), (0.9, 0.025), (0.8, 0.025), (0.7, 0.1), (0.55, 0.1), (0.4, _GROSS_BOW))


@dataclass(frozen=True, eq=False)
class LineFit:
    """One channel's noise, with the points that it was fitted to.

    Attributes:
        fitted: (point,) whether each lies in the linear part.
        error: (point,) standard error of each variance.
    """

    noise: ChannelNoise
    curve: Curve
    fitted: np.ndarray
    error: np.ndarray


def fit_line(
    channel: str, lit: Curve, dark: Curve, black_level: float | None, levels: Levels
) -> LineFit:
    """Fit the linear part of one channel's curve.

    Args:
        lit: the points of every lit series.
        dark: one point, or none where there were no dark frames or they were clipped.
    """
    if levels.white is not None:
        lit = lit[lit.mean + 3 * lit.deviation < levels.white]
    if len(dark):
        lit = lit[lit.mean > dark.mean[0] + dark.deviation[0] / 2]
    if len(lit):
        lit = lit.pooled(level_bins(lit.mean))
        lit = lit[lit.freedom >= _LEAST_FREEDOM]
    curve = Curve.joined([dark, lit])
    _check_range(curve, black_level)
    anchor = np.arange(len(curve)) < len(dark)
    unsaturated = _below_saturation(curve)
    low, high = curve.mean.min(), curve.mean[unsaturated].max()

    for share, allowed_bow in _RANGES:
        fitted = unsaturated & (curve.mean <= low + share * (high - low) * (1 + 1e-9))
        fitted[np.argsort(curve.mean)[:2]] = True
        line = _Polynomial(curve[fitted], anchor[fitted], levels.step, degree=1)
        if straight := _bow(curve[fitted], anchor[fitted], levels.step, line) <= allowed_bow:
            break
    top = unsaturated & (curve.mean >= high - 0.1 * (high - low))
    bend = float(
        np.average(curve.variance[top] / line(curve.mean[top]), weights=curve.freedom[top])
    )
    errors = _errors(curve, line(curve.mean), anchor, levels.step)
    straight &= abs(bend - 1) <= _GROSS_BEND
    tau2, tau2_doubt = line.at(black_level or 0.0)
    off = (np.abs(curve.variance - line(curve.mean)) - 3 * errors) / line(curve.mean)
    # A weak gamma passes for a very great read noise, so such a line must be a flawless one.
    if tau2 > _GAMMA_FOOT * line.at(high)[0]:
        straight &= off[unsaturated].max() <= _GROSS_BOW
    flawless = straight and off.max() <= _FLAWLESS_WITHIN
    grows = _check_line(curve[unsaturated], line, straight, flawless)
    lit_points = unsaturated & ~anchor
    gamma = _gamma_evidence(curve[lit_points], errors[lit_points], black_level, levels.step)
    if gamma > _GAMMA_CERTAIN:
        raise _not_linear("follows a power of the signal")

    kappa = line.slope if grows else 0.0
    if not grows:
        tau2 = float(np.average(curve.variance, weights=errors**-2))
    if black_level is not None:
        tau2 = max(tau2, levels.step**2 / 12, 0.01 * kappa**2)
    noise = ChannelNoise(
        channel,
        tau2,
        kappa,
        black_level,
        (tau2 - tau2_doubt, tau2 + tau2_doubt),
        (max(kappa - line.slope_doubt, 0.0), max(kappa, line.slope) + line.slope_doubt),
        (float(low), float(curve.mean[fitted].max())),
        bend - 1 if len(curve) > 2 else None,
    )
    if gamma > _GAMMA_POSSIBLE and not len(dark):
        _check_read_noise(noise, levels.step)
    return LineFit(noise, curve, fitted, errors)


def _errors(curve: Curve, model: np.ndarray, anchor: np.ndarray, step: float) -> np.ndarray:
    """Standard errors of sample variances whose true values are ``model``.

    They come from the model, since weights from the measured variances would favour low ones.
    """
    relative = np.hypot(np.sqrt(2 / curve.freedom), np.where(anchor, 0, _MODEL_ERROR))
    if not step:
        return relative * model
    # Noise of under a count does not smooth the rounding, whose share then swings with the level.
    analogue = np.maximum(model / step**2 - 0.15, 0)
    swing = (4 * analogue + 1 / np.pi**2) * np.exp(-2 * np.pi**2 * analogue) * step**2
    return np.hypot(relative * model, swing)


class _Polynomial:
    """A reweighted least-squares fit that a few wild points do not move."""

    def __init__(self, curve: Curve, anchor: np.ndarray, step: float, degree: int) -> None:
        self._origin, self._span = curve.mean.min(), np.ptp(curve.mean)
        self._degree = degree
        self._least = max(curve.variance.min() / 2, curve.variance.max() * 1e-6, 1e-300)
        design, model = self._design(curve.mean), np.maximum(curve.variance, self._least)
        for _ in range(12):
            errors = _errors(curve, model, anchor, step)
            misfit = np.where(anchor, 0, curve.variance - model)
            tolerance = np.hypot(3 * errors, _OUTLIER_SHARE * model)
            roots = 1 / errors / np.sqrt(1 + (misfit / tolerance) ** 2)
            inverse = np.linalg.pinv(design * roots[:, None])
            self._terms = inverse @ (curve.variance * roots)
            model = self(curve.mean)
        scatter = np.sum(((curve.variance - model) * roots) ** 2) / max(len(curve) - degree - 1, 1)
        self._covariance = inverse @ inverse.T * max(scatter, 1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self._design(values) @ self._terms, self._least)

    def at(self, value: float) -> tuple[float, float]:
        """The polynomial's value, which may be negative, and its 95% half-width."""
        row = self._design(np.array([value]))[0]
        return float(row @ self._terms), _CONFIDENCE_95 * float(row @ self._covariance @ row) ** 0.5

    @property
    def slope(self) -> float:
        return float(self._terms[1] / self._span)

    @property
    def slope_doubt(self) -> float:
        return float(_CONFIDENCE_95 * np.sqrt(self._covariance[1, 1]) / self._span)

    @property
    def last_term_is_certain(self) -> bool:
        return bool(self._terms[-1] ** 2 > 16 * self._covariance[-1, -1])

    def _design(self, values: np.ndarray) -> np.ndarray:
        return np.vander((values - self._origin) / self._span, self._degree + 1, increasing=True)


def _bow(curve: Curve, anchor: np.ndarray, step: float, line: _Polynomial) -> float:
    """How far a parabola parts from the line, as a share of it; 0 if that may be chance."""
    if len(curve) < 5:
        return 0.0
    parabola = _Polynomial(curve, anchor, step, degree=2)
    if not parabola.last_term_is_certain:
        return 0.0
    upper = curve.mean[curve.mean >= curve.mean.min() + 0.1 * np.ptp(curve.mean)]
    return float(np.abs(parabola(upper) / line(upper) - 1).max())


def _below_saturation(curve: Curve) -> np.ndarray:
    """Leave out the brightest points where they collapse, as when the wells fill before the ADC."""
    near_top = curve.mean > curve.mean.max() - 0.25 * np.ptp(curve.mean)
    sure_variance = curve.variance * (1 - 3 * np.sqrt(2 / curve.freedom))
    peak = np.argmax(np.where(near_top, sure_variance, -np.inf))
    beyond = curve.mean > curve.mean[peak]
    collapsed = np.any(curve.variance[beyond] < 0.8 * sure_variance[peak])
    return ~beyond if collapsed else np.ones(len(curve), bool)


def _check_range(curve: Curve, black_level: float | None) -> None:
    if not len(curve) or not curve.deviation.max():
        raise InputError(
            "too little range: next to no pixel is both unclipped and noisy. Set the exposure so "
            "that the scene runs from black to just under white, and record again."
        )
    low, high = curve.mean.min(), curve.mean.max()
    narrow = low - (black_level or 0) > 0.6 * (high - (black_level or 0))
    flat = curve.variance.max() < 1.6 * curve.variance.min()
    # With few photons, even a scene from black to white spans only a few deviations.
    if high - low <= (4 if flat else 1) * np.median(curve.deviation) or (narrow and flat):
        raise _little_range(curve, "")


def _check_line(curve: Curve, line: _Polynomial, straight: bool, flawless: bool) -> bool:
    """Refuse a line that is wrong or loosely known. Return whether the noise grows at all."""
    ends = line(np.array([curve.mean.min(), curve.mean.max()]))
    rise, doubt = np.array([line.slope, line.slope_doubt]) * np.ptp(curve.mean) / ends[0]
    rising = line.slope > 0 and ends[1] >= _LEAST_RISE * ends[0]
    well_known = flawless and len(curve) >= LEAST_POINTS and doubt < _MOST_RISE_DOUBT
    if well_known and not rising and rise > -1.5 * doubt:
        return bool(rise > 1.5 * doubt)
    wide = np.ptp(curve.mean) > 15 * np.median(curve.deviation)
    if wide and not (rising and straight):
        how = "is grossly bent" if rising else "does not grow with the signal"
        raise _not_linear(how)
    if not rising or line.slope_doubt > _MOST_KAPPA_DOUBT * line.slope:
        raise _little_range(curve, ", and the noise hardly grows over them")
    return True


def _gamma_evidence(
    curve: Curve, errors: np.ndarray, black_level: float | None, step: float
) -> float:
    # Within its noise of black, a signal meets more than one slope of the gamma curve.
    clear = curve.mean - 4 * curve.deviation > (black_level or 0.0)
    if np.count_nonzero(clear) < LEAST_POINTS:
        return -np.inf
    analogue = replace(curve, variance=curve.variance - step**2 / 12)
    return gamma_evidence(analogue[clear], errors[clear], black_level)


def _check_read_noise(noise: ChannelNoise, step: float) -> None:
    """Refuse a line that gamma explains as well, if a sensor would seldom have its read noise."""
    assert noise.linear_range and noise.tau2_interval
    low, high = np.subtract(noise.linear_range, noise.black_level or 0.0)
    foot = max(noise.tau2_interval[0] - step**2 / 12, 0)
    # A sensor bends as its wells fill, by when its read noise is a small share of the variance.
    unlikely = (noise.bend or 0) < -NOTABLE_BEND and foot > _BENT_FOOT * noise.kappa * high
    # Only frames of whole counts can be a camera's own.
    if step and noise.kappa:
        unlikely |= foot > (_MOST_LIKELY_READ_NOISE_E * noise.kappa) ** 2
    elif step:
        # A gamma of 2 levels the variance, except near black.
        unlikely |= low > _NEAR_BLACK_DEVIATIONS * noise.tau2**0.5
    if unlikely:
        raise InputError(
            "the variance grows so slowly that it stands either for gamma or for a very great "
            "read noise. Turn gamma off in the camera. If it is off, add something black to the "
            "scene, or dark frames that are not cut off at 0."
        )


def _not_linear(how: str) -> InputError:
    return InputError(
        f"the variance {how}, so the response is not linear. That is the mark of gamma, a "
        "tone curve or compression. Turn them off in the camera and record raw frames."
    )


def _little_range(curve: Curve, detail: str) -> InputError:
    return InputError(
        f"too little range: the levels run only from {curve.mean.min():.4g} to "
        f"{curve.mean.max():.4g}{detail}. Record a still scene with both dark and bright parts, "
        "or add dark frames."
    )
