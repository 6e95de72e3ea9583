"""Denoise one group in a subspace of few dimensions: equations (6) to (9)."""

from typing import NamedTuple

import numpy as np

from stenope.denoise.thesis.components import leading_components
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.denoise.thesis.stack import LEAST_VARIANCE, Stack
from stenope.imaging.compiled import kernel
from stenope.imaging.simd import load8, store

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

    def __init__(self, stack: Stack, options: SubspaceOptions) -> None:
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
        mean, sigma, scales, excess = _normalise(
            patches, weights, precision, self._tau2, self._kappa
        )
        basis = self._components(patches, excess)
        coefficients, dimensions = patches @ basis.T, len(basis)
        if options.method == "tensor" and dimensions:
            array = patches.reshape(*group.shape, -1)
            coefficients, further = self._project_other_modes(array, coefficients, excess)
            dimensions *= further
        if options.weighting == "rank":
            patch_weights = np.full(len(corners), 1 / max(dimensions, 1), np.float32)
        else:
            # As printed, with no division by a patch's size, every weight would underflow.
            residuals = np.square(patches - coefficients @ basis).mean(axis=1)
            patch_weights = np.exp(-np.minimum(residuals, 20))
        return GroupFit(corners, mean, basis * sigma, coefficients * scales, patch_weights)

    def _components(self, rows: np.ndarray, excess: float) -> np.ndarray:
        # No component is weaker than the mean of the noise's, so a flat group needs no product.
        if self._options.fixed_rank is None and excess < len(rows) / 4:
            return np.empty((0, rows.shape[1]), np.float32)
        return leading_components(rows.T @ rows, excess, self._options.fixed_rank)

    def _project_other_modes(
        self, array: np.ndarray, coefficients: np.ndarray, excess: float
    ) -> tuple[np.ndarray, int]:
        """Project on the location and view modes of a (view, location, value) array; give JL."""
        views, locations, _ = array.shape
        by_location = (array @ array.transpose(0, 2, 1)).sum(axis=0)
        by_view = array.reshape(views, -1) @ array.reshape(views, -1).T
        location_basis = leading_components(by_location, excess, self._options.fixed_rank)
        view_basis = leading_components(by_view, excess, self._options.fixed_rank)
        core = location_basis.T @ location_basis @ coefficients.reshape(views, locations, -1)
        core = view_basis.T @ view_basis @ core.reshape(views, -1)
        return core.reshape(coefficients.shape), len(location_basis) * len(view_basis)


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
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Centre the patches and give their noise a variance of 1, in place. Missing samples become 0.

    Returns the mean patch, σ for each of its values, the (patch, 1) factors that undo each
    patch's own precision, and the energy beyond the noise's.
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
    scales, excess = np.empty((count, 1), np.float32), 0.0
    for patch in range(count):
        root, energy = np.sqrt(precision[patch]), np.float32(0)
        if weighted:
            most = np.float32(1e-12)
            for i in range(size):
                weight = weights[patch, i]
                value = (patches[patch, i] - mean[i]) * inverse[i] * root * np.sqrt(weight)
                energy += value * value - noisy[i] * np.float32(weight > 0)
                patches[patch, i], most = value, max(most, weight)
            root *= np.sqrt(most)
        else:
            for i in range(size):
                value = (patches[patch, i] - mean[i]) * inverse[i] * root
                energy += value * value - noisy[i]
                patches[patch, i] = value
        scales[patch, 0] = 1 / root
        excess += energy
    return mean, sigma, scales, excess
