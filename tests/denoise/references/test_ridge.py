"""Ridge regression against its equation, one group at a time."""

import numpy as np
import pytest

from stenope.denoise.planes import Planes
from stenope.denoise.spatial.ridge import RidgePass, regress
from tests.denoise.references.optics import smooth_field


def plain_regression(noisy, pilot, variance, side, pilot_weight):
    """Of a strip that holds just one group's 32 patches, in four rows of eight."""
    windows = [np.s_[..., y : y + side, x : x + side] for y, x in np.ndindex(4, 8)]
    x, y, d = (
        np.stack([image[w].reshape(len(image), -1) for w in windows], axis=1, dtype=float)
        for image in (pilot, noisy, variance)
    )
    centre = 0.4 * x.mean(1, keepdims=True) + 0.6 * y.mean(1, keepdims=True)
    x, y, d = x - x.mean(1, keepdims=True), y - y.mean(1, keepdims=True), d[0].sum(axis=1)
    moments = np.einsum("akp,bkp->ab", x, x) + d.mean() * np.diag([2, 0.5, 0][: len(x)])
    patches, leverages = centre.repeat(32, axis=1), []
    for axis, strength in zip(np.linalg.eigh(moments)[1].T[::-1], (0.9, 1.26, 1.26), strict=False):
        guide = np.tensordot(axis, x, 1)
        hat = guide @ guide.T @ np.linalg.inv(guide @ guide.T + np.diag(strength * d))
        patches += np.multiply.outer(axis, hat @ np.tensordot(axis, y, 1))
        leverages.append(np.diag(hat))
    sums, weights = np.zeros(noisy.shape), np.zeros(noisy.shape)
    for k, window in enumerate(windows):
        weight = (32 * leverages[0][k] + 2.5) ** -1.5
        sums[window] += weight * patches[:, k].reshape(-1, side, side)
        weights[window] += weight
    return (sums + pilot_weight * pilot) / (weights + pilot_weight)


def both(side, channels, contrast, ignored):
    rng, shape = np.random.default_rng(0), (side + 3, side + 7)
    tints = np.array([[3, 0.2, 0.1], [0.6, -1, 0.1], [-0.3, 0.1, 0.3]])[:channels]
    pilot = np.float32(contrast * np.tensordot(tints, smooth_field(rng, (3, *shape), 1.0), 1))
    variance = rng.uniform(0.3, 2, (1, *shape)).astype(np.float32)
    noisy = pilot + np.sqrt(variance) * rng.standard_normal(pilot.shape, np.float32)
    # Once the first group has left any weight, no other starts.
    settings = RidgePass(side, 99, 7, 0.9, ignored, 0.4, 0.01, enough=0.0)
    found = regress(*map(Planes.of, (noisy, pilot, variance)), settings, 0)
    return found, plain_regression(noisy, pilot, variance, side, 0.01)


@pytest.mark.parametrize("side", [4, 8])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("contrast", [0.3, 3, 100])
def test_ridge_regression_follows_its_equation(side, channels, contrast):
    np.testing.assert_allclose(*both(side, channels, contrast, 1e-4), atol=0.02)


@pytest.mark.parametrize("side", [4, 8])
def test_directions_far_under_the_noise_are_not_missed(side):
    found, expected = both(side, 3, 1, 0.3)
    assert 1e-3 < np.abs(found - expected).mean() < 0.05


def test_a_picture_far_above_its_noise_keeps_its_samples():
    rng = np.random.default_rng(0)
    clean = np.float32(2e4 + 1e4 * smooth_field(rng, (1, 40, 40), 2.0))
    planes = [Planes.of(one) for one in (clean, clean, np.ones_like(clean))]
    found = regress(*planes, RidgePass(8, 4, 7, 1.0, 0.5, 0.5, 1e-3), 0)
    assert np.abs(found - clean).max() < 2
