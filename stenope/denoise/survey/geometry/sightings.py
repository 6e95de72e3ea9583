"""Measure, to a small fraction of a pixel, where each view shows a tie's patch.

Each view's patch is compared with the mean over the views that look alike, by one Gauss-Newton
step. The result stays a pair of linear equations, so that an edge pins one direction only, and a
patch that is faint or partly hidden counts for little.
"""

from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.survey.geometry.patches import sample
from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.ties import Places, Ties, ideal, inverse_frames
from stenope.model.geometry import Geometry

_SIDE_PX = 12
_LEAST_CORRELATION = 0.4
# No patch is a plane that faces the anchor, so none is better than this, in the level's pixels.
_BEST_ACCURACY_PX = 0.07
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Sightings:
    """``weights @ pixel = targets``, with errors of variance about 1, for each tie in each view.

    Attributes:
        ties: whose ideal full-size pixel in each view is meant.
        weights: (view, point, 2, 2); zeros where the patch does not match.
        targets: (view, point, 2).
        seen: (view, point) whether the patch lies inside the view.
        matched: (view, point) whether it looks there as it does in the other views.
    """

    ties: Ties
    weights: np.ndarray
    targets: np.ndarray
    seen: np.ndarray
    matched: np.ndarray

    @property
    def precisions(self) -> np.ndarray:
        """(view, point) sum over both directions, per square pixel."""
        return np.einsum("vpij,vpij->vp", self.weights, self.weights)

    def weighted(self, pixels_px: np.ndarray) -> np.ndarray:
        """The equations' (view, point, 2) left sides at (view, point, 2) pixels."""
        return self.weights[..., 0] * pixels_px[..., :1] + self.weights[..., 1] * pixels_px[..., 1:]

    def only(self, kept: np.ndarray) -> "Sightings":
        """Forget the matches where ``kept``, which broadcasts to (view, point), is false."""
        matched = self.matched & kept
        weights, targets = (
            self.weights * matched[..., None, None],
            self.targets * matched[..., None],
        )
        return replace(self, weights=weights, targets=targets, matched=matched)


def measure(level: Level, geometry: Geometry, ties: Ties, places: Places) -> Sightings:
    """Return what the pictures say of ties whose places are right to about one of their pixels."""
    patches = np.empty((len(ties.points), len(ties.views), _SIDE_PX**2), np.float32)
    for slot, view in enumerate(ties.views):
        centres_px = places.centres_px[slot] / level.scale
        sampled = sample(level.images[view], centres_px, places.frames[slot], _SIDE_PX)
        patches[:, slot] = sampled.reshape(patches[:, slot].shape)
    seen = np.einsum("pvs,pvs->pv", patches, patches) > 0.5
    shares, correlations = _likeness(patches)
    slopes, misfits = (part.swapaxes(0, 1) for part in _step_equations(patches, shares))

    centres_px, frames = _without_lenses(geometry, ties, places)
    weights = slopes @ inverse_frames(frames) / level.scale
    targets = np.einsum("vpij,vpj->vpi", weights, centres_px) - misfits
    sightings = Sightings(ties, weights, targets, seen.T, seen.T)
    return sightings.only(correlations.T > _LEAST_CORRELATION)


def _likeness(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each (point, view) patch's share of the mean, and its correlation with the rest."""
    products = patches @ patches.swapaxes(1, 2)
    shares = np.maximum(products[:, 0], 0) ** 2
    for _ in range(2):
        with_mean = np.einsum("pvu,pu->pv", products, shares)
        own = shares * np.einsum("pvv->pv", products)
        rest = (with_mean * shares).sum(axis=1, keepdims=True) - shares * (2 * with_mean - own)
        correlations = (with_mean - own) / np.sqrt(np.maximum(rest, 1e-4))
        shares = np.clip(correlations, 0, 1) ** 4
    return shares / (shares.sum(axis=1, keepdims=True) + _TINY), correlations


def _gradients(patches: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return (point, 2, sample) differences of (point, sample) patches.

    The part that a change of offset or gain would explain as well is taken out.
    """
    square = patches.reshape(-1, _SIDE_PX, _SIDE_PX)
    differences = np.zeros((len(square), 2, _SIDE_PX, _SIDE_PX), np.float32)
    differences[:, 0, :, 1:-1] = square[:, :, 2:] - square[:, :, :-2]
    differences[:, 1, 1:-1] = square[:, 2:] - square[:, :-2]
    gradients = 0.5 * differences.reshape(-1, 2, _SIDE_PX**2)
    gradients -= gradients.mean(axis=2, keepdims=True)
    return gradients - (gradients @ mean[..., None]) * mean[:, None]


def _step_equations(patches: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (point, view, 2, 2) and (point, view, 2) for ``slopes @ shift + misfits = noise``."""
    # Noise in the mean would pass for texture, and shorten every step. It drops out of the
    # product of two means over separate views.
    first = np.cumsum(shares, axis=1) - shares / 2 < 0.5
    halves = np.stack([shares * first, shares * ~first], axis=1)
    means = halves @ patches
    mean = means.sum(axis=1)
    mean /= np.linalg.norm(mean, axis=1, keepdims=True) + _TINY
    means /= np.maximum(np.einsum("phs,ps->ph", means, mean), 1e-3)[..., None]
    gradients = _gradients(mean, mean)
    texture = _gradients(means[:, 0], mean) @ _gradients(means[:, 1], mean).swapaxes(1, 2)
    texture = 0.5 * (texture + texture.swapaxes(1, 2))

    energies, axes = np.linalg.eigh((gradients @ gradients.swapaxes(1, 2)).astype(np.float64))
    energies = np.maximum(energies, 1e-6)[:, None]
    gains = (patches @ mean[..., None]).astype(np.float64)
    variances = np.maximum(1 - gains**2, 0) / _SIDE_PX**2 + energies * _BEST_ACCURACY_PX**2
    scales = 1 / np.sqrt(variances * energies)
    slopes = (gains * scales)[..., None] * (axes.swapaxes(1, 2) @ texture)[:, None]
    return slopes, patches @ gradients.swapaxes(1, 2) @ axes * scales


def _without_lenses(
    geometry: Geometry, ties: Ties, places: Places
) -> tuple[np.ndarray, np.ndarray]:
    centres_px, frames = places.centres_px.copy(), places.frames.copy()
    for slot in np.flatnonzero(geometry.lenses[ties.views, 0]):
        lens = geometry.lenses[ties.views[slot]]
        corners_px = ideal(lens, centres_px[slot, :, None] + frames[slot].swapaxes(1, 2))
        centres_px[slot] = ideal(lens, centres_px[slot])
        frames[slot] = (corners_px - centres_px[slot, :, None]).swapaxes(1, 2)
    return centres_px, frames
