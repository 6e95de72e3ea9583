"""Lay stacks over all views, and order them so that threads never write to one pixel."""

import math
from typing import NamedTuple

import numpy as np

from stenope.denoise.fusion.placing import (
    HALF,
    PATCH,
    PLACE_FIELDS,
    STACK_FIELDS,
    WARPED_REACH_PX,
    is_warped,
    place,
)
from stenope.denoise.matching.neighbours import ViewMaps
from stenope.jit.compiled import inlined, lean_kernel, subroutine

BLOCK_PX = 4
"""Coverage is counted, and precision looked up, in blocks of this side."""

_BATCH_PX, _BATCHES_ACROSS = 64, 12  # the least side, and how many are enough for the threads
_STRIP_PX = 8  # stacks follow each other down strips of a batch, so that they share cached rows
_PLASTIC = (0.7548776662, 0.5698402910)  # steps of a sequence that fills a square evenly


class _Layout(NamedTuple):
    """A plan while it is being made.

    Attributes:
        stacks: (stack, STACK_FIELDS).
        order: (stack,) each one's batch times ``batch_px ** 2``, plus its place in it.
        covered: (view, block row, block column) how many patches cover the whole block.
        boxes: (batch row, batch column, view, 4) left, top, -right and -bottom of what is written.
        places: room for one stack's.
        batch_px: the side of a batch.
    """

    stacks: np.ndarray
    order: np.ndarray
    covered: np.ndarray
    boxes: np.ndarray
    places: np.ndarray
    batch_px: int


def plan_stacks(
    maps: ViewMaps, disparity: np.ndarray, coverage: float, stagger: int
) -> list[list[np.ndarray]]:
    """Lay stacks so that about ``coverage`` patches cover each pixel of each view.

    Every view starts its share of them, and more are added where borders and occlusions leave gaps.

    Args:
        disparity: (view, cell row, cell column).
        stagger: chooses one of many equally good layouts.

    Returns:
        Waves of (stack, STACK_FIELDS) batches. Those of a wave touch no pixel in common.
    """
    views, (width, height) = len(maps.sizes), maps.sizes.max(axis=0)
    steps_px = np.maximum(PATCH * np.sqrt((maps.members >= 0).sum(axis=1) / coverage), 1.0)
    least_covered = max(round(coverage / 7), 1)
    regular = (maps.sizes / steps_px[:, None] + 2).prod(axis=1).sum()
    most = int(regular + (maps.sizes // BLOCK_PX + 1).prod(axis=1).sum() * least_covered)
    batch_px = max(int(math.sqrt(width * height) / _BATCHES_ACROSS), _BATCH_PX)
    layout = _Layout(
        np.empty((most, STACK_FIELDS), np.float32),
        np.empty(most, np.int64),
        np.zeros((views, height // BLOCK_PX + 3, width // BLOCK_PX + 3), np.uint8),
        np.full((height // batch_px + 1, width // batch_px + 1, views, 4), 1 << 30, np.int64),
        np.empty((maps.members.shape[1], PLACE_FIELDS)),
        batch_px,
    )
    count = _lay(maps, disparity, steps_px, least_covered, stagger, layout)
    order = np.argsort(layout.order[:count], kind="stable")
    used, starts = np.unique(layout.order[order] // batch_px**2, return_index=True)
    batches = np.split(layout.stacks[order], starts[1:])
    waves = _waves(layout.boxes.reshape(-1, views, 4)[used])
    return [[batches[index] for index in wave] for wave in waves]


def _waves(boxes: np.ndarray) -> list[list[int]]:
    """Group the batches of (batch, view, 4) boxes so that none in a group meet in any view."""
    waves: list[list[int]] = []
    for index, box in enumerate(boxes):
        for wave in waves:
            others = boxes[wave]
            meet = (others[..., :2] <= -box[:, 2:]) & (box[:, :2] <= -others[..., 2:])
            if not meet.all(axis=-1).any():
                wave.append(index)
                break
        else:
            waves.append([index])
    return waves


@subroutine
def _add(
    maps: ViewMaps,
    disparity: np.ndarray,
    view: int,
    left: int,
    top: int,
    index: int,
    layout: _Layout,
) -> None:
    width, height = maps.sizes[view, 0], maps.sizes[view, 1]
    left, top = max(min(left, width - PATCH), 0), max(min(top, height - PATCH), 0)
    last_column, last_row = (width - 1) // 2, (height - 1) // 2
    column = min((left + 3 + index % 2) // 2, last_column)
    row = min((top + 3 + index // 2 % 2) // 2, last_row)
    stack = layout.stacks[index]
    stack[0], stack[1], stack[2] = view, left + HALF, top + HALF
    stack[3] = disparity[view, row, column]
    _book(maps, view, place(maps, stack, layout.places), index, layout)


@inlined
def _book(maps: ViewMaps, view: int, count: int, index: int, layout: _Layout) -> None:
    """Put a placed stack in the batch at its mean position, and note what it covers."""
    mean_x = mean_y = 0.0
    for where in layout.places[:count]:
        mean_x, mean_y = mean_x + where[1], mean_y + where[2]
    side = layout.batch_px
    column, along_x = divmod(int(mean_x / count), side)
    row, along_y = divmod(int(mean_y / count), side)
    batch = row * layout.boxes.shape[1] + column
    layout.order[index] = (batch * side + along_x // _STRIP_PX) * side + along_y
    for where in layout.places[:count]:
        member = maps.members[view, int(where[0])]
        x, y, reach = int(where[1]), int(where[2]), WARPED_REACH_PX + 1
        box = layout.boxes[row, column, member]
        box[0], box[1] = min(box[0], x - reach), min(box[1], y - reach)
        box[2], box[3] = min(box[2], -x - reach), min(box[3], -y - reach)
        if is_warped(where):
            continue
        left, top = math.floor(where[1] - HALF + 0.5), math.floor(where[2] - HALF + 0.5)
        for block_y in range(-(-top // BLOCK_PX), (top + PATCH) // BLOCK_PX):
            for block_x in range(-(-left // BLOCK_PX), (left + PATCH) // BLOCK_PX):
                layout.covered[member, block_y, block_x] += 1


@lean_kernel
def _lay(
    maps: ViewMaps,
    disparity: np.ndarray,
    steps_px: np.ndarray,
    least_covered: int,
    stagger: int,
    layout: _Layout,
) -> int:
    count = np.int64(0)
    for view, (width, height) in enumerate(maps.sizes):
        step, turn = steps_px[view], view + stagger * len(maps.sizes) + 1
        first_x = turn * _PLASTIC[0] % 1 * step - PATCH / 2
        first_y = turn * _PLASTIC[1] % 1 * step - PATCH / 2
        for i in range(math.ceil((height - PATCH / 2 - first_y) / step)):
            for j in range(math.ceil((width - PATCH / 2 - first_x) / step)):
                left, top = int(first_x + j * step), int(first_y + i * step)
                _add(maps, disparity, view, left, top, count, layout)
                count += 1
    for view, (width, height) in enumerate(maps.sizes):
        for top in range(0, height, BLOCK_PX):
            for left in range(0, width, BLOCK_PX):
                covered = np.int64(layout.covered[view, top // BLOCK_PX, left // BLOCK_PX])
                for extra in range(least_covered - covered):
                    # Each of these covers the whole block.
                    dx, dy = (2 + 3 * extra) % 5, (2 + 2 * extra) % 5
                    _add(maps, disparity, view, left - dx, top - dy, count, layout)
                    count += 1
    return int(count)
