"""Tell the roughness that is noise from the roughness that is the scene."""

from dataclasses import dataclass

import cv2
import numpy as np

from stenope.tof.planes import blurred, typical
from stenope.tof.wrap import wrapped

GEOMETRIC_MEAN = 0.6
"""Of ``Detail.fine``, for Gaussian noise of unit deviation."""
MEAN_ROOT = 0.83
"""Of the magnitude of such noise, as ``Detail.fine`` gives it."""

# The mean root of the least of four blocks' squared differences, for unit Gaussian noise.
_QUIETEST_BLOCK = 1.7
_STRUCTURE_RATIO = 4.5
_CLUTTER_COARSER = 1.35
_CLUTTER_ROUGHER = 2.5
_LEAST_SMOOTH_SHARE = 0.02
_MOST_BINS = 64


def _second_difference(plane: np.ndarray, axis: int, wrap_m: float) -> np.ndarray:
    above, beside = (1, 0) if axis == 0 else (0, 1)
    padded = cv2.copyMakeBorder(plane, above, above, beside, beside, cv2.BORDER_REFLECT_101)
    return np.diff(wrapped(np.diff(padded, axis=axis), wrap_m), axis=axis)


def fine_detail(plane: np.ndarray, wrap_m: float = 0.0) -> np.ndarray:
    """Return what passes white noise at its own level, and neither slopes nor curves."""
    return _second_difference(_second_difference(plane, 0, wrap_m), 1, 0.0) / np.float32(6)


def quietest_blocks(plane: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return the deviation that the quietest of each pixel's four 2×2 blocks stands for."""
    padded = cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    down, across = (wrapped(np.diff(padded, axis=axis), wrap_m) ** 2 for axis in (0, 1))
    blocks = down[:, 1:] + down[:, :-1] + across[1:] + across[:-1]
    blocks = np.minimum(blocks[1:], blocks[:-1])
    return np.sqrt(np.minimum(blocks[:, 1:], blocks[:, :-1])) / np.float32(_QUIETEST_BLOCK)


@dataclass(frozen=True, eq=False)
class Detail:
    """A picture's roughness at two scales. Structure is stronger at the coarser; noise is not.

    Attributes:
        fine: the magnitude of the fine detail, with a floor that keeps its logarithm finite.
        level: the deviation that the fine detail around each pixel stands for.
        coarse: the curvature of the blurred picture: for white noise, about its deviation.
        smooth: where the fine detail may be noise.
    """

    fine: np.ndarray
    level: np.ndarray
    coarse: np.ndarray
    smooth: np.ndarray

    @classmethod
    def of(
        cls, plane: np.ndarray, valid: np.ndarray, wrap_m: float = 0.0, wild: float = np.inf
    ) -> "Detail":
        """Measure a picture. No noise is taken to be above ``wild``."""
        fine = np.abs(fine_detail(plane, wrap_m))
        fine += np.float32(0.05 * typical(fine) + 1e-7)
        level = np.exp(blurred(np.log(fine), 2)) / np.float32(GEOMETRIC_MEAN)
        along, across = np.array([1, 2, 1]) / 6**0.5, np.array([1, 4, 6, 4, 1]) / 70**0.5
        energy = (
            cv2.sepFilter2D(_second_difference(plane, 1, wrap_m), -1, along, across) ** 2
            + cv2.sepFilter2D(_second_difference(plane, 0, wrap_m), -1, across, along) ** 2
        )
        coarse = np.sqrt(blurred(energy / 2, 0.5))
        structure = (coarse > _STRUCTURE_RATIO * level) | (level > wild)
        whole = cv2.erode(valid.view(np.uint8), np.ones((3, 3)), borderValue=(0,)).view(bool)
        smooth = whole & (blurred(structure.astype(np.float32), 1) < 0.4)
        return cls(fine, level, coarse, _first_ample(smooth, whole, valid))

    def without_clutter(self, brightness: np.ndarray) -> np.ndarray:
        """Return the smooth pixels but for foliage and the like, which is nearly white too.

        It gives itself away by being both far rougher than is usual at its brightness, and a
        little coarser than noise over a wide area.
        """
        bins = np.minimum(brightness - brightness.min(), _MOST_BINS).astype(np.intp)
        sampled = bins[self.smooth]
        sums = np.bincount(sampled, np.log(self.level[self.smooth]), _MOST_BINS + 1)
        usual = np.exp(sums / np.bincount(sampled, minlength=len(sums)).clip(1)).astype(np.float32)
        coarser = blurred(np.minimum(self.coarse / self.level, 4), 3) > _CLUTTER_COARSER
        clutter = coarser & (self.level > _CLUTTER_ROUGHER * usual[bins])
        return _first_ample(self.smooth & ~clutter, self.smooth)


def _first_ample(*choices: np.ndarray) -> np.ndarray:
    """Return the first set of pixels that is more than a trace of the last."""
    enough = _LEAST_SMOOTH_SHARE * np.count_nonzero(choices[-1])
    return next(pixels for pixels in choices if np.count_nonzero(pixels) > enough)
