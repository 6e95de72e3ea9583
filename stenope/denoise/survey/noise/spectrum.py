"""Noise that demosaicing, compression or a colour matrix has spread over pixels and channels."""

import numpy as np

from stenope.denoise.stabilised import OPPONENT
from stenope.denoise.survey.noise.blocks import (
    COARSE,
    COARSEST,
    FINE,
    FINEST,
    VARYING,
    Blocks,
    by_level,
    energy,
)

_LEAST_BLOCKS, _LEAST_FLATTEST = 100, 12
_COLOURED = 1.8  # Ratio between two bands' variances that white noise never reaches.
_LEAST_VARIANCE = 0.02  # A band that a codec emptied still holds rounding errors.


def is_correlated(pairs: Blocks) -> bool:
    """Whether the flattest blocks hold something uneven that the neighbouring view does not share.

    Fine texture has an uneven spectrum too, but it repeats from view to view.
    """
    if pairs.other is None or len(pairs) < _LEAST_BLOCKS:
        return False
    difference, total = (_in_opponent_colours(spectra) for spectra in pairs.spectra())
    unshared, shared = (energy(spectra, COARSEST).sum(axis=1) for spectra in (difference, total))
    flat = _flattest(pairs, shared)
    busy = np.argsort(shared, kind="stable")[-len(pairs) // 10 :]
    if len(flat) < _LEAST_BLOCKS // 4:
        return False
    left = unshared / np.maximum(shared, 1e-100)
    # Unless the busy blocks cancel, the pairing failed, and texture would pass for noise.
    paired = np.median(left[busy]) < 0.4
    mostly_noise = np.median(left[flat]) > 0.4
    # Texture that did not quite cancel fades in the very flattest blocks, and noise does not.
    flattest = flat[np.argsort(shared[flat], kind="stable")[: max(len(flat) // 5, _LEAST_FLATTEST)]]
    uneven = all(_is_uneven(difference[each]) for each in (flat, flattest))
    return bool(paired and mostly_noise and uneven)


def _is_uneven(spectra: np.ndarray) -> bool:
    """Whether (block, opponent colour, 8, 8) spectra fall off over pixels or over channels."""
    coarse, fine = (energy(spectra, band) for band in (COARSEST, FINEST))
    over_pixels = np.median(coarse.sum(axis=1)) > _COLOURED * np.median(fine.sum(axis=1))
    over_channels = np.median(fine[:, 0]) > _COLOURED * np.median(fine[:, -1])
    return bool(over_pixels or over_channels)


def measure_spectrum(stabilised_pairs: Blocks) -> np.ndarray:
    """Return the (channel, 8, 8) spectrum that ``StabilisedView`` describes."""
    difference, total = (_in_opponent_colours(spectra) for spectra in stabilised_pairs.spectra())
    flat = difference[_flattest(stabilised_pairs, energy(total, VARYING).sum(axis=1))]
    unshared = energy(flat, COARSE | FINE).sum(axis=1)
    spectrum = np.square(flat[unshared <= 2.5 * np.median(unshared)]).mean(axis=0)
    # Blocks' means differ with the cameras' gains and with the pairing, so the noise's share of
    # the lowest frequencies is continued from the next ones.
    spectrum[:, :2, :2] = np.minimum(spectrum[:, :2, :2], 1.3 * spectrum[:, 1:2, 1:2])
    return np.maximum(spectrum, _LEAST_VARIANCE).astype(np.float32)


def _flattest(pairs: Blocks, texture: np.ndarray) -> np.ndarray:
    """Indices of the flattest blocks at each brightness but the ends, where noise is cut off."""
    varied = np.flatnonzero(np.ptp(pairs.own, axis=(2, 3)).all(axis=1))
    groups = by_level(varied, pairs.means()[varied].mean(axis=1), 10)
    groups = groups[1:-1] if len(groups) > 4 else groups
    flat = [each[np.argsort(texture[each], kind="stable")[: len(each) // 5]] for each in groups]
    return np.concatenate([varied[:0], *flat])


def _in_opponent_colours(spectra: np.ndarray) -> np.ndarray:
    if spectra.shape[1] == 1:
        return spectra
    return (OPPONENT @ spectra.reshape(len(spectra), 3, -1)).reshape(spectra.shape)
