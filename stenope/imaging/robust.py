"""Standard deviations that outliers do not sway."""

import numpy as np

MEDIAN_SIZE = 0.6745
"""The median absolute value of normal noise, in standard deviations."""


def robust_spread(residuals: np.ndarray) -> float:
    """Return the standard deviation of values about zero, from their median size."""
    return float(np.median(np.abs(residuals))) / MEDIAN_SIZE


def decile_spread(values: np.ndarray) -> float:
    """Return the standard deviation of values about any level, from their outer deciles.

    NaN is left out. Unlike a median size, this is above zero where most values are the same count.
    """
    low, high = np.nanquantile(values, [0.1, 0.9])
    return float(high - low) / 2.563
