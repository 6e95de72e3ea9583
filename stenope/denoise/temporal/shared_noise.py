"""Noise that a camera's frames have in common, which their agreement must not turn into detail."""

from dataclasses import replace

import cv2
import numpy as np

from stenope.denoise.fusion.samples import Samples
from stenope.denoise.matching.motion import CELL_PX
from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.imaging.blocks import cut_blocks, spread_corners, transformed
from stenope.model.noise import RADIAL_FREQUENCY

_HALFWAY_LOSS = 0.215  # of white noise's variance, by interpolating halfway between two pixels
_SHARED_CELLS = (15, 15)
_CHANCE_SHARE = 0.06
_LEAST_WEIGHT = np.float32(1e-4)
_BLOCKS = 1000
_FINE = RADIAL_FREQUENCY > 5
_LEAST_PATTERN = 0.12  # of the noise's variance
_MOST_CHANGE_IN_COPY = 0.1  # likewise
_PATTERN_BLUR_PX, _ENERGY_BLUR_PX = 2.0, 3.0


def without_fixed_pattern(samples: Samples, found_variance: float) -> Samples:
    """Return one camera's frames less the fine noise that stays on its pixels, if there is any.

    Motion only adds to what the first and the last frame differ by, so any lack is a pattern.
    Faint detail that stays still goes with it: the result is fit for a pilot, and not for samples.
    """
    planes = samples.planes
    count, share = len(planes), 1 - _changed_share(samples, 0, len(planes) - 1, found_variance)
    powers = found_variance * samples.spectrum.fine
    if share < _LEAST_PATTERN:
        return samples
    patterns = []
    for channel, power in enumerate(powers.mean(axis=(1, 2)).tolist()):
        mean = np.mean([planes.inner(frame)[channel] for frame in range(count)], axis=0)
        fine = mean - cv2.GaussianBlur(mean, (0, 0), _PATTERN_BLUR_PX)
        energy = cv2.GaussianBlur(fine * fine, (0, 0), _ENERGY_BLUR_PX)
        patterns.append(fine * (share * power) / np.maximum(energy, share * power))
    plain = Planes.zeros(planes.sizes, planes.channels)
    for frame in range(count):
        plain.put(frame, planes.inner(frame) - patterns)
    return replace(samples, planes=plain)


def originals(samples: Samples, found_variance: float) -> list[int]:
    """For each frame, the earlier one that it repeats, or else itself."""
    found = [0]
    for frame in range(1, len(samples.planes)):
        repeats = _changed_share(samples, found[-1], frame, found_variance) < _MOST_CHANGE_IN_COPY
        found.append(found[-1] if repeats else frame)
    return found


def _changed_share(samples: Samples, first: int, second: int, found_variance: float) -> float:
    """What two frames typically differ by in fine detail, over what independent noise gives."""
    change = samples.planes.inner(first)[0] - samples.planes.inner(second)[0]
    change *= np.sqrt(np.maximum(*(samples.precision.inner(one)[0] for one in (first, second))) / 2)
    blocks = transformed(cut_blocks(change[..., None], spread_corners(change.shape, _BLOCKS)))
    energies = np.square(blocks[:, 0, _FINE]).mean(axis=1)
    # Where both frames are clipped or masked, they do not differ at all.
    typical = float(np.median(energies[energies > 0])) if energies.any() else 0.0
    return typical / (found_variance * float(samples.spectrum.fine[0, _FINE].mean()))


class Likeness:
    """Aligned frames that differ by less than their noise have some of that noise in common.

    A fixed pattern, a repeated frame and a codec that copies blocks all do this. Averaging leaves
    that share in place, so it must stay on the books for the spatial filter to remove.
    """

    def __init__(self, precision: np.ndarray) -> None:
        self._precision = precision
        self._observed = self._expected = np.zeros((1, 1), np.float32)

    def add(self, difference: np.ndarray, its_precision: np.ndarray, flow: np.ndarray) -> None:
        both = self._precision * its_precision
        parts = np.array([difference * difference * both, self._precision, its_precision])
        observed, of_own, of_its = reduced(parts * (both > 0), CELL_PX)
        kept = (1 - _HALFWAY_LOSS * np.square(np.sin(np.float32(np.pi) * flow))).prod(axis=2)
        self._observed = self._observed + observed
        self._expected = self._expected + of_its + of_own * kept

    def shared_noise(self, power: float) -> np.ndarray:
        """The (row, column) share of the variance that the frames have in common."""
        observed, expected = (
            cv2.blur(sums + _LEAST_WEIGHT, _SHARED_CELLS)
            for sums in (self._observed, self._expected * power)
        )
        share = np.maximum(1 - observed / expected / (1 - _CHANCE_SHARE), 0)
        return enlarged(share, CELL_PX, self._precision.shape, cv2.INTER_LINEAR)
