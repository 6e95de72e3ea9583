"""The band warp and the merge against a weighted mean of views warped pixel by pixel."""

import numpy as np
import pytest
from scipy.ndimage import correlate

from stenope.denoise.fusion import merge
from tests.denoise.references.kernels import run_merge
from tests.denoise.references.optics import lanczos, make_rig, projected, rounded, smooth_field


def smoothed(errors):
    """Over 3×3 pixels, within bands of 16 rows."""
    weights = np.outer([1, 3, 1], [1, 3, 1]) / 25
    bands = np.split(errors, range(16, len(errors), 16))
    return np.vstack([correlate(band, weights, mode="nearest") for band in bands])


def plain_merge(noisy, pilots, precisions, cells, geometry, view):
    """Return one view's merged picture, and the precision of that mean."""
    channels, height, width = noisy[view].shape
    y, x = np.indices((height, width))
    samples, precise, trust = [noisy[view]], [precisions[view] + 1e-4], [np.ones((height, width))]
    for other in set(range(len(noisy))) - {view}:
        u, v = projected(geometry, other, view, x, y, cells[view][y // 2, x // 2])
        at = rounded(u, 32), rounded(v, 32)
        offset = lanczos(pilots[other], *at) - pilots[view]
        samples.append(lanczos(noisy[other], *at) - 0.3 * offset)
        nearest = np.clip(np.rint(v), -1, height), np.clip(np.rint(u), -1, width)
        precise.append(np.pad(precisions[other], 1)[tuple(np.array(nearest, int) + 1)])
        tolerance = 0.08 * (25 / len(noisy)) ** 0.25 * np.sqrt(channels / 3)
        error = smoothed(np.square(offset).sum(axis=0)) / tolerance
        trust.append(1 / (1 + error**2))
    weights = np.multiply(precise, trust)
    total = weights.sum(axis=0)
    mean = np.einsum("vyx,vcyx->cyx", weights, samples) / total
    return mean, total**2 / (weights * trust).sum(axis=0)


# A grid is warped in runs of pixels, and turned cameras one pixel at a time.
@pytest.mark.parametrize("rig", ["grid", "turned"])
@pytest.mark.parametrize("channels", [1, 3])
def test_merging_is_a_weighted_mean_of_warped_views(rig, channels, monkeypatch):
    monkeypatch.setattr(merge, "_STEEP", 0.0)  # or these plain pilots would join the surfaces
    rng, geometry = np.random.default_rng(0), make_rig(rig, (45, 37))
    shape = (len(geometry.lenses), channels, 37, 45)
    noisy = rng.standard_normal(shape, np.float32)
    pilots = 0.12 * smooth_field(rng, shape, 3)  # so that trust spans most of 0 to 1
    precisions = rng.choice(np.float32([0, 0.5, 1, 2]), (shape[0], 37, 45))
    # Three surfaces with ragged outlines, too far apart to be taken for one.
    surfaces = np.float32([-1.3, 0.4, 2.2] if rig == "grid" else [0.7, 1.0, 1.3])
    cells = surfaces[np.digitize(smooth_field(rng, (shape[0], 19, 23), 2), [-0.5, 0.5])]

    for view, found in enumerate(run_merge(noisy, pilots, precisions, cells, geometry)):
        expected = plain_merge(noisy, pilots, precisions, cells, geometry, view)
        assert np.mean(expected[1] - precisions[view]) > 0.5
        # What lies past the first and the last column is not defined, and enters their smoothing.
        for ours, theirs in zip(found, expected, strict=True):
            errors = abs(ours - theirs)[..., 1:-1]
            assert np.quantile(errors, 0.95) < 1e-4
            assert errors.max() < 0.03  # beside pixels that leave a view, or round to another phase


@pytest.mark.parametrize(("slope", "joined"), [(0.0, True), (2.0, False)])
def test_stray_disparities_are_joined_only_where_the_pilot_is_plain(slope, joined):
    geometry, shape = make_rig("grid", (48, 16)), (4, 1, 16, 48)
    ramp = np.broadcast_to(np.arange(48, dtype=np.float32), shape)
    cells = np.tile(np.float32([-1, 1]), (4, 8, 12))
    stray, level = (
        run_merge(ramp, slope * ramp, np.ones((4, 16, 48), np.float32), one, geometry)[0][1]
        for one in (cells, 0 * cells)
    )
    assert np.allclose(stray, level, rtol=1e-3) == joined
