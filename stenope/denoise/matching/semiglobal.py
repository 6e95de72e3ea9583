"""One view's disparity from a shared sweep, by semi-global matching along four paths."""

import numpy as np

from stenope.denoise.matching.sweep import Canvas
from stenope.imaging.transfer import ideal_pixel
from stenope.jit.compiled import inlined, lean_kernel
from stenope.jit.simd import (
    Floats,
    absolute,
    floor,
    gather,
    least,
    load16,
    maximum,
    minimum,
    pointer,
    prefetch,
    scratch,
    splat16,
    store,
    tag_of,
    tagged,
)
from stenope.model.geometry import Geometry

LANES = 16
_STEP_PENALTY, _JUMP_PENALTY = 0.09, 0.65
_BARRED = 1e6
_PATH_SHARE = 0.05


def matching_bytes(cells: int, labels: int) -> int:
    """What ``match_view`` holds: the costs and their sums."""
    return 2 * cells * -(-labels // LANES) * LANES * np.float32().itemsize


def match_view(
    costs: np.ndarray,
    canvas: Canvas,
    geometry: Geometry,
    view: int,
    base: np.ndarray,
    strength: float,
) -> np.ndarray:
    """Return the view's (cell row, cell column) disparity, near ``base`` of the same shape.

    The view has the canvas's labels, counted from its own ``base``. ``strength`` scales the
    penalties that keep the surface smooth.
    """
    padded_labels = -(-canvas.labels // LANES) * LANES
    labels = np.arange(padded_labels, dtype=np.float32)
    own = np.empty((*base.shape, padded_labels), np.float32)
    matrix = geometry.pixel_from_pixel(canvas.anchor, view)
    cell_from_pixel = np.diag([0.5, 0.5, 1, 1])
    cell_from_pixel[:2, 2] = (0.5 - np.array(canvas.origin_px)) / 2
    offsets = (labels - (canvas.labels - 1) / 2) * np.float32(canvas.step)
    barred = np.where(labels < canvas.labels, 0, _BARRED).astype(np.float32)
    lens = geometry.lenses[view]
    shared_labels = not geometry.calibrated and np.ptp(canvas.base) == 0
    matrix = cell_from_pixel @ matrix
    _read_sweep(
        costs, canvas.base, canvas.step, shared_labels, matrix, lens, base, offsets, barred, own
    )
    paths = np.empty((base.shape[1] + 2, padded_labels + LANES), np.float32)
    chosen = np.empty(base.shape, np.float32)
    penalties = (strength * _STEP_PENALTY, strength * _JUMP_PENALTY)
    _match(own, labels, penalties, paths, np.empty_like(own), chosen)
    return base + (chosen - (canvas.labels - 1) / 2) * np.float32(canvas.step)


@lean_kernel
def _read_sweep(
    costs: np.ndarray,
    canvas_base: np.ndarray,
    step: float,
    shared_labels: bool,
    matrix: np.ndarray,
    lens: np.ndarray,
    base: np.ndarray,
    offsets: np.ndarray,
    barred: np.ndarray,
    own: np.ndarray,
) -> None:
    """Fill ``own`` with the cost where each of the view's cells and labels lies in the sweep."""
    labels, rows, columns = costs.shape
    volume, surface, m = pointer(costs, 0), pointer(canvas_base, 0), matrix
    ahead = scratch(32)
    for row in range(base.shape[0]):
        for column in range(base.shape[1]):
            x, y = ideal_pixel(lens, 2 * column + 0.5, 2 * row + 0.5)
            for first in range(0, len(offsets), LANES):
                d = load16(offsets, first) + base[row, column]
                scale = 1 / maximum(d * m[2, 3] + (m[2, 0] * x + m[2, 1] * y + m[2, 2]), 1e-6)
                u = (d * m[0, 3] + (m[0, 0] * x + m[0, 1] * y + m[0, 2])) * scale
                v = (d * m[1, 3] + (m[1, 0] * x + m[1, 1] * y + m[1, 2])) * scale
                u, v = minimum(maximum(u, 0), columns - 1), floor(minimum(maximum(v, 0), rows - 1))
                if column % 8 == 0:  # The labels are more streams than a processor foresees.
                    store(ahead, 0, v)
                    store(ahead, LANES, u)
                    for k in range(min(LANES, labels - first)):
                        prefetch(
                            volume,
                            ((first + k) * rows + int(ahead[k])) * columns
                            + int(ahead[LANES + k])
                            + 24,
                        )
                if shared_labels:
                    label = floor((d - surface[0]) / step + labels / 2)
                    label = minimum(maximum(label, 0), labels - 1)
                    cost = gather(volume, columns, label * rows + v, u)
                else:
                    d = (d * m[3, 3] + (m[3, 0] * x + m[3, 1] * y + m[3, 2])) * scale
                    wanted = (d - gather(surface, columns, v, u)) / step + (labels - 1) / 2
                    label = minimum(maximum(wanted, 0), labels - 1.001)
                    below = floor(label)
                    cost = gather(volume, columns, below * rows + v, u)
                    above = gather(volume, columns, (below + 1) * rows + v, u)
                    cost += (above - cost) * (label - below)
                    # Where the anchor sees another surface, the sweep knows nothing of this one.
                    unswept = minimum(absolute(wanted - label), 1.0)
                    cost += (absolute(load16(offsets, first)) * (0.05 / step) + 2 - cost) * unswept
                at = (row * base.shape[1] + column) * len(offsets) + first
                store(own, at, cost + load16(barred, first))


@inlined
def _advance(
    cost: Floats, path: Floats, sums: Floats, count: int, penalties: tuple[float, float]
) -> None:
    """Extend a path by one cell, and add it to ``sums``. A path's least cost follows its labels."""
    before = path[count + 1]
    lowest = previous = splat16(_BARRED)
    for first in range(0, count, LANES):
        stepped = minimum(load16(path, first - 1), load16(path, first + 1)) + penalties[0]
        best = minimum(minimum(load16(path, first), stepped), before + penalties[1])
        if first:  # one vector late, since this one has just read its neighbour's last label
            store(path, first - LANES, previous)
        previous = load16(cost, first) + (best - before)
        store(sums, first, load16(sums, first) + previous)
        lowest = minimum(lowest, previous)
    store(path, count - LANES, previous)
    path[count + 1] = least(lowest)


@lean_kernel
def _match(
    own: np.ndarray,
    labels: np.ndarray,
    penalties: tuple[float, float],
    paths: np.ndarray,
    sums: np.ndarray,
    chosen: np.ndarray,
) -> None:
    rows, columns, count = own.shape
    stride = paths.shape[1]
    along = pointer(paths, (columns + 1) * stride)
    for backward in range(2):
        for slot in range(columns + 2):
            _restart(pointer(paths, slot * stride), count, stride)
        for i in range(rows):
            row = rows - 1 - i if backward else i
            _restart(along, count, stride)
            for j in range(columns):
                column = columns - 1 - j if backward else j
                at = (row * columns + column) * count
                cost, summed = pointer(own, at), pointer(sums, at)
                if not backward:
                    for first in range(0, count, LANES):
                        store(summed, first, splat16(0))
                across = pointer(paths, (column + 1) * stride)
                _advance(cost, along, summed, count, penalties)
                _advance(cost, across, summed, count, penalties)
                if backward:
                    chosen[row, column] = _best_label(summed, cost, labels)


@inlined
def _restart(path: Floats, count: int, stride: int) -> None:
    for label in range(stride):
        path[label] = 0 if label < count else _BARRED
    path[count + 1] = 0


@inlined
def _best_label(sums: Floats, costs: Floats, labels: np.ndarray) -> float:
    """The label of least summed cost, refined by a parabola.

    The parabola leans on the cell's own costs, since the paths' penalties favour whole labels.
    """
    lowest = splat16(np.inf)
    for first in range(0, len(labels), LANES):
        lowest = minimum(lowest, tagged(load16(sums, first) + 1, load16(labels, first)))
    best = tag_of(least(lowest))
    if best == 0 or best == len(labels) - 1 or sums[best + 1] >= _BARRED:
        return float(best)
    before = costs[best - 1] - costs[best] + (sums[best - 1] - sums[best]) * _PATH_SHARE
    after = costs[best + 1] - costs[best] + (sums[best + 1] - sums[best]) * _PATH_SHARE
    return best + min(max((before - after) / (2 * max(before + after, 1e-6)), -0.7), 0.7)
