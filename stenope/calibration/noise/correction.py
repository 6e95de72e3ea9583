"""Take a sensor's fixed pattern out of a picture, before it is denoised."""

import cv2
import numpy as np

from stenope.model.noise import NoiseModel


def remove_pattern(
    image: np.ndarray,
    noise: NoiseModel,
    dark: np.ndarray | None,
    response: np.ndarray | None,
    defects: np.ndarray | None,
) -> np.ndarray:
    """Return a float32 (row, column, channel) image with the same black level and no pattern.

    Clipped samples keep their value, so that they are still known as clipped. Defective pixels
    get the median of their neighbours.
    """
    corrected = image.astype(np.float32)
    if dark is not None:
        corrected -= dark
    if response is not None:
        black = np.float32(np.mean(noise.black_level))
        corrected = (corrected - black) / response + black
    if noise.floor_level is not None or noise.white_level is not None:
        floor = -np.inf if noise.floor_level is None else noise.floor_level
        white = np.inf if noise.white_level is None else noise.white_level
        np.clip(corrected, floor, white, out=corrected)
        np.copyto(corrected, image, where=(image <= floor) | (image >= white), casting="unsafe")
    if defects is not None:
        _fill(corrected, *np.nonzero(defects))
    return corrected


def shows_pattern(image: np.ndarray, dark: np.ndarray) -> bool:
    """Return False if a picture clearly lacks a dark map's detail, and so is another sensor's."""
    seen, expected = (
        np.nan_to_num(cv2.Laplacian(one.mean(axis=2, dtype=np.float32), -1)).ravel()
        for one in (image, dark)
    )
    # Hot pixels are the surest sign, but may be clipped in the picture: their say is bounded.
    probe = np.clip(expected, -6 * expected.std(), 6 * expected.std())
    strength = float(probe @ expected)
    if strength == 0:
        return True
    share = float(probe @ seen) / strength
    uncertainty = float(np.linalg.norm(probe * (seen - share * expected))) / strength
    return share + 4 * uncertainty > 0.5


def _fill(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    # One channel may be a mosaic, whose like colours lie two apart.
    reach = 2 if image.shape[2] == 1 else 1
    steps = reach * (np.delete(np.indices((3, 3)).reshape(2, -1), 4, axis=1) - 1)
    around = []
    for places, offsets, size in zip((rows, columns), steps, image.shape, strict=False):
        moved = places[:, None] + offsets
        moved = np.where((moved < 0) | (moved >= size), places[:, None] - offsets, moved)
        around.append(np.clip(moved, 0, size - 1))
    image[rows, columns] = np.median(image[around[0], around[1]], axis=1)
