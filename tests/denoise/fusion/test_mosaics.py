import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.fusion.demosaic import demosaic
from stenope.denoise.fusion.mosaic import with_own_detail
from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import StabilisedView
from stenope.model.views import BAYER_PATTERNS
from tests.denoise.rig import mosaic as sampled
from tests.denoise.scenes import card_before_wall, gain_db, grid_geometry, noisy

GRID = grid_geometry(3, 3, (-2, 4))
PATTERNS = pytest.mark.parametrize("pattern", BAYER_PATTERNS)


def raw_views(images, patterns=BAYER_PATTERNS):
    return [
        StabilisedView(sampled(image, pattern)[..., None].astype(np.float32), bayer=pattern)
        for image, pattern in zip(images, patterns * len(images), strict=False)
    ]


def demosaiced(view):
    return demosaic(view.image[..., 0], view.bayer, 1.0)[0]


def test_mosaics_of_mixed_patterns_beat_demosaicing_first():
    pictures, _ = card_before_wall(GRID)
    raw = raw_views(noisy(pictures))
    first = refine_views([StabilisedView(demosaiced(view)) for view in raw], GRID)
    assert gain_db(refine_views(raw, GRID), pictures) > gain_db(first, pictures) + 1


@pytest.mark.parametrize(("fast", "least_db"), [(False, 4), (True, 3)])
def test_in_good_light_other_views_cancel_the_aliasing(fast, least_db):
    pictures = [30 * picture for picture in card_before_wall(GRID)[0]]
    raw = raw_views(noisy(pictures), ["RGGB"])
    alone_db = gain_db([StabilisedView(demosaiced(view)) for view in raw], pictures)
    assert gain_db(refine_views(raw, GRID, fast=fast), pictures) > alone_db + least_db


@PATTERNS
@pytest.mark.parametrize("axis", [0, 1])
def test_grey_stripes_of_any_fineness_get_no_colour_or_zipper(pattern, axis):
    stripes = np.random.default_rng(0).uniform(0, 200, 40)[np.indices((40, 40))[axis]]
    picture = np.dstack([stripes] * 3)
    (estimate,) = refine_views(raw_views(noisy([picture]), [pattern]), grid_geometry(1, 1, (0, 0)))
    assert np.std(estimate.image - picture) < 1.2


@PATTERNS
def test_noise_is_not_taken_for_aliasing(pattern):
    noise = np.random.default_rng(1).standard_normal((64, 64), np.float32)
    assert demosaic(noise, pattern, 1.0)[1].mean() < 0.01
    assert demosaic(noise / 2, pattern, 4.0)[1].mean() < 0.01
    assert demosaic(noise * 10, pattern, 1.0)[1].mean() > 5


@PATTERNS
def test_own_samples_give_back_detail_but_neither_noise_nor_what_is_missing(pattern):
    guess = np.tile(np.float32([5, 9, 2]), (48, 48, 1))
    picture = guess.copy()
    picture[:, 10] += 30
    mosaic, precision = sampled(noisy([picture])[0], pattern), np.ones((48, 48), np.float32)
    mosaic[20, 11], precision[20, 11] = 500, 0
    result = with_own_detail(mosaic, pattern, guess, precision)
    np.testing.assert_allclose(result, picture, atol=4)
    assert np.std((result - picture)[:, 24:]) < 0.05


@given(
    st.tuples(st.integers(2, 37), st.integers(2, 37)),
    st.sampled_from(BAYER_PATTERNS),
    st.tuples(*[st.floats(-1e3, 1e3)] * 3),
)
def test_a_plain_colour_comes_back_from_a_mosaic_of_any_size(shape, pattern, colour):
    picture = np.full((*shape, 3), colour)
    for estimate in refine_views(raw_views([picture] * 2, [pattern]), grid_geometry(1, 2, (-3, 9))):
        np.testing.assert_allclose(estimate.image, picture, atol=0.05)
