"""Polynomials through a photon transfer curve, with each point weighted by its sampling error."""

import numpy as np

from stenope.calibration.noise.curve import Curve

CONFIDENCE_95 = 1.96

_MODEL_ERROR = 0.005
_OUTLIER_SHARE = 0.05


def variance_errors(curve: Curve, model: np.ndarray, dark: np.ndarray, step: float) -> np.ndarray:
    """Return the (point,) standard errors of sample variances whose true values are ``model``.

    They come from the model, since weights from the measured variances would favour low ones.

    Args:
        dark: (point,) which is the dark frames' own, and so is tau2 by definition.
        step: between two stored values; 0 if they were not rounded.
    """
    relative = np.hypot(np.sqrt(2 / curve.freedom), np.where(dark, 0, _MODEL_ERROR))
    if not step:
        return relative * model
    # Noise of under a count does not smooth the rounding, whose share then swings with the level.
    analogue = np.maximum(model / step**2 - 0.15, 0)
    swing = (4 * analogue + 1 / np.pi**2) * np.exp(-2 * np.pi**2 * analogue) * step**2
    return np.hypot(relative * model, swing)


def robust_errors(curve: Curve, model: np.ndarray, dark: np.ndarray, step: float) -> np.ndarray:
    """Return ``variance_errors``, enlarged for the points that lie off a smooth model all alone.

    Something that moved leaves such a point. A bend takes its neighbours along.
    """
    misfit = curve.variance / model - 1
    padded = np.r_[misfit[0], misfit, misfit[-2]]
    lone = misfit - np.median([padded[:-2], misfit, padded[2:]], axis=0)
    return _enlarged(variance_errors(curve, model, dark, step), lone * model, model)


def _enlarged(errors: np.ndarray, misfit: np.ndarray, model: np.ndarray) -> np.ndarray:
    return errors * np.hypot(1, misfit / np.hypot(3 * errors, _OUTLIER_SHARE * model))


class Polynomial:
    """A reweighted least-squares fit that a few wild points do not move."""

    def __init__(self, curve: Curve, dark: np.ndarray, step: float, degree: int) -> None:
        self._origin, self._span = curve.mean.min(), np.ptp(curve.mean)
        self._degree = degree
        self._least = max(curve.variance.min() / 2, curve.variance.max() * 1e-6, 1e-300)
        design, model = self._design(curve.mean), np.maximum(curve.variance, self._least)
        for _ in range(12):
            errors = variance_errors(curve, model, dark, step)
            errors = _enlarged(errors, np.where(dark, 0, curve.variance - model), model)
            inverse = np.linalg.pinv(design / errors[:, None])
            self._terms = inverse @ (curve.variance / errors)
            model = self(curve.mean)
        chi2 = np.sum(((curve.variance - model) / errors) ** 2)
        self._covariance = inverse @ inverse.T * max(chi2 / max(len(curve) - degree - 1, 1), 1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self._design(values) @ self._terms, self._least)

    def at(self, value: float) -> tuple[float, float]:
        """The polynomial's value, which may be negative, and its standard error."""
        row = self._design(np.array([value]))[0]
        return float(row @ self._terms), float(row @ self._covariance @ row) ** 0.5

    @property
    def slope(self) -> float:
        """At the darkest point."""
        return float(self._terms[1] / self._span)

    @property
    def slope_uncertainty(self) -> float:
        """Half the width of the slope's 95% interval."""
        return float(CONFIDENCE_95 * np.sqrt(self._covariance[1, 1]) / self._span)

    def _design(self, values: np.ndarray) -> np.ndarray:
        return np.vander((values - self._origin) / self._span, self._degree + 1, increasing=True)
