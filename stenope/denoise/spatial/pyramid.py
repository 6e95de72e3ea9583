"""Ridge regression at several scales: small patches cannot see the slow swells of noise."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.denoise.spatial.groups import SMALL_SIDE
from stenope.denoise.spatial.ridge import RidgePass, regress

_COARSE_PASSES = (RidgePass(SMALL_SIDE, 4, 32, 11, 0.9),)
_COARSE_CAUTION = 1.5  # a reduced pilot keeps most of its noise, which passes for signal
_PILOT_GRAFT_PX, _RESULT_GRAFT_PX = 0.7, 1.6


def regress_at_scales(
    noisy: np.ndarray,
    pilot: np.ndarray,
    variance: np.ndarray,
    passes: Sequence[RidgePass],
    coarse_shares: Sequence[float],
) -> np.ndarray:
    """Return the estimate of a (channel, row, column) picture, given a first one.

    Args:
        variance: (1, row, column) of the picture's noise.
        coarse_shares: for each halving of the picture, the share of the variance that it keeps.
    """
    coarse = None
    if coarse_shares:
        share, *others = coarse_shares
        coarse_variance = reduced(variance, 2) * np.float32(share * _COARSE_CAUTION)
        halves = reduced(noisy, 2), reduced(pilot, 2)
        coarse = regress_at_scales(*halves, coarse_variance, _COARSE_PASSES, others)
        pilot = _grafted(pilot, coarse, _PILOT_GRAFT_PX)
    padded, padded_variance = Planes.of(noisy), Planes.of(variance)
    for stagger, settings in enumerate(passes):
        pilot = regress(padded, Planes.of(pilot), padded_variance, settings, stagger)
    return pilot if coarse is None else _grafted(pilot, coarse, _RESULT_GRAFT_PX)


def _grafted(fine: np.ndarray, coarse: np.ndarray, blur_px: float) -> np.ndarray:
    """The fine estimate with the coarse one's low frequencies."""
    changes = [cv2.GaussianBlur(plane, (0, 0), blur_px) for plane in coarse - reduced(fine, 2)]
    return fine + np.stack([enlarged(c, 2, fine.shape[1:], cv2.INTER_CUBIC) for c in changes])
