"""Measure how noise is correlated between pixels and colours, from the plainest blocks.

Texture is kept out three times over. It cancels in the difference between two pictures of one
scene. Of what is left, only the plainest blocks are used. And texture grows stronger with every
octave down, whereas any camera's noise levels off, so a power that keeps growing is not counted.
"""

from collections.abc import Callable, Sequence

import numpy as np

from stenope.imaging.blocks import INNER, Blocks, energies, energy, evenness
from stenope.jit.compiled import thread_map
from stenope.model.noise import (
    OCTAVE_FREQUENCIES,
    RADIAL_FREQUENCY,
    NoiseSpectrum,
    radial_power,
)

BLOCK_COUNTS = (6000, 2400, 900, 300)
"""How many blocks are enough at full size, and after each halving."""

LOW = INNER & (RADIAL_FREQUENCY < 2.9)
HIGH = INNER & (RADIAL_FREQUENCY >= 5.7)
MIDDLE = INNER & ~LOW & ~HIGH
TEXTURED = (RADIAL_FREQUENCY > 1) & (RADIAL_FREQUENCY < 4.2)
"""Where texture shows first. A smooth slope of brightness does not."""
LEAST_EVENNESS = 0.4
"""Blocks that are patchier than this hold texture, however weak it is."""

# In stationary noise, coefficients of unlike parity are independent. So either half can choose
# the blocks in which the other is measured, without favouring those that were lucky.
_EVEN = np.indices(INNER.shape).sum(axis=0) % 2 == 0
_LEAST_BLOCKS = 12
_MOST_CLIPPED = (0.3, 0.05)  # Of a colour's samples, at the floor and at white.
_MODE_REACH = 3.0  # Over the cluster's median.
_PLAIN_SHARE, _PLAIN_SHARE_OF_PAIRS = 0.1, 0.3
# Factors on the power from one octave to the next coarser one.
_WHITE_RISE = 1.6  # The most over the two finest steps together.
_PLATEAU_RISES = (1.8, 2.8)  # The slowest rise of what is surely noise, and of what is surely not.
_TEXTURE_RISES = (2.6, 7.0)  # Assumed of texture where the power never levels off, and if it does.
_MOST_RISES = (np.inf, 20, 10, 4)  # Of any noise, from the finest octave on.
_COLOUR_TEXTURE_RISE = 25.0  # In its place on a colour axis, where little is texture.
_USUAL_PLATEAU = np.array([3.0, 4.5, 5.5, 5.5])  # In brightness, over the second octave's power.
_SPREADS = (2.3, 3.0)  # As of noise, which has 1.8 by chance, and as of texture.
_LEAST_POWER = 0.01  # Of the mean. A band that a codec emptied still holds rounding errors.
_WHITE_WITHIN = 1.4

Variance = Callable[[np.ndarray], np.ndarray]
"""Gives the noise's modelled variance at (block, colour) levels."""


def measure_spectrum(scales: Sequence[Blocks], variance: Variance) -> NoiseSpectrum | None:
    """Return the spectrum of blocks cut at each of four scales; None if too few are plain."""
    axes = NoiseSpectrum.white(scales[0].own.shape[1]).colour_axes.astype(float)
    finest = _normalised(scales[0], variance)
    if len(finest[0]) < 4 * _LEAST_BLOCKS:
        return None
    along_axes = _turned(axes, finest[0])
    middling, textured = energies(along_axes, LOW | MIDDLE, TEXTURED)
    plain = _lowest_mode(middling)
    plainest = plain[np.argsort(_pooled(textured[plain]), kind="stable")[: len(plain) // 3]]
    lone = scales[0].other is None
    if lone and evenness(along_axes[plainest, 0]) < LEAST_EVENNESS:
        return None
    axes = _decorrelating(axes, along_axes[plain])

    def power_at(halvings: int) -> np.ndarray | None:
        sides = _normalised(scales[halvings], variance) if halvings else finest
        if len(sides[0]) < _LEAST_BLOCKS:
            return None
        share = _PLAIN_SHARE if halvings or lone else _PLAIN_SHARE_OF_PAIRS
        return _plain_power([_turned(axes, side) for side in sides], share) * 4**halvings

    tables = [table for table in thread_map(power_at, range(len(scales))) if table is not None]
    least = _LEAST_POWER * tables[0][:, INNER].mean()
    if not least > 0:
        return None
    seen = np.maximum(octave_powers(tables), least)
    brightness = _turned(axes[:1], finest[0])
    fairly, very = np.quantile(energy(brightness, MIDDLE), [0.25, 0.03]) + 1e-300
    octaves = np.maximum(_noise_octaves(seen, fairly / very, lone=lone), least)
    kept = octaves / _continued(seen)
    measured = tables[0] * radial_power(kept, RADIAL_FREQUENCY)
    measured[:, 0], measured[:, :, 0] = measured[:, 1], measured[:, :, 1]
    fine = np.where(RADIAL_FREQUENCY < 2.9, radial_power(octaves, RADIAL_FREQUENCY), measured)
    return NoiseSpectrum(axes, np.maximum(fine, least), octaves)


def block_powers(blocks: Blocks, variance: Variance, spectrum: NoiseSpectrum) -> np.ndarray:
    """Return the (block, axis) power, over the spectrum's, of the pairs that show only noise.

    Shared texture never cancels fully. Its pairs have a sum that exceeds their difference.
    """
    difference, total = (
        _turned(spectrum.colour_axes, side) / np.sqrt(spectrum.fine)
        for side in _normalised(blocks, variance)
    )
    shared, unshared = (energy(side, TEXTURED)[:, 0] for side in (total, difference))
    # Unrelated textures pass that test too, but they are coarser than the noise.
    fine, coarse = (energy(difference, band)[:, 0] for band in (MIDDLE | HIGH, TEXTURED))
    return energy(difference[(shared < 3 * unshared) & (coarse < 2 * fine)], LOW | MIDDLE)


def octave_powers(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (axis, octave) powers in the (axis, 8, 8) ones of each scale, finest first."""
    bands = [(tables[0], HIGH), (tables[0], MIDDLE), *((table, LOW) for table in tables)]
    return np.stack([table[:, band].mean(axis=1) for table, band in bands], axis=1)


def is_white(spectrum: NoiseSpectrum) -> bool:
    """Whether noise is so nearly white that nothing is lost by taking it for white."""
    colours = np.linalg.eigvalsh(spectrum.colour_covariance)
    octaves = spectrum.octaves.mean(axis=0)[:4]
    # Sparse photons and clipping make the plainest blocks seem short of coarse noise.
    squares = [
        (octaves.max() / octaves[0]) ** 2,
        octaves[0] / octaves.min(),
        colours[-1] / colours[0],
    ]
    return bool(max(squares) < _WHITE_WITHIN**2)


def _normalised(blocks: Blocks, variance: Variance) -> list[np.ndarray]:
    """The (block, colour, 8, 8) DCTs of the difference, and of any sum, over their deviations."""
    # Where many samples are clipped, little of the noise is left.
    usable = ~blocks.constant.any(axis=1)
    whole = usable & (blocks.clipped_shares < _MOST_CLIPPED).all(axis=1)
    usable = whole if whole.sum() > min(usable.sum() / 4, 20 * _LEAST_BLOCKS) else usable
    scale = 1 / np.sqrt(np.maximum(variance(blocks.means[usable]), 1e-300))[..., None]
    sides = [each[usable] for each in blocks.spectra[: len(blocks.sides)]]
    for side in sides:
        side *= scale[..., None]
    return sides


def _turned(axes: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """(block, colour, 8, 8) spectra along (axis, colour) rows."""
    if axes.size == 1:
        return spectra
    flat = spectra.reshape(*spectra.shape[:2], INNER.size)
    return (axes @ flat).reshape(len(flat), len(axes), *INNER.shape)


def _pooled(by_axis: np.ndarray) -> np.ndarray:
    """The (block,) sum of (block, axis) energies, each axis counting alike."""
    typical = np.quantile(by_axis, 0.25, axis=0)
    return by_axis @ (1 / (typical + 0.1 * typical.mean() + 1e-300))


def _lowest_mode(middling: np.ndarray) -> np.ndarray:
    """The blocks whose (block, axis) energies at middling frequencies form the lowest cluster."""
    pooled = _pooled(middling)
    order = np.argsort(pooled, kind="stable")
    ranks = np.arange(len(order))
    ends = pooled[order] > _MODE_REACH * pooled[order[ranks // 2]]
    ends &= ranks >= max(len(order) // 20, _LEAST_BLOCKS)
    return order[: ends.argmax()] if ends.any() else order


def _decorrelating(axes: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """The rows nearest to ``axes`` that decorrelate the (block, axis, 8, 8) noise along them."""
    samples = plain.swapaxes(0, 1)[..., LOW | MIDDLE].reshape(len(axes), -1)
    covariance = samples @ samples.T
    deviations = np.sqrt(covariance.diagonal() + _LEAST_POWER * covariance.trace() + 1e-300)
    correlation = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(correlation, 1)
    spreads, turns = np.linalg.eigh(correlation)
    rows = turns / np.sqrt(np.maximum(spreads, 0.1)) @ turns.T / deviations @ axes
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _plain_power(sides: Sequence[np.ndarray], share: float) -> np.ndarray:
    """(axis, 8, 8) mean square of the first of (block, axis, 8, 8) DCTs, where it is plainest."""
    difference, *total = sides
    middling, *textures = energies(difference, LOW | MIDDLE, TEXTURED & ~_EVEN, TEXTURED & _EVEN)
    mode = _lowest_mode(middling)
    count = max(int(share * len(mode)), _LEAST_BLOCKS)
    shared = _pooled(energy(total[0], TEXTURED)[mode]) if total else 1
    even, odd = (mode[np.argsort(_pooled(x[mode]) * shared, kind="stable")] for x in textures)
    return np.where(_EVEN, *(np.square(difference[x[:count]]).mean(axis=0) for x in (even, odd)))


def _noise_octaves(seen: np.ndarray, spread: float, *, lone: bool) -> np.ndarray:
    """The noise's share of (axis, octave) powers, continued to all of ``OCTAVE_FREQUENCIES``.

    ``spread`` is the ratio between the energies of fairly plain blocks and of the very plainest.
    """
    in_colour = len(seen) == 3 and seen[1:].max() > seen.min()
    rises = seen[:, 1:] / seen[:, :-1]
    if lone and rises[int(in_colour) :, :2].prod(axis=1).mean() < _WHITE_RISE:
        # Processing shows at fine scales, and in colour above all. Without it, the rest is texture.
        textured = in_colour and rises[0, 0] > _WHITE_RISE**0.5
        return _continued(np.full((3, 1), seen[1:, 0].mean()) if textured else seen[:, :1])
    levels_off = np.interp(rises[:, 2:4].min(axis=1, initial=np.inf), _PLATEAU_RISES, (1, 0))
    # In a busy picture no large block is plain, so the plateau cannot be seen. But texture's
    # strength varies from block to block, and that of noise hardly does.
    alike = np.interp(spread, _SPREADS, (1, 0)) * (lone and rises[0, 0] > _PLATEAU_RISES[0])
    trust = np.maximum(levels_off, max(levels_off[0], alike))
    most = np.where(np.arange(len(seen)) > 0, _COLOUR_TEXTURE_RISE, _TEXTURE_RISES[1])
    noise = _without_texture(seen, _TEXTURE_RISES[0] * (most / _TEXTURE_RISES[0]) ** trust, lone)
    if alike > levels_off[0]:
        noise[0, 2:] = np.minimum(noise[0, 2:], noise[0, 1] * _USUAL_PLATEAU)
    if in_colour:
        # Over many pixels the three colours' noise is independent, and so alike on all three axes.
        # Brightness holds the most texture, and colour is smoothed most in the plainest blocks.
        colour, coarse = noise[1:].mean(axis=0), np.array([0, 0, 0, 0.25, 0.7, 0.7])
        least = np.minimum(colour / 2, _continued(seen)[0])
        likely = np.clip(noise[0], least, max(colour.max(), noise[0, 0] / 3))
        noise[0] = likely ** (1 - trust[0]) * noise[0] ** trust[0]
        noise[1:] = np.maximum(noise[1:], coarse * trust[0] * noise[0, -1])
        if alike > levels_off[0]:
            noise[1:] = np.minimum(noise[1:], 2 * noise[0, -1])
    return noise


def _without_texture(seen: np.ndarray, texture_rises: np.ndarray, lone: bool) -> np.ndarray:
    """Take off the most texture that could rise by these (axis,) factors from octave to octave."""
    texture = np.maximum(np.diff(seen), 0) / (texture_rises[:, None] - 1)
    for octave in range(texture.shape[1] - 2, -1, -1):
        texture[:, octave] = np.minimum(texture[:, octave], texture[:, octave + 1] / texture_rises)
    noise = seen[:, :-1] - texture
    noise[:, 0] = np.maximum(noise[:, 0], seen[:, 0] / 2)
    for octave in range(1, noise.shape[1]):
        finer = noise[:, octave - 1]
        # In pairs little texture is left at the finer scales, so any rise there is believed.
        highest = _MOST_RISES[octave - 1] * finer if lone or octave > 3 else np.inf
        noise[:, octave] = np.clip(noise[:, octave], np.minimum(finer, seen[:, octave]), highest)
    return _continued(noise)


def _continued(octaves: np.ndarray) -> np.ndarray:
    """(axis, octave) powers that stay level past the coarsest that is known."""
    return np.pad(octaves, [(0, 0), (0, len(OCTAVE_FREQUENCIES) - octaves.shape[1])], "edge")
