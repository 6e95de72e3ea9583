"""Filter one time-of-flight frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.model.depth import DenoisedDepth, DepthFrame, Pixel
from stenope.model.errors import InputError
from stenope.tof.beyond import past_the_wrap
from stenope.tof.flags import fill_holes, flying_pixels, pulled_into_gaps
from stenope.tof.groups import filter_groups
from stenope.tof.noise import Measurement, measure
from stenope.tof.options import TofOptions
from stenope.tof.pairs import filter_pairs
from stenope.tof.patterns import rounding_m
from stenope.tof.pilot import fit_planes
from stenope.tof.temporal import merge_neighbours
from stenope.tof.wrap import settled, wrap_distance, wrapped

_LEAST_SIDE_PX = {"nonlocal": 16, "db4": 28, "db8": 60}
_MOST_CHANGE_SIGMAS = 4.0
_POWER_WINDOW = (9, 9)
# Among mixed surfaces a filter removes about this share of the noise's power, and no more.
_REMOVED_POWER, _WAVELET_REMOVED_POWER = 0.65, 0.3
# The least step that is guarded. Wavelets soften a step, so that it looks smaller than it is.
_STEP_SIGMAS, _WAVELET_STEP_SIGMAS = 7.0, 5.5


def denoise_depth(
    frame: DepthFrame, options: TofOptions | None = None, neighbours: Sequence[DepthFrame] = ()
) -> DenoisedDepth:
    """Filter a frame's depth and amplitude, with noise learnt from the frame itself.

    Args:
        frame: with or without amplitude. A wrap distance that it lacks is inferred.
        options: the method; by default the non-local one.
        neighbours: frames from just before and after, which help wherever their motion is followed.
    """
    options = options or TofOptions()
    check_frame(frame, options)
    if any(other.depth_m.shape != frame.depth_m.shape for other in neighbours):
        raise InputError("Neighbouring frames differ in shape. Give the frames of one recording.")
    stretch = frame.range_per_depth
    raw_m = frame.depth_m * stretch
    wrap_m = wrap_distance(raw_m, frame.wrap_m)
    single = measured = measure(raw_m, frame.amplitude, wrap_m, unit_m=rounding_m(frame.depth_m))
    if neighbours:
        measured = merge_neighbours(
            single, ((n.depth_m * stretch, n.amplitude) for n in neighbours)
        )

    range_m, signal, contexts = _filter(measured, options)
    range_m = _bounded(range_m, measured, by_wavelets=options.method != "nonlocal")
    amplitude = frame.amplitude
    if amplitude is not None:
        usable = measured.valid & np.isfinite(amplitude)
        amplitude = np.where(usable, measured.amplitude(signal, range_m), amplitude)

    past = past_the_wrap(range_m, signal, single.noise_m, wrap_m)
    range_m = np.where(measured.valid, range_m, np.float32(np.nan))
    mask = measured.valid.astype(np.uint8)
    mask[flying_pixels(range_m, single.noise_m, wrap_m)] = Pixel.FLYING
    depth_m = range_m / stretch
    if options.fill_holes_px:
        depth_m = fill_holes(depth_m, mask == Pixel.VALID, options.fill_holes_px)
        mask[~measured.valid & np.isfinite(depth_m)] = Pixel.FILLED
    mask[past & ((mask == Pixel.VALID) | (mask == Pixel.FILLED))] = Pixel.WRAPPED
    noise_m = np.where(measured.valid, single.noise_m / stretch, np.float32(np.nan))
    result = DepthFrame(depth_m, amplitude, wrap_m or None, frame.rays)
    return DenoisedDepth(result, mask, noise_m, contexts)


def check_frame(frame: DepthFrame, options: TofOptions) -> None:
    """Refuse a frame that the method cannot filter."""
    rows, columns = frame.depth_m.shape
    name = options.method if options.method == "nonlocal" else options.wavelet
    if min(rows, columns) < (least := _LEAST_SIDE_PX[name]):
        raise InputError(
            f"A frame of {columns}×{rows} pixels is too small for the {name} filter, "
            f"which needs {least}×{least}. Give a larger region."
        )
    if np.isnan(frame.depth_m).all():
        raise InputError(
            "The frame has no valid pixel: every depth is zero, negative, NaN, infinite or the "
            "camera's mark for none. Check the exposure and the camera's range limits."
        )
    if options.method == "kmeans-luminance" and frame.amplitude is None:
        raise InputError(
            "kmeans-luminance finds its contexts in the amplitude, and there is none. "
            "Give the amplitude, or choose another method."
        )


def _filter(measured: Measurement, options: TofOptions) -> tuple[np.ndarray, ...]:
    """Return range, signal and contexts."""
    if options.method != "nonlocal":
        from stenope.tof.wavelets import filter_bands

        return filter_bands(measured, options.method, options.wavelet)
    first_m, signal = filter_pairs(measured)
    range_m, contexts = filter_groups(measured, fit_planes(measured, first_m, signal), signal)
    return range_m, signal, contexts


def _bounded(range_m: np.ndarray, measured: Measurement, by_wavelets: bool) -> np.ndarray:
    """Return positive ranges within the noise of the measured ones, with none new in mid-gap."""
    step_sigmas = _WAVELET_STEP_SIGMAS if by_wavelets else _STEP_SIGMAS
    limit_m = _MOST_CHANGE_SIGMAS * measured.noise_m
    change_m = np.clip(wrapped(range_m - measured.range_m, measured.wrap_m), -limit_m, limit_m)
    if measured.mixed.any():
        power = _WAVELET_REMOVED_POWER if by_wavelets else _REMOVED_POWER
        change_m *= np.where(measured.mixed, _share_to_make(change_m / measured.noise_m, power), 1)
    range_m = settled(measured.range_m + change_m, measured.noise_m, measured.wrap_m)
    pulled = pulled_into_gaps(range_m, measured.range_m, step_sigmas * measured.noise_m)
    return np.where(pulled | (range_m <= 0), measured.range_m, range_m)


def _share_to_make(change: np.ndarray, power: float) -> np.ndarray:
    """Return how much to make of a (row, column) change, given in deviations of the noise.

    What a filter removes beyond its usual ``power`` is the scene. Scaling the change down by
    that excess, as James and Stein do, leaves a result no worse than the input.
    """
    return power / np.maximum(cv2.blur(change * change, _POWER_WINDOW), power)
