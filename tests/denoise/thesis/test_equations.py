"""Each compiled step gives what its equation gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenope.denoise.thesis import SubspaceOptions
from stenope.denoise.thesis.aggregation import Aggregator, FitBatch
from stenope.denoise.thesis.components import leading_components
from stenope.denoise.thesis.depth import TEMPERATURE, Matcher, draw_indices
from stenope.denoise.thesis.grouping import find_groups
from stenope.denoise.thesis.stack import stack_views
from stenope.denoise.thesis.subspace import GroupFitter
from stenope.denoise.thesis.warp import Warp
from stenope.model.noise import NoiseModel
from tests.denoise.thesis import equations
from tests.denoise.thesis.scenes import grid_geometry, noisy, places, wall

GEOMETRY = grid_geometry(3, 3, (0, 4))
MIDDLE = 4
SHAPES = pytest.mark.parametrize(("side", "channels"), [(8, 3), (8, 1), (5, 3), (11, 1)])


class Setting:
    def __init__(self, channels=3, noise=None, **options):
        self.options = SubspaceOptions(**options)
        self.side = self.options.patch_px
        self.views = noisy(wall(shape=(48, 56), channels=channels), noise)
        self.images = [view.image for view in self.views]
        self.stack = stack_views(self.views, self.side)
        self.warp = Warp(self.stack, GEOMETRY, MIDDLE)

    def groups(self, references, disparity=None):
        disparity = np.full((48, 56), 2.0) if disparity is None else disparity
        return find_groups(self.warp, disparity, np.array(references), self.options)

    def patches(self, group):
        spots = places(self.stack, group.ravel())
        return np.array([equations.patch(self.images[m], at, self.side) for m, *at in spots])

    def fit(self, group):
        return GroupFitter(self.stack, self.options).fit(group)

    def denoised(self, fit):
        return (fit.mean + fit.coefficients @ fit.basis) * self.stack.unit


@SHAPES
def test_depth_costs_are_the_exponent_of_equation_10(side, channels):
    setting = Setting(channels, patch_px=side)
    disparities = np.array([-1.2, 0.0, 2.0, 3.4])
    costs = Matcher(setting.warp, side).costs(range(14, 33), range(15, 40), disparities)
    for tried, row, column in [(0, 0, 0), (1, 18, 24), (2, 9, 13), (3, 11, 3), (3, 18, 0)]:
        corner = 14 + row - side // 2, 15 + column - side // 2
        expected = equations.depth_cost(
            setting.images, GEOMETRY, MIDDLE, corner, disparities[tried], side, 400
        )
        assert costs[tried, row, column] == pytest.approx(expected, rel=1e-4)


def test_drawn_depths_follow_equation_10():
    costs = np.array([1000, 1003, np.inf, 1008], np.float32)
    drawn = draw_indices(np.tile(costs[:, None], 40_000), np.random.default_rng(0))
    odds = np.exp((1000 - costs) / TEMPERATURE)
    assert np.bincount(drawn) / drawn.size == pytest.approx(odds / odds.sum(), abs=0.01)
    assert 2 not in drawn


@SHAPES
@pytest.mark.parametrize("grouping", ["all views", "one view"])
def test_a_group_is_the_nearest_locations_by_equation_5(side, channels, grouping):
    setting = Setting(channels, patch_px=side, search_radius_px=6, grouping=grouping)
    disparity = np.random.default_rng(0).choice([1.0, 2.0, 2.7], (48, 56), p=[0.1, 0.8, 0.1])
    (group,) = setting.groups([(18, 22)], disparity)

    def in_views(corner, views):
        own = disparity[corner[0] + side // 2, corner[1] + side // 2]
        return [equations.warped(GEOMETRY, m, MIDDLE, corner, own, side) for m in views]

    views = range(9) if grouping == "all views" else [MIDDLE]
    images, reference = [setting.images[m] for m in views], in_views((18, 22), views)
    window = [(12 + row, 16 + column) for row, column in np.ndindex(13, 13)]
    window.sort(key=lambda q: equations.distance(images, reference, in_views(q, views), side))
    found = places(setting.stack, group)[..., 1:].transpose(1, 0, 2)
    assert sorted(found.tolist()) == sorted(
        np.array([in_views(corner, range(9)) for corner in window[:28]]).tolist()
    )


def test_a_group_at_the_border_has_only_the_views_that_hold_it():
    setting = Setting()
    (group,) = setting.groups([(0, 0)])
    spots = places(setting.stack, group)
    assert spots[:, 0, 0].tolist() == [0, 1, 3, 4]
    assert spots[..., 1:].min() == 0


@SHAPES
@pytest.mark.parametrize("method", ["pca", "tensor"])
def test_a_group_is_denoised_by_equations_6_to_9(side, channels, method):
    setting = Setting(channels, NoiseModel(50.0, 3.0), patch_px=side, method=method)
    for group in setting.groups([(10, 12), (20, 30), (29, 19)]):
        fit, patches = setting.fit(group), setting.patches(group)
        if method == "pca":
            expected, dimensions = equations.pca(patches, 50, 3)
        else:
            expected, product = equations.tensor(patches.reshape(*group.shape, -1), 50, 3)
            dimensions = product / group.size
        assert len(fit.basis) >= 2
        assert np.abs(setting.denoised(fit) - expected.reshape(patches.shape)).max() < 0.05
        assert fit.weights == pytest.approx(1 / max(dimensions, 1))


def test_residual_weights_favour_patches_that_changed_little():
    setting = Setting(weighting="residual")
    (group,) = setting.groups([(20, 30)])
    fit = setting.fit(group)
    residuals = np.mean((setting.denoised(fit) - setting.patches(group)) ** 2, axis=1) / 400
    assert fit.weights == pytest.approx(np.exp(-residuals), rel=1e-3)


@pytest.mark.parametrize("rank", [0, 1, 15])
def test_a_fixed_rank_is_kept(rank):
    setting = Setting(fixed_rank=rank)
    assert len(setting.fit(setting.groups([(20, 30)])[0]).basis) == rank


@given(
    size=st.integers(1, 70),
    count=st.integers(2, 300),
    strong=st.integers(0, 12),
    strength=st.floats(1, 100),
)
def test_leading_components_leave_the_residual_of_rule_8(size, count, strong, strength):
    rng = np.random.default_rng(size + count)
    signal = rng.standard_normal((count, strong)) @ rng.standard_normal((strong, size))
    rows = strength * signal + rng.standard_normal((count, size))
    gram = (rows.T @ rows).astype(np.float32)
    basis = leading_components(gram, np.sum(rows**2) - rows.size).astype(float)
    onto, expected = equations.projector(rows)
    assert len(basis) == len(expected)
    assert basis @ basis.T == pytest.approx(np.eye(len(basis)), abs=1e-4)
    residual = np.sum((rows - rows @ basis.T @ basis) ** 2)
    assert residual == pytest.approx(np.sum((rows - rows @ onto) ** 2), abs=0.01 * rows.size)


@SHAPES
def test_aggregation_is_the_weighted_mean_in_every_view(side, channels):
    setting = Setting(channels, patch_px=side)
    references = [(row, column) for row in (0, 9, 18, 48 - side) for column in (0, 14, 56 - side)]
    fits = [setting.fit(group) for group in setting.groups(references)]
    aggregator = Aggregator(setting.stack, side)
    aggregator.add([FitBatch(fits[:5]), FitBatch(fits[5:])])
    spots = places(setting.stack, np.concatenate([fit.corners for fit in fits]))
    patches = np.concatenate([setting.denoised(fit) for fit in fits])
    weights = np.concatenate([fit.weights for fit in fits])
    for view in (0, MIDDLE, 8):
        own = spots[:, 0] == view
        expected = equations.aggregate(
            (48, 56, channels), spots[own, 1:], patches[own], weights[own], side
        )
        with np.errstate(invalid="ignore"):
            picture = aggregator.picture(view) * setting.stack.unit
        np.testing.assert_allclose(picture, expected, atol=0.01)
        assert np.array_equal(aggregator.cover(view) > 0, np.isfinite(expected[..., 0]))
