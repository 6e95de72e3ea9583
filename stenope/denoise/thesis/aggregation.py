"""From denoised patches to pictures: a weighted mean of all that overlap."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.thesis.grouping import LANES
from stenope.denoise.thesis.stack import PaddedViews
from stenope.denoise.thesis.subspace import GroupFit
from stenope.jit.compiled import kernel, thread_count, thread_map
from stenope.jit.simd import load8, load32, splat32, store, where_less

_CHUNK = 64  # values of a patch that are summed in registers at once


class FitBatch:
    """Fits laid end to end, for one call of a kernel."""

    def __init__(self, fits: Sequence[GroupFit]) -> None:
        self.shapes = np.array([fit.coefficients.shape for fit in fits], np.int64)
        self.corners = np.concatenate([fit.corners for fit in fits])
        self.weights = np.concatenate([fit.weights for fit in fits])
        self.coefficients = np.concatenate([fit.coefficients.ravel() for fit in fits])
        vectors = [part.ravel() for fit in fits for part in (fit.mean, fit.basis)]
        self.vectors = np.concatenate([*vectors, np.zeros(_CHUNK, np.float32)])


class Aggregator:
    """Running sums for every view of a stack."""

    def __init__(self, stack: PaddedViews, patch_px: int) -> None:
        self._stack, self._patch_px = stack, patch_px
        self._sums = np.zeros_like(stack.samples)
        # Weights and counts are noted at a patch's corner only, and spread when they are read.
        self._weights = np.zeros_like(stack.weights)
        self._counts = np.zeros_like(stack.weights)

    def add(self, batches: Sequence[FitBatch]) -> None:
        """Add patches to all views. A view has one thread, so its sums have one order."""
        stack, patch_rows = self._stack, self._stack.patch_rows(self._patch_px)
        view_count = len(stack.sizes)
        shares = np.array_split(np.arange(view_count), min(thread_count(), view_count))

        def add_to(views: np.ndarray) -> None:
            start, stop = views[0] * stack.weights[0].size, (views[-1] + 1) * stack.weights[0].size
            for batch in batches:
                _add_patches(
                    batch.shapes,
                    batch.corners,
                    batch.weights,
                    batch.coefficients,
                    batch.vectors,
                    (start, stop),
                    patch_rows,
                    self._patch_px,
                    self._sums,
                    self._weights.ravel(),
                    self._counts.ravel(),
                )

        thread_map(add_to, shares)

    def cover(self, view: int) -> np.ndarray:
        """(row, column) counts of the patches that hold each pixel."""
        return self._spread(self._counts, view)

    def picture(self, view: int) -> np.ndarray:
        """The (row, column, channel) weighted mean, in the stack's units."""
        sums = np.stack([channel[self._stack.frame(view)] for channel in self._sums], axis=2)
        return sums / self._spread(self._weights, view)[..., None]

    def _spread(self, at_corners: np.ndarray, view: int) -> np.ndarray:
        ones, anchor = np.ones(self._patch_px, np.float32), (self._patch_px - 1,) * 2
        spread = cv2.sepFilter2D(at_corners[view], -1, ones, ones, anchor=anchor)
        return spread[self._stack.frame(view)[1:]]


@kernel
def _add_patches(
    shapes: np.ndarray,
    corners: np.ndarray,
    patch_weights: np.ndarray,
    coefficients: np.ndarray,
    vectors: np.ndarray,
    owned: tuple[int, int],
    patch_rows: np.ndarray,
    patch_px: int,
    sums: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Rebuild and add the patches whose corners are in the ``owned`` range."""
    size = len(patch_rows) * patch_px
    values = np.zeros(size + _CHUNK + 8, np.float32)
    patch, first_coefficient, mean = 0, 0, 0
    for group in range(len(shapes)):
        rank = shapes[group, 1]
        for _ in range(shapes[group, 0]):
            corner, weight = corners[patch], patch_weights[patch]
            if owned[0] <= corner < owned[1]:
                for i in range(0, size, _CHUNK):
                    low, high = load32(vectors, mean + i), load32(vectors, mean + i + 32)
                    for component in range(rank):
                        at = mean + (component + 1) * size + i
                        factor = splat32(coefficients[first_coefficient + component])
                        low += factor * load32(vectors, at)
                        high += factor * load32(vectors, at + 32)
                    store(values, i, low)
                    store(values, i + 32, high)
                for left in range(0, patch_px, 8):
                    inside = where_less(load8(LANES, 0), patch_px - left, weight, 0.0)
                    for row in range(len(patch_rows)):
                        at = corner + patch_rows[row] + left
                        added = inside * load8(values, row * patch_px + left)
                        store(sums, at, load8(sums, at) + added)
                weights[corner] += weight
                counts[corner] += 1
            patch, first_coefficient = patch + 1, first_coefficient + rank
        mean += (rank + 1) * size
