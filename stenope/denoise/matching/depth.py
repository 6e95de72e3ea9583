"""Every view's disparity, from few shared sweeps, coarse to fine."""

from functools import partial

import cv2
import numpy as np

from stenope.denoise.matching.neighbours import Neighbours, shared_sweeps
from stenope.denoise.matching.semiglobal import match_view, matching_bytes
from stenope.denoise.matching.sweep import RUN_PX, Canvas, sweep
from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry
from stenope.model.noise import NoiseSpectrum

_MOST_LABELS = 96
_SPARSE_CELLS, _SURFACE_REACH = 4, 13
_LEAST_UNEVENNESS = 0.05
_FINE_LABELS = 16
_LEAST_PARALLAX_PX = 0.1


def estimate_disparity(
    planes: Planes,
    geometry: Geometry,
    neighbours: Neighbours,
    spectrum: NoiseSpectrum,
    step_px: float,
) -> dict[int, np.ndarray]:
    """Return (cell row, cell column) disparities, in cells of 2×2 pixels, by view.

    Views that have no neighbour, or no parallax to measure, are left out.

    Args:
        spectrum: of the noise.
        step_px: parallax between labels, in the farthest view.
    """
    disparity: dict[int, np.ndarray] = {}
    for anchor, served in shared_sweeps(neighbours).items():
        members = neighbours.members[anchor].tolist()
        span = np.ptp(geometry.disparity_range[anchor])
        span_px = span * neighbours.parallax_px[anchor, members].max()
        if span_px >= _LEAST_PARALLAX_PX:
            steps = span_px / step_px
            disparity |= _sweep_levels(planes, geometry, anchor, members, served, steps, spectrum)
    return disparity


def _sweep_levels(
    planes: Planes,
    geometry: Geometry,
    anchor: int,
    members: list[int],
    served: list[int],
    steps: float,
    spectrum: NoiseSpectrum,
) -> dict[int, np.ndarray]:
    """Sweep the whole range where that takes few labels, then only round the surface found."""
    factor = 1
    while steps / factor > _MOST_LABELS - 1:
        factor *= 2
    labels = max(int(np.ceil(steps / factor)) + 1, 3)
    step = float(np.ptp(geometry.disparity_range[anchor])) / (labels - 1)
    strength = (25 / len(members)) ** 0.25  # fewer views give noisier costs
    found: dict[int, np.ndarray] = {}
    while factor:
        bases = {}
        for view in served:
            shape = tuple(-(-planes.sizes[view, ::-1] // (2 * factor)))
            if found:
                bases[view] = enlarged(found[view], 2, shape, cv2.INTER_LINEAR)
            else:
                bases[view] = np.full(shape, geometry.disparity_range[view].mean(), np.float32)
        level = geometry.reduced(factor)
        canvas = _canvas(level, anchor, bases, step, labels)
        images = {view: reduced(planes.inner(view), factor) for view in members}
        costs = sweep(images, level, canvas, spectrum.reduced(factor).fine)
        each = matching_bytes(max(base.size for base in bases.values()), labels)
        matched = thread_map(partial(_match, costs, canvas, level, strength), bases.items(), each)
        found = dict(zip(served, matched, strict=True))
        factor, step, labels = factor // 2, step / 2, _FINE_LABELS
    # Coarse grains of noise leave few independent samples in a cell, and so a jitter of labels.
    fine = spectrum.fine
    unevenness = float(1 - fine.mean() ** 2 / np.square(fine).mean())
    if unevenness < _LEAST_UNEVENNESS:
        return found
    return {view: _flattened(cells, 2 * step * unevenness) for view, cells in found.items()}


def _flattened(cells: np.ndarray, jitter: float) -> np.ndarray:
    """Even out differences of about ``jitter`` within each surface."""
    sparse = cells[_SPARSE_CELLS // 2 :: _SPARSE_CELLS, _SPARSE_CELLS // 2 :: _SPARSE_CELLS].copy()
    if sparse.size == 0:
        return cells
    smooth = cv2.bilateralFilter(sparse, _SURFACE_REACH, 1.5 * jitter, _SURFACE_REACH / 2)
    off = cells - cv2.resize(smooth, cells.shape[::-1])
    return cells - off / (1 + np.square(np.square(off / np.float32(2 * jitter))))


def _match(
    costs: np.ndarray,
    canvas: Canvas,
    geometry: Geometry,
    strength: float,
    view_and_base: tuple[int, np.ndarray],
) -> np.ndarray:
    return cv2.medianBlur(match_view(costs, canvas, geometry, *view_and_base, strength), 3)


def _canvas(
    geometry: Geometry, anchor: int, bases: dict[int, np.ndarray], step: float, labels: int
) -> Canvas:
    """Cover the anchor, and as much round it as the other served views look at."""
    rims = []
    for view, base in bases.items():
        sides = (np.linspace(0, 2 * cells, 3) for cells in base.shape[::-1])
        rim = np.stack(np.meshgrid(*sides, geometry.disparity_range[view]), axis=-1).reshape(-1, 3)
        rims.append(transfer(geometry, anchor, view, rim, to_ideal=True)[:, :2] / 2)
    size = np.array(bases[anchor].shape[::-1])
    cells = np.clip(np.concatenate(rims), -size / 2, size * 1.5)
    before = np.maximum(np.ceil(-cells.min(axis=0)), 0).astype(int)
    after = np.maximum(np.ceil(cells.max(axis=0) - size), 0).astype(int)
    after[0] += -(before[0] + size[0] + after[0]) % (RUN_PX // 2)
    base = np.pad(bases[anchor], [(before[1], after[1]), (before[0], after[0])], mode="edge")
    return Canvas(anchor, (-2 * before[0], -2 * before[1]), base, step, labels)
