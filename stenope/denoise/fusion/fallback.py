"""Fall back to one view alone wherever the other views did not confirm the geometry.

There the merge has already left them out, but the pilot came from stacks of unrelated patches.
"""

import cv2
import numpy as np

from stenope.denoise.fusion.samples import Samples, block_precision
from stenope.denoise.fusion.stack_filter import make_pilot
from stenope.denoise.matching.matches import match_by_depth
from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.denoise.stabilised import StabilisedView
from stenope.model.geometry import Geometry
from stenope.model.noise import NoiseSpectrum
from stenope.model.progress import silent

_CELL_PX = 8
_HELPING_VIEWS = (1.5, 2.5)  # Round a cell that stands alone, and round one that is confirmed.
_SHADE_CELL_PX, _SHADE_BLUR, _ENERGY_BLUR = 4, 2.0, 4.0  # The blurs are in those cells.
_CHANCE_ENERGY = 1.5


def pilot_with_fallback(
    merged: Samples,
    view: int,
    pilot: np.ndarray,
    helping: np.ndarray,
    members: int,
    coverages: tuple[float, ...],
) -> np.ndarray:
    """Return a view's (channel, row, column) pilot, made anew where too few views helped.

    Args:
        helping: (row, column) as in ``DenoisedView``.
        members: how many views could have helped, this one included.
        coverages: as in ``Effort``.
    """
    around = cv2.blur(reduced(helping[None], _CELL_PX)[0], (3, 3))
    alone = np.interp(around, np.multiply(_HELPING_VIEWS, min(members / 3, 1)), (1, 0)).astype(
        np.float32
    )
    if not alone.any():
        return pilot
    shares, pilot = enlarged(alone, _CELL_PX, helping.shape, cv2.INTER_LINEAR), pilot.copy()
    reach = cv2.dilate((alone > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(reach)[2][1:] * _CELL_PX:
        box = np.s_[..., top : top + height, left : left + width]
        noisy, precision = merged.planes.inner(view)[box], merged.precision.inner(view)[0][box]
        own = _filtered_alone(noisy, precision, merged.spectrum, coverages)
        pilot[box] += shares[box] * (own - pilot[box])
    return pilot


def with_own_shades(
    picture: np.ndarray, view: StabilisedView, spectrum: NoiseSpectrum
) -> np.ndarray:
    """Return a (channel, row, column) estimate with the broad shades that it lost to other views.

    A reflection or a change of exposure too faint to tell in one patch is plain over many.
    """
    precision = np.broadcast_to(np.float32(view.precision), picture.shape[1:])
    change = cv2.split(cv2.transform(view.image, spectrum.colour_axes)) - picture
    weights = reduced(precision[None], _SHADE_CELL_PX)[0] + np.float32(1e-6)
    powers = spectrum.reduced(4 * _SHADE_CELL_PX).fine.mean(axis=(1, 2)) * 16
    back = []
    for sums, power in zip(reduced(change * precision, _SHADE_CELL_PX), powers, strict=True):
        lost = cv2.GaussianBlur(sums / weights, (0, 0), _SHADE_BLUR)
        variance = float(power) / (4 * np.pi * _SHADE_BLUR**2) / weights
        energy = cv2.GaussianBlur(lost * lost / variance, (0, 0), _ENERGY_BLUR)
        lost *= 1 - _CHANCE_ENERGY / np.maximum(energy, _CHANCE_ENERGY)
        back.append(enlarged(lost, _SHADE_CELL_PX, picture.shape[1:], cv2.INTER_LINEAR))
    return picture + back


def _filtered_alone(
    noisy: np.ndarray, precision: np.ndarray, spectrum: NoiseSpectrum, coverages: tuple[float, ...]
) -> np.ndarray:
    """Filter a (channel, row, column) picture in stacks of one patch each."""
    planes = Planes.of(noisy)
    samples = Samples(planes, planes, block_precision(precision, planes.sizes[0])[None], spectrum)
    matches = match_by_depth(planes, spectrum, Geometry.single(), 1.0)
    return make_pilot(samples, matches, coverages, silent).inner(0)
