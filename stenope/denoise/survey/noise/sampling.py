"""Choose the blocks in which noise is measured: of single views, or of views that were aligned."""

from collections.abc import Sequence

import numpy as np

from stenope.denoise.survey.distances import nearest_views, view_distances
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.imaging.bayer import colour_image
from stenope.imaging.blocks import Blocks, cut_blocks, joined, spread_corners
from stenope.imaging.noise_spectrum import BLOCK_COUNTS
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import thread_map
from stenope.model.noise import BLOCK_SIDE
from stenope.model.views import View, ViewSet

_SAMPLED_VIEWS, _PARTNERS = 4, 6
_RANK_COST_PX2 = 0.01  # Of two partners that fall about as near to whole pixels, the nearer wins.
_MOST_TIES = 256
_MOST_MISSING = 0.04


def lone_blocks(view: View, count: int, halvings: int = 0) -> Blocks:
    """Return about ``count`` blocks spread over a view, or as many as fit."""
    image = colour_image(view.image, view.bayer)
    corners = spread_corners(image.shape, count, halvings)
    whole = corners[_are_whole(view, corners, halvings)]
    return Blocks(cut_blocks(image, whole, halvings), mosaic=bool(view.bayer))


def lone_scales(views: ViewSet, thinning: int = 1) -> list[Blocks]:
    """Return blocks of a few of the views, at each scale that a spectrum needs.

    There are ``thinning`` times fewer than a precise measurement takes.
    """
    chosen = [views[index] for index in _spread(range(len(views)))]
    return [
        joined([lone_blocks(view, count // len(chosen) // thinning, halvings) for view in chosen])
        for halvings, count in enumerate(BLOCK_COUNTS)
    ]


def paired_scales(
    views: ViewSet, chosen: Sequence[int], found: GeometrySurvey
) -> list[Blocks] | None:
    """Return blocks of the chosen views with their counterparts, at each scale; None if few have.

    Interpolation would calm the noise and leave aliased texture behind. So each block is paired
    with whichever near view shows it closest to a whole number of pixels away.
    """
    sound = [view for view in chosen if found.views[view].verdict != "disagrees"]
    distances, partners = view_distances(views), {}
    for view in _spread(sound):
        near = [other for other in nearest_views(distances, view) if other in sound][:_PARTNERS]
        if near := [other for other in near if _pairable(views[view], views[other])]:
            partners[view] = near

    def at_scale(halvings: int) -> Blocks:
        count = BLOCK_COUNTS[halvings] // len(partners)
        return joined(
            [
                blocks
                for view, near in partners.items()
                for blocks in _paired(views, found, view, near, count, halvings)
            ]
        )

    scales = thread_map(at_scale, range(len(BLOCK_COUNTS))) if partners else None
    return scales if scales and len(scales[0]) >= BLOCK_SIDE else None


def _spread(views: Sequence[int]) -> list[int]:
    """A few views from all through the list."""
    count = min(_SAMPLED_VIEWS, len(views))
    return [views[(2 * part + 1) * len(views) // (2 * count)] for part in range(count)]


def _pairable(view: View, other: View) -> bool:
    """Copies of one file share their noise, which would cancel."""
    return (view.bayer is None) == (other.bayer is None) and not np.array_equal(
        view.image[::5, ::5], other.image[::5, ::5]
    )


def _paired(
    views: ViewSet,
    found: GeometrySurvey,
    view: int,
    partners: Sequence[int],
    count: int,
    halvings: int,
) -> list[Blocks]:
    """One view's pairs with each of its partners."""
    own, side = views[view], BLOCK_SIDE << halvings
    image, sample_px = colour_image(own.image, own.bayer), 2 if own.bayer else 1
    corners = spread_corners(image.shape, count, halvings)
    corners = corners[_are_whole(own, corners, halvings)]
    centres_px = (corners + (side - 1) / 2) * sample_px
    places = corners + _moves_px(found, view, partners, centres_px) / sample_px
    nearest = np.rint(places).astype(int)
    sizes = np.array([views[other].image.shape[1::-1] for other in partners]) // sample_px
    inside = ((nearest >= 0) & (nearest + side <= sizes[:, None])).all(axis=2)
    offsets = np.square(places - nearest).sum(axis=2) / 4**halvings
    costs = offsets + _RANK_COST_PX2 * np.arange(len(partners))[:, None]
    best = np.where(inside, costs, np.inf).argmin(axis=0)
    pairs = []
    for slot, other in enumerate(views[index] for index in partners):
        taken = np.flatnonzero((best == slot) & inside[slot])
        taken = taken[_are_whole(other, nearest[slot, taken], halvings)]
        theirs = cut_blocks(colour_image(other.image, other.bayer), nearest[slot, taken], halvings)
        ours = cut_blocks(image, corners[taken], halvings)
        pairs.append(Blocks(ours, theirs, bool(own.bayer)))
    return pairs


def _moves_px(
    found: GeometrySurvey, view: int, partners: Sequence[int], pixels: np.ndarray
) -> np.ndarray:
    """(partner, point, 2) how far (point, 2) pixels move, if they lie as deep as the nearest tie.

    Matching the blocks themselves would favour those whose noise happens to agree.
    """
    ties_px = found.ties_px[np.isfinite(found.ties_px[:, [view, partners[0]], 0]).all(axis=1)]
    ties_px = ties_px[:: len(ties_px) // _MOST_TIES + 1]
    points = np.vstack([pixels, ties_px[:, view]])
    middle = np.full((len(points), 1), found.geometry.disparity_range[view].mean())
    moved = np.stack(
        [transfer(found.geometry, o, view, np.hstack([points, middle]))[:, :2] for o in partners]
    )
    moves_px = moved[:, : len(pixels)] - pixels
    if len(ties_px) == 0:
        return moves_px
    by_depth_px = ties_px[:, partners].swapaxes(0, 1) - moved[:, len(pixels) :]
    gaps = np.square(ties_px[:, view]).sum(axis=1) - 2 * pixels @ ties_px[:, view].T
    return np.nan_to_num(moves_px + by_depth_px[:, gaps.argmin(axis=1)], nan=-1e6)


def _are_whole(view: View, corners: np.ndarray, halvings: int) -> np.ndarray:
    """Which blocks miss few samples; the filled-in ones have less noise."""
    if view.weights is None:
        return np.ones(len(corners), bool)
    missing = colour_image(view.weights[..., None] == 0, view.bayer)
    shares = cut_blocks(missing, corners, halvings).mean(axis=(1, 2, 3))
    # Where samples are missing all over, the most complete blocks must do.
    return shares <= max(np.quantile(np.append(shares[shares < 0.5], 0), 0.2), _MOST_MISSING)
