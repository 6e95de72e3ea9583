"""Which sensors could have given a photon transfer curve, if the response need not be straight.

A sensor that stores a signal ``x`` as ``f(x)`` has the variance ``f'(x)² (tau2 + kappa x)``. That
is linear in tau2 and kappa, so each of a few thousand candidates for ``f`` is fitted exactly. The
candidates that fit about as well as the best one bound what the frames can tell: a profile
likelihood. A line's own interval would hold only for a response known to be straight.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from stenope.calibration.noise.curve import Curve
from stenope.model.profile import Interval

_CHI2_95 = 3.84
# A bend changes the response's slope by a power of the distance from a knee: (knee, power).
_SHAPES = np.array([(0, 1), (0, 1.5), (0, 2), (0, 3), *((knee / 10, 1) for knee in range(4, 10))])
_SLOPE_CHANGES = np.arange(-0.399, 0.3, 0.002)
_GAMMAS = np.exp(np.r_[-0.9:-0.3:0.015, -0.3:0.4:0.004, 0.4:1.03:0.015])
# Where the curve cannot tell, these decide how large a bend is still thought possible.
_USUAL_SLOPE_CHANGE, _USUAL_LOG_GAMMA = 0.1, 0.4
_BEND_COST_CHI2 = 0.5
_GREAT_READ_NOISE_E = 15.0
_ROUGHNESS = 2.0
# How far an unknown black level may lie below the darkest point, as a share of that point's value.
_BLACK_GAPS = np.append(0, np.geomspace(0.02, 1, 24))


@dataclass(frozen=True, eq=False)
class Responses:
    """Candidate responses, each fitted to one curve.

    Attributes:
        gamma: (response,); 1 for those that are straight in the dark.
        chi2: (response,) misfit, and ``prior_chi2`` for how unusual such a response is.
        terms: (response, 2) tau2 and kappa, with their standard errors in ``deviations``. Where
            the black level is unknown, tau2 is the intercept at a value of 0.
    """

    gamma: np.ndarray
    chi2: np.ndarray
    prior_chi2: np.ndarray
    terms: np.ndarray
    deviations: np.ndarray
    point_count: int

    def __or__(self, other: "Responses") -> "Responses":
        names = [field.name for field in fields(self) if field.name != "point_count"]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names
        }
        return replace(self, **joined)

    @property
    def scatter(self) -> float:
        """The best fit's χ² for each degree of freedom, or 1: real points scatter more."""
        return max(float(self.chi2.min()) / max(self.point_count - 3, 1), 1.0)

    @property
    def excess(self) -> np.ndarray:
        """(response,) how much less likely each is than the best, in χ²."""
        total = self.chi2 / self.scatter + self.prior_chi2
        return total - total.min()

    def intervals(self) -> tuple[Interval, Interval]:
        """The 95% intervals of tau2 and of kappa."""
        room = _CHI2_95 - self.excess
        terms = self.terms[room > 0]
        reach = self.deviations[room > 0] * np.sqrt(self.scatter * room[room > 0, None])
        low, high = (terms - reach).min(axis=0).tolist(), (terms + reach).max(axis=0).tolist()
        return (low[0], high[0]), (low[1], high[1])

    def gamma_interval(self) -> Interval:
        """The least and the greatest gamma that the curve allows."""
        allowed = self.gamma[self.excess < _CHI2_95]
        return float(allowed.min()), float(allowed.max())


def fit_bends(
    curve: Curve, errors: np.ndarray, black_level: float | None, rounding: float
) -> Responses:
    """Fit the straight response, which comes first, and those that bend away from it.

    Args:
        errors: (point,) standard errors of the variances.
        rounding: the variance that is added after the response, by storing whole counts.
    """
    signal = curve.mean - (black_level or 0.0)
    knee, power = np.repeat(_SHAPES, len(_SLOPE_CHANGES), axis=0).T[..., None]
    change = np.tile(_SLOPE_CHANGES, len(_SHAPES))[:, None]
    beyond = np.maximum(signal - knee * np.abs(signal).max(), 0)
    turn = change * (beyond / (1 - knee) / np.abs(signal).max()) ** power
    slope = np.vstack([np.ones(len(curve)), 1 + turn])
    # The integral of 1/slope, by the first terms of its series.
    series = 1 / (power + 1) - turn * (1 / (2 * power + 1) - turn / (3 * power + 1))
    light = np.vstack([signal, signal - beyond * turn * series])
    chi2, terms, covariance = _fitted(slope, light, curve.variance - rounding, errors)
    prior_chi2 = np.append(0, _BEND_COST_CHI2 + (change / _USUAL_SLOPE_CHANGE) ** 2)
    deviations = np.sqrt(covariance[:, [0, 1], [0, 1]])
    terms[:, 0] += rounding
    return Responses(np.ones(len(chi2)), chi2, prior_chi2, terms, deviations, len(curve))


def fit_gammas(
    curve: Curve,
    errors: np.ndarray,
    black_level: float | None,
    rounding: float,
    white_level: float | None,
) -> Responses:
    """Fit the responses that store the signal to a power of 1/γ, and leave white where it is."""
    darkest = curve.mean.min()
    blacks = darkest - abs(darkest) * _BLACK_GAPS if black_level is None else [black_level]
    gamma, black = (one.reshape(-1, 1) for one in np.meshgrid(_GAMMAS, blacks))
    white = white_level or 2 ** np.ceil(np.log2(np.abs(curve.mean).max()))
    signal, span = curve.mean - black, max(white, curve.mean.max()) - black
    # Within its noise of black a signal meets many slopes of the curve, so there the model is
    # only roughly right, and the points get less say the further gamma is from 1.
    blurred = np.hypot(signal, curve.deviation + 1e-9 * span)
    rough = _ROUGHNESS * np.log(gamma) * curve.variance * (curve.deviation / blurred) ** 2
    gain = (blurred / span) ** (1 - gamma)
    wider = np.hypot(errors, rough)
    chi2, terms, covariance = _fitted(gain / gamma, signal / gain, curve.variance - rounding, wider)
    prior_chi2 = _BEND_COST_CHI2 + 2 * np.log(wider / errors).sum(axis=1)
    prior_chi2 += (np.log(gamma[:, 0]) / _USUAL_LOG_GAMMA) ** 2
    # Read noise alone, under a gamma of 0.5, would pass for any linear sensor's shot noise.
    read_noise_e = np.sqrt(np.abs(terms[:, 0])) / np.maximum(np.abs(terms[:, 1]), 1e-100)
    prior_chi2 += (3 * np.log(np.maximum(read_noise_e / _GREAT_READ_NOISE_E, 1))) ** 2
    # No sensor has a negative read noise or gain.
    chi2 += np.max(np.minimum(terms, 0) ** 2 / covariance[:, [0, 1], [0, 1]], axis=1)
    stated = np.tile(np.eye(2), (len(chi2), 1, 1))
    stated[:, 0, 1] = (black_level or 0.0) - black[:, 0]
    terms = np.einsum("rij,rj->ri", stated, terms) + np.array([rounding, 0])
    deviations = np.sqrt(np.abs(np.einsum("rij,rjk,rik->ri", stated, covariance, stated)))
    return Responses(gamma[:, 0], chi2, prior_chi2, terms, deviations, len(curve))


def _fitted(
    slope: np.ndarray, light: np.ndarray, variance: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return χ², (tau2, kappa) and their covariance, for (response, point) ``f'`` and ``x``."""
    gain = slope**2 / errors
    across = np.stack([gain, gain * light], axis=1)
    normal = across @ across.swapaxes(1, 2)
    covariance = np.linalg.inv(normal * (1 + 1e-12 * np.eye(2)) + 1e-100 * np.eye(2))
    target = variance / errors
    terms = (covariance @ (across @ target[..., None]))[..., 0]
    chi2 = np.sum((np.einsum("ri,rip->rp", terms, across) - target) ** 2, axis=1)
    return chi2, terms, covariance
