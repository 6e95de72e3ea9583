"""Ground truth: the mean of the frames of a still scene."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from stenope.jit.compiled import thread_map
from stenope.model.depth import DepthFrame, DepthTruth
from stenope.model.errors import InputError
from stenope.tof.beyond import past_the_wrap
from stenope.tof.detail import fine_detail
from stenope.tof.motion import measure_motion
from stenope.tof.noise import Measurement, measure
from stenope.tof.planes import filled_from_nearest, typical
from stenope.tof.smoothing import hidden_noise
from stenope.tof.wrap import on_circle, wrap_distance, wrapped

_SURFACE_SIGMAS = 6.0
_SLID_SIGMAS = 1.3
# Frame-to-frame variance over the whole variance: one for noise, and far less for a slide.
_SLID_ROUGHNESS = 0.5
# The median gap between n sorted samples of unit Gaussian noise is about this over n.
_MEDIAN_GAP = 2.6
_FEW_FRAMES = 8
_BAND_SAMPLES = 200_000
_LEAST_SIDE_PX = 3
_LEAST_SHARE = 0.01
_ENOUGH_PIXELS = 1000  # A small thing before a background that is out of range.
_LEAST_ROUGHNESS = 1e-5


def average_depth(frames: Sequence[DepthFrame]) -> DepthTruth:
    """Average frames of one shape, across the wrap and never across two surfaces.

    A pixel that saw two surfaces keeps the one that it saw most. One whose range slid has no
    truth, and becomes a hole. Look at ``motion.faults`` before trusting the rest.
    """
    _check(frames)
    first, stretch = frames[0], frames[0].range_per_depth
    ranges_m = np.stack([frame.depth_m * stretch for frame in frames])
    wrap_m = wrap_distance(ranges_m, first.wrap_m)
    fullest = int(np.argmax([np.isfinite(range_m).sum() for range_m in ranges_m]))
    single = measure(ranges_m[fullest], frames[fullest].amplitude, wrap_m, sparing=False)
    hidden = hidden_noise(ranges_m, single.noise_m, wrap_m)
    single = dataclasses.replace(single, noise_m=single.noise_m * hidden)

    seen = np.isfinite(ranges_m)
    mean_m, deviation_m, stepwise_m = _average_surfaces(ranges_m, single)
    left_out = seen & np.isnan(ranges_m)
    count = np.isfinite(ranges_m).sum(axis=0)
    amplitude = _mean_amplitude(frames, ranges_m, count)
    noise_m = _pooled_noise(deviation_m, count, single.noise_m)

    known = count > 0
    mean = dataclasses.replace(
        single, range_m=filled_from_nearest(mean_m, known), valid=known, noise_m=noise_m
    )
    signals = None
    if amplitude is not None:
        signals = [single.signal_of(f.amplitude, r) for f, r in zip(frames, ranges_m, strict=True)]
        signal = single.signal_of(amplitude, mean_m)
        mean = dataclasses.replace(
            mean, signal=np.where(np.isfinite(signal), signal, single.signal)
        )
    lasting = (count < _FEW_FRAMES) | (stepwise_m**2 < _SLID_ROUGHNESS * deviation_m**2)
    motion, smeared = measure_motion(ranges_m, signals, mean, left_out, smoothed=hidden > 1)
    if not motion.faults:
        near = cv2.dilate(smeared.view(np.uint8), np.ones((7, 7))).view(bool)
        count[near & lasting & (deviation_m > _SLID_SIGMAS * noise_m)] = 0

    _check_coverage(count > 0)

    def result(values_m: np.ndarray) -> np.ndarray:
        return np.where(count > 0, values_m / stretch, np.nan).astype(np.float32)

    # A deviation from a handful of frames is itself too uncertain to state an uncertainty by.
    uncertainty_m = np.where(count < _FEW_FRAMES, noise_m, deviation_m) / np.sqrt(count.clip(1))
    return DepthTruth(
        DepthFrame(result(mean_m), amplitude, wrap_m or None, first.rays),
        result(np.where(count > 1, deviation_m, noise_m)),
        result(uncertainty_m),
        count.astype(np.uint16),
        (count > 0) & left_out.any(axis=0),
        motion,
        (count > 0) & past_the_wrap(mean.range_m, mean.signal, noise_m, wrap_m),
    )


def without_repeats(frames: Sequence[DepthFrame]) -> list[DepthFrame]:
    """Leave out copies of the frame before, as a recorder makes when it outruns its camera.

    They would pass for certainty. Frames without noise are equal by right, and stay.
    """

    def is_copy(before: DepthFrame, after: DepthFrame) -> bool:
        if not np.array_equal(before.depth_m, after.depth_m, equal_nan=True):
            return False
        roughness = np.abs(fine_detail(after.depth_m)) / after.depth_m
        return typical(roughness[np.isfinite(roughness)]) > _LEAST_ROUGHNESS

    return [*frames[:1], *(pair[1] for pair in pairwise(frames) if not is_copy(*pair))]


def _check(frames: Sequence[DepthFrame]) -> None:
    shapes = {frame.depth_m.shape for frame in frames}
    if len(shapes) != 1:
        raise InputError(f"The frames have the shapes {sorted(shapes)}. Give frames of one shape.")
    if min(*shapes.pop()) < _LEAST_SIDE_PX:
        raise InputError("The frames are too small to tell noise from motion. Give 3×3 or more.")
    if all(np.isnan(frame.depth_m).all() for frame in frames):
        raise InputError(
            "No frame has a valid pixel. Check the exposure and the camera's range limits."
        )


def _check_coverage(known: np.ndarray) -> None:
    count = np.count_nonzero(known)
    if count < min(_LEAST_SHARE * known.size, _ENOUGH_PIXELS):
        raise InputError(
            f"Only {count:,} of {known.size:,} pixels ({count / known.size:.2%}) have a valid "
            "depth, which is too few for a truth. Check the exposure, the camera's range limits "
            "and the value that marks holes."
        )


def _average_surfaces(ranges_m: np.ndarray, single: Measurement) -> np.ndarray:
    """Return the mean, the deviation, and the deviation that successive frames stand for.

    Each is (row, column). NaN is put in the samples that are left out.
    """
    frames, rows, columns = ranges_m.shape
    height = max(_BAND_SAMPLES // (frames * columns), 1)

    def average_band(top: int) -> np.ndarray:
        band = np.s_[..., top : top + height, :]
        centre_m = _rough_centre(ranges_m[band], single.wrap_m)
        offsets_m = wrapped(ranges_m[band] - centre_m, single.wrap_m).astype(np.float64)
        if frames > 1:
            offsets_m[_beyond_gaps(offsets_m, single.noise_m[band])] = np.nan
            offsets_m[_other_surface(offsets_m, single.noise_m[band])] = np.nan
        ranges_m[band][np.isnan(offsets_m)] = np.nan
        count = np.isfinite(offsets_m).sum(axis=0)
        mean_m = np.nansum(offsets_m, axis=0) / count.clip(1)
        variance = np.nansum((offsets_m - mean_m) ** 2, axis=0) / (count - 1).clip(1)
        steps_m = np.diff(offsets_m, axis=0)
        stepwise = np.nansum(steps_m**2, axis=0) / (2 * np.isfinite(steps_m).sum(axis=0)).clip(1)
        planes = [on_circle(centre_m + mean_m, single.wrap_m), *np.sqrt([variance, stepwise])]
        return np.where(count > 0, planes, np.nan).astype(np.float32)

    return np.concatenate(thread_map(average_band, range(0, rows, height)), axis=1)


def _rough_centre(ranges_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return a range near each pixel's samples, about which they can be unwrapped."""
    if not wrap_m:
        return np.fmax.reduce(ranges_m)
    phases = ranges_m * np.float32(2 * np.pi / wrap_m)
    mean = np.arctan2(np.nansum(np.sin(phases), axis=0), np.nansum(np.cos(phases), axis=0))
    return mean * np.float32(wrap_m / (2 * np.pi))


def _beyond_gaps(offsets_m: np.ndarray, spatial_noise_m: np.ndarray) -> np.ndarray:
    """Return the samples that a wide gap parts from a pixel's largest group, among any number.

    A tie goes to the nearer surface.
    """
    ordered = np.sort(offsets_m, axis=0)
    count = np.isfinite(ordered).sum(axis=0)
    gaps_m = np.diff(ordered, axis=0, prepend=ordered[:1])
    median_m = np.take_along_axis(np.sort(gaps_m, axis=0), count[None] // 2, axis=0)
    # With few samples, a gap that is small by chance would make the others seem wide.
    noise_m = np.maximum(median_m * count.clip(_FEW_FRAMES) / _MEDIAN_GAP, spatial_noise_m)
    place = np.arange(len(ordered))[:, None, None]
    starts = np.maximum.accumulate(place * (gaps_m > _SURFACE_SIGMAS * noise_m), axis=0)
    last = np.where(place < count, place - starts, -1).argmax(axis=0)[None]
    first = np.take_along_axis(starts, last, axis=0)
    least_m, most_m = (np.take_along_axis(ordered, end, axis=0) for end in (first, last))
    return (offsets_m < least_m) | (offsets_m > most_m)


def _other_surface(offsets_m: np.ndarray, spatial_noise_m: np.ndarray) -> np.ndarray:
    """Return the samples of the smaller group, where a pixel's fall into two far apart.

    The groups are the best split of the sorted samples, which finds surfaces too close together
    to leave a wide gap. A tie goes to the nearer surface.
    """
    ordered = np.sort(offsets_m, axis=0)
    count = np.isfinite(ordered).sum(axis=0)
    sums = np.nancumsum(ordered, axis=0)
    below = np.arange(1, len(ordered))[:, None, None]
    above = (count - below).clip(0)
    gaps = (sums[-1] - sums[:-1]) / above.clip(1) - sums[:-1] / below
    between = gaps**2 * below * above / count.clip(1)
    split = between.argmax(axis=0)[None]
    gap_m, explained, last_m = (
        np.take_along_axis(values, split, axis=0)[0] for values in (gaps, between, ordered)
    )
    scatter = np.nansum(ordered**2, axis=0) - sums[-1] ** 2 / count.clip(1) - explained
    within_m = np.sqrt(scatter.clip(0) / (count - 2).clip(1))
    # Few samples, or rounded ones, can lie closer together than their noise.
    least_m = np.where(count < _FEW_FRAMES, 1.0, 0.7) * spatial_noise_m
    two = (explained > 0) & (gap_m > _SURFACE_SIGMAS * np.maximum(within_m, least_m))
    nearer_wins = 2 * (split[0] + 1) >= count
    return two & ((offsets_m > last_m) == nearer_wins)


def _mean_amplitude(
    frames: Sequence[DepthFrame], ranges_m: np.ndarray, count: np.ndarray
) -> np.ndarray | None:
    """Return the mean over the frames that the depth holds; in a hole, over all of them."""
    total, used = np.zeros(count.shape), np.zeros(count.shape)
    for frame, range_m in zip(frames, ranges_m, strict=True):
        if frame.amplitude is None:
            return None
        usable = np.isfinite(frame.amplitude) & (np.isfinite(range_m) | (count == 0))
        total += np.where(usable, frame.amplitude, 0)
        used += usable
    return np.where(used > 0, total / used.clip(1), np.nan).astype(np.float32)


def _pooled_noise(deviation_m: np.ndarray, count: np.ndarray, spatial_m: np.ndarray) -> np.ndarray:
    """Return the noise of one frame: the spatial estimate, corrected by the deviations around.

    The correction is bounded, since a deviation also holds whatever moved.
    """
    freedom = (count - 1).clip(0).astype(np.float32)
    squares = np.nan_to_num(deviation_m / spatial_m).clip(0, 3) ** 2 * freedom
    pooled = (cv2.blur(squares, (5, 5)) + 0.1) / (cv2.blur(freedom, (5, 5)) + 0.1)
    return spatial_m * np.sqrt(pooled.clip(0.1, 2.25))
