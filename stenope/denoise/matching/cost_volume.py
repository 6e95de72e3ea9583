"""A block of cells' matching costs at a few disparities: measured, aggregated, and read.

A cell is 2×2 pixels. A volume is (row, column, label) float32, with whole vectors of labels.
"""

import numpy as np

from stenope.jit.compiled import inlined, lean_kernel
from stenope.jit.simd import (
    Lanes,
    absolute,
    floor,
    gather,
    least,
    load8,
    maximum,
    minimum,
    pointer,
    splat8,
    store,
    tag_of,
    tagged,
    where_less,
)

LANES = 8
MOST_LABELS = 32
NODE_CELLS = 8
"""Where a cell lands in another view is computed this far apart, and interpolated in between."""

# Costs run from 0 for equal colours to 1 for any that are clearly different.
_UNSEEN_COST = 0.7
_STEP_PENALTY, _JUMP_PENALTY = 0.7, 3.0
_PENALTY_AT_EDGES = 0.03
_BARRED = 1e4
_RIVAL_LABELS = 2.5  # Nearer labels than this are the same surface as the best one.


def measure_costs(
    cells: np.ndarray, tolerances: np.ndarray, image: np.ndarray, nodes_px: np.ndarray
) -> np.ndarray:
    """Return the volume of colour differences between cells and another view.

    Args:
        cells: (row, column, channel) colours.
        tolerances: (row, column) the difference at which the cost is 1.
        image: (row, column, channel) the other view's means of the 2×2 pixels from each pixel on.
        nodes_px: (node row, node column, x and y, label) where the cells land in it.
    """
    costs = np.empty((*tolerances.shape, nodes_px.shape[3]), np.float32)
    _measure_costs(cells, tolerances, image, np.ascontiguousarray(nodes_px, np.float32), costs)
    return costs


@lean_kernel
def _measure_costs(
    cells: np.ndarray, tolerances: np.ndarray, image: np.ndarray, nodes: np.ndarray, out: np.ndarray
) -> None:
    rows, columns, labels = out.shape
    height, width, channels = image.shape
    for row in range(rows):
        down = np.float32(row % NODE_CELLS / NODE_CELLS)
        for left in range(0, columns, NODE_CELLS):
            node = (row // NODE_CELLS * nodes.shape[1] + left // NODE_CELLS) * 2 * labels
            for first in range(0, labels, LANES):
                x, x_step = _along_row(nodes, node + first, down)
                y, y_step = _along_row(nodes, node + labels + first, down)
                for cell in range(
                    row * columns + left, row * columns + min(left + NODE_CELLS, columns)
                ):
                    inside_x = minimum(maximum(x, 0.0), width - 0.5)
                    inside_y = minimum(maximum(y, 0.0), height - 0.5)
                    places, own = floor(inside_x) * channels, pointer(cells, cell * channels)
                    difference = splat8(0.0)
                    for channel in range(channels):
                        seen = gather(pointer(image, channel), width * channels, inside_y, places)
                        difference += absolute(seen - own[channel])
                    cost = minimum(difference / pointer(tolerances, cell)[0], 1.0)
                    outside = absolute(x - inside_x) + absolute(y - inside_y)
                    store(out, cell * labels + first, where_less(outside, 1.0, cost, _UNSEEN_COST))
                    x, y = x + x_step, y + y_step


@inlined
def _along_row(nodes: np.ndarray, at: int, down: float) -> tuple[Lanes, Lanes]:
    """The values a share ``down`` from a node to the one below, and their change for each cell."""
    right = 2 * nodes.shape[3]
    below = at + nodes.shape[1] * right
    start = load8(nodes, at) * (1 - down) + load8(nodes, below) * down
    end = load8(nodes, at + right) * (1 - down) + load8(nodes, below + right) * down
    return start, (end - start) * (1 / NODE_CELLS)


def smooth(costs: np.ndarray, links: np.ndarray) -> None:
    """Average a volume in place over neighbouring cells, by a recursive filter that stops at edges.

    Args:
        links: (2, row, column) from 0 to 1, how strongly each cell is tied to the one above, and
            to the one on its left.
    """
    _smooth(costs, np.ascontiguousarray(links, np.float32))


def match_semiglobally(costs: np.ndarray, links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sums of four paths' costs. Where a link is weak, disparity may jump cheaply.

    Args:
        labels: rising whole numbers, in steps of disparity, for the volume's first labels.
    """
    rows, columns, count = costs.shape
    steps = np.full(count + 1, _BARRED, np.float32)
    steps[1 : len(labels)] = _STEP_PENALTY * np.diff(labels)
    costs[..., len(labels) :] = _BARRED
    sums = np.zeros_like(costs)
    above, left = np.ascontiguousarray(
        _PENALTY_AT_EDGES + (1 - _PENALTY_AT_EDGES) * links, np.float32
    )
    for axis in ((left, 1, columns, columns, rows), (above, columns, 1, rows, columns)):
        for backwards in (False, True):
            paths = np.zeros((2, max(rows, columns) + 1, count), np.float32)
            _add_paths(sums, costs, paths, steps, *axis, backwards)
    return sums


@lean_kernel
def _add_paths(
    sums: np.ndarray,
    costs: np.ndarray,
    paths: np.ndarray,
    steps: np.ndarray,
    links: np.ndarray,
    along: int,
    across: int,
    length: int,
    lines: int,
    backwards: bool,
) -> None:
    """All lines advance together, so that no cell waits for the one before it."""
    labels = costs.shape[2]
    before, after = pointer(paths, 1), pointer(paths, paths.shape[1] * labels + 1)
    for count in range(length):
        position = length - 1 - count if backwards else count
        for line in range(lines):
            cell, at = position * along + line * across, line * labels
            strength = pointer(links, cell + along * (backwards and count > 0))[0]
            lowest = load8(before, at)
            for k in range(LANES, labels, LANES):
                lowest = minimum(lowest, load8(before, at + k))
            best = least(lowest)
            for k in range(0, labels, LANES):
                stepped = minimum(
                    load8(before, at + k - 1) + load8(steps, k) * strength,
                    load8(before, at + k + 1) + load8(steps, k + 1) * strength,
                )
                kept = minimum(load8(before, at + k), stepped) - best
                path = minimum(kept, np.float32(_JUMP_PENALTY) * strength) + load8(
                    costs, cell * labels + k
                )
                store(after, at + k, path)
                store(sums, cell * labels + k, load8(sums, cell * labels + k) + path)
        before, after = after, before


@inlined
def _pull(volume: np.ndarray, cell: int, toward: int, share: float) -> None:
    labels = volume.shape[2]
    for k in range(0, labels, LANES):
        own = load8(volume, cell * labels + k)
        store(volume, cell * labels + k, own + (load8(volume, toward * labels + k) - own) * share)


@lean_kernel
def _smooth(volume: np.ndarray, links: np.ndarray) -> None:
    rows, columns, _ = volume.shape
    above, left = pointer(links, 0), pointer(links, rows * columns)
    for top in range(0, rows, 4):  # some rows together, so that no cell waits for the one before
        first, end = top * columns, min(top + 4, rows) * columns
        for column in range(1, columns):
            for cell in range(first + column, end, columns):
                _pull(volume, cell, cell - 1, left[cell])
        for column in range(columns - 1, 0, -1):
            for cell in range(first + column, end, columns):
                _pull(volume, cell - 1, cell, left[cell])
        for cell in range(max(first, columns), end):
            _pull(volume, cell, cell - columns, above[cell])
    for cell in range(rows * columns - 1, columns - 1, -1):
        _pull(volume, cell - columns, cell, above[cell])


def best_labels(sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (3, row, column): the best label with its fraction, its cost, and its rival's."""
    padded = np.full(sums.shape[2], -_BARRED, np.float32)
    padded[: len(labels)] = labels
    found = np.empty((3, *sums.shape[:2]), np.float32)
    _best_labels(sums, padded, np.arange(len(padded), dtype=np.float32), found)
    return found


@lean_kernel
def _best_labels(
    sums: np.ndarray, labels: np.ndarray, lanes: np.ndarray, found: np.ndarray
) -> None:
    count, cells = len(labels), sums.shape[0] * sums.shape[1]
    values, out = pointer(labels, 0), pointer(found, 0)
    for cell in range(cells):
        costs = pointer(sums, cell * count)
        lowest = rival = splat8(np.inf)
        for k in range(0, count, LANES):
            lowest = minimum(lowest, tagged(maximum(load8(costs, k), 0.0) + 1.0, load8(lanes, k)))
        lane = tag_of(least(lowest))
        label, cost = values[lane], costs[lane]
        for k in range(0, count, LANES):
            distances = absolute(load8(labels, k) - label)
            rival = minimum(rival, where_less(distances, _RIVAL_LABELS, _BARRED, load8(costs, k)))
        if 0 < lane < count - 1 and values[lane + 1] - values[lane - 1] == 2:
            below, above = costs[lane - 1], costs[lane + 1]
            label += (below - above) / (2 * max(below + above - 2 * cost, 1e-2))
        out[cell], out[cells + cell], out[2 * cells + cell] = label, cost, least(rival)
