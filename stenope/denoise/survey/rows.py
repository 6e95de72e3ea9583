"""Detect row noise: an offset that readout adds to each whole row, anew in every frame."""

from collections.abc import Sequence

import numpy as np

from stenope.denoise.survey.distances import nearest_views
from stenope.imaging.robust import robust_spread

_LEAST_ROWS, _LEAST_STRIPS = 24, 4
_LEAST_SCORE = 4.0  # Standard errors, for one view.
_LEAST_SHARE = 0.05  # Of a pixel's own noise; less does no harm.


def row_deviations(
    strips: Sequence[np.ndarray], noise: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """Return the (view,) deviation of each view's row noise, 0 where there is none to speak of.

    Args:
        strips: each view's ``ViewSummary.strips``.
        noise: (view,) deviation of a typical pixel.
        distances: (view, view).
    """
    deviations, scores = np.zeros((2, len(strips)))
    if len(strips) < 2:
        return deviations  # Stripes in the scene could not be told from it.
    halves = [_row_bends(each) for each in strips]
    for view, (left, right) in enumerate(halves):
        if len(left) >= _LEAST_ROWS:
            scores[view] = np.sign(left * right).sum() / np.sqrt(2 * len(left))
            common = robust_spread(left + right) ** 2 - robust_spread(left - right) ** 2
            deviations[view] = np.sqrt(max(common, 0) / 24)
    rig_has_it = np.median(scores) * np.sqrt(len(scores)) > _LEAST_SCORE
    suspect = (rig_has_it | (scores > _LEAST_SCORE)) & (deviations > _LEAST_SHARE * noise)
    bends = [left + right for left, right in halves]
    repeats = [
        _likeness(bends[view], bends[nearest_views(distances, view)[0]])
        for view in np.flatnonzero(suspect).tolist()
    ]
    if len(repeats) == 0 or np.median(repeats) > 1:
        return np.zeros(len(strips))
    return np.where(suspect, deviations, 0)


def _row_bends(strips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's typical second difference, in the left and the right half."""
    if strips.shape[1] < _LEAST_STRIPS:
        return np.zeros(0), np.zeros(0)
    bends = 2.0 * strips[1:-1] - strips[:-2] - strips[2:]
    left, right = (_middle_mean(half) for half in np.array_split(bends, 2, axis=1))
    return left, right


def _middle_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of each row."""
    quarter = values.shape[1] // 4
    return np.sort(values, axis=1)[:, quarter : values.shape[1] - quarter].mean(axis=1, dtype=float)


def _likeness(bends: np.ndarray, others: np.ndarray) -> float:
    """Two views' best correlation at any vertical shift, over what chance could reach."""
    if len(others) < _LEAST_ROWS:
        return 0.0
    own, other = np.sign(bends), np.sign(others)
    best = np.correlate(own, other, "full").max() / min(len(own), len(other))
    return float(best / max(0.3, 4.5 / np.sqrt(len(own))))
