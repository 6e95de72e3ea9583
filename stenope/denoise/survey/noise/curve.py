"""Measure the noise's variance at each brightness, in the plainest blocks.

A block's coarse DCT coefficients show whether it is plain, and its finer ones, independent of
those, give the variance. In a pair of blocks from two views the texture cancels as well.
"""

from dataclasses import dataclass, fields

import numpy as np

from stenope.imaging.blocks import INNER, Blocks, energies, energy, evenness
from stenope.imaging.noise_spectrum import LEAST_EVENNESS, LOW, MIDDLE, TEXTURED

_FREQUENCY = np.indices(INNER.shape).sum(axis=0)
COARSE, FINE = INNER & (_FREQUENCY <= 7), INNER & (_FREQUENCY > 7)
_SHAPES = (_FREQUENCY > 0) & (_FREQUENCY <= 4)

_LEAST_BLOCKS = 6
_UNCANCELLED = 1.5e-3  # Share of a pair's coarse energy that its finest differences may hold.
_ALIASED = (0.03, 0.02)  # The same in a mosaic, alone and paired: its texture hardly cancels.
_ROUNDING = 2e-7  # Share of a float32 value that is no noise of the sensor's.


@dataclass(frozen=True)
class NoiseCurve:
    """Measured variance against brightness, as (point,) arrays.

    Attributes:
        colour: the channel.
        level: mean stored value.
        variance: of the stored values.
        error: the variance's relative uncertainty, from its sampling and from texture left in it.
    """

    colour: np.ndarray
    level: np.ndarray
    variance: np.ndarray
    error: np.ndarray

    def __len__(self) -> int:
        return len(self.level)

    def where(self, chosen: np.ndarray) -> "NoiseCurve":
        """Some of the points."""
        return NoiseCurve(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def at(self, other: "NoiseCurve") -> np.ndarray:
        """This curve's variance at another's colours and levels."""
        variances = self.variance_at(np.tile(other.level[:, None], 3))
        return variances[np.arange(len(other)), other.colour]

    def variance_at(self, levels: np.ndarray) -> np.ndarray:
        """The variance at (point, colour) levels. A colour with no points borrows the others'."""
        variances = np.empty(levels.shape)
        for colour in range(levels.shape[1]):
            own = self.where(self.colour == colour) or self.where(np.argsort(self.level))
            variances[:, colour] = np.interp(levels[:, colour], own.level, own.variance)
        return variances


def measure_curve(
    blocks: Blocks, points: int, *, white: bool = True, sift: bool = False
) -> NoiseCurve:
    """Return the noise of the plainest blocks at up to ``points`` levels of each colour.

    White noise is measured at the finest frequencies, where texture is weakest. Processing leaves
    little of the noise there, so other noise is measured at middling ones: the result is then
    the power in that band, and only in proportion to the variance.
    With ``sift``, levels at which even the plainest blocks are print or the like are left out.
    """
    difference, total = blocks.spectra
    if not white:
        bands = [energy(total, TEXTURED & ~MIDDLE), *energies(difference, MIDDLE, LOW)]
    elif total is difference:
        bands = [*energies(difference, COARSE, FINE, _SHAPES)]
    else:
        bands = [*energies(difference, COARSE, FINE), energy(total, _SHAPES)]
    rows, aliasing = [], _ALIASED[len(blocks.sides) - 1] * blocks.mosaic
    for colour, means in enumerate(blocks.means.T):
        # Clipped and masked areas are constant, and say nothing of the noise.
        usable, found = np.flatnonzero(~blocks.constant[:, colour]), []
        for members in _by_level(usable, means[usable], points):
            own = (band[members, colour] for band in bands)
            if white:
                plain, variance, error = _white_variance(*own, aliasing=aliasing)
            else:
                plain, variance, error = _correlated_variance(*own)
            level = means[members[plain]].mean()
            if variance > (_ROUNDING * level) ** 2:
                even = evenness(difference[members[plain], colour]) if sift else 1
                found.append((level, variance, error, even))
        rows += [(colour, *point) for point in _of_noise(*np.reshape(found, (-1, 4)).T)]
    colours, levels, variances, errors = np.reshape(rows, (-1, 4)).T
    return NoiseCurve(colours.astype(int), levels, variances, errors)


def _of_noise(
    levels: np.ndarray, variances: np.ndarray, errors: np.ndarray, evennesses: np.ndarray
) -> np.ndarray:
    """(point, 3) level, variance and error of one colour's points, less those of sharp texture."""
    even = evennesses > LEAST_EVENNESS
    # Single photons are patchy too, but far weaker than the noise of the brighter parts.
    brighter = np.append(variances[even], 0)[np.searchsorted(levels[even], levels)]
    kept = even | (variances < brighter)
    photons = variances[even].max(initial=0) > 2.5 * variances[~even].max(initial=0)
    if even.sum() < 0.4 * len(even) and not photons:
        # The gaps in the print are all there is to go by, and some levels look even by chance.
        variances = np.where(even, variances, variances * evennesses)
        kept, errors = variances < 3 * np.quantile(variances, 0.25), np.maximum(errors, 0.3)
    return np.stack([levels, variances, errors], axis=1)[kept]


def _white_variance(
    coarse: np.ndarray, fine: np.ndarray, shared: np.ndarray, *, aliasing: float
) -> tuple[np.ndarray, float, float]:
    order = np.argsort(coarse, kind="stable")
    counts = np.arange(1, len(order) + 1)
    like_noise = coarse[order] <= 1.6 * np.cumsum(fine[order]) / counts
    plain = order[: max(counts[like_noise].max(initial=0), len(order) // 12, _LEAST_BLOCKS)]
    # An edge cancels in a pair, but mixes two levels, which matters where the curve is bent.
    evenest = np.argsort(shared[plain] / np.maximum(coarse[plain], 1e-300), kind="stable")
    plain = plain[evenest[: max(len(plain) // 2, 4 * _LEAST_BLOCKS)]]
    variance = fine[plain].mean()
    texture = max(coarse[plain].mean() / variance - 1, 0) if variance else 0
    # Strong texture leaves a trace in every band of a pair's difference, which passes for noise.
    trace = _UNCANCELLED * shared[plain].mean() / variance if variance else 0
    if aliasing and variance:
        trace = aliasing * max(shared[plain].mean() / variance - 1, 0)
        variance /= 1 + min(trace, 1)
    doubt = min(np.hypot(0.2 * texture, trace), 0.5)
    return plain, variance, np.hypot(np.sqrt(2 / FINE.sum() / len(plain)), doubt)


def _correlated_variance(
    shapes: np.ndarray, middle: np.ndarray, low: np.ndarray
) -> tuple[np.ndarray, float, float]:
    order = np.argsort(shapes, kind="stable")
    alike = np.count_nonzero(shapes <= 2.5 * shapes[order[len(order) // 25]])
    plain = order[: max(min(len(shapes) // 4, alike), _LEAST_BLOCKS)]
    # A block that was paired with the wrong place differs by its neighbour's texture.
    plain = plain[middle[plain] <= 3 * np.median(middle[plain])]
    variance = middle[plain].mean()
    # Where no block of this brightness is plain, shapes far outweigh the noise beside them.
    texture = max(np.log(shapes[plain].mean() / (variance or 1) + 1e-300) - 1.5, 0)
    return plain, variance, np.hypot(np.sqrt(0.2 / len(plain)), min(0.06 + 0.2 * texture, 0.5))


def _by_level(members: np.ndarray, levels: np.ndarray, points: int) -> list[np.ndarray]:
    """Split blocks by brightness: half by equal numbers, half by equal steps to reach the ends."""
    if len(members) == 0:
        return []
    order = np.argsort(levels, kind="stable")
    points = int(np.clip(len(members) // (4 * _LEAST_BLOCKS), 1, points))
    place = np.linspace(0, 1, len(order)) + (levels[order] - levels.min()) / (np.ptp(levels) or 1)
    groups = np.split(members[order], np.searchsorted(place, np.arange(1, points) * 2 / points))
    return [group for group in groups if len(group) >= min(_LEAST_BLOCKS, len(members))]
