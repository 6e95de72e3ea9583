"""Ridge regression at several scales: small patches cannot see the slow swells of noise."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.denoise.spatial.ridge import RidgePass, regress
from stenope.model.noise import NoiseSpectrum, harmful_power

# A reduced pilot keeps most of its noise, which passes for signal: more so if the noise is coarse.
_WHITE_CAUTION, _MOST_CAUTION = 1.35, 4.0
_PILOT_GRAFT_PX, _RESULT_GRAFT_PX = 0.7, 1.4


def regress_at_scales(
    noisy: np.ndarray,
    pilot: np.ndarray,
    variance: np.ndarray,
    spectrum: NoiseSpectrum,
    passes: Sequence[RidgePass],
    halvings: Sequence[RidgePass],
) -> np.ndarray:
    """Return the estimate of a (channel, row, column) picture, given a first one.

    Args:
        variance: (1, row, column) of the picture's noise.
        spectrum: of the noise where that variance is 1, levelled.
        halvings: a pass for each coarser scale that is filtered too, with its own noise.
    """
    unevenness = float(np.mean(spectrum.fine.max(axis=(1, 2)) / spectrum.fine.mean(axis=(1, 2))))
    caution = np.float32(min(_WHITE_CAUTION * unevenness**0.37, _MOST_CAUTION))
    return _regress_from_coarse(
        noisy, pilot, variance, variance * caution, spectrum, passes, halvings
    )


def _regress_from_coarse(
    noisy: np.ndarray,
    pilot: np.ndarray,
    variance: np.ndarray,
    cautious_variance: np.ndarray,
    spectrum: NoiseSpectrum,
    passes: Sequence[RidgePass],
    halvings: Sequence[RidgePass],
) -> np.ndarray:
    coarse = None
    if halvings:
        halved, small_variance = spectrum.reduced(2), reduced(cautious_variance, 2)
        deviations = np.sqrt(harmful_power(halved.fine)).astype(np.float32)[:, None, None]
        small, guide = reduced(noisy, 2) / deviations, reduced(pilot, 2) / deviations
        coarse = deviations * _regress_from_coarse(
            small,
            guide,
            small_variance,
            small_variance,
            halved.levelled(),
            halvings[:1],
            halvings[1:],
        )
        pilot = _grafted(pilot, coarse, _PILOT_GRAFT_PX)
    padded, padded_variance = Planes.of(noisy), Planes.of(variance)
    for stagger, settings in enumerate(passes):
        pilot = regress(padded, Planes.of(pilot), padded_variance, settings, stagger)
    return pilot if coarse is None else _grafted(pilot, coarse, _RESULT_GRAFT_PX)


def _grafted(fine: np.ndarray, coarse: np.ndarray, blur_px: float) -> np.ndarray:
    """The fine estimate with the coarse one's low frequencies."""
    changes = [cv2.GaussianBlur(plane, (0, 0), blur_px) for plane in coarse - reduced(fine, 2)]
    return fine + np.stack([enlarged(c, 2, fine.shape[1:], cv2.INTER_CUBIC) for c in changes])
