"""The stack filter against the same method written one stack at a time."""

import numpy as np
import pytest
from scipy.fft import dctn

from stenope.denoise.fusion.shrinkage import THRESHOLD, WIENER
from tests.denoise.references.kernels import StackFilter
from tests.denoise.references.optics import lanczos, make_rig, projected, rounded, smooth_field

OFFSETS = np.stack(np.meshgrid(*[np.arange(8) - 3.5] * 2))
"""(x or y, row, column) of a patch's pixels from its centre."""


def counterparts(geometry, size_px, view, x, y, disparity):
    """Yield each view that sees a patch, with the patch's centre and 2×2 axes there."""
    probes = np.array([[x, y, disparity]] * 3) + np.eye(3, k=-1)
    for other in range(len(geometry.lenses)):
        landed = np.array(projected(geometry, other, view, *probes.T))
        centre, axes = landed[:, 0], landed[:, 1:] - landed[:, :1]
        if other == view:
            yield other, probes[0, :2], np.eye(2)
        elif (centre >= 1.5).all() and (centre <= np.subtract(size_px, 2.5)).all():
            yield other, centre, axes if abs(axes - np.eye(2)).max() >= 0.15 else np.eye(2)


def coefficients_of(picture, centre, axes):
    at = centre[:, None, None] + np.tensordot(axes, OFFSETS, 1)
    if (axes == np.eye(2)).all():  # Only 10×10 pixels are read, and the outermost repeated.
        picture, at = np.pad(picture, [(0, 0), (16, 16), (16, 16)], "symmetric"), at + 16
        for axis, first in zip((2, 1), np.floor(centre + 13).astype(int), strict=True):
            picture = picture.take(np.arange(picture.shape[axis]).clip(first - 1, first + 8), axis)
    return dctn(lanczos(picture, *rounded(at, 16)), axes=(1, 2), norm="ortho").reshape(-1, 64)


def painted(coefficients, centre, axes, shape):
    """A patch's cosines at every pixel of a view, and its window there."""
    pixels = np.indices(shape)[::-1] - centre[:, None, None]
    at = np.tensordot(np.linalg.inv(axes), pixels, 1)
    inside, at = (abs(at) <= 4).all(axis=0), rounded(at, 16)
    cosines = np.cos(np.pi * (at[..., None] + 4) * np.arange(8) / 8) * np.sqrt([1, *[2] * 7])
    values = np.einsum("cij,yxi,yxj->cyx", coefficients.reshape(-1, 8, 8), *cosines[::-1]) / 8
    return values, inside * np.exp(-0.3 * np.square(at / 3.5).sum(axis=0))


def colour_axes(mean, knee, prior):
    """The principal axes of (channel, 64) coefficients, of which strong ones count less."""
    detail = mean[:, 1:]
    moments = (detail * knee / (np.square(detail).sum(axis=0) + knee)) @ detail.T
    return np.linalg.eigh(moments + prior * np.diag([1, 0.25, 0][: len(mean)]))[1].T


def shrunk(noisy, guide, precision, basis, power, rule):
    """Filter (patch, channel, 64) coefficients; also return the noise that each patch keeps."""

    def gain(signal, noise):
        return signal**2 / (signal**2 + noise) if rule.wiener else 1.0 * (signal**2 > noise)

    pooled, roots = precision.sum(), np.sqrt(precision)
    mean_guide = np.average(guide, axis=0, weights=precision)
    axes = colour_axes(mean_guide, rule.colour_knee / pooled, rule.colour_prior / pooled)
    noisy, guide, mean_guide, power = axes @ noisy, axes @ guide, axes @ mean_guide, axes**2 @ power
    mean = np.average(noisy, axis=0, weights=precision)
    gains = gain(mean_guide, power * rule.mean_energy / pooled)
    gains[:, 0] = 1
    result = np.tile(gains * mean, (len(noisy), 1, 1))
    kept = np.full(len(noisy), np.sum(gains**2) / pooled)
    for function in basis:
        # One way for the views to differ, applied to their whitened differences from the mean.
        variance = function @ function - (function @ roots) ** 2 / pooled
        if variance < 1e-4:
            continue
        noise = power * rule.difference_energy * variance
        signal = np.tensordot(function * roots, guide - mean_guide, 1)
        gains = gain(signal, noise) * (signal**2 > rule.least_power * noise).any(axis=1)[:, None]
        shares = function / np.maximum(roots, 0.3)
        result += shares[:, None, None] * gains * np.tensordot(function * roots, noisy - mean, 1)
        kept += shares**2 * np.sum(gains**2) * variance
    return axes.T @ result, kept


def plain_filter(job, pilots):
    noisy, shape = job.noisy, job.noisy.shape[2:]
    guides, rule = (noisy, THRESHOLD) if pilots is None else (pilots, WIENER)
    sums, weights = np.zeros(noisy.shape), np.zeros((len(noisy), 1, *shape))
    for view, *stack in job.stacks:
        places = list(counterparts(job.geometry, shape[::-1], int(view), *stack))
        views = [other for other, _, _ in places]
        own, guide = (
            np.array([coefficients_of(pictures[other], *where) for other, *where in places])
            for pictures in (noisy, guides)
        )
        basis = job.bases[int(view)][views].T
        filtered = shrunk(own, guide, job.precisions[views], basis, job.power, rule)
        for (other, *where), coefficients, kept in zip(places, *filtered, strict=True):
            values, window = painted(coefficients, *where, shape)
            sums[other] += values * window / kept**1.5
            weights[other] += window / kept**1.5
    # No block of 4×4 pixels may leave its samples by more than three times their variance.
    change = sums / weights - noisy
    blocks = np.square(change).reshape(*noisy.shape[:2], shape[0] // 4, 4, shape[1] // 4, 4)
    energy = blocks.mean(axis=(1, 3, 5)) * job.precisions[:, None, None]
    return noisy + change * np.kron(3 / np.maximum(energy, 3), np.ones((4, 4)))[:, None]


def errors_of(rig, channels, rule, disparities):
    """How far the kernel is from the reference, where a typical view's noise is 1."""
    rng, geometry = np.random.default_rng(0), make_rig(rig, (28, 24))
    views = len(geometry.lenses)
    precisions = np.array([1, 0.05, 3, 0.7])[:views]
    # A scene of nearly one colour, and something that each view alone sees.
    scene = np.multiply.outer([3, 1.5, -0.9][:channels], smooth_field(rng, (24, 28), 1.2))
    clean = np.float32(scene + 0.7 * smooth_field(rng, (views, channels, 24, 28), 1.5))
    noisy = clean + rng.standard_normal(clean.shape) / np.sqrt(precisions)[:, None, None, None]
    noisy[0, :, 8:12, 8:16] += 6 * rng.standard_normal((channels, 4, 8))  # more than noise explains
    power = rng.uniform(0.5, 1.5, (channels, 64))
    cells = np.tile(np.linspace(*disparities, 14, dtype=np.float32), (views, 12, 1))
    job = StackFilter(np.float32(noisy), precisions, power, cells, geometry)
    pilots = clean if rule == "wiener" else None
    return abs(job.run(pilots) - plain_filter(job, pilots))


@pytest.mark.parametrize("rule", ["threshold", "wiener"])
def test_grey_patches_at_whole_pixels_agree_to_rounding(rule):
    assert errors_of("grid", 1, rule, (1, 1)).max() < 1e-3


# In a grid patches are shifted, and between turned cameras they are warped. The kernel only
# approximates the colour axes, which tips a few coefficients over the threshold.
@pytest.mark.parametrize("rig", ["grid", "turned"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("rule", "mean_error"), [("threshold", 0.03), ("wiener", 0.006)])
def test_patches_between_pixels_agree_to_a_small_part_of_the_noise(rig, channels, rule, mean_error):
    errors = errors_of(rig, channels, rule, (0.83, 1.21))
    assert errors.mean() < mean_error
    assert errors.max() < 40 * mean_error
