"""The search for the patches nearby that are most like a given one."""

import numpy as np

from stenope.jit.compiled import inlined
from stenope.jit.simd import (
    Floats,
    load16,
    maximum,
    minimum,
    scratch,
    splat16,
    store,
    tagged,
    total,
    where_less,
)
from stenope.tof.planes import LANES, wrapped_lanes

SIDE = 4
GROUP = 32
REACH_PX = LANES // 2

_AREA = SIDE * SIDE
_CANDIDATES = (2 * REACH_PX - 1) * LANES
# What a candidate pays, in noise variances, for differing in signal and for each squared pixel.
_SIGNAL_COST = 3.0
_DISTANCE_COST = 0.015 * _AREA
_NEVER = 1e30
_MOST_TRIES = 64


@inlined
def find_group(
    guides: tuple[Floats, Floats],
    rows: int,
    columns: int,
    top: int,
    left: int,
    variance: float,
    wrap_m: float,
    likely_cost: np.float32,
    members: np.ndarray,
) -> np.float32:
    """Begin ``members`` with the flat indices of the patches most like the one at (top, left).

    ``guides`` are the pilot and the signal, with a margin of ``REACH_PX`` at either side, and
    ``variance`` is the sum over the patch. Returns a cost that just the members stay under, which
    is a good ``likely_cost`` for the next patch.
    """
    pilot, signal = guides
    per_wrap = np.float32(1 / wrap_m if wrap_m else 0)
    costs = scratch(_CANDIDATES)
    for index in range(LANES):
        costs[index] = index
    lane = load16(costs, 0)
    outside = where_less(lane + left, 2 * REACH_PX, _NEVER, splat16(0.0))
    outside = where_less(lane + left, columns - SIDE + 1, outside, _NEVER)
    sideways = (lane - REACH_PX) * (lane - REACH_PX)
    first, own = max(top - REACH_PX + 1, 0), top * columns + left
    count = min(top + REACH_PX, rows - SIDE + 1) - first
    for row in range(count):
        corner = (first + row) * columns + left - REACH_PX
        level = load16(pilot, corner) - pilot[own]
        sums = squares = signal_squares = splat16(0.0)
        for y in range(SIDE):
            for x in range(SIDE):
                at = y * columns + x
                apart = load16(pilot, corner + at) - pilot[own + at] - level
                apart = wrapped_lanes(apart, wrap_m, per_wrap)
                brighter = load16(signal, corner + at) - signal[own + at]
                sums, squares = sums + apart, squares + apart * apart
                signal_squares += brighter * brighter
        cost = (squares - sums * sums / _AREA) * (_AREA / variance)
        cost += signal_squares * _SIGNAL_COST
        cost += (sideways + (first + row - top) ** 2) * _DISTANCE_COST
        # Positive, finite and all different, so that a whole group is always found.
        cost = minimum(maximum(cost, 0.0), _NEVER / 4) + outside + 1.0
        store(costs, row * LANES, tagged(cost, lane + row * LANES))

    limit, found = _limit(costs, count, likely_cost), 0
    for row in range(count):
        corner = (first + row) * columns + left - REACH_PX
        if total(where_less(load16(costs, row * LANES), limit, 1.0, splat16(0.0))):
            for index in range(LANES):
                members[found] = corner + index
                found += costs[row * LANES + index] < limit
            found = min(found, GROUP)
    return limit


@inlined
def _limit(costs: Floats, rows: int, guess: np.float32) -> np.float32:
    """Return a cost that exactly a group stays under, by bisection of its logarithm."""
    low, high, widening = np.float32(0.5), np.float32(_NEVER / 2), np.float32(1.2)
    for _ in range(_MOST_TRIES):
        under = splat16(0.0)
        for row in range(rows):
            under += where_less(load16(costs, row * LANES), guess, 1.0, splat16(0.0))
        count = total(under)
        if count == GROUP:
            return guess
        if count < GROUP:
            low = guess
        else:
            high = guess
        # Ever wider steps away from the guess, until the middle of the bracket is nearer.
        middle = np.float32(np.sqrt(np.float64(low) * high))
        guess = min(low * widening, middle) if count < GROUP else max(high / widening, middle)
        widening = min(widening * widening, np.float32(1e4))
    return high
