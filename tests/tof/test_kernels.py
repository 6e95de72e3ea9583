"""The vector kernels against the same steps in plain, double-precision NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from stenope.tof import pairs
from stenope.tof.groups import filter_groups
from tests.tof.planted import rms

SIDE, NOISE_M = 19, 0.002


def plain_groups(raw, pilot, variance):
    def patches(plane):
        return sliding_window_view(plane.astype(float), (4, 4)).reshape(-1, 16)

    y, x = np.indices((SIDE - 3, SIDE - 3)).reshape(2, -1)
    shapes = patches(pilot) - patches(pilot).mean(axis=1, keepdims=True)
    residuals, variances = patches(raw - pilot), patches(variance)
    sums, by_top = np.zeros((2, SIDE, SIDE)), np.zeros((SIDE, 4, SIDE))
    for own in np.flatnonzero((y % 3 == 0) & (x % 3 == 0)):
        if by_top[y[own], :, x[own] : x[own] + 4].min() > 32**2 / 8:
            continue
        dy, dx = y - y[own], x - x[own]
        cost = ((shapes - shapes[own]) ** 2).sum(axis=1) / variances[own].mean()
        cost += 0.24 * (dy**2 + dx**2) + 1e30 * ((abs(dy) > 7) | (dx < -8) | (dx > 7))
        group = np.argsort(cost)[:32]
        shares = 1 / variances[group].sum(axis=1)
        shares /= shares.sum()
        centred, mean = shapes[group] - shares @ shapes[group], shares @ residuals[group]
        noise = np.diag(shares @ variances[group])
        removed = np.linalg.solve((centred.T * shares) @ centred + noise, noise)
        weight = (1 / 32 + ((np.eye(16) - removed) ** 2).sum(axis=0)) ** -2
        changes = residuals[group] - mean * 0.6 * weight / 32**2
        changes -= (centred + residuals[group] - mean) @ removed
        for k, change in zip(group, changes, strict=True):
            weighted = np.reshape([weight * change, weight], (2, 4, 4))
            sums[:, y[k] : y[k] + 4, x[k] : x[k] + 4] += weighted
            by_top[y[k], :, x[k] : x[k] + 4] += weighted[1]
    return pilot + sums[0] / sums[1]


# At a huge step the costs are so large that the kernel breaks near ties by position.
@pytest.mark.parametrize(("sigmas", "most"), [(5, 0.001), (30, 0.005), (1000, 0.1)])
def test_groups_match_the_plain_filter(sigmas, most):
    rng = np.random.default_rng(0)
    row, column = np.indices((SIDE, SIDE))
    true_m = 1 + sigmas * NOISE_M * (column + 0.4 * row > 12)
    pilot, raw = (
        np.float32(true_m + share * NOISE_M * rng.standard_normal(row.shape)) for share in (0.4, 1)
    )
    noise_m = np.float32(NOISE_M * rng.uniform(0.8, 1.2, row.shape))
    measured = SimpleNamespace(range_m=raw, valid=raw > 0, noise_m=noise_m, wrap_m=0.0)
    found = filter_groups(measured, pilot, np.zeros_like(raw))[0]
    assert rms(found - plain_groups(raw, pilot, noise_m**2)) < most * NOISE_M


@pytest.mark.parametrize("wrap_m", [0.0, 5.0])
def test_haar_bands_give_a_frame_back_where_there_is_no_noise(wrap_m):
    range_m, signal = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 30, 37)).astype(np.float32)
    range_m, none = range_m % np.float32(5), np.full_like(signal, 1e-6)
    measured = SimpleNamespace(
        range_m=range_m, signal=signal, noise_m=none, signal_noise=none, wrap_m=wrap_m
    )
    found = pairs.filter_pairs(measured)
    np.testing.assert_allclose((found[0] - range_m + 2.5) % 5, 2.5, atol=1e-4)
    np.testing.assert_allclose(found[1], signal, atol=1e-4)
