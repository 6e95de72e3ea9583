"""Choose the blocks in which noise is measured: of single views, or of views that were aligned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stenope.denoise.matching.motion import LEAST_SIDE_PX, measure_motion
from stenope.denoise.radiometry.sensor import without_pattern
from stenope.denoise.survey.distances import nearest_views, view_distances
from stenope.denoise.survey.geometry import GeometrySurvey
from stenope.denoise.survey.limits import Limits
from stenope.imaging.bayer import colour_image
from stenope.imaging.blocks import Blocks, cut_blocks, joined, spread_corners
from stenope.imaging.noise_spectrum import BLOCK_COUNTS
from stenope.imaging.resampling import block_means
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import thread_map
from stenope.model.noise import BLOCK_SIDE
from stenope.model.views import View, ViewSet

_SAMPLED_VIEWS, _PARTNERS = 4, 6
_RANK_COST_PX2 = 0.01  # Of two partners that fall about as near to whole pixels, the nearer wins.
_MOST_TIES, _GLIMPSE_BLOCKS = 256, 100
_MOST_MISSING = 0.04
_CONTRAST = 20.0  # Where the noise is not known yet, the flow takes it to be this much weaker.

Moves = Callable[[int, Sequence[int], np.ndarray], np.ndarray]
"""Given a view, its partners and (point, 2) pixels, how far they move: (partner, point, 2)."""


@dataclass(frozen=True, eq=False)
class BlockSampler:
    """Cuts blocks from checked views, which it knows by their index.

    Attributes:
        pattern: a fixed pattern to take out. That copies a view, so one is done at a time.
    """

    views: ViewSet
    limits: Sequence[Limits]
    pattern: np.ndarray | None = None

    def lone(self, view: int, count: int) -> Blocks:
        """Return about ``count`` blocks spread over a view, or as many as fit."""
        return self._lone(view, [count])[0]

    def is_blank(self, view: int) -> bool:
        """Whether a view is of a dead or dazzled camera, which would pass for one with no noise."""
        constant = self.lone(view, _GLIMPSE_BLOCKS).constant
        return bool(np.count_nonzero(constant) > 0.9 * constant.size)

    def lone_scales(self, views: Sequence[int], thinning: int = 1) -> list[Blocks]:
        """Return blocks of a few of the views, at each scale that a spectrum needs.

        There are ``thinning`` times fewer than a precise measurement takes.
        """
        chosen = _spread(views)
        counts = [count // len(chosen) // thinning for count in BLOCK_COUNTS]
        return _by_scale(thread_map(lambda view: self._lone(view, counts), chosen))

    def paired_scales(self, views: Sequence[int], found: GeometrySurvey) -> list[Blocks] | None:
        """Return blocks of the views with their counterparts, at each scale; None if few have any.

        Interpolation would calm the noise and leave aliased texture behind. So each block is paired
        with whichever near view shows it closest to a whole number of pixels away.
        """
        sound = [view for view in views if found.views[view].verdict != "disagrees"]
        distances, partners = view_distances(self.views), {}
        for view in _spread(sound):
            near = [other for other in nearest_views(distances, view) if other in sound][:_PARTNERS]
            if near := [other for other in near if _pairable(self.views[view], self.views[other])]:
                partners[view] = near
        return self._paired_scales(partners, partial(_moves_px, found))

    def followed_scales(self) -> list[Blocks] | None:
        """The same for the first view and the others, which are its camera's next frames."""
        first, *others = self.views
        partners = [index for index, other in enumerate(others, 1) if _pairable(first, other)]
        # Halving hides the finest noise, which the flow would otherwise match.
        cells = [block_means(view.image.mean(axis=2, dtype=np.float32), 2) for view in self.views]
        if not partners or min(cells[0].shape) < LEAST_SIDE_PX:
            return None
        spread = float(cells[0].std()) / _CONTRAST or 1.0
        motion, frames = measure_motion([grey / spread for grey in cells]), range(len(cells))

        def moves_px(_: int, partners: Sequence[int], pixels: np.ndarray) -> np.ndarray:
            paths = motion.paths(0, frames, pixels[None] / 2) if len(pixels) else pixels[:, None]
            return 2 * (paths - paths[:, :1]).take(partners, axis=1, mode="clip").swapaxes(0, 1)

        return self._paired_scales({0: partners}, moves_px)

    def _paired_scales(self, partners: dict[int, list[int]], moves: Moves) -> list[Blocks] | None:
        if not partners:
            return None
        counts = [count // len(partners) for count in BLOCK_COUNTS]
        pairs = thread_map(lambda item: self._paired(moves, *item, counts), partners.items())
        scales = _by_scale([each for of_view in pairs for each in of_view])
        return scales if len(scales[0]) >= BLOCK_SIDE else None

    def _image(self, index: int) -> np.ndarray:
        view, limits = self.views[index], self.limits[index]
        image = view.image
        if self.pattern is not None:
            image = without_pattern(image, self.pattern, limits.floor_level, limits.white_level)
        return colour_image(image, view.bayer)

    def _lone(self, index: int, counts: Sequence[int]) -> list[Blocks]:
        """Blocks at full size, and after a halving for each further count."""
        view, image = self.views[index], self._image(index)
        return [
            Blocks(cut_blocks(image, corners, halvings), mosaic=bool(view.bayer))
            for halvings, corners in enumerate(_whole_corners(view, image.shape, counts))
        ]

    def _paired(
        self, moves: Moves, index: int, partners: Sequence[int], counts: Sequence[int]
    ) -> list[list[Blocks]]:
        """One view's pairs with each of its partners, at each scale."""
        view, image = self.views[index], self._image(index)
        pairs: list[list[Blocks]] = [[] for _ in partners]
        corners = _whole_corners(view, image.shape, counts)
        counterparts = [
            _counterparts(self.views, moves, index, partners, own, halvings)
            for halvings, own in enumerate(corners)
        ]
        for slot, partner in enumerate(partners):
            other = self._image(partner)
            for halvings, (best, places) in enumerate(counterparts):
                taken = np.flatnonzero(best == slot)
                taken = taken[_are_whole(self.views[partner], places[slot, taken], halvings)]
                ours = cut_blocks(image, corners[halvings][taken], halvings)
                theirs = cut_blocks(other, places[slot, taken], halvings)
                pairs[slot].append(Blocks(ours, theirs, bool(view.bayer)))
        return pairs


def _by_scale(parts: Sequence[Sequence[Blocks]]) -> list[Blocks]:
    return [joined(scale) for scale in zip(*parts, strict=True)]


def _whole_corners(view: View, shape: tuple[int, ...], counts: Sequence[int]) -> list[np.ndarray]:
    spread = (spread_corners(shape, count, halvings) for halvings, count in enumerate(counts))
    return [each[_are_whole(view, each, halvings)] for halvings, each in enumerate(spread)]


def _spread(views: Sequence[int]) -> list[int]:
    """A few views from all through the list."""
    count = min(_SAMPLED_VIEWS, len(views))
    return [views[(2 * part + 1) * len(views) // (2 * count)] for part in range(count)]


def _pairable(view: View, other: View) -> bool:
    """Copies of one file share their noise, which would cancel."""
    return (view.bayer is None) == (other.bayer is None) and not np.array_equal(
        view.image[::5, ::5], other.image[::5, ::5]
    )


def _counterparts(
    views: ViewSet,
    moves: Moves,
    view: int,
    partners: Sequence[int],
    corners: np.ndarray,
    halvings: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's best partner, -1 if none shows it, and its (partner, block, 2) corners."""
    side, sample_px = BLOCK_SIDE << halvings, 2 if views[view].bayer else 1
    centres_px = (corners + (side - 1) / 2) * sample_px
    places = corners + moves(view, partners, centres_px) / sample_px
    nearest = np.rint(places).astype(int)
    sizes = np.array([views[other].image.shape[1::-1] for other in partners]) // sample_px
    inside = ((nearest >= 0) & (nearest + side <= sizes[:, None])).all(axis=2)
    offsets = np.square(places - nearest).sum(axis=2) / 4**halvings
    costs = offsets + _RANK_COST_PX2 * np.arange(len(partners))[:, None]
    best = np.where(inside, costs, np.inf).argmin(axis=0)
    return np.where(inside.any(axis=0), best, -1), nearest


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
