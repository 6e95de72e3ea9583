"""Average a frame with its neighbours in time, following what moves."""

import dataclasses
from collections.abc import Iterable

import cv2
import numpy as np

from stenope.tof.noise import Measurement
from stenope.tof.planes import blurred, filled_from_nearest
from stenope.tof.wrap import on_circle, without_trend, wrapped

_PIXEL_SIGMAS = 4.0
_CHANGE_SIGMAS = 3.5
_WINDOWS_PX = (3, 9)

# The noise's own detail would stand still in both guides, and hold the flow back.
_NOISE_SIGMA_PX = 8
_GUIDE_SIGMA_PX = 1.2
_GUIDE_KNEE_SIGMAS = 4.0  # Beyond this, a guide's contrast grows only as its logarithm.
_FLOW_SMOOTHNESS = 60.0
_FLOW_ERROR_PX = 0.3
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_INTERPOLATED_SIGMA_PX = 0.6
_CELL_PX = 8
_MISFIT_SIGMA_PX = 3
# A flow also fits a little of the noise, so it must fit better by this much to be believed.
_STILL_PREFERENCE = 0.3


def changed(difference: np.ndarray, sigmas: float, allowance: float = 0.0) -> np.ndarray:
    """Return where a (row, column) difference of unit noise leans one way over some window.

    NaN counts as no difference. ``allowance`` is a lean that is let pass however wide it is.
    """
    bounded = np.clip(np.nan_to_num(difference), -_PIXEL_SIGMAS, _PIXEL_SIGMAS)
    leaning = [
        np.abs(cv2.blur(bounded, (size, size), borderType=cv2.BORDER_CONSTANT))
        > allowance + sigmas / size
        for size in _WINDOWS_PX
    ]
    return np.logical_or.reduce(leaning)


def merge_neighbours(
    measured: Measurement, neighbours: Iterable[tuple[np.ndarray, np.ndarray | None]]
) -> Measurement:
    """Return the mean with the (range, amplitude) of other frames, and the noise left in it.

    A neighbour's pixel is taken where it stands or where the optical flow leads, whichever fits
    better, and is left out if neither fits. Pairs of pictures are (2, row, column): range, signal.
    """
    own, wrap_m = np.stack([measured.range_m, measured.signal]), measured.wrap_m
    noise = 2**0.5 * np.stack([measured.noise_m, measured.signal_noise])
    smooth_noise = [np.exp(blurred(np.log(plane), _NOISE_SIGMA_PX)) for plane in noise]
    guide = _guide(own, smooth_noise, wrap_m)
    # At a step or on a steep slope, the slightest error of the flow outweighs the noise.
    rise = np.stack([cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _CROSS) for plane in own])
    followed_weight = 1 / (1 + (_FLOW_ERROR_PX * rise / noise) ** 2)
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(0)
    finder.setVariationalRefinementAlpha(_FLOW_SMOOTHNESS)

    weights, changes = np.ones_like(own), np.zeros_like(own)
    for range_m, amplitude in neighbours:
        other = np.stack([range_m, measured.signal_of(amplitude, range_m)])
        if not (known := np.isfinite(other).all(axis=0)).any():
            continue
        filled = np.stack([filled_from_nearest(plane, known) for plane in other])
        flow = finder.calc(guide, _guide(filled, smooth_noise, wrap_m), None)  # type: ignore[call-overload]
        in_place, followed = other - own, _warped(other, filled, flow) - own
        in_place[0], followed[0] = wrapped(in_place[0], wrap_m), wrapped(followed[0], wrap_m)
        # What moves also comes nearer or goes away, and this frame alone says where it is now.
        followed -= np.stack([_broad_part(plane) for plane in followed])
        still = _misfit(in_place / noise) < _misfit(followed / noise) + _STILL_PREFERENCE
        apart = np.where(still, in_place, followed)
        weight = _agrees(apart / noise) * measured.valid * np.where(still, 1, followed_weight)
        weights += weight
        changes += weight * np.nan_to_num(apart)
    return dataclasses.replace(
        measured,
        range_m=on_circle(measured.range_m + changes[0] / weights[0], wrap_m),
        signal=measured.signal + changes[1] / weights[1],
        noise_m=measured.noise_m / np.sqrt(weights[0]),
        signal_noise=measured.signal_noise / np.sqrt(weights[1]),
    )


def _guide(pair: np.ndarray, noise: list[np.ndarray], wrap_m: float) -> np.ndarray:
    """Return the 8-bit picture for the flow: the detail of both, in units of their noise."""
    # What is farther is mostly darker, so with opposite signs their edges add up.
    detail = without_trend(pair[1], 0) / noise[1] - without_trend(pair[0], wrap_m) / noise[0] / 2
    compressed = np.arcsinh(blurred(detail, _GUIDE_SIGMA_PX) / _GUIDE_KNEE_SIGMAS)
    return np.clip(128 + 30 * compressed, 0, 255).astype(np.uint8)


def _warped(pair: np.ndarray, filled: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return a pair as seen along a flow, NaN in its holes and beyond its border.

    Only a blurred copy is interpolated. The rest comes from the nearest pixel, so that the noise
    stays about as white as the filters take it to be.
    """
    places = flow + np.moveaxis(np.indices(flow.shape[:2], np.float32)[::-1], 0, -1)
    warped = []
    for plane, whole in zip(pair, filled, strict=True):
        smooth = blurred(whole, _INTERPOLATED_SIGMA_PX)
        rest = cv2.remap(plane - smooth, places, None, cv2.INTER_NEAREST, borderValue=(np.nan,))
        between = cv2.remap(smooth, places, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        warped.append(between + rest)
    return np.stack(warped)


def _broad_part(plane: np.ndarray) -> np.ndarray:
    """Return the median of a wide surrounding of each pixel. NaN takes no part."""
    if not (known := np.isfinite(plane)).any():
        return plane
    rows, columns = plane.shape
    despeckled = cv2.medianBlur(filled_from_nearest(plane, known), 3)
    size = (-(-columns // _CELL_PX), -(-rows // _CELL_PX))
    cells = cv2.resize(despeckled, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.medianBlur(cv2.medianBlur(cells, 5), 5), (columns, rows))


def _misfit(apart: np.ndarray) -> np.ndarray:
    """Return the local mean square of a pair's differences of unit noise: 2 for a perfect fit."""
    return blurred(np.fmin(apart**2, _PIXEL_SIGMAS**2).sum(axis=0), _MISFIT_SIGMA_PX)


def _agrees(apart: np.ndarray) -> np.ndarray:
    """Return where a pair's differences of unit noise are no more than that noise."""
    # The emitter's flicker moves the whole amplitude a little, and is no change of the scene.
    differs = changed(apart[0], _CHANGE_SIGMAS) | changed(apart[1], _CHANGE_SIGMAS, allowance=1)
    differs = cv2.dilate(differs.view(np.uint8), np.ones((3, 3))).view(bool)
    return ~differs & (np.abs(apart[0]) < _PIXEL_SIGMAS) & (np.abs(apart) < _PIXEL_SIGMAS)
