"""Recognise a colour mosaic that was passed as a grey picture.

A mosaic carries its colour differences on the three highest frequencies of the pixel grid. Noise
and texture have energy there too, but only a colour keeps its sign from one cell to the next.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from stenope.imaging.resampling import block_means
from stenope.jit.compiled import thread_map
from stenope.model.views import ViewSet

_CELL_PX = 16
_SAMPLED_SIDE_PX = 768
_LEAST_SCORE = 6.0  # Standard errors.
_LEAST_SHARE = 0.02  # Of the picture's contrast: mono sensors have a faint 2×2 pattern too.


@dataclass(frozen=True)
class _Carriers:
    score: float  # how surely colour is there
    sides_agree: float  # signed score: positive where green lies off the main diagonal
    checker: float  # mean of the main diagonal less the other
    across: float  # mean of even columns less odd ones
    down: float  # the same for rows


def recognise_mosaics(views: ViewSet) -> list[str | None]:
    """Return a pattern for each grey view that is a mosaic, and None for the others.

    The green samples are found. Which of the others is red cannot be: it is chosen so that the
    views agree with each other.
    """
    unknown = [i for i, view in enumerate(views) if not view.bayer and view.image.shape[2] == 1]
    carried = thread_map(lambda index: _carriers(views[index].image[..., 0]), unknown)
    grey = dict(zip(unknown, carried, strict=True))
    scores = np.array([carriers.score for carriers in grey.values()] or [0])
    # One camera speaks for its rig: a dark one shows no colour, and grey is safe as a mosaic.
    found = scores.max() > 2 * _LEAST_SCORE or any(view.bayer for view in views)
    found |= np.median(scores) > _LEAST_SCORE * max(len(scores) ** -0.5, 0.5)
    return [
        _pattern(grey[index]) if found and index in grey else None for index in range(len(views))
    ]


def _pattern(carriers: _Carriers) -> str:
    # With red as bright as blue the sides say nothing; green is then the brighter diagonal.
    evidence = carriers.sides_agree if abs(carriers.sides_agree) > 4 else -carriers.checker
    if evidence >= 0:
        return "RGGB" if carriers.across + carriers.down >= 0 else "BGGR"
    return "GRBG" if carriers.down - carriers.across >= 0 else "GBRG"


def _carriers(image: np.ndarray) -> _Carriers:
    top, left = (max(side - _SAMPLED_SIDE_PX, 0) // 4 * 2 for side in image.shape)
    part = image[top : top + _SAMPLED_SIDE_PX, left : left + _SAMPLED_SIDE_PX].astype(np.float32)
    cell_px = _CELL_PX if min(part.shape) >= 12 * _CELL_PX else _CELL_PX // 2
    part -= part[0, 0]
    deviation = cv2.meanStdDev(part)[1].item()
    if deviation == 0 or min(part.shape) < 3 * cell_px:
        return _Carriers(0, 0, 0, 0, 0)
    part /= deviation
    across, down, checker = (_carrier(part, x, y, cell_px) for x, y in ((1, 0), (0, 1), (1, 1)))
    # Row or column noise fills one side alone, so the sides count only together.
    sides_agree = _score(across[:-1, :-1] * down[1:, 1:] + across[1:, 1:] * down[:-1, :-1])
    checker_holds = _score(checker[:-1, :-1] * checker[1:, 1:])
    return _Carriers(
        max(abs(sides_agree), checker_holds),
        sides_agree,
        checker.mean(),
        across.mean(),
        down.mean(),
    )


def _carrier(image: np.ndarray, x: int, y: int, cell_px: int) -> np.ndarray:
    """Each cell's amplitude at the highest frequency along x, y or both; slopes give none."""
    smooth, sharp = np.array([[1, 2, 1], [-1, 2, -1]], np.float32) / 4
    carried = cv2.sepFilter2D(image, -1, sharp if x else smooth, sharp if y else smooth)
    if x:
        carried *= np.resize(np.array([1, -1], np.float32), image.shape[1])
    if y:
        carried[1::2] *= -1
    return block_means(carried, cell_px)


def _score(products: np.ndarray) -> float:
    """How many standard errors from zero the products lie, or 0 if they are too faint to matter."""
    if abs(products.mean()) < _LEAST_SHARE**2:
        return 0.0
    return float(np.sign(products).sum() / np.sqrt(products.size))
