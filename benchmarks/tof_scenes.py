"""Still stacks of real time-of-flight frames, and how a filter is scored on them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from stenope.model.depth import DepthFrame

SCENES = ("boxes", "floor", "ifm")
_WRAP_M = 5.0
_STEADY_M = 0.15
_SCORED_FRAMES = 4

Filter = Callable[[DepthFrame], np.ndarray]


@dataclass(frozen=True)
class Score:
    """Gains in dB over the noisy frames, and the result's PSNR against the largest range."""

    everywhere: float
    bright: float
    edges: float
    psnr_db: float


class StillScene:
    """Scores each of the middle frames against the mean of the others, less that mean's variance.

    A pixel counts if it is always valid, never flips across the wrap, and has steady neighbours:
    choosing by its own deviation would reward a filter for leaving noise in.
    """

    def __init__(self, folder: Path) -> None:
        self._ranges_m = ranges_m = np.load(folder / "range.npy").astype(np.float64)
        self._amplitudes = np.load(folder / "amplitude.npy")
        skipped = max(len(ranges_m) - _SCORED_FRAMES, 0) // 2
        self._indices = list(range(len(ranges_m)))[skipped : skipped + _SCORED_FRAMES]

        around_m = self._deviation_around()
        steady = around_m < _STEADY_M
        brightness = self._amplitudes.mean(axis=0)
        surface_m = ndimage.median_filter(np.nan_to_num(ranges_m.mean(axis=0)), 3, mode="nearest")
        close_m, wide_m = (ndimage.morphological_gradient(surface_m, size) for size in (3, 7))
        step = (close_m > (6 * around_m).clip(0.03)) & (wide_m < 2.2 * close_m)
        self._masks = (
            steady,
            steady & (brightness >= np.median(brightness[steady])),
            steady & step,
        )

    def score(self, filtered: Filter) -> Score:
        """Return the score of a filter that is given one frame at a time."""
        before, after = np.zeros(3), np.zeros(3)
        for index in self._indices:
            noisy_m = self._ranges_m[index]
            change_m = np.nan_to_num(
                filtered(DepthFrame(noisy_m, self._amplitudes[index])) - noisy_m
            )
            change_m = (change_m + _WRAP_M / 2) % _WRAP_M - _WRAP_M / 2
            others_m = np.delete(self._ranges_m, index, axis=0)
            error_m = noisy_m - others_m.mean(axis=0)
            unsure = others_m.var(axis=0, ddof=1) / len(others_m)
            before += [np.mean((error_m**2 - unsure)[mask]) for mask in self._masks]
            after += [np.mean(((error_m + change_m) ** 2 - unsure)[mask]) for mask in self._masks]
        peak_m = self._ranges_m.mean(axis=0)[self._masks[0]].max()
        psnr_db = 10 * np.log10(peak_m**2 * len(self._indices) / after[0])
        return Score(*10 * np.log10(before / after), psnr_db)

    def _deviation_around(self) -> np.ndarray:
        usable = np.ptp(self._ranges_m, axis=0) < _WRAP_M / 2
        variance = np.where(usable, self._ranges_m.var(axis=0, ddof=1), 0)
        total, count = (
            25 * ndimage.uniform_filter(plane, 5, mode="mirror") - plane
            for plane in (variance, usable.astype(float))
        )
        return np.where(usable & (count > 7.5), np.sqrt(total.clip(0) / count.clip(1)), np.inf)
