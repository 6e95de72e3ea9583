"""All views in one array, so that a patch anywhere is a single index."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stenope.model.errors import InputError
from stenope.model.noise import NoiseModel
from stenope.model.views import View, ViewSet

MARGIN_PX = 16
"""Zeros round every view, so that a vector may reach past its edge."""

LEAST_VARIANCE = 1e-14
"""Of samples that are at most 1: float32 resolves no less."""


@dataclass(frozen=True, eq=False)
class PaddedViews:
    """Views less their black levels, in units that put the largest sample just under 1.

    A sample's variance is ``(tau2 + kappa * value) / (precision * weight)``.

    Attributes:
        samples: (channel, view, row, column) float32, each view at ``MARGIN_PX`` from the top left.
        weights: (view, row, column) float32; 0 for missing samples and outside a view.
        sizes: (view, 2) rows and columns.
        precision: (view,) float32, 1 for the least noisy.
        tau2, kappa: (channel,) float32.
        unit: the counts that a sample of 1 stands for.
        weighted: whether any weight inside a view is not 1.
    """

    samples: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    precision: np.ndarray
    tau2: np.ndarray
    kappa: np.ndarray
    unit: float
    weighted: bool

    def frame(self, view: int) -> tuple[int, slice, slice]:
        """The index of a view's own pixels in a (view, row, column) array."""
        rows, columns = self.sizes[view]
        return view, slice(MARGIN_PX, MARGIN_PX + rows), slice(MARGIN_PX, MARGIN_PX + columns)

    def patch_rows(self, patch_px: int) -> np.ndarray:
        """(channel * patch_px,) steps in the flat samples from a patch's corner to its rows."""
        channels = np.arange(len(self.samples))[:, None] * self.weights.size
        return (channels + np.arange(patch_px) * self.weights.shape[2]).ravel()

    def halved(self) -> "PaddedViews":
        """The stack averaged over squares of 2×2 pixels."""

        def halve(array: np.ndarray) -> np.ndarray:
            inner = array[..., MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
            rows, columns = (side // 2 * 2 for side in inner.shape[-2:])
            total = sum(inner[..., y:rows:2, x:columns:2] for y in (0, 1) for x in (0, 1))
            return np.pad(total / 4, [(0, 0)] * (array.ndim - 2) + [(MARGIN_PX, MARGIN_PX)] * 2)

        samples, weights = halve(self.samples), halve(self.weights)
        return replace(self, samples=samples, weights=weights, sizes=(self.sizes + 1) // 2)


def stack_views(views: ViewSet, patch_px: int, fixed_variance: float | None = None) -> PaddedViews:
    """PaddedViews views whose noise is known. One smaller than a patch is filled up as missing."""
    noises = [noise_of(view) for view in views]
    sizes = np.maximum([view.image.shape[:2] for view in views], patch_px).astype(np.int64)
    channels = views[0].image.shape[2]
    weights = np.zeros((len(views), *(sizes.max(axis=0) + 2 * MARGIN_PX)), np.float32)
    samples = np.zeros((channels, *weights.shape), np.float32)
    for index, (view, noise) in enumerate(zip(views, noises, strict=True)):
        rows, columns = (slice(MARGIN_PX, MARGIN_PX + side) for side in view.image.shape[:2])
        signal, weights[index, rows, columns] = _signal_and_weights(view, noise)
        samples[:, index, rows, columns] = signal.transpose(2, 0, 1)
    peak = max(float(samples.max()), -float(samples.min()))
    # A power of two changes no digit, and keeps squares of tiny values from vanishing.
    unit = 2.0 ** min(max(math.frexp(peak)[1], -126), 127)
    samples /= np.float32(unit)
    if fixed_variance is not None:
        noises = [NoiseModel(fixed_variance)] * len(views)
    level = max(float(samples.sum(dtype=np.float64)), 0) / (channels * sizes.prod(axis=1).sum())
    precision, tau2, kappa = _shared_noise(noises, channels, unit, level)
    weighted = bool(np.count_nonzero(weights == 1) < sizes.prod(axis=1).sum())
    return PaddedViews(samples, weights, sizes, precision, tau2, kappa, unit, weighted)


def noise_of(view: View) -> NoiseModel:
    """The view's noise model, which these methods cannot do without."""
    if view.noise is None:
        raise InputError(f"View {view.name} has no noise model. Measure or state its noise first.")
    return view.noise


def _signal_and_weights(view: View, noise: NoiseModel) -> tuple[np.ndarray, np.ndarray]:
    signal = view.image.astype(np.float32) - np.asarray(noise.black_level, np.float32)
    weights = np.ones(signal.shape[:2], np.float32)
    if view.weights is not None:
        weights *= view.weights
    if not np.isfinite(signal).all():
        weights *= np.isfinite(signal).all(axis=2)
    return _filled(signal, weights > 0), weights


def _filled(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill holes from ever coarser means, so that what they held misleads no comparison."""
    if known.all():
        return image
    if not known.any():
        return np.zeros_like(image)
    image = np.where(known[..., None], image, np.float32(0))
    share = cv2.pyrDown(known.astype(np.float32))
    means = np.atleast_3d(cv2.pyrDown(image)) / np.maximum(share, 1e-6)[..., None]
    coarse = np.atleast_3d(cv2.resize(_filled(means, share > 0), known.shape[::-1]))
    return np.where(known[..., None], image, coarse)


def _shared_noise(
    noises: list[NoiseModel], channels: int, unit: float, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the views' noise into a factor for each, at the mean level, and one shared line."""
    tau2 = np.array([np.broadcast_to(noise.tau2, channels) for noise in noises], float) / unit**2
    kappa = np.array([np.broadcast_to(noise.kappa, channels) for noise in noises], float) / unit
    variance = np.maximum((tau2 + kappa * level).mean(axis=1), LEAST_VARIANCE)
    precision = variance.min() / variance
    tau2, kappa = (np.minimum(precision @ term / len(noises), 1e12) for term in (tau2, kappa))
    return precision.astype(np.float32), tau2.astype(np.float32), kappa.astype(np.float32)
