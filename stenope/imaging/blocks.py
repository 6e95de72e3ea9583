"""Blocks of 8×8 samples, cut from a picture and from another of the same scene, and their DCT."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stenope.imaging.resampling import block_means
from stenope.jit.compiled import thread_map
from stenope.model.noise import BLOCK_SIDE


def dct_basis(positions: np.ndarray) -> np.ndarray:
    """(..., frequency) the orthonormal DCT's functions at any positions along a block."""
    frequencies = np.arange(BLOCK_SIDE)
    scale = np.where(frequencies == 0, 1, np.sqrt(2)) / np.sqrt(BLOCK_SIDE)
    return scale * np.cos(np.pi * (positions[..., None] + 0.5) * frequencies / BLOCK_SIDE)


_BASIS = np.kron(*[dct_basis(np.arange(BLOCK_SIDE))] * 2)

_JUDGED_BLOCKS = 64
_SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], (_JUDGED_BLOCKS, BLOCK_SIDE**2))
_THREES = sum(np.eye(BLOCK_SIDE, BLOCK_SIDE - 2, -shift) for shift in range(3)) / 3
_WINDOWS = np.kron(_THREES, _THREES)  # (pixel, window) the mean of each 3×3 pixels

INNER = np.indices((BLOCK_SIDE, BLOCK_SIDE)).min(axis=0) > 0
"""The coefficients off the first row and column, where row noise and straight edges gather."""


@dataclass(frozen=True, eq=False)
class Blocks:
    """(block, colour, 8, 8) float64 samples of a picture, and perhaps of the same places again.

    A ``mosaic``'s colours each skip pixels, so their texture is aliased.
    """

    own: np.ndarray
    other: np.ndarray | None = None
    mosaic: bool = False

    def __len__(self) -> int:
        return len(self.own)

    @cached_property
    def means(self) -> np.ndarray:
        """(block, colour) brightness."""
        return np.mean([side.mean(axis=(2, 3)) for side in self.sides], axis=0)

    @property
    def sides(self) -> list[np.ndarray]:
        return [self.own] if self.other is None else [self.own, self.other]

    @cached_property
    def constant(self) -> np.ndarray:
        """(block, colour): whether all samples are equal, in the block or in its pair."""
        return np.any([(side == side[..., :1, :1]).all(axis=(2, 3)) for side in self.sides], axis=0)

    @cached_property
    def clipped_shares(self) -> np.ndarray:
        """(block, 2) the share of a colour's samples at the least value, and at the greatest."""
        shares = [
            [(side == end).sum(axis=(2, 3), dtype=np.uint8).max(axis=1) for end in ends]
            for side in self.sides
            for ends in [(side.min(initial=np.inf), side.max(initial=-np.inf))]
        ]
        return np.max(shares, axis=0).T / BLOCK_SIDE**2

    @cached_property
    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """DCTs of a pair's difference and sum, each with one view's noise; a lone block's twice."""
        if self.other is None:
            return (transformed(self.own),) * 2
        difference, total = thread_map(
            lambda combine: transformed(combine(*self.sides), 0.5**0.5), (np.subtract, np.add)
        )
        return difference, total


def transformed(blocks: np.ndarray, factor: float = 1.0) -> np.ndarray:
    """Return the orthonormal DCT of (..., 8, 8) blocks, times a factor."""
    return (blocks.reshape(-1, BLOCK_SIDE**2) @ (factor * _BASIS)).reshape(blocks.shape)


def energy(spectra: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Return the mean square of (..., 8, 8) coefficients within an (8, 8) mask."""
    return energies(spectra, band)[0]


def energies(spectra: np.ndarray, *bands: np.ndarray) -> np.ndarray:
    """Return the (band, ...) ``energy`` in each of several masks."""
    flat = spectra.reshape(-1, BLOCK_SIDE**2)
    weights = np.array([band.ravel() / band.sum() for band in bands])
    # In parts that stay in the cache.
    parts = [weights @ np.square(flat[i : i + 512]).T for i in range(0, len(flat) + 1, 512)]
    return np.hstack(parts).reshape(len(bands), *spectra.shape[:-2])


def joined(parts: Sequence[Blocks]) -> Blocks:
    """Return blocks of one kind, lone or paired, as one set."""
    others = [part.other for part in parts if part.other is not None]
    own, mosaic = np.vstack([part.own for part in parts]), any(part.mosaic for part in parts)
    return Blocks(own, np.vstack(others) if others else None, mosaic)


def spread_corners(shape: tuple[int, ...], count: int, halvings: int = 0) -> np.ndarray:
    """Return about ``count`` (block, 2) corners as (x, y), or as many as a small picture has.

    The step is odd, to fall on every phase of a JPEG's grid.
    """
    side = BLOCK_SIDE << halvings
    step = max(int(np.sqrt(shape[0] * shape[1] / count)), side // 3) | 1
    x, y = np.meshgrid(*(np.arange(0, length - side + 1, step) for length in shape[1::-1]))
    return np.stack([x.ravel(), y.ravel()], axis=1)


def cut_blocks(image: np.ndarray, corners: np.ndarray, halvings: int = 0) -> np.ndarray:
    """Return the (block, colour, 8, 8) float64 blocks at (block, 2) corners of an image.

    With ``halvings`` each sample is the mean of a square of pixels.
    """
    factor, colours = 1 << halvings, image.shape[2]
    side = BLOCK_SIDE * factor
    if len(corners) == 0:
        return np.zeros((0, colours, BLOCK_SIDE, BLOCK_SIDE))
    windows = np.lib.stride_tricks.sliding_window_view(image, (side, side, colours))
    cut = windows[corners[:, 1], corners[:, 0], 0]
    if halvings:
        stacked = cut.reshape(-1, side, colours).astype(np.promote_types(cut.dtype, np.float32))
        cut = block_means(stacked, factor)
    blocks = np.reshape(cut, (-1, BLOCK_SIDE, BLOCK_SIDE, colours))
    return np.ascontiguousarray(np.moveaxis(blocks, 3, 1), np.float64)


def evenness(spectra: np.ndarray) -> float:
    """How evenly (block, 8, 8) DCTs spread their energy over their pixels: 1 as noise does.

    Print and other sharp patterns leave small windows plain. The plainest of those are compared
    with those of the same spectra under random signs, which is noise with the same correlation.
    """
    spectra = spectra[:: len(spectra) // _JUDGED_BLOCKS + 1].reshape(-1, BLOCK_SIDE**2).copy()
    spectra[:, 0] = 0
    pixels = np.stack([spectra, spectra * _SIGNS[: len(spectra)]]) @ _BASIS.T
    means = np.square(pixels) @ _WINDOWS
    variances = (means - np.square(pixels @ _WINDOWS)) / (
        means.mean(axis=2, keepdims=True) + 1e-300
    )
    # A window with no variance at all was clipped, or caught no photon.
    found, by_chance = (np.sort(each[each > 1e-9]) for each in variances)
    if len(found) == 0 or len(by_chance) == 0:
        return 1.0
    return float(found[len(found) // 12] / by_chance[len(by_chance) // 12])
