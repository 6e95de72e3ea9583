"""Whether a photon transfer curve is that of a linear sensor seen through gamma.

A signal stored to the power 1/γ has the variance ``a * s**(2 - γ) + b * s**(2 - 2γ)`` at ``s``
counts above black: its shot noise and its read noise. That bends most in the dark, where a linear
sensor's curve is straight.
"""

import numpy as np

from stenope.calibration.noise.curve import Curve

LEAST_POINTS = 8

_GAMMAS = np.arange(0.4, 2.8, 0.025)
_NEARLY_LINEAR = np.abs(np.log(_GAMMAS)) < 0.11
# How far the black level may lie below the darkest point, as a share of that point's value.
_BLACK_GAPS = np.geomspace(0.02, 1, 48)
_KNEES = np.arange(0.4, 0.95, 0.1)


def gamma_evidence(curve: Curve, errors: np.ndarray, black_level: float | None) -> float:
    """Return by how much in χ² gamma fits better than any line that is at most mildly bent.

    The curve's means are above the black level, or above zero if that is unknown.
    """
    darkest = curve.mean.min()
    blacks = darkest * (1 - _BLACK_GAPS) if black_level is None else np.array([black_level])
    signal = curve.mean - blacks[:, None]
    signal /= signal.max(axis=1, keepdims=True)
    shot, read = (signal ** (2 - power * _GAMMAS[:, None, None]) for power in (1, 2))
    alone = _misfits(shot[..., None], curve, errors)[0]
    both, amounts = _misfits(np.stack([shot, read], axis=-1), curve, errors)
    by_gamma = np.where(amounts.min(axis=-1) >= 0, both, alone).min(axis=1)

    share = (curve.mean - darkest) / np.ptp(curve.mean)
    bends = [share**2, *(np.maximum(share - k, 0) ** power for k in _KNEES for power in (1, 2))]
    lines = np.stack(np.broadcast_arrays(1.0, share, bends), axis=-1)
    linear = min(_misfits(lines, curve, errors)[0].min(), by_gamma[_NEARLY_LINEAR].min())
    bent = by_gamma[~_NEARLY_LINEAR].min()
    # Real curves scatter by more than their errors, which must not count for either side.
    return float((linear - bent) / max(min(linear, bent) / (len(curve) - 4), 1))


def _misfits(terms: np.ndarray, curve: Curve, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the χ² and the amounts of least-squares fits of (..., point, term) designs."""
    design, target = terms / errors[:, None], (curve.variance / errors)[:, None]
    across = design.swapaxes(-1, -2)
    normal = across @ design
    ridge = 1e-12 * normal * np.eye(terms.shape[-1]) + 1e-30 * np.eye(terms.shape[-1])
    amounts = np.linalg.solve(normal + ridge, across @ target)
    return np.sum((design @ amounts - target) ** 2, axis=(-1, -2)), amounts[..., 0]
