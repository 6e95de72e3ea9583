"""Semi-global matching against the recurrence of Hirschmüller (2008), along four paths."""

import numpy as np
import pytest

from stenope.denoise.matching.semiglobal import match_view
from stenope.denoise.matching.sweep import Canvas
from tests.denoise.references.optics import make_rig, smooth_field, transferred, undistorted


def own_costs(costs, canvas, geometry, view, disparities):
    """Look a view's (row, column, label) disparities up in the anchor's sweep."""
    y, x = 2 * np.indices(disparities.shape)[:2] + 0.5
    x, y = undistorted(geometry.lenses[view], x, y)
    x, y, seen = transferred(geometry, canvas.anchor, view, x, y, disparities)
    row = np.clip((y + 0.5 - canvas.origin_px[1]) // 2, 0, costs.shape[1] - 1).astype(int)
    column = np.clip((x + 0.5 - canvas.origin_px[0]) // 2, 0, costs.shape[2] - 1).astype(int)
    middle, last = (canvas.labels - 1) / 2, canvas.labels - 1
    wanted = (seen - canvas.base[row, column]) / canvas.step + middle
    label = np.clip(wanted, 0, last)
    if not geometry.calibrated and np.ptp(canvas.base) == 0:
        return costs[np.rint(label).astype(int), row, column]
    swept = sum(np.maximum(1 - abs(label - k), 0) * costs[k, row, column] for k in range(last + 1))
    # Past the sweep's labels the cost is high, and least at the view's own base.
    unswept = 2 + 0.05 * abs(np.arange(canvas.labels) - middle)
    return swept + (unswept - swept) * np.minimum(abs(wanted - label), 1)


def downward_paths(costs, penalties):
    """The cost of the best path from the first row to each (row, column, label)."""
    paths = costs.copy()
    for row in range(1, len(costs)):
        best = (paths[row - 1][:, None] + penalties).min(axis=-1)
        paths[row] += best - paths[row - 1].min(axis=-1, keepdims=True)
    return paths


def plain_match(costs, canvas, geometry, view, base, strength):
    labels = np.arange(canvas.labels)
    offsets = (labels - labels.mean()) * canvas.step
    own = own_costs(costs, canvas, geometry, view, base[..., None] + offsets)
    penalties = strength * np.array([0, 0.09, 0.65])[np.minimum(abs(labels - labels[:, None]), 2)]
    sums = sum(np.rot90(downward_paths(np.rot90(own, k), penalties), -k) for k in range(4))
    chosen = np.empty(base.shape)
    for cell in np.ndindex(base.shape):
        best, shift = sums[cell].argmin(), 0
        if 0 < best < labels[-1]:
            a, b, c = (own[cell] + 0.05 * sums[cell])[best - 1 : best + 2]
            shift = np.clip((a - c) / (2 * max(a - 2 * b + c, 1e-6)), -0.7, 0.7)
        chosen[cell] = base[cell] + offsets[best] + shift * canvas.step
    return chosen


# The kernel holds 16 labels in a vector: under one, just one, and more than two.
@pytest.mark.parametrize("labels", [5, 16, 37])
@pytest.mark.parametrize(
    ("rig", "view", "relief"), [("grid", 1, 0), ("grid", 2, 0), ("grid", 2, 1), ("turned", 0, 1)]
)
def test_matching_follows_the_recurrence(rig, view, relief, labels):
    rng, geometry = np.random.default_rng(labels), make_rig(rig, (42, 26))
    step = 0.317 if rig == "grid" else 0.0317
    costs = rng.uniform(0.5, 2, (labels, 15, 23)).astype(np.float32)
    surface, base = (1 + relief * step * smooth_field(rng, s, 3) for s in ((15, 23), (13, 21)))
    arguments = (costs, Canvas(1, (-3, -2), surface, step, labels), geometry, view, base, 1.5)
    errors = abs(match_view(*arguments) - plain_match(*arguments)) / step
    # The kernel compares sums to 13 bits, so a near tie may fall the other way.
    assert np.mean(errors > 0.01) < 0.01
