"""A block of cells' matching costs at 32 disparities: measured, aggregated along edges, and read.

A cell is 2×2 pixels. A volume is (row, column, LABELS) float32, so that a cell is one vector.
"""

import numpy as np

from stenope.jit.compiled import inlined, lean_kernel
from stenope.jit.simd import (
    Lanes,
    absolute,
    floor,
    gather,
    least,
    load32,
    maximum,
    minimum,
    pointer,
    splat32,
    store,
    tag_of,
    tagged,
    where_less,
)

LABELS = 32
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
        nodes_px: (node row, node column, x and y, LABELS) where the cells land in it.
    """
    costs = np.empty((*tolerances.shape, LABELS), np.float32)
    _measure_costs(cells, tolerances, image, np.ascontiguousarray(nodes_px, np.float32), costs)
    return costs


@lean_kernel
def _measure_costs(
    cells: np.ndarray, tolerances: np.ndarray, image: np.ndarray, nodes: np.ndarray, out: np.ndarray
) -> None:
    rows, columns = tolerances.shape
    height, width, channels = image.shape
    for row in range(rows):
        for column in range(columns):
            x, y = _interpolated(nodes, row, column, 0), _interpolated(nodes, row, column, 1)
            inside_x = minimum(maximum(x, 0.0), width - 0.5)
            inside_y = minimum(maximum(y, 0.0), height - 0.5)
            places = floor(inside_x) * channels
            difference = splat32(0.0)
            for channel in range(channels):
                seen = gather(pointer(image, channel), width * channels, inside_y, places)
                difference += absolute(seen - cells[row, column, channel])
            cost = minimum(difference / tolerances[row, column], 1.0)
            outside = absolute(x - inside_x) + absolute(y - inside_y)
            at = (row * columns + column) * LABELS
            store(out, at, where_less(outside, 1.0, cost, _UNSEEN_COST))


@inlined
def _interpolated(nodes: np.ndarray, row: int, column: int, axis: int) -> Lanes:
    down, right = np.float32(row % NODE_CELLS / NODE_CELLS), column % NODE_CELLS / NODE_CELLS
    above = ((row // NODE_CELLS * nodes.shape[1] + column // NODE_CELLS) * 2 + axis) * LABELS
    below = above + nodes.shape[1] * 2 * LABELS
    start = load32(nodes, above) * (1 - down) + load32(nodes, below) * down
    end = load32(nodes, above + 2 * LABELS) * (1 - down) + load32(nodes, below + 2 * LABELS) * down
    return start + (end - start) * right


def smooth(costs: np.ndarray, links: np.ndarray) -> None:
    """Average a volume in place over neighbouring cells, by a recursive filter that stops at edges.

    Args:
        links: (2, row, column) from 0 to 1, how strongly each cell is tied to the one above, and
            to the one on its left.
    """
    for scan in _scans(links):
        _smooth(costs, *scan)


def match_semiglobally(costs: np.ndarray, links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sums of four paths' costs. Where a link is weak, disparity may jump cheaply.

    Args:
        labels: (up to LABELS,) rising whole numbers, in steps of disparity.
    """
    steps = np.full(LABELS + 1, _BARRED, np.float32)
    steps[1 : len(labels)] = _STEP_PENALTY * np.diff(labels)
    costs[..., len(labels) :] = _BARRED
    sums = np.zeros_like(costs)
    for scan in _scans(_PENALTY_AT_EDGES + (1 - _PENALTY_AT_EDGES) * links):
        paths = np.zeros((max(costs.shape[:2]) + 1, LABELS), np.float32)
        _add_paths(sums, costs, paths, steps, _JUMP_PENALTY, *scan)
    return sums


def _scans(links: np.ndarray) -> list[tuple[np.ndarray, int, int, int, int, bool]]:
    """Return each direction's links, the strides along and across it, and the lengths of both."""
    above, left = np.ascontiguousarray(links, np.float32)
    rows, columns = above.shape
    axes = [(left, 1, columns, columns, rows), (above, columns, 1, rows, columns)]
    return [(*axis, backwards) for axis in axes for backwards in (False, True)]


@lean_kernel
def _add_paths(
    sums: np.ndarray,
    costs: np.ndarray,
    paths: np.ndarray,
    steps: np.ndarray,
    jump: float,
    links: np.ndarray,
    along: int,
    across: int,
    length: int,
    lines: int,
    backwards: bool,
) -> None:
    """All lines advance together, so that no cell waits for the one before it."""
    from_below, from_above = load32(steps, 0), load32(steps, 1)
    for count in range(length):
        position = length - 1 - count if backwards else count
        for line in range(lines):
            cell, at = position * along + line * across, line * LABELS + 1
            strength = pointer(links, cell + along * (backwards and count > 0))[0]
            before = load32(paths, at)
            best = least(before)
            stepped = minimum(
                load32(paths, at - 1) + from_below * strength,
                load32(paths, at + 1) + from_above * strength,
            )
            kept = minimum(minimum(before, stepped) - best, jump * strength)
            path = kept + load32(costs, cell * LABELS)
            store(paths, at, path)
            store(sums, cell * LABELS, load32(sums, cell * LABELS) + path)


@lean_kernel
def _smooth(
    sums: np.ndarray,
    links: np.ndarray,
    along: int,
    across: int,
    length: int,
    lines: int,
    backwards: bool,
) -> None:
    for count in range(1, length):
        position = length - 1 - count if backwards else count
        for line in range(lines):
            cell = position * along + line * across
            previous = cell + along if backwards else cell - along
            share = pointer(links, max(cell, previous))[0]
            own = load32(sums, cell * LABELS)
            store(sums, cell * LABELS, own + (load32(sums, previous * LABELS) - own) * share)


def best_labels(sums: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (3, row, column): the best label with its fraction, its cost, and its rival's."""
    padded = np.pad(labels.astype(np.float32), (0, LABELS - len(labels)), constant_values=-_BARRED)
    found = np.empty((3, *sums.shape[:2]), np.float32)
    _best_labels(sums, padded, np.arange(LABELS, dtype=np.float32), found)
    return found


@lean_kernel
def _best_labels(
    sums: np.ndarray, labels: np.ndarray, lanes: np.ndarray, found: np.ndarray
) -> None:
    rows, columns, _ = sums.shape
    for row in range(rows):
        for column in range(columns):
            costs = load32(sums, (row * columns + column) * LABELS)
            lane = tag_of(least(tagged(maximum(costs, 0.0) + 1.0, load32(lanes, 0))))
            label, cost = labels[lane], sums[row, column, lane]
            distances = absolute(load32(labels, 0) - label)
            found[1, row, column] = cost
            found[2, row, column] = least(where_less(distances, _RIVAL_LABELS, _BARRED, costs))
            if 0 < lane < LABELS - 1 and labels[lane + 1] - labels[lane - 1] == 2:
                below, above = sums[row, column, lane - 1], sums[row, column, lane + 1]
                label += (below - above) / (2 * max(below + above - 2 * cost, 1e-2))
            found[0, row, column] = label
