"""How a camera's noise is correlated between pixels and colours, from pairs of still frames."""

import numpy as np

from stenope.calibration.noise.series import Series
from stenope.imaging.blocks import Blocks, cut_blocks, joined, spread_corners
from stenope.imaging.noise_spectrum import BLOCK_COUNTS, is_white, measure_spectrum
from stenope.model.noise import NoiseModel, NoiseSpectrum

_MOST_PAIRS = 3


def spectrum_of(series: Series, noise: NoiseModel, brightest: float) -> NoiseSpectrum | None:
    """Return the spectrum of noise with a variance of 1; None if too little of the scene is plain.

    The scene cancels between two of its frames. They must not be mosaics. Blocks that are
    brighter than ``brightest`` may be saturated, and would pass for the plainest.
    """
    scales: list[list[Blocks]] = [[] for _ in BLOCK_COUNTS]
    starts = range(0, len(series.frames) - 1, 2)
    for start in starts[:: -(-len(starts) // _MOST_PAIRS)]:
        first, second = (np.nan_to_num(series.read(series.frames[start + i])) for i in (0, 1))
        for halvings, count in enumerate(BLOCK_COUNTS):
            corners = spread_corners(first.shape, count // _MOST_PAIRS, halvings)
            own, other = (cut_blocks(frame, corners, halvings) for frame in (first, second))
            kept = own.mean(axis=(2, 3)).max(axis=1) <= brightest
            scales[halvings].append(Blocks(own[kept], other[kept]))
    spectrum = measure_spectrum([joined(parts) for parts in scales], noise.variance)
    if spectrum is None:
        return None
    if is_white(spectrum):
        return NoiseSpectrum.white(first.shape[2])
    return spectrum.scaled(1 / spectrum.variance)
