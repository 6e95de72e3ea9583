"""Denoise one group in a subspace of few dimensions: equations (6) to (9)."""

from typing import NamedTuple

import numpy as np

from stenope.denoise.thesis.components import leading_components
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.denoise.thesis.stack import LEAST_VARIANCE, PaddedViews
from stenope.jit.compiled import kernel
from stenope.jit.simd import load8, store

_NO_WEIGHTS = np.empty((0, 0), np.float32)


class GroupFit(NamedTuple):
    """Denoised patches, as ``mean + coefficients @ basis``.

    Attributes:
        corners: (patch,) indices into the stack's flat weights, view after view.
        mean: (value,) float32, where a patch's values run over channel, row and column.
        basis: (component, value) float32.
        coefficients: (patch, component) float32.
        weights: (patch,) float32, what each counts for in the picture.
    """

    corners: np.ndarray
    mean: np.ndarray
    basis: np.ndarray
    coefficients: np.ndarray
    weights: np.ndarray


class GroupFitter:
    """Fits the groups of one stack."""

    def __init__(self, stack: PaddedViews, options: SubspaceOptions) -> None:
        self._stack, self._options = stack, options
        self._patch_rows = stack.patch_rows(options.patch_px)
        self._tau2 = np.repeat(stack.tau2, options.patch_px**2)
        self._kappa = np.repeat(stack.kappa, options.patch_px**2)

    def fit(self, group: np.ndarray) -> GroupFit:
        """Denoise the patches at the (view, location) corners."""
        stack, options, corners = self._stack, self._options, group.ravel()
        patches = _gather(stack.samples, corners, self._patch_rows, options.patch_px)
        weights = _NO_WEIGHTS
        if stack.weighted:
            rows = self._patch_rows % stack.weights.size
            weights = _gather(stack.weights, corners, rows, options.patch_px)
        precision = stack.precision[corners // stack.weights[0].size]
        mean, sigma, scales, energy, noise = _normalise(
            patches, weights, precision, self._tau2, self._kappa
        )
        basis = self._pixel_basis(patches, energy - noise)
        coefficients = patches @ basis.T
        freedom = coefficients.size
        if options.method == "tensor" and freedom:
            core = coefficients.reshape(*group.shape, -1)
            core, freedom = self._truncate(core, noise * len(basis) / len(mean))
            coefficients = core.reshape(coefficients.shape)
        if options.weighting == "rank":
            # 1/C, or 1/CJL times KM. No group counts for more than one coefficient a patch does.
            patch_weights = np.full(len(corners), 1 / max(freedom / len(corners), 1), np.float32)
        else:
            # As printed, with no division by a patch's size, every weight would underflow.
            residuals = np.square(patches - coefficients @ basis).mean(axis=1)
            patch_weights = np.exp(-np.minimum(residuals, 20))
        return GroupFit(corners, mean, basis * sigma, coefficients * scales, patch_weights)

    def _pixel_basis(self, patches: np.ndarray, excess: float) -> np.ndarray:
        # The first component has at least the noise's energy, 1 a patch. Rule (8) would not take
        # it for so small an excess, which spares a flat group the product.
        if self._options.fixed_rank is None and excess < len(patches) / 2:
            return np.empty((0, patches.shape[1]), np.float32)
        return leading_components(patches.T @ patches, excess, self._options.fixed_rank)

    def _truncate(self, core: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
        """Truncate the first two modes of a (view, location, component) array; also give CJL.

        They are found after the pixel mode has been cut, when little noise is left. Before it, one
        of 25 views holds 4% of the noise, and rule (8) would give up that much signal for each.
        """
        views, locations, rank = core.shape
        by_view = core.reshape(views, -1)
        by_location = core.transpose(1, 0, 2).reshape(locations, -1)
        excess = float(np.vdot(core, core)) - noise
        view_basis, location_basis = (
            leading_components(unfolded @ unfolded.T, excess, self._options.fixed_rank)
            for unfolded in (by_view, by_location)
        )
        core = (view_basis.T @ (view_basis @ by_view)).reshape(core.shape)
        core = location_basis.T @ location_basis @ core
        return core, rank * len(location_basis) * len(view_basis)


@kernel
def _gather(
    samples: np.ndarray, corners: np.ndarray, patch_rows: np.ndarray, patch_px: int
) -> np.ndarray:
    """Return (patch, value) copies. What a row's last vector spills, the next row overwrites."""
    size = len(patch_rows) * patch_px
    flat = np.empty(len(corners) * size + 16, np.float32)
    for patch in range(len(corners)):
        corner = corners[patch]
        for row in range(len(patch_rows)):
            source, target = corner + patch_rows[row], patch * size + row * patch_px
            store(flat, target, load8(samples, source))
            if patch_px > 8:
                store(flat, target + 8, load8(samples, source + 8))
    return flat[: len(corners) * size].reshape(len(corners), size)


@kernel
def _normalise(
    patches: np.ndarray,
    weights: np.ndarray,
    precision: np.ndarray,
    tau2: np.ndarray,
    kappa: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """Centre the patches and give their noise a variance of 1, in place. Missing samples become 0.

    Returns the mean patch, σ for each of its values, the (patch, 1) factors that undo each
    patch's own precision, the patches' energy, and how much of that noise accounts for.
    """
    count, size = patches.shape
    weighted = len(weights) > 0
    mean, totals = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for patch in range(count):
        own = precision[patch]
        for i in range(size):
            # Where every patch misses a value, the mean is of what the holes were filled with.
            weight = own * (weights[patch, i] + np.float32(1e-6)) if weighted else own
            mean[i] += weight * patches[patch, i]
            totals[i] += weight
    sigma, inverse = np.empty(size, np.float32), np.empty(size, np.float32)
    noisy = np.empty(size, np.float32)
    for i in range(size):
        mean[i] /= totals[i]
        variance = tau2[i] + kappa[i] * max(mean[i], 0)
        sigma[i] = np.sqrt(max(variance, LEAST_VARIANCE))
        inverse[i], noisy[i] = 1 / sigma[i], variance > LEAST_VARIANCE
    scales, all_energy, all_noise = np.empty((count, 1), np.float32), 0.0, 0.0
    for patch in range(count):
        root, energy, noise = np.sqrt(precision[patch]), np.float32(0), np.float32(0)
        if weighted:
            most = np.float32(1e-12)
            for i in range(size):
                weight = weights[patch, i]
                value = (patches[patch, i] - mean[i]) * inverse[i] * root * np.sqrt(weight)
                energy += value * value
                noise += noisy[i] * np.float32(weight > 0)
                patches[patch, i], most = value, max(most, weight)
            root *= np.sqrt(most)
        else:
            for i in range(size):
                value = (patches[patch, i] - mean[i]) * inverse[i] * root
                energy += value * value
                noise += noisy[i]
                patches[patch, i] = value
        scales[patch, 0] = 1 / root
        all_energy, all_noise = all_energy + float(energy), all_noise + float(noise)
    return mean, sigma, scales, all_energy, all_noise
