"""Average one camera's neighbouring frames into a frame, wherever their pilots agree."""

from collections.abc import Iterable

import cv2
import numpy as np

from stenope.denoise.fusion.band_warp import interpolated, locate_taps
from stenope.denoise.fusion.samples import Samples
from stenope.denoise.matching.motion import in_pixels
from stenope.denoise.planes import MARGIN, Planes
from stenope.denoise.temporal.shared_noise import Likeness
from stenope.imaging.robust import MEDIAN_SIZE
from stenope.jit.compiled import lean_kernel
from stenope.jit.simd import pointer

# These three are the pilots' squared difference, summed over the channels.
_TOLERANCE = 1.8  # quarters a helper's weight
_CHANCE_DIFFERENCE = 0.5  # is as likely to be the pilots' own noise as to be real
_RESTLESS = 0.12  # is where a frame's pilot begins to know more than the merge does
_OFFSET_SHARE = 0.9  # of the pilots' difference is taken off a sample
_BLUR_PX, _RESTLESS_BLUR_PX = 1.2, 3.0
_FAR_PX, _MOST_DOUBT = 8.0, 10.0
_CHANCE_SPECK = 10.0  # in variances: noise alone passes it at one pixel in 600
_WHITE_SPECK = 1 / (4 * np.pi * _BLUR_PX**2)
_LEAST_WEIGHT = np.float32(1e-4)


def merge_frames(
    samples: Samples,
    pilot: Planes,
    frame: int,
    flows: Iterable[tuple[int, np.ndarray]],
    power: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a frame's weighted mean over the helpers that ``flows`` lead into.

    ``power`` is the variance of the first channel's noise at a precision of 1.

    Returns:
        The (channel, row, column) mean, its (row, column) precision, and how much the frames
        differ even when aligned, from 0 to 1.
    """
    own, precision = samples.planes.inner(frame), samples.precision.inner(frame)[0]
    channels, shape = len(own), precision.shape
    images = (samples.planes.data, pilot.data, samples.precision.data)
    warped = np.empty((2 * channels + 2, *shape), np.float32)
    changes, offsets, (error, its_precision) = warped[:channels], warped[channels:-2], warped[-2:]
    total, errors = np.zeros_like(own), np.zeros_like(precision)
    own_weight = precision + _LEAST_WEIGHT
    weights, spread, likeness = own_weight.copy(), own_weight.copy(), Likeness(precision)
    for helper, flow in flows:
        _warp(images, frame, helper, in_pixels(flow, shape), warped)
        # Far from its place a surface has turned, grown or blurred, more than the pilots can show.
        doubt = 1 + np.minimum(np.square(flow / _FAR_PX).sum(axis=2), _MOST_DOUBT)
        apart = cv2.GaussianBlur(error, (0, 0), _BLUR_PX) * np.float32(1 / samples.pilot_spread)
        trust = np.square(1 / (1 + apart * in_pixels(doubt / _TOLERANCE, shape)))
        trust *= _no_speck(changes[0] * np.sqrt(its_precision))
        weight = trust * its_precision
        likeness.add(changes[0], its_precision, flow)
        offsets *= _OFFSET_SHARE * apart / (apart + _CHANCE_DIFFERENCE)
        changes -= offsets
        changes *= weight
        total += changes
        weights += weight
        spread += weight * trust
        errors += weight * apart
    errors = cv2.GaussianBlur(errors / (weights - precision), (0, 0), _RESTLESS_BLUR_PX)
    shared = likeness.shared_noise(power)
    variance = (1 - shared) * spread / (weights * weights) + shared / own_weight
    return own + total / weights, 1 / variance, 1 - 1 / (1 + np.square(errors / _RESTLESS))


def _no_speck(change: np.ndarray) -> np.ndarray:
    """From 1 down to 0 where samples differ by more than noise explains, over a few pixels.

    A faint particle or flash that is in one frame only is lost from the pilots.
    """
    energy = np.square(cv2.GaussianBlur(change, (0, 0), _BLUR_PX))
    usual = max(float(np.median(energy[::4, ::4])) / MEDIAN_SIZE**2, _WHITE_SPECK)
    excess = np.maximum(energy * (1 / usual) - _CHANCE_SPECK, 0) * 0.5
    return 1 / (1 + excess * excess)


@lean_kernel
def _warp(
    images: tuple[np.ndarray, ...], frame: int, helper: int, flow: np.ndarray, out: np.ndarray
) -> None:
    """Write how a helper's samples and pilot differ, the latter squared, and its precision."""
    noisy, pilot, precision = images
    _, channels, rows, stride = noisy.shape
    height, width, _ = flow.shape
    origin, size = MARGIN * stride + MARGIN, height * width
    own_noisy, own_pilot = pointer(noisy[frame], origin), pointer(pilot[frame], origin)
    its_noisy, its_pilot = pointer(noisy[helper], origin), pointer(pilot[helper], origin)
    own_precision, shifts = pointer(precision[frame], origin), pointer(flow, 0)
    its_precision = pointer(precision[helper], origin)
    for row in range(height):
        for column in range(width):
            pixel = row * width + column
            # What leaves the frame stops in the margin, where the precision is zero.
            x = min(max(column + shifts[2 * pixel], -1.0), width)
            y = min(max(row + shifts[2 * pixel + 1], -1.0), height)
            corner, nearest, taps_x, taps_y = locate_taps(x, y, stride)
            error, here = np.float32(0), pointer(out, pixel)
            for channel in range(channels):
                plane = channel * rows * stride
                at = plane + row * stride + column
                sample = interpolated(its_noisy, plane + corner, stride, taps_x, taps_y)
                offset = interpolated(its_pilot, plane + corner, stride, taps_x, taps_y)
                # Where the frame has no sample, its pilot is a guess that must not veto the helper.
                offset = (offset - own_pilot[at]) * (own_precision[row * stride + column] > 0)
                here[channel * size] = sample - own_noisy[at]
                here[(channels + channel) * size] = offset
                error += offset * offset
            here[2 * channels * size] = error
            here[(2 * channels + 1) * size] = its_precision[nearest]
