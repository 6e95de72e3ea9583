"""Live frames for the eye: brightened and measured, never changed."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from stenope.capture.devices import AMPLITUDE, IMAGE, RANGE, CameraState, Frame
from stenope.capture.rig_config import RigConfig
from stenope.imaging.bayer import colour_image
from stenope.report.pictures import Display, colour_map, picture_uri

_SHEET_PX = 1100
_ENLARGED_PX = 1280
_BINS = 64
_MEASURED_PX = 512
_FOCUS_SIGMAS_PX = (1.0, 2.0, 8.0)


def grid_of(config: RigConfig) -> tuple[int, int]:
    """Return the rows and columns of the rig's layout, or else of a square that holds it."""
    if config.layout:
        return config.layout.rows, config.layout.columns
    columns = math.ceil(math.sqrt(len(config.cameras)))
    return math.ceil(len(config.cameras) / columns), columns


def sheet(
    frames: Sequence[Frame | None], states: Sequence[CameraState], grid: tuple[int, int]
) -> dict[str, Any]:
    """Return every camera's picture in one, on one scale, so that a dark camera looks dark."""
    (rows, columns), region = grid, states[0].region
    size_px = _reduced_px(states[0], max(columns * region.width, rows * region.height) / _SHEET_PX)
    cells = {
        index: _signal(frame, state, size_px)
        for index, (frame, state) in enumerate(zip(frames, states, strict=True))
        if frame is not None
    }
    channels = max(cell.shape[2] for cell in cells.values())
    whole = np.full((rows, size_px[1], columns, size_px[0], channels), np.nan, np.float32)
    for index, cell in cells.items():
        whole[index // columns, :, index % columns] = cell
    whole = whole.reshape(rows * size_px[1], columns * size_px[0], channels)
    if states[0].range_encoding:
        return {"picture": colour_map(whole[..., 0]).uri}
    return _brightened(whole)


def enlarged(frame: Frame, state: CameraState) -> dict[str, Any]:
    """Return one camera's picture and the figures that help to expose and focus it."""
    if state.range_encoding:
        return _enlarged_depth(state.range_encoding.metres(frame.parts[RANGE]), frame)
    counts = frame.parts[IMAGE]
    size_px = _reduced_px(state, max(counts.shape[:2]) / _ENLARGED_PX)
    white = _white_level(state)
    return _brightened(_signal(frame, state, size_px)) | {
        "histogram": _histogram(counts, white),
        "white_level": white,
        "clipped_share": np.count_nonzero(counts >= white) / counts.size,
        "focus": focus_of(frame, state),
    }


def focus_of(frame: Frame, state: CameraState) -> float:
    """Return the focus measure of a picture's middle."""
    return focus_measure(developed(_middle(frame.parts[IMAGE]), state.bayer))


def focus_measure(image: np.ndarray) -> float:
    """Return fine contrast as a percentage of coarse contrast, which grows as focus improves.

    The share of each that is white noise is taken off, so that dim frames do not pass for sharp.
    """
    grey = np.atleast_3d(image).mean(axis=2, dtype=np.float32)
    impulse = np.zeros((65, 65), np.float32)
    impulse[32, 32] = 1
    (finest, fine, coarse), gains = _band_powers(grey), _band_powers(impulse) * impulse.size
    noise = finest / gains[0]
    fine, coarse = max(fine - noise * gains[1], 0), max(coarse - noise * gains[2], 0)
    return 100 * math.sqrt(fine / coarse) if coarse > noise * gains[2] else 0.0


def developed(image: np.ndarray, bayer: str | None) -> np.ndarray:
    """Return (row, column, channel): a mosaic as RGB at half its size, anything else as it is."""
    image = np.atleast_3d(image)
    return colour_image(image, bayer) if min(image.shape[:2]) > 1 else image


def _band_powers(grey: np.ndarray) -> np.ndarray:
    """Return the power at the pixel's scale, which is nearly all noise, and in two bands below."""
    second = np.array([1, -2, 1], np.float32)
    small, middle, large = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _FOCUS_SIGMAS_PX)
    bands = (cv2.sepFilter2D(grey, -1, second, second), small - middle, middle - large)
    return np.array([np.mean(np.square(band)) for band in bands], np.float64)


def _reduced_px(state: CameraState, least_factor: float) -> tuple[int, int]:
    """Return a picture's (width, height) after division by a whole number, which is quickest."""
    factor = math.ceil(least_factor)
    return max(state.region.width // factor, 1), max(state.region.height // factor, 1)


def _middle(counts: np.ndarray) -> np.ndarray:
    top, left = (max(side - _MEASURED_PX, 0) // 4 * 2 for side in counts.shape[:2])
    return counts[top : top + _MEASURED_PX, left : left + _MEASURED_PX]


def _white_level(state: CameraState) -> float:
    return state.white_level or 2.0**state.bit_depth - 1


def _signal(frame: Frame, state: CameraState, size_px: tuple[int, int]) -> np.ndarray:
    """Return (row, column, channel) metres, or light as a share of the sensor's range."""
    if state.range_encoding:
        range_m = state.range_encoding.metres(frame.parts[RANGE])
        return cv2.resize(range_m, size_px, interpolation=cv2.INTER_NEAREST)[..., None]
    image = developed(frame.parts[IMAGE], state.bayer)
    small = np.atleast_3d(cv2.resize(image, size_px, interpolation=cv2.INTER_AREA))
    black = np.float32(state.black_level or 0)
    return (small - black) / np.float32(_white_level(state) - black)


def _brightened(signal: np.ndarray) -> dict[str, Any]:
    display = Display.fit(signal, black=0.0)
    shown = display.show(signal)
    return {
        "picture": picture_uri(shown),
        "brightening": 1 / display.white,
        # A picture with nothing above black gets the sensor's whole range as its scale.
        "highlights_share": min(display.white * float(shown.max()) / 255, 1.0),
    }


def _histogram(counts: np.ndarray, white: float) -> list[list[int]]:
    """Return each channel's counts from 0 to the white level, from a sample of the pixels."""
    step = (max(counts.shape[:2]) // _MEASURED_PX) | 1
    bins = np.minimum(np.atleast_3d(counts)[::step, ::step] * (_BINS / (white + 1)), _BINS - 1)
    planes = np.moveaxis(bins.astype(np.uint8), 2, 0)
    return [np.bincount(plane.ravel(), minlength=_BINS).tolist() for plane in planes]


def _enlarged_depth(range_m: np.ndarray, frame: Frame) -> dict[str, Any]:
    shown = {"depth": colour_map(range_m), "invalid_share": float(np.isnan(range_m).mean())}
    if (amplitude := frame.parts.get(AMPLITUDE)) is None:
        return shown
    return shown | {"amplitude": colour_map(amplitude, low=0, palette=cv2.COLORMAP_BONE)}
