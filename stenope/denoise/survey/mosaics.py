"""Recognise a colour mosaic that was passed as a grey picture.

A mosaic carries its colour differences on the three highest frequencies of the pixel grid. Noise
and texture have energy there too, but only a colour keeps its sign from one cell to the next.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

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
    rows, columns = (_cell_weights(side, cell_px) for side in part.shape)
    (_, across), (down, checker) = (rows @ part / deviation)[:, None] @ columns.swapaxes(1, 2)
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


@lru_cache(maxsize=8)
def _cell_weights(length_px: int, cell_px: int) -> np.ndarray:
    """(2, cell, pixel) weights for each cell's mean, and its amplitude at the highest frequency.

    A slope gives no amplitude, and that frequency adds nothing to the mean.
    """
    samples = np.pad(np.eye(length_px, dtype=np.float32), ((1, 1), (0, 0)), "reflect")
    own, beside = samples[1:-1] / 2, (samples[:-2] + samples[2:]) / 4
    filtered = np.stack([own + beside, own - beside])[:, : length_px // cell_px * cell_px]
    filtered[1, 1::2] *= -1
    return filtered.reshape(2, -1, cell_px, length_px).mean(axis=2)


def _score(products: np.ndarray) -> float:
    """How many standard errors from zero the products lie, or 0 if they are too faint to matter."""
    if abs(products.mean()) < _LEAST_SHARE**2:
        return 0.0
    return float(np.sign(products).sum() / np.sqrt(products.size))
