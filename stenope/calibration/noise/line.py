"""The straight line through a photon transfer curve, and the curves that have none."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stenope.calibration.noise.curve import Curve, level_bins
from stenope.calibration.noise.regression import Polynomial, robust_errors, variance_errors
from stenope.calibration.noise.responses import Responses, fit_bends, fit_gammas
from stenope.calibration.noise.series import Levels
from stenope.model.errors import InputError
from stenope.model.profile import ChannelNoise, Interval

_LEAST_FREEDOM = 200
_LEAST_POINTS = 8
_TAIL_SHARE = 0.03
_LEAST_RISE = 1.15
_MOST_RISE_UNCERTAINTY = 0.06
_MOST_KAPPA_UNCERTAINTY = 0.2
_STANDARD_SHARE = 0.7  # EMVA 1288 fits from the dark to this share of saturation.
_NEARLY_SATURATED = 0.85
# How far the variance may lie off the line, beyond chance and as a share of it.
_FLAWLESS_MISFIT, _MILD_MISFIT, _GROSS_MISFIT = 0.03, 0.15, 0.35
_NOTABLE_BEND = 0.05
_CERTAIN_CHI2 = 16.0
_NEGLIGIBLE_GAMMA, _MILD_GAMMA = 1.12, 1.23  # Either way from 1.


@dataclass(frozen=True, eq=False)
class LineFit:
    """One channel's noise, with the points that it was fitted to.

    Attributes:
        fitted: (point,) whether each lies in the part that the line was fitted to.
        error: (point,) standard error of each variance.
        bent: whether the curve surely lies off the line, and by enough to matter.
        gamma_interval: the gammas that fit the curve as well as a straight response does.
        stated_black_level: set where the curve rules it out, so that ``noise`` has another.
    """

    noise: ChannelNoise
    curve: Curve
    fitted: np.ndarray
    error: np.ndarray
    bent: bool
    gamma_interval: Interval
    stated_black_level: float | None


@dataclass(frozen=True, eq=False)
class _Points:
    """The unsaturated points, with (point,) masks and errors as ``Polynomial`` has them."""

    curve: Curve
    dark: np.ndarray
    errors: np.ndarray
    relative_errors: np.ndarray
    black_level: float | None
    levels: Levels

    @property
    def signal(self) -> np.ndarray:
        return self.curve.mean - (self.black_level or 0.0)


def fit_line(
    channel: str,
    lit: Curve,
    dark: Curve,
    black_level: float | None,
    levels: Levels,
    *,
    has_darks: bool = False,
) -> LineFit:
    """Fit one channel's curve.

    With dark frames the line is EMVA 1288's. Without them it is the one that is most nearly right
    over the measured levels. The intervals are for the sensor's own tau2 and kappa in the dark,
    which a bend may set well apart from either line's.

    Args:
        lit: the points of every lit series.
        dark: one point, or none where there were no dark frames or they were clipped.
        has_darks: whether there were dark frames, even clipped ones.
    """
    curve = Curve.joined([dark, _binned(lit, dark, levels)])
    _check_range(curve, black_level)
    is_dark, unsaturated = np.arange(len(curve)) < len(dark), _below_saturation(curve)
    own, own_dark = curve[unsaturated], is_dark[unsaturated]
    smooth = Polynomial(own, own_dark, levels.step, degree=2 if len(own) > 4 else 1)(own.mean)
    errors = robust_errors(own, smooth, own_dark, levels.step)
    points = _Points(own, own_dark, errors, errors / smooth, black_level, levels)
    given = own, errors, black_level, levels.step**2 / 12
    bends = fit_bends(*given)
    responses = bends | fit_gammas(*given, levels.white)

    line = Polynomial(own, own_dark, levels.step, degree=1)
    grows = _check_growth(own, line, _misfit(points, line(own.mean)).max())
    black, stated_black = black_level or 0.0, None
    if not grows:
        chosen = np.ones(len(own), bool)
        tau2, kappa = float(np.average(own.variance, weights=errors**-2)), 0.0
    elif has_darks or len(dark):
        chosen = _standard_range(points, levels.white if unsaturated.all() else None)
        tau2 = max(bends.terms[bends.excess.argmin(), 0], _least_tau2(line.slope, levels.step))
        kappa = _standard_slope(points, chosen, tau2)
    else:
        chosen, tau2, kappa, black = _extrapolated(points, line, responses)
        stated_black = None if black == (black_level or 0.0) else black_level

    model = np.maximum(tau2 + kappa * (curve.mean - black), curve.variance.max() * 1e-6)
    misfit = _misfit(points, model[unsaturated])
    _check_linear(misfit, chosen, responses)
    fitted = np.zeros(len(curve), bool)
    fitted[unsaturated] = chosen
    top = unsaturated & (curve.mean >= own.mean.max() - 0.1 * np.ptp(own.mean))
    bend = float(np.average(curve.variance[top] / model[top], weights=curve.freedom[top])) - 1
    notable = max(abs(bend), _lasting(misfit).max()) > _NOTABLE_BEND
    noise = ChannelNoise(
        channel,
        float(tau2),
        kappa,
        None if black_level is None else black,
        *_intervals(points, tau2, kappa, bends, responses),
        (float(own.mean.min()), float(own.mean[chosen].max())),
        bend if len(curve) > 2 else None,
    )
    return LineFit(
        noise,
        curve,
        fitted,
        variance_errors(curve, model, is_dark, levels.step),
        bool(notable and bends.excess[0] > _CERTAIN_CHI2),
        responses.gamma_interval(),
        stated_black,
    )


def _binned(lit: Curve, dark: Curve, levels: Levels) -> Curve:
    if levels.white is not None:
        lit = lit[lit.mean + 3 * lit.deviation < levels.white]
    if len(dark):
        lit = lit[lit.mean > dark.mean[0] + dark.deviation[0] / 2]
    if len(lit):
        lit = lit.pooled(level_bins(lit.mean))
    return _without_tails(lit[lit.freedom >= _LEAST_FREEDOM], (-1,) if len(dark) else (1, -1))


def _without_tails(curve: Curve, ways: tuple[int, ...]) -> Curve:
    """Leave out the few pixels at each end that only noise or a fixed offset put there.

    They have the variance of the levels that they came from, and would flatten the curve's ends.
    ``ways`` has 1 for the dark end and -1 for the bright one.
    """
    kept = np.ones(len(curve), bool)
    for way in ways if len(curve) else ():
        mean, freedom, deviation = curve.mean[::way], curve.freedom[::way], curve.deviation[::way]
        few = np.cumsum(freedom)[:-1] < _TAIL_SHARE * freedom.sum()
        kept[::way][:-1] &= ~(few & (np.abs(mean[1:] - mean[0]) < 2 * deviation[0]))
    return curve[kept]


def _below_saturation(curve: Curve) -> np.ndarray:
    """Leave out the brightest points where they collapse, as when the wells fill before the ADC."""
    near_top = curve.mean > curve.mean.max() - 0.25 * np.ptp(curve.mean)
    sure_variance = curve.variance * (1 - 3 * np.sqrt(2 / curve.freedom))
    peak = np.argmax(np.where(near_top, sure_variance, -np.inf))
    beyond = curve.mean > curve.mean[peak]
    collapsed = np.any(curve.variance[beyond] < 0.8 * sure_variance[peak])
    return ~beyond if collapsed else np.ones(len(curve), bool)


def _standard_range(points: _Points, white_level: float | None) -> np.ndarray:
    """The points up to 70% of saturation, which is the curve's top unless white is far above it.

    A scene may have little below that, so the darker half of the lit points is always taken.
    """
    signal, white = points.signal, (white_level or 0) - (points.black_level or 0)
    saturation = white if signal.max() < _NEARLY_SATURATED * white else signal.max()
    return signal <= max(_STANDARD_SHARE * saturation, np.median(signal[~points.dark]))


def _standard_slope(points: _Points, chosen: np.ndarray, tau2: float) -> float:
    """The least-squares slope through the dark point, in which no level outweighs the others."""
    squares = points.relative_errors**2
    weights = chosen / np.maximum(squares, np.median(squares) / 2)
    return _slope_through(points.signal, points.curve.variance - tau2, weights)


def _slope_through(signal: np.ndarray, variance: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sum(weights * signal * variance) / np.sum(weights * signal**2))


def _extrapolated(
    points: _Points, line: Polynomial, responses: Responses
) -> tuple[np.ndarray, float, float, float]:
    """Return the fitted points, tau2, kappa and the black level, for want of dark frames."""
    curve, black = points.curve, points.black_level or 0.0
    chosen = np.ones(len(curve), bool)
    lower = curve.mean <= curve.mean.min() + _STANDARD_SHARE * np.ptp(curve.mean)
    if lower.sum() >= _LEAST_POINTS and responses.gamma[responses.excess.argmin()] == 1:
        below = Polynomial(curve[lower], points.dark[lower], points.levels.step, degree=1)
        # A shoulder is left out. A bend all along is shared between the curve's two ends.
        worst = _misfit(points, line(curve.mean)).max()
        if _misfit(points, below(curve.mean))[lower].max() < worst - 0.01:
            chosen, line = lower, below
    tau2, error = line.at(black)
    if points.black_level is None:
        return chosen, tau2, line.slope, black
    # The mean of what the fit allows among possible values. The least one would make the denoiser
    # trust the shadows far too much.
    least = _least_tau2(line.slope, points.levels.step)
    below_least = (least - tau2) / error
    likely = tau2 + error * np.sqrt(2 / np.pi) / special.erfcx(below_least / np.sqrt(2))
    weights = chosen / (points.errors**2 + (likely - tau2) ** 2)
    kappa = _slope_through(points.signal, curve.variance - likely, weights)
    if below_least > 3 and _misfit(points, likely + kappa * points.signal)[chosen].max() > 0:
        raised = min(line.slope**2, line(curve.mean).min())
        return chosen, raised, line.slope, black + (raised - tau2) / line.slope
    return chosen, likely, kappa, black


def _least_tau2(kappa: float, step: float) -> float:
    return max(step**2 / 12, 0.01 * kappa**2)


def _intervals(
    points: _Points, tau2: float, kappa: float, bends: Responses, responses: Responses
) -> tuple[Interval, Interval]:
    """The 95% intervals of tau2 and kappa, widened to hold the line's own values."""
    curve, by_bends, by_any = points.curve, bends.intervals(), responses.intervals()
    # Frames that reach black show the variance there, whatever the response does above it.
    reaches_black = points.black_level is not None and (points.signal < 2 * curve.deviation).any()
    tau2s = tau2, *by_bends[0], *(() if reaches_black else by_any[0])
    kappas = kappa, *by_bends[1], *by_any[1]
    # Pixels' fixed offsets, seldom over half the read noise, blur the levels and flatten the line.
    middle = np.average(points.signal, weights=curve.freedom)
    spread = np.average((points.signal - middle) ** 2, weights=curve.freedom)
    steeper = 0.0 if points.dark.any() else kappa * curve.variance.min() / 4 / spread
    least_tau2 = min(tau2s) - steeper * abs(middle)
    return (
        (
            float(least_tau2 if points.black_level is None else max(least_tau2, 0)),
            float(max(tau2s)),
        ),
        (float(max(min(kappas), 0)), float(max(kappas) + steeper)),
    )


def _misfit(points: _Points, model: np.ndarray) -> np.ndarray:
    """(point,) how far each variance lies off a model beyond chance, as a share of the model."""
    model = np.maximum(model, points.curve.variance.max() * 1e-6)
    errors = variance_errors(points.curve, model, points.dark, points.levels.step)
    # The least tau2 is no measurement, and frames of whole photons have none at all.
    slack = 3 * errors + 2 * _least_tau2(np.ptp(model) / np.ptp(points.curve.mean), 0)
    return np.maximum(np.abs(points.curve.variance - model) - slack, 0) / model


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


def _check_growth(curve: Curve, line: Polynomial, misfit: float) -> bool:
    """Refuse a slope that is negative or loosely known. Return whether the noise grows at all."""
    ends = line(np.array([curve.mean.min(), curve.mean.max()]))
    rise, error = np.array([line.slope, line.slope_uncertainty]) * np.ptp(curve.mean) / ends[0]
    rising = line.slope > 0 and ends[1] >= _LEAST_RISE * ends[0]
    flawless = misfit <= _FLAWLESS_MISFIT and len(curve) >= _LEAST_POINTS
    if flawless and error < _MOST_RISE_UNCERTAINTY and not rising and rise > -1.5 * error:
        return bool(rise > 1.5 * error)
    if np.ptp(curve.mean) > 15 * np.median(curve.deviation) and not rising:
        raise _not_linear("does not grow with the signal")
    if misfit > _GROSS_MISFIT and line.slope_uncertainty > _MOST_KAPPA_UNCERTAINTY * line.slope:
        raise _not_linear("is grossly bent")
    if not rising or line.slope_uncertainty > _MOST_KAPPA_UNCERTAINTY * line.slope:
        raise _little_range(curve, ", and the noise hardly grows over them")
    return True


def _lasting(misfit: np.ndarray) -> np.ndarray:
    """Misfits without lone wild points, which something that moved leaves above the darkest two."""
    if len(misfit) < _LEAST_POINTS:
        return misfit
    return np.append(misfit[:2], np.minimum(misfit[2:], misfit[1:-1]))


def _check_linear(misfit: np.ndarray, fitted: np.ndarray, responses: Responses) -> None:
    """Refuse a line that is grossly wrong, and a gamma that is certain and more than mild."""
    strength, excess = np.maximum(responses.gamma, 1 / responses.gamma), responses.excess
    mild = _lasting(misfit)[fitted].max() <= _MILD_MISFIT
    mild &= strength[excess.argmin()] < _MILD_GAMMA
    certain = excess[strength < _NEGLIGIBLE_GAMMA].min() > _CERTAIN_CHI2
    if certain and len(misfit) >= _LEAST_POINTS and not mild:
        raise _not_linear("follows a power of the signal")
    if _lasting(misfit).max() > _GROSS_MISFIT:
        raise _not_linear("is grossly bent")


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
