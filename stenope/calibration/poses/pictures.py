"""Copies of pictures for finding features in: grey, brightened, and with less noise."""

from collections.abc import Iterable

import cv2
import numpy as np

from stenope.imaging.resampling import block_means
from stenope.imaging.robust import robust_spread

_MOSAIC_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)
_BLOCK_PX = 8
_MOST_SHARED_CHANGE = 3.0


def grey_of(image: np.ndarray) -> np.ndarray:
    """Return (row, column) float32 brightness from about 0 to 1, on the image's own grid."""
    grey = np.atleast_3d(image).mean(axis=2, dtype=np.float32)
    finite = np.isfinite(grey)
    if not finite.all():
        grey[~finite] = np.median(grey[finite]) if finite.any() else 0
    if _is_mosaic(grey):
        # Exactly cancels every pattern of period 2, and shifts nothing.
        grey = cv2.sepFilter2D(grey, -1, _MOSAIC_SMOOTHING, _MOSAIC_SMOOTHING)
    step = max(min(grey.shape) // 200, 1)
    low, high = np.quantile(cv2.medianBlur(grey[::step, ::step].copy(), 3), [0.002, 0.998])
    return (grey - np.float32(low)) / np.float32(high - low or 1)


def averaged_grey(images: Iterable[np.ndarray], still: bool) -> np.ndarray:
    """Return ``grey_of`` the mean of one camera's frames, up to the first that shows a change.

    Args:
        still: whether the scene is known to stand still, so that any change is the lamp's.
    """
    frames = (image.astype(np.float32) for image in images)
    total = first = next(frames)
    for frame in frames:
        if not (still or _is_noise(np.nan_to_num(frame - first))):
            break
        total = total + frame
    return grey_of(total)


def _is_noise(change: np.ndarray) -> bool:
    """Whether a change averages away over blocks, as that of a moving scene does not."""
    change = np.atleast_3d(change).mean(axis=2)
    blocks = cv2.blur(change, (_BLOCK_PX, _BLOCK_PX))
    return bool(blocks.var() * _BLOCK_PX**2 <= _MOST_SHARED_CHANGE * change.var())


def _is_mosaic(grey: np.ndarray) -> bool:
    """Whether the finest chequer keeps its sign over whole blocks, as noise and detail do not."""
    height, width = (side // 16 for side in grey.shape)
    if not height * width:
        return False
    cells = grey[: 16 * height, : 16 * width]
    chequer = cells[::2, ::2] - cells[1::2, ::2] - cells[::2, 1::2] + cells[1::2, 1::2]
    blocks = block_means(chequer, 8)
    return bool(np.mean(blocks**2) > 4 * np.mean(chequer**2) / 64)


def noise_of(grey: np.ndarray) -> float:
    """Return the standard deviation of the noise, from pixels too far apart to share it."""
    detail = grey[:-2, :-2] - grey[2:, :-2] - grey[:-2, 2:] + grey[2:, 2:]
    return robust_spread(detail[::3, ::3]) / 2


def without_specks(grey: np.ndarray) -> np.ndarray:
    """Return the picture with its hot pixels replaced, which would pass for features."""
    ring = np.ones((3, 3), np.uint8)
    ring[1, 1] = 0
    brightest, darkest = cv2.dilate(grey, ring), cv2.erode(grey, ring)
    speck = grey - brightest > np.maximum(brightest - darkest, 4 * noise_of(grey) + 0.05)
    return np.where(speck, cv2.medianBlur(grey, 3), grey)


def reduced(grey: np.ndarray, longest_side_px: int) -> tuple[np.ndarray, int]:
    """Return the picture averaged over squares until it is small enough, and the squares' side."""
    factor = -(-max(grey.shape) // longest_side_px)
    return block_means(grey, factor), factor


def enlarged_pixels(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Return where pixels of a reduced picture lie in the full one."""
    return (pixels + 0.5) * factor - 0.5


def to_bytes(grey: np.ndarray) -> np.ndarray:
    """Return 8-bit samples for brightness from 0 to 1."""
    return (np.clip(grey, 0, 1) * 255 + 0.5).astype(np.uint8)


def for_features(grey: np.ndarray) -> np.ndarray:
    """Return a copy from 0 to 1 that is blurred as its noise demands, with its shadows lifted."""
    noise = noise_of(grey)
    smooth = without_specks(grey)
    if noise > 0.01:
        smooth = cv2.GaussianBlur(smooth, (0, 0), min(0.4 + 8 * noise, 2.0))
    low, high = np.quantile(smooth[::2, ::2], [0.005, 0.998])
    # The offset keeps the root from lifting what noise is left in the shadows.
    offset = np.float32(0.05 + 3 * noise)
    lifted = np.sqrt(np.maximum(smooth - np.float32(low), 0) / np.float32(high - low or 1) + offset)
    return (lifted - np.sqrt(offset)) / (np.sqrt(1 + offset) - np.sqrt(offset))


def with_slopes(grey: np.ndarray) -> np.ndarray:
    """Return (row, column, 3) values, and their slopes along x and along y."""
    slopes = (cv2.Sobel(grey, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return np.dstack([grey, *slopes])
