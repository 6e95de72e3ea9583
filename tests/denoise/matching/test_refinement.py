"""A disc before a wall, whose first disparity is fattened and blurred as a noisy one is."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stenope.denoise.matching import cost_volume
from stenope.denoise.matching.neighbours import find_neighbours
from stenope.denoise.matching.refinement import refine_disparity
from stenope.imaging.transfer import transfer
from stenope.model.geometry import LENS_SIZE, RADIAL_LENS, Geometry

HEIGHT, WIDTH = 120, 200
ROW = [(-1, 0), (0, 0), (1, 0)]


def grid(places, span):
    matrices = np.tile(np.eye(4), (len(places), 1, 1))
    matrices[:, :2, 3] = -np.array(places)
    return Geometry(
        matrices, np.tile(span, (len(places), 1)), np.zeros((len(places), LENS_SIZE)), False
    )


def turned_cameras():
    """Three cameras with barrel distortion, the outer two rolled by 20°. Disparity is 1/z."""
    matrices = np.tile(np.eye(4), (3, 1, 1))
    for matrix, side in zip(matrices, (-1, 0, 1), strict=True):
        rotation = cv2.Rodrigues(np.radians([0.0, 0, 20 * side]))[0]
        pose = np.column_stack([rotation, rotation @ [-side / 200, 0, 0]])
        matrix[:3] = [[200, 0, 100], [0, 200, 60], [0, 0, 1]] @ pose
    lenses = np.zeros((3, LENS_SIZE))
    lenses[:, :6] = RADIAL_LENS, 200, 200, 100, 60, -0.2
    return Geometry(matrices, np.tile([1.0, 14.0], (3, 1)), lenses, True)


def render(geometry, far, near, channels=3):
    """Return the views, their true disparities, and the first estimates."""
    rng = np.random.default_rng(0)
    textures = [cv2.GaussianBlur(rng.normal(0, 4, (256, 256, 3)), (0, 0), 1.5) for _ in range(2)]
    middle, y, x = len(geometry.lenses) // 2, *np.mgrid[:HEIGHT, :WIDTH]
    images, truths = [], []
    for view in range(len(geometry.lenses)):
        layers = []
        for disparity, texture in zip((far, near), textures, strict=True):
            at = transfer(geometry, middle, view, np.dstack([x, y, 0 * x + disparity])).astype("f4")
            layers.append(
                cv2.remap(texture, at[..., :2], None, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)
            )
        disc = np.hypot(at[..., 0] - 100, at[..., 1] - 60) < 30
        images.append(
            np.where(disc[..., None], layers[1] + 3, layers[0])[..., :channels].astype("f4")
        )
        truths.append(np.where(disc, near, far).astype("f4"))
    firsts = [cv2.blur(cv2.dilate(truth, np.ones((11, 11))), (5, 5)) for truth in truths]
    return images, truths, firsts


def refined(images, firsts, geometry):
    sizes = np.array([image.shape[1::-1] for image in images])
    return refine_disparity(
        images, dict(enumerate(firsts)), geometry, find_neighbours(geometry, sizes)
    )


@pytest.mark.parametrize(
    ("geometry", "far", "near", "channels"),
    [
        (grid(ROW, (1, 14)), 3.3, 11.6, 3),
        (grid(ROW[::-1], (1, 14)), 3.3, 11.6, 1),
        (grid([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], (-6, 7)), -3.3, 4.6, 3),
        (grid(ROW, (0, 90)), 3.3, 40.6, 3),
        (turned_cameras(), 3.3, 11.6, 3),
    ],
    ids=["row", "reversed grey", "grid", "wide range", "turned lenses"],
)
def test_outlines_move_to_where_they_are(geometry, far, near, channels):
    images, truths, firsts = render(geometry, far, near, channels)
    middle = len(images) // 2
    disparity, confidence = refined(images, firsts, geometry)[middle]
    before, after = (np.abs(one - truths[middle]) > 1 for one in (firsts[middle], disparity))
    assert before.mean() > 0.06
    assert after.mean() < 0.02
    assert after[confidence > np.median(confidence)].mean() < after.mean() / 3
    assert np.median(np.abs(disparity - truths[middle])) < 0.01  # The first's precision is kept.


def test_a_crop_gives_what_the_whole_does():
    geometry = grid(ROW, (1, 14))
    images, _, firsts = render(geometry, 3.3, 11.6)
    whole = refined(images, firsts, geometry)[1]
    crops = [[one[16:, 32:] for one in each] for each in (images, firsts)]
    part = refined(*crops, geometry.cropped(np.tile([32, 16], (3, 1))))[1]
    for of_whole, of_part in zip(whole, part, strict=True):
        assert np.mean(np.abs(of_whole[40:, 56:] - of_part[24:, 24:]) > 0.1) < 0.01


def test_plain_surfaces_have_no_confidence_and_unknown_stays_unknown():
    geometry = grid(ROW, (1, 14))
    images, truths, firsts = render(geometry, 3.3, 11.6)
    for image, truth, first in zip(images, truths, firsts, strict=True):
        image[truth < 5], first[:10] = 0, np.nan
    disparity, confidence = refined(images, firsts, geometry)[1]
    np.testing.assert_array_equal(np.isnan(disparity), np.isnan(firsts[1]))
    assert np.quantile(confidence[truths[1] < 5], 0.98) < 0.1
    assert np.median(confidence[truths[1] > 5]) > 0.5


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=3),
    st.sampled_from([1, 3]),
    st.sampled_from([0, 0.3, 20, 3000]),
)
def test_any_sizes_and_range_give_values_in_range(shapes, channels, span):
    rng = np.random.default_rng(0)
    images = [rng.normal(size=(*shape, channels)).astype("f4") for shape in shapes]
    firsts = [rng.uniform(-span, span, shape).astype("f4") for shape in shapes]
    results = refined(images, firsts, grid(ROW[: len(shapes)], (-span, span)))
    for (disparity, confidence), shape in zip(results, shapes, strict=True):
        assert disparity.shape == confidence.shape == shape
        assert disparity.dtype == confidence.dtype == np.float32
        assert np.abs(disparity).max() <= np.float32(span)
        assert 0 <= confidence.min() <= confidence.max() <= 1


def test_semiglobal_matching_equals_its_plain_form():
    rng = np.random.default_rng(0)
    labels = np.array([0, 1, 2, 3, 9, 10, 11])
    costs, links = rng.random((5, 7, 2 * cost_volume.LANES), "f4"), rng.random((2, 5, 7), "f4")
    gaps, ranks = np.abs(labels[:, None] - labels), np.arange(len(labels))
    penalties = np.where(np.abs(ranks[:, None] - ranks) > 1, 3, np.minimum(0.7 * gaps, 3))
    expected = np.zeros((5, 7, len(labels)))
    for axis, step in [(0, 1), (0, -1), (1, 1), (1, -1)]:
        own, ties, sums = (np.moveaxis(a, axis, 0) for a in (costs[..., :7], links[axis], expected))
        path = np.zeros_like(own[0])
        for at in range(len(own))[::step]:
            strength = 0.03 + 0.97 * ties[min(at + (step < 0), len(own) - 1), :, None, None]
            best = (path[:, None] + strength * penalties).min(axis=2)
            path = own[at] + best - path.min(axis=1, keepdims=True)
            sums[at] += path
    found = cost_volume.match_semiglobally(costs, links, labels)
    np.testing.assert_allclose(found[..., :7], expected, atol=1e-4)
